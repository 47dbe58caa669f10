package cli

import (
	"fmt"
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestChangesThatTheServiceSeesDuringARun(t *testing.T) {
	s := newSite(t)
	old := s.config("a-old", "app", 1, untilGo)
	s.list(old, s.config("b-waiting", "other", 1, `touch "$HOME/ran"`))
	s.Start()
	s.AwaitFile("started", "\n")
	testkit.Contains(t, s.Run(0, "doctor").Stdout, "[deployment.running] it has been running for")

	s.list(old, s.config("c-new", "app", 2, "exit 7"))
	s.awaitSaved("c-new")
	s.Write("go", "")

	testkit.Contains(t, s.Run(0, "status", "--wait").Stdout, "a-old (script): replaced")
	testkit.Equal(t, "signals", s.heard(), "app=7")
	testkit.Equal(t, "the withdrawn one ran", s.Has("ran"), false)
}

func TestARefusedResultIsSentAgainByTheServiceWithNoExtraPoll(t *testing.T) {
	s := newSite(t)
	refusals := s.refuseSignals(http.StatusForbidden)
	s.list(s.config("a", "app", 1, "exit 7"))

	// The command hides deploy's exit code, and the service logs each poll of its own.
	agent := s.Start("--debug", "-c", justDeploy+"; true")
	testkit.Eventually(t, "more attempts", func() bool { return refusals.Load() >= 4 })
	testkit.Contains(t, s.Run(3, "doctor", "--cfn-stack-name=another").Stdout, "[signal.refused]", "403")
	testkit.Contains(t, s.Run(1, "status", "--wait", "--timeout=0.2").Stdout, "[signal.refused]")

	s.heat.Intercept(nil)
	s.awaitHeard("app=7")
	s.Run(0, "status", "--wait")

	log := agent.Stop(syscall.SIGTERM).Stderr
	if own := strings.Count(log, "cfn: polled"); s.heat.Polls() > own+1 {
		t.Errorf("Heat had %d polls, of which %d were the service's", s.heat.Polls(), own)
	}
}

func TestALateResultNeedsAPollThatShowsItAsCurrent(t *testing.T) {
	s := newSite(t)
	old := s.config("old", "app", 1, "true")
	s.list(old)
	s.refuseSignals(498)
	s.Run(4, "collect", "--once")

	// Signals would get through, but polls do not.
	s.heat.Intercept(func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, heatsim.SignalPath) {
			s.heat.Heat.ServeHTTP(w, r)
		} else {
			w.WriteHeader(http.StatusForbidden)
		}
	})
	testkit.Contains(t, s.Run(4, "collect", "--once").Stderr, "no poll has shown")

	// By hand, deploy has only the old files, and asks Heat itself.
	s.heat.Intercept(nil)
	s.list(old, s.config("new", "app", 2, "exit 7"))
	testkit.Contains(t, s.Run(0, "deploy").Stderr, "has replaced it")

	s.Run(0, "collect", "--once")
	testkit.Contains(t, s.Run(3, "notify", "deployed/old.json").Stderr, "has replaced it")
	testkit.Equal(t, "signals", s.heard(), "app=7")
}

func TestAMistypedProxyLosesNoResult(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "app", 1, "true"))

	s.Run(0, "collect", "--once", "-c", "true")
	s.Prefix = []string{"env", "https_proxy=http://:bad"}
	testkit.Contains(t, s.Run(3, "deploy").Stderr, "proxy variable")

	s.Prefix = nil
	testkit.Contains(t, s.Run(3, "doctor").Stdout, "[signal.unconfirmed]", "[service.stopped]")

	s.Run(0, "collect", "--once")
	testkit.Equal(t, "signals", s.heard(), "app=0")
}

func TestASignalThatHangsHoldsUpNothing(t *testing.T) {
	s := newSite(t)
	s.onSignal(func(w http.ResponseWriter, r *http.Request) bool {
		hangs := strings.HasSuffix(r.URL.Path, "/slow")
		if hangs {
			testkit.Hang(w, r)
		}

		return hangs
	})
	first := []string{s.config("a", "slow", 1, "true"), s.config("b", "listed", 1, "true")}
	s.list(first...)
	s.Start("--deploy-timeout=3600")
	s.awaitHeard("listed=0")

	s.list(append(first, s.config("c", "later", 1, "true"))...)
	s.awaitHeard("listed=0 later=0")
}

