package cli

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

const justDeploy = "os-collect-config deploy"

// A site is a guest whose command is deploy, and its Heat.
type site struct {
	*guest.Guest
	t    *testing.T
	heat *testkit.Heat
}

func newSite(t *testing.T) site {
	t.Parallel()
	heat := testkit.NewHeat(t, `{"deployments": []}`)

	return site{Guest: guest.Of(t, program(t), heat, justDeploy), t: t, heat: heat}
}

// config returns a script deployment, made at the given second, that signals its resource. The script
// may reach the guest's folder as $HOME.
func (s site) config(id, resource string, second int, script string) string {
	return fmt.Sprintf(`{"id": %q, "name": %[1]q, "group": "script", "creation_time": "2026-01-01T00:00:%02dZ",
		"config": %s, "inputs": [{"name": "deploy_stack_id", "value": "demo/1"},
		{"name": "deploy_resource_name", "value": %q}, {"name": "deploy_signal_id", "value": %q}]}`,
		id, second, jsondoc.NewString("#!/bin/sh\n"+script).Compact(), resource, s.heat.URL+heatsim.SignalPath+resource)
}

func (s site) list(configs ...string) {
	s.heat.SetMetadata(`{"deployments": [` + strings.Join(configs, ",") + `]}`)
}

// listCase serves a file of testdata/cases/deployments, with its signals pointed at our Heat.
func (s site) listCase(name string) {
	s.heat.SetMetadata(strings.ReplaceAll(testkit.Case(s.t, "deployments/"+name), "https://127.0.0.1:9", s.heat.URL))
}

// heard returns the resource and status of each signal so far.
func (s site) heard() string {
	var all []string
	for _, signal := range s.heat.Signals() {
		all = append(all, signal.Name+"="+testkit.JSON(s.t, signal.Body).Get("deploy_status_code").Text())
	}

	return strings.Join(all, " ")
}

// heardSorted is heard for signals that are sent side by side.
func (s site) heardSorted() string {
	return strings.Join(slices.Sorted(strings.FieldsSeq(s.heard())), " ")
}

func (s site) awaitHeard(want string) {
	s.t.Helper()
	testkit.Eventually(s.t, "the signals "+want, func() bool { return len(s.heard()) >= len(want) })
	testkit.Equal(s.t, "signals", s.heard(), want)
}

// onSignal lets handler answer signals in Heat's place, unless it returns false.
func (s site) onSignal(handler func(http.ResponseWriter, *http.Request) bool) {
	s.heat.Intercept(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasPrefix(r.URL.Path, heatsim.SignalPath) || !handler(w, r) {
			s.heat.Heat.ServeHTTP(w, r)
		}
	})
}

func (s site) refuseSignals(status int) (refusals *atomic.Int32) {
	refusals = &atomic.Int32{}
	s.onSignal(func(w http.ResponseWriter, _ *http.Request) bool {
		refusals.Add(1)
		w.WriteHeader(status)

		return true
	})

	return refusals
}

// awaitOutput runs a command until its output holds text, and returns that output.
func (s site) awaitOutput(text string, args ...string) (last guest.Result) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprintf("%q from %v", text, args), func() bool {
		last = s.Try(args...)

		return strings.Contains(last.Stdout, text)
	})

	return last
}

// awaitSaved waits until the service has seen text in the metadata.
func (s site) awaitSaved(text string) { s.AwaitFile("cache/.state/source-cfn.json", text) }

// untilGo is a script that says that it has started, and then waits for the file "go".
const untilGo = `echo $$ > "$HOME/started"; until [ -e "$HOME/go" ] || [ ! -e "$HOME" ]; do sleep 0.02; done` + "\n"
