package app

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/results"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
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

func TestDeployByHandPollsBeforeItSends(t *testing.T) {
	const expired = "Signature=s&Timestamp=2020-01-01T00%3A00%3A00Z"

	for name, c := range map[string]struct {
		query    string
		metadata string
		pending  int
		signals  int
	}{
		"still listed": {query: expired, signals: 1},
		"withdrawn":    {query: expired, metadata: `{"deployments": []}`},
		"refused":      {query: "Signature=s", pending: 1},
	} {
		t.Run(name, func(t *testing.T) {
			s := newStack(t, c.query)
			s.settings = testkit.Section(s.url)
			s.heat.CheckSignals.Store(true)
			s.heat.SetMetadata(cmp.Or(c.metadata, s.metadata))

			pending, err := s.applier().Deploy(t.Context())
			testkit.Check(t, err)
			testkit.Equal(t, "pending, signals and polls", fmt.Sprint(pending, len(s.heat.Signals()), s.heat.Polls()),
				fmt.Sprint(c.pending, c.signals, 1))
		})
	}
}

func TestWhatACommandPollsAsItsOwnHost(t *testing.T) {
	s := newStack(t, "Signature=s")
	poll := func(document string) (results.List, error) {
		return s.applier().poll(t.Context(), results.List{Document: document})
	}

	list, err := poll("cfn")
	testkit.Check(t, err)
	testkit.Equal(t, "with no transport, the files", fmt.Sprint(len(list.Deployments), s.heat.Polls()), "1 0")

	orphan := s.applier()
	orphan.agent = process.ID{PID: 1}
	_, err = orphan.poll(t.Context(), list)
	testkit.Equal(t, "once the agent has gone with its flags", err, errAgentsSettings)

	request := testkit.Serve(t, testkit.Answer(http.StatusOK, `{"deployments": []}`), nil)
	s.settings = "collectors = request\n" + testkit.Section(s.url) + "[request]\nmetadata_url = " + request
	for given, want := range map[string]string{"cfn": "cfn", "request": "request", "": "cfn"} {
		list, err := poll(given)
		testkit.Check(t, err)
		testkit.Equal(t, "polled for "+given, list.Document, want)
	}

	s.settings = testkit.Section(testkit.Serve(t, testkit.Answer(http.StatusServiceUnavailable, ""), nil))
	_, err = poll("cfn")
	testkit.Problem(t, err, problem.Unavailable, "cfn: ")
}
