package apply

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A stack is a Heat that lists one deployment, and a guest that has been given it.
type stack struct {
	*guest
	heat     *heatsim.Heat
	url      string
	metadata string
	cache    cache.Cache
}

// newStack returns one whose signal URL has the given query.
func newStack(t *testing.T, query string) *stack {
	s := &stack{guest: newGuest(t), heat: &heatsim.Heat{SecretKey: testkit.Secret}}
	s.url = testkit.Serve(t, s.heat, nil)

	step := heatsim.Deployment(s.url, "step", "#!/bin/sh\nprintf %s \"$USER\"")
	s.metadata = `{"deployments": [` + strings.Replace(step, "Signature=presigned", query, 1) + `]}`
	s.heat.SetMetadata(s.metadata)

	s.cache = s.applier().cache
	s.env = s.env.With("OS_CONFIG_FILES", testkit.Write(t, s.cache.Path("cfn"), s.metadata))

	return s
}

// handOver puts the guest under an agent, which alone has the [cfn] section.
func (s *stack) handOver(handover cache.Handover) {
	s.settings = testkit.Section(s.url)
	cfg := s.applier().Config()
	s.settings = ""

	handover.Transports = []cache.Transport{{Name: "cfn", AsOf: process.Now()}}
	handover.Settings = cfg.SourceSettings([]string{"cfn"})
	testkit.Check(s, os.MkdirAll(s.cache.StateDir(), 0o700))
	testkit.Check(s, s.cache.WriteHandover(handover))
	s.env = s.env.With(config.HandoverVariable, cfg.Handover())
}

func (s *stack) wantDeploy(want Rest, signals int) {
	s.Helper()

	rest, err := s.applier().Deploy(s.Context())
	testkit.Check(s, err)

	testkit.Equal(s, "rest", rest, want)
	testkit.Equal(s, "signals", len(s.heat.Signals()), signals)
}

func TestDeployByHandLeavesAnAgentsHandoverAlone(t *testing.T) {
	s := newStack(t, "Signature=s")
	s.handOver(cache.Handover{Service: true, Stopping: true})
	s.env = s.env.Without(config.HandoverVariable)

	s.wantDeploy(Rest{}, 1)

	testkit.Lacks(t, s.heat.Signals()[0].Body, `"deploy_stdout":""`)
	testkit.Equal(t, "polls", s.heat.Polls(), 0)
	testkit.Equal(t, "the agent hears of the signal", s.cache.TakeSignal(), false)
}

func TestDeployTellsTheAgentHowItWent(t *testing.T) {
	tests := map[string]struct {
		handover cache.Handover
		refuses  bool
		want     Rest
		signals  int
	}{
		"signalled": {handover: cache.Handover{Service: true}, signals: 1},
		"refused under a service": {
			handover: cache.Handover{Service: true},
			refuses:  true,
			want:     Rest{Pending: 1, Recalled: true},
		},
		"refused in a one-shot run": {refuses: true, want: Rest{Pending: 1}},
		"the agent is stopping":     {handover: cache.Handover{Stopping: true}, want: Rest{Pending: 1}},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, "Signature=s")
			s.heat.CheckSignals.Store(test.refuses)
			s.handOver(test.handover)

			s.wantDeploy(test.want, test.signals)

			_, recalled := s.cache.TakeRecall()
			testkit.Equal(t, "recall", recalled, test.want.Pending > 0)
			testkit.Equal(t, "the agent hears of a signal", s.cache.TakeSignal(), test.signals > 0)

			docs := []source.Document{{Name: "cfn", Value: testkit.JSON(t, s.metadata)}}
			testkit.Equal(t, "outstanding", Outstanding(s.program())(s.applier().Config(), docs), test.refuses)
		})
	}
}

func TestAnExpiredURLIsSignedWithTheAgentsKeyAfterAPoll(t *testing.T) {
	for name, signals := range map[string]int{"still listed": 1, "withdrawn": 0} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, "Signature=s&Timestamp=2020-01-01T00%3A00%3A00Z")
			s.heat.CheckSignals.Store(true)
			s.handOver(cache.Handover{})
			if signals == 0 {
				s.heat.SetMetadata(`{"deployments": []}`)
			}

			s.wantDeploy(Rest{}, signals)

			testkit.Equal(t, "polls", s.heat.Polls(), 1)
		})
	}
}

func TestAPollThatCannotBeMade(t *testing.T) {
	s := newStack(t, "Signature=s")
	given := listing.Listing{Document: "cfn"}

	_, err := s.applier().poll(t.Context(), given)
	testkit.Equal(t, "with no [cfn] section", err, listing.ErrNoTransport)

	s.settings = testkit.Section(testkit.Serve(t, testkit.Answer(http.StatusServiceUnavailable, ""), nil))
	_, err = s.applier().poll(t.Context(), given)
	testkit.Problem(t, err, problem.Unavailable, "cfn: ")
}

func TestOnlyTheTransportThatGaveTheListIsPolled(t *testing.T) {
	s := newStack(t, "Signature=s")
	request := testkit.Serve(t, testkit.Answer(http.StatusOK, "{}"), nil)
	s.settings = "collectors = request\n" + testkit.Section(s.url) + "[request]\nmetadata_url = " + request

	for given, want := range map[string]string{"cfn": " cfn", "request": " request", "site": " cfn request"} {
		docs, err := s.applier().poll(t.Context(), listing.Listing{Document: given})
		testkit.Check(t, err)

		polled := ""
		for _, doc := range docs {
			polled += " " + doc.Name
		}
		testkit.Equal(t, "polled for "+given, polled, want)
	}
}
