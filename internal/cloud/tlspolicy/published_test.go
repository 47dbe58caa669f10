package tlspolicy_test

import (
	"context"
	"crypto/tls"
	"errors"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A publisher is an operator's web server, and the folder of a guest that follows it.
type publisher struct {
	t       *testing.T
	dir     string
	bundle  string
	host    tlspolicy.Chains
	err     error
	fetches []time.Time
}

// start returns the Refresher of a new process.
func (p *publisher) start() *tlspolicy.Refresher {
	log, _ := testkit.Log()

	return &tlspolicy.Refresher{
		URL: "https://pki.test/ca.pem",
		Fetch: func(context.Context) ([]byte, tlspolicy.Chains, error) {
			p.fetches = append(p.fetches, time.Now())

			return []byte(p.bundle), p.host, p.err
		},
		Dir:        p.dir + "/published",
		RecordFile: p.dir + "/record.json",
		Usage:      &tlspolicy.Usage{},
		Log:        log,
	}
}

// trusted returns the names of the CAs that the guest has from the publisher.
func (p *publisher) trusted() string {
	log, _ := testkit.Log()
	policy, err := tlspolicy.New(tlspolicy.Options{PublishedDir: p.dir + "/published", Log: log}).Current(p.t.Context())
	testkit.Check(p.t, err)

	var names []string
	for _, anchor := range policy.Trust.Anchors {
		names = append(names, anchor.Certificate.Subject.CommonName)
	}
	slices.Sort(names)

	return strings.Join(names, " ")
}

// pauses runs a one-shot run each minute for a time, and returns the pauses between the fetches.
func (p *publisher) pauses(length time.Duration, isRefused bool) []time.Duration {
	p.fetches = p.fetches[len(p.fetches)-1:]
	for end := time.Now().Add(length); time.Now().Before(end); time.Sleep(time.Minute) {
		_ = p.start().Refresh(p.t.Context(), isRefused)
	}

	var pauses []time.Duration
	for i := 1; i < len(p.fetches); i++ {
		pauses = append(pauses, p.fetches[i].Sub(p.fetches[i-1]))
	}

	return pauses
}

func TestWhenTheBundleIsFetched(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := &publisher{t: t, dir: t.TempDir(), err: errors.New("down")}

		// With no saved copy, each new process tries at once, but a service backs off.
		service := p.start()
		for _, r := range []*tlspolicy.Refresher{service, service, p.start()} {
			testkit.Problem(t, r.Refresh(t.Context(), false), problem.CARefreshFailed, "down")
		}
		testkit.Equal(t, "fetches", len(p.fetches), 2)

		p.bundle, p.err = testkit.Issue(t, pki.CA("a"), nil).PEM(), nil
		testkit.Check(t, p.start().Refresh(t.Context(), false))

		daily := p.pauses(5*24*time.Hour+time.Hour, false)
		if len(daily) < 5 || slices.Min(daily) < 20*time.Hour || slices.Max(daily) > 24*time.Hour+time.Minute {
			t.Errorf("the pauses are not about a day: %v", daily)
		}
		testkit.Equal(t, "they have no jitter", slices.Min(daily) == slices.Max(daily), false)

		refused := p.pauses(time.Hour, true)
		testkit.Equal(t, "the pause while Heat is not trusted", refused[len(refused)-1], 11*time.Minute)

		p.err = errors.New("down")
		failing := p.pauses(30*time.Hour, false)
		if last := failing[len(failing)-1]; failing[1] > 2*time.Minute || last < time.Hour || last > 76*time.Minute {
			t.Errorf("the pauses after failures do not grow from a minute to an hour: %v", failing)
		}
		testkit.Equal(t, "trusted", p.trusted(), "a")
	})
}

func TestACAIsDroppedOnlyOnceNothingUsesIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cas := map[string]*pki.Identity{}
		chainsOf := map[string]tlspolicy.Chains{}
		p := &publisher{t: t, dir: t.TempDir()}
		for name := range strings.FieldsSeq("heat host new signal unused") {
			cas[name] = testkit.Issue(t, pki.CA(name), nil)
			chainsOf[name] = tlspolicy.Chains{{cas[name].Cert}}
			p.bundle += cas[name].PEM()
		}
		p.host = chainsOf["host"]
		testkit.Check(t, p.start().Refresh(t.Context(), false))

		time.Sleep(25 * time.Hour)
		p.bundle = cas["new"].PEM()
		testkit.Check(t, p.start().Refresh(t.Context(), false))
		testkit.Equal(t, "before Heat has answered", p.trusted(), "heat host new signal unused")

		r := p.start()
		policy, err := tlspolicy.New(tlspolicy.Options{Log: r.Log}).Current(t.Context())
		testkit.Check(t, err)
		answer := func(origin, ca string) {
			r.Usage.Note(origin, policy, &tls.ConnectionState{VerifiedChains: chainsOf[ca]}, true)
		}

		answer("heat", "heat")
		answer("cfn", "signal")
		testkit.Check(t, r.DropRetired(t.Context()))
		testkit.Equal(t, "while they are in use", p.trusted(), "heat host new signal")

		time.Sleep(49 * time.Hour)
		p.host = chainsOf["new"]
		answer("heat", "new")
		testkit.Check(t, r.Refresh(t.Context(), false))
		testkit.Check(t, r.DropRetired(t.Context()))
		testkit.Equal(t, "in the end", p.trusted(), "new")
	})
}
