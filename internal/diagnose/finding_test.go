package diagnose

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// faults returns the level and the code of each finding that is not OK, as in "error tls.expired".
func faults(findings Findings) string {
	var found []string
	for _, f := range findings {
		if f.Level != OK {
			found = append(found, f.Level+" "+string(f.Code))
		}
	}

	return strings.Join(found, ", ")
}

func printed(findings Findings) string {
	var out strings.Builder
	findings.Print(&out, false)

	return out.String()
}

func someFindings() Findings {
	expired := problem.New(problem.Expired, "old").WithFix("renew it")

	var findings Findings
	findings.pass("cfn", "tls", "TLS 1.3", "a detail")
	findings.Add("cfn", Error, nil, errors.Join(expired, errors.New("odd")))
	findings.Add("service", Warning, problem.New(problem.ServiceStopped, "stopped"))

	return findings
}

func TestFindingsArePrintedUnderTheirSubjects(t *testing.T) {
	testkit.Equal(t, "text", printed(someFindings()), `cfn
  ok       tls         TLS 1.3
                       a detail
  error    tls         [tls.expired] old
                       fix: renew it
  error    resource    [resource.other] odd
service
  warning  service     [service.stopped] stopped
`)

	var coloured strings.Builder
	someFindings().Print(&coloured, true)
	testkit.Contains(t, coloured.String(), "\x1b[32mok     \x1b[0m", "\x1b[33mwarning\x1b[0m", "\x1b[31merror  \x1b[0m")
}

func TestCleanChangesAllTheTextOfACopy(t *testing.T) {
	findings := someFindings()

	cleaned := findings.Clean(strings.ToUpper)

	testkit.Contains(t, printed(cleaned), "CFN\n", "A DETAIL", "[tls.expired] OLD", "fix: RENEW IT")
	testkit.Equal(t, "the original", printed(findings), printed(someFindings()))
	testkit.Equal(t, "none are null in JSON", Findings(nil).Clean(strings.ToUpper) == nil, false)
}

func TestOnlyAStrictCheckFailsOnAWarning(t *testing.T) {
	for level, want := range map[string]string{OK: "true true", Warning: "true false", Error: "false false"} {
		findings := Findings{{Level: OK}, {Level: level}}

		testkit.Equal(t, level, fmt.Sprint(findings.Passes(false), findings.Passes(true)), want)
	}
}

func TestCount(t *testing.T) {
	for n, want := range []string{"0 errors", "1 error", "2 errors"} {
		testkit.Equal(t, "count", Count(n, "error"), want)
	}
}
