package tlspolicy

import (
	"crypto/sha256"
	"crypto/tls"

	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// A Policy is the trust, client certificate and revocation lists in force at one time.
type Policy struct {
	Trust trust.Result
	// Warnings describe what was skipped, and each choice that weakens verification.
	Warnings []error

	opts      *Options
	exclusive bool
	crls      []crl
	client    tls.Certificate
	// clientFrom says where client came from, or why there is none.
	clientFrom string

	inputs  []string
	partial bool // something that is not a file could not be read
	digest  [sha256.Size]byte
}

func (p *Policy) warn(err error) { p.Warnings = append(p.Warnings, err) }