func TestWhatTheFirstReleaseGaveUpIsSentWithNoChangeInTheMetadata(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "app", 1, "exit 1"))
	s.Run(0, "collect", "--once", "-c", "true")
	s.Write("deployed/a.json", "")
	s.Write("deployed/a.notify.json", `{"deploy_status_code": 7}`)
	s.Write("deployed/.state/a.json",
		`{"format":1,"state":"refused","process":{"pid":0,"start":"","boot":""},"code":"7","error":"403"}`)

	s.Start()
	s.awaitHeard("app=7")
}

func TestAnExpiredURLIsSignedAfresh(t *testing.T) {
	for name, run := range map[string]func(site) string{
		"a one-shot run": func(s site) string { return s.Run(0, "collect", "--once").Stderr },
		"the service": func(s site) string {
			agent := s.Start()
			s.Run(0, "status", "--wait")

			return agent.Log()
		},
		"a key that only the agent has": func(s site) string {
			s.Configure(strings.Replace(s.Read("os-collect-config.conf"), testkit.Secret, "", 1))

			return s.Run(0, "collect", "--once", "--cfn-secret-access-key", testkit.Secret).Stderr
		},
		"notify, with the key in user_data": func(s site) string {
			s.Configure("")
			s.Boot(s.heat.CA.PEM(), s.heat.BootMetadata(s.heat.URL))
			printed := testkit.JSON(s.t, s.Run(0, "--print", "cfn").Stdout)
			for listed := range printed.Get("cfn", "deployments").Items() {
				s.Write("slow.json", listed.Compact())
			}

			return s.Run(0, "notify", "slow.json").Stderr
		},
		"signal": func(s site) string {
			return s.Run(0, "signal", s.heat.URL+heatsim.SignalPath+"slow?Timestamp=2026-01-01T00%3A00%3A00Z").Stderr
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.heat.CheckSignals.Store(true)
			s.listCase("expired-url.json")

			log := run(s)
			testkit.Contains(t, log, "signed afresh")
			testkit.Lacks(t, log, "made-up", "Signature", testkit.Secret)
			testkit.Equal(t, "signals", len(s.heat.Signals()), 1)
		})
	}
}

func TestTheKeySignsNothingForAnotherHost(t *testing.T) {
	s := newSite(t)
	var queries testkit.Buffer
	elsewhere := testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(&queries, r.URL.RawQuery)
		w.WriteHeader(http.StatusForbidden)
	}), nil)
	s.heat.SetMetadata(
		strings.ReplaceAll(testkit.Case(t, "deployments/expired-url.json"), "https://127.0.0.1:9", elsewhere),
	)

	s.Run(4, "collect", "--once")
	testkit.Lacks(t, queries.String(), heatsim.AccessKey)
	testkit.Contains(t, s.Run(3, "doctor").Stdout, "[signal.expired]", "15 minutes", "HEAT_SIGNAL")
}

func TestServersThatShareAHostNameSignalWithDifferentIDs(t *testing.T) {
	s := newSite(t)
	var ids []string
	for _, key := range []string{"one", "one", "two"} {
		s.Write("cfn-init-data", `{"key": "`+key+`"}`)
		s.Run(0, "signal", s.heat.URL+heatsim.SignalPath+"handle?Signature=x")
		ids = append(ids, testkit.JSON(t, s.heat.Signals()[len(ids)].Body).Get("UniqueId").Text())
	}

	testkit.Equal(t, fmt.Sprint(ids), ids[0] == ids[1] && ids[1] != ids[2], true)
}

func TestZaqarMessagesOutOfOrderLoseNothing(t *testing.T) {
	s := newSite(t)
	cloud := testkit.NewCloud(t)
	s.Configure("[DEFAULT]\ncollectors = zaqar\ncommand = " + justDeploy + "\n" + cloud.Section("zaqar"))

	messages := strings.ReplaceAll(
		testkit.Case(t, "deployments/zaqar-out-of-order.json"),
		"https://127.0.0.1:9",
		s.heat.URL,
	)
	for message := range testkit.JSON(t, messages).Items() {
		cloud.Post(t, message.Compact())
	}

	s.Run(0, "collect", "--once")
	testkit.Equal(t, "signals", s.heard(), "a=0 b=0")
}
