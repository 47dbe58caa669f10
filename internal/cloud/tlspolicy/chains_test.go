package tlspolicy_test

import (
	"crypto/x509"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestWhatIsNearItsEnd(t *testing.T) {
	now := time.Now()
	cert := func(daysLeft, daysInAll int) *x509.Certificate {
		end := now.AddDate(0, 0, daysLeft)

		return &x509.Certificate{NotBefore: end.AddDate(0, 0, -daysInAll), NotAfter: end}
	}
	young, old := cert(300, 365), cert(29, 365)

	for name, c := range map[string]struct {
		chains  tlspolicy.Chains
		ca, own bool
	}{
		"plain HTTP":                    {},
		"both are young":                {chains: tlspolicy.Chains{{young, young}}},
		"the CA has 29 days":            {chains: tlspolicy.Chains{{young, old}}, ca: true},
		"the CA has 31 days":            {chains: tlspolicy.Chains{{young, cert(31, 3650)}}},
		"an intermediate has 29 days":   {chains: tlspolicy.Chains{{young, old, young}}, ca: true},
		"a successor verifies it too":   {chains: tlspolicy.Chains{{young, old}, {young, young}}},
		"the server has 29 days":        {chains: tlspolicy.Chains{{old, young}}, own: true},
		"16 days of 90 is over a sixth": {chains: tlspolicy.Chains{{cert(16, 90), young}}},
		"14 days of 90 is not":          {chains: tlspolicy.Chains{{cert(14, 90), young}}, own: true},
		"the server is its own CA":      {chains: tlspolicy.Chains{{old}}, ca: true},
	} {
		ca, own := c.chains.Expiring(now)
		testkit.Equal(t, name+": the CA", ca != nil, c.ca)
		testkit.Equal(t, name+": the server's own", own != nil, c.own)
	}
}
