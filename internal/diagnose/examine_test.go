package diagnose

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// patientAt returns one that asks for url twice, as a login and a poll would ask one origin.
func patientAt(t *testing.T, url string, trust tlspolicy.Options) Endpoint {
	trust.Log, _ = testkit.Log()
	client := transport.New(transport.Options{
		Trust:   tlspolicy.New(trust),
		Timeout: time.Minute,
		MaxBody: 1 << 20,
		Log:     trust.Log,
	})
	t.Cleanup(client.Close)

	return Endpoint{Name: "cfn", Credentials: true, Try: func(ctx context.Context) (string, error) {
		_, _ = client.Get(ctx, url)
		_, err := client.Get(ctx, url)

		return "1 document", err
	}}
}

// passed returns the steps that are OK.
func passed(findings Findings) string {
	var steps []string
	for _, f := range findings {
		if f.Level == OK {
			steps = append(steps, f.Step)
		}
	}

	return strings.Join(steps, " ")
}

// serveDate starts a server whose clock is ahead by skew, or that gives no date if skew is nil.
func serveDate(t *testing.T, skew *time.Duration) string {
	return testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header()["Date"] = nil
		if skew != nil {
			w.Header().Set("Date", time.Now().Add(*skew).UTC().Format(http.TimeFormat))
		}
	}), nil)
}

func TestExamineOverTLS(t *testing.T) {
	ca := testkit.Issue(t, pki.CA("Cloud CA"), nil)
	leaf := testkit.Issue(t, pki.Leaf("heat"), ca)
	url := testkit.Serve(t, testkit.Answer(http.StatusOK, ""), testkit.ServerTLS(leaf))
	right := testkit.Write(t, t.TempDir()+"/right.pem", ca.PEM())
	wrong := testkit.Write(t, t.TempDir()+"/wrong.pem", testkit.Issue(t, pki.CA("Other CA"), nil).PEM())

	const allSteps = "settings lookup proxy connection tls clock credentials resource"
	tests := map[string]struct {
		trust  tlspolicy.Options
		passed string
		faults string
		says   string
	}{
		"trusted": {
			trust:  tlspolicy.Options{CAFile: right},
			passed: allSteps,
			says:   `TLS 1.3, verified by "CN=Cloud CA" from `,
		},
		"not verified": {
			trust:  tlspolicy.Options{InsecureBy: "[tls] insecure"},
			passed: allSteps,
			faults: "warning tls.unverified",
			says:   "TLS 1.3\n",
		},
		"refused": {
			trust:  tlspolicy.Options{CAFile: wrong},
			passed: "settings connection",
			faults: "error tls.unknown-ca",
			says:   "   looked in ",
		},
	}
	for name, test := range tests {
		findings := Examine(t.Context(), patientAt(t, url, test.trust))

		testkit.Equal(t, name+": passed", passed(findings), test.passed)
		testkit.Equal(t, name+": faults", faults(findings), test.faults)
		testkit.Contains(t, printed(findings), test.says,
			`offered "CN=heat", issued by "CN=Cloud CA"`, "sha256 "+certfile.Fingerprint(leaf.Cert))
		testkit.Lacks(t, printed(findings), "; looked in")
	}
}

func TestExamineComparesTheClocks(t *testing.T) {
	tests := map[string]struct {
		skew   *time.Duration
		faults string
		says   string
	}{
		"near enough": {skew: new(time.Minute), says: "agrees with the server's"},
		"behind":      {skew: new(time.Hour), faults: "warning clock.wrong", says: "is 1h0m0s behind the server's"},
		"ahead":       {skew: new(-3 * time.Minute), faults: "warning clock.wrong", says: "is 3m0s ahead of the"},
		"no date":     {says: "not used\n  ok       credentials"},
	}
	for name, test := range tests {
		findings := Examine(t.Context(), patientAt(t, serveDate(t, test.skew), tlspolicy.Options{}))

		testkit.Equal(t, name, faults(findings), test.faults)
		testkit.Contains(t, printed(findings), test.says)
	}
}

func TestExamineClaimsNoStepThatItDidNotSee(t *testing.T) {
	tests := map[string]struct {
		err      error
		optional bool
		passed   string
		faults   string
	}{
		"a local file": {passed: "settings resource"},
		"bad settings": {err: problem.New(problem.SettingsIncomplete, "no URL"), faults: "error settings.incomplete"},
		"an optional source": {
			err:      problem.New(problem.ConnectionRefused, "refused"),
			optional: true,
			passed:   "settings",
			faults:   "warning connection.refused",
		},
	}
	for name, test := range tests {
		try := func(context.Context) (string, error) { return "", test.err }

		findings := Examine(t.Context(), Endpoint{Try: try, Credentials: true})
		if test.optional {
			findings.soften()
		}

		testkit.Equal(t, name+": passed", passed(findings), test.passed)
		testkit.Equal(t, name+": faults", faults(findings), test.faults)
	}
}

func TestExamineNarrowsDownHeatsOneRefusal(t *testing.T) {
	const keys = "403. Likely causes: a wrong secret_access_key, or an unknown access_key_id, " +
		"or a Heat with no login in [ec2authtoken]"

	tests := map[string]struct {
		skew    *time.Duration
		seen    string
		seenErr error
		faults  string
		says    []string
	}{
		"only the keys are left": {
			skew:   new(time.Duration),
			seen:   "HEAT.test",
			faults: "error credentials.refused",
			says:   []string{keys + "\n", "ruled out: an old date", "ruled out: a rewritten Host"},
		},
		"nothing is ruled out": {
			seenErr: errors.New("no answer"),
			faults:  "error credentials.refused",
			says:    []string{keys + ", or a wrong clock, or a front end that rewrites the Host header\n"},
		},
		"the Host is rewritten": {
			seen:   "backend.test",
			faults: "error credentials.host-rewritten",
			says:   []string{"403. A front end", "we sign heat.test, and Heat sees backend.test", "ProxyPreserveHost"},
		},
	}
	for name, test := range tests {
		answered := patientAt(t, serveDate(t, test.skew), tlspolicy.Options{})
		endpoint := Endpoint{
			Try: func(ctx context.Context) (string, error) {
				_, _ = answered.Try(ctx)

				return "", problem.New(problem.CredentialsRefused, "403. Heat says the same of any cause")
			},
			SeenAs: func(context.Context) (string, string, error) { return test.seen, "heat.test", test.seenErr },
		}

		findings := Examine(t.Context(), endpoint)

		testkit.Equal(t, name, faults(findings), test.faults)
		testkit.Contains(t, printed(findings), test.says...)
	}
}
