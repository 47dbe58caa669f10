package main

import (
	"fmt"
	"net/http"
	"os"
	"os/user"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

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

	testkit.Contains(t, s.Run(4, "collect", "--once", "-c", "https_proxy=http://:bad "+justDeploy).Stderr, "proxy variable")
	testkit.Contains(t, s.Run(3, "doctor").Stdout, "[signal.unsent]", "[service.stopped]")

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
			log := s.Run(0, "collect", "--once", "--cfn-secret-access-key", testkit.Secret).Stderr
			testkit.Equal(s.t, "the key is left on disk", s.Has("cache/.state/handover.json"), false)

			return log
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
			s.heat.CheckSignals = true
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
	s.heat.SetMetadata(strings.ReplaceAll(testkit.Case(t, "deployments/expired-url.json"), "https://127.0.0.1:9", elsewhere))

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

func TestTheServiceWaitsForCloudInit(t *testing.T) {
	for name, release := range map[string]func(site){
		"it ends":        func(s site) { s.Write("cloud-init/result.json", "{}") },
		"a one-shot run": func(s site) { s.Run(0, "collect", "--once") },
		"status --wait": func(s site) {
			// Whoever runs the tests may be logged in, which only root can undo.
			s.Prefix = []string{"sh", "-c", `echo 4294967295 > /proc/self/loginuid || touch cloud-init/os-collect-config.awaited
				exec "$@"`, "sh"}
			s.Run(0, "status", "--wait")
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.Write("cloud-init/status.json", "{}")
			s.list(s.config("a", "app", 1, "true"))
			agent := s.Start("--polling-interval=3600", "--min-polling-interval=3600")
			testkit.Contains(t, s.awaitOutput("[deployment.held]", "status").Stdout, "until cloud-init has finished")
			s.Run(0, "doctor")

			s.Env = append(s.Env, "SSH_CONNECTION=someone")
			s.Run(1, "status", "--wait", "--timeout=1.5")
			s.Env = s.Env[:len(s.Env)-1]
			testkit.Equal(t, "signals", s.heard(), "")
			testkit.Lacks(t, agent.Log(), "ERROR", "error", "WARNING")

			release(s)
			s.awaitHeard("app=0")
		})
	}
}

func TestNothingStartsOnceTheAgentIsToldToStop(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "first", 1, untilGo), s.config("b", "second", 1, "true"))
	agent := s.Start()
	s.AwaitFile("started", "\n")

	agent.Stop(syscall.SIGTERM)
	s.Write("go", "")
	agent.Await("b is pending: the agent has been told to stop")
	testkit.Equal(t, "signals", s.heard(), "first=0")

	s.Start()
	s.awaitHeard("first=0 second=0")
}

func TestNothingStartsWhileAShutdownIsDue(t *testing.T) {
	s := newSite(t)
	s.Write("systemd/shutdown/scheduled", fmt.Sprintf("USEC=%d\nMODE=reboot\n", time.Now().Add(5*time.Minute).UnixMicro()))
	s.list(s.config("a", "app", 1, "true"))
	s.Start().Await("a shutdown is due")
	testkit.Equal(t, "signals", s.heard(), "")

	testkit.Check(t, os.Remove(s.Path("systemd/shutdown/scheduled")))
	s.awaitHeard("app=0")
}

// reboot ends the agent and then the command's whole group with sig, and makes their records look
// like those of an earlier boot.
func (s site) reboot(agent *guest.Process, sig syscall.Signal) {
	script := processIn(s.t, s.Guest, "started")
	group, err := syscall.Getpgid(script.PID)
	testkit.Check(s.t, err)
	s.AwaitFile("deployed/.state/a.json", fmt.Sprintf(`"pid":%d,`, script.PID))

	agent.Stop(sig)
	testkit.Check(s.t, syscall.Kill(-group, sig))
	testkit.Eventually(s.t, "the script to end", func() bool { return !script.Alive() })
	if sig == syscall.SIGTERM {
		s.AwaitFile("deployed/.state/a.json", "orderly")
	}

	s.Write("deployed/.state/a.json", strings.ReplaceAll(s.Read("deployed/.state/a.json"), script.Boot, "earlier"))
}

func TestAPowerCutFailsTheDeploymentAfterItsGrace(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "app", 1, untilGo))
	s.reboot(s.Start(), syscall.SIGKILL)

	agent := s.Start()
	s.awaitOutput("[deployment.interrupted] it was cut short by a power cut", "doctor")
	agent.Await("left to signal for itself")
	agent.Stop(syscall.SIGTERM)
	testkit.Equal(t, "signals", s.heard(), "")

	s.Start("--deploy-interrupt-grace=1")
	s.awaitHeard("app=1")
	testkit.Contains(t, s.heat.Signals()[0].Body, "power cut")
}

func TestAnOrderlyRebootLeavesTheDeploymentToSignalForItself(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "app", 1, untilGo))
	s.reboot(s.Start(), syscall.SIGTERM)

	s.Start("--deploy-interrupt-grace=0")
	testkit.Equal(t, "exit code", s.awaitOutput("[deployment.abandoned]", "doctor").Code, 3)
	s.Run(1, "status", "--wait", "--timeout=0.2")

	s.Run(0, "notify", "deployed/a.json")
	s.Run(0, "doctor")
	s.Run(0, "status", "--wait")
	testkit.Equal(t, "signals", s.heard(), "app=")
}

func TestScriptsThatCallTheAgentRunOnce(t *testing.T) {
	s := newSite(t)
	const count = `set -e; echo ran >> "$HOME/runs"; `
	s.list(
		s.config("a", "plain", 1, count+justDeploy),
		s.config("b", "clean", 1, count+`env -i HOME="$HOME" "$(command -v os-collect-config)" deploy`),
		s.config("c", "wipe", 1, count+`rm -rf "$HOME/deployed" "$HOME/scripts"; `+justDeploy),
		s.config("d", "agent", 1, count+"setsid -w os-collect-config --force"),
	)

	s.Run(0, "collect", "--once")
	s.Run(0, "--force")
	testkit.Equal(t, "signals", s.heard(), "plain=0 clean=0 wipe=0 agent=1")
	testkit.Equal(t, "runs", s.Runs(), 4)
}

func TestTheSurroundingsOfScriptsAndHooks(t *testing.T) {
	s := newSite(t)
	s.listCase("surroundings.json")
	s.Write("hooks/docker-compose", "#!/bin/sh\ncat > hook-input; env > hook-env")
	account, err := user.Current()
	testkit.Check(t, err)

	// As under systemd, there is no HOME. The paths are relative, and a script runs elsewhere.
	s.Env = s.Env[1:]
	s.Run(0, "collect", "--once", "--config-file=os-collect-config.conf", "--config-dir=os-collect-config.conf.d",
		"--cachedir=cache", "--deploy-deployed-dir=deployed")

	where := testkit.JSON(t, s.Read("deployed/e-1.notify.json")).Get("deploy_stdout").Text()
	testkit.Equal(t, "where", where, account.HomeDir+" "+account.Username+" "+s.Path("scripts")+"\n")
	testkit.Equal(t, "the script and its folder", s.Has("scripts/e-1") && s.Has("scripts/downloads"), true)
	testkit.Contains(t, s.Read("hook-input"), `"[{'file': 'a.env', 'secret': True, 'owner': None}]"`)
	testkit.Contains(t, s.Read("heat-config/heat-config"), `"id": "e-1"`, `"id": "f-1"`)
	testkit.Contains(t, s.Read("hook-env"),
		"CURL_CA_BUNDLE="+s.Path("cache/.state/ca-bundle.pem"), "OS_CONFIG_FILES="+s.Path("cache/cfn.json"))
}

func TestAScriptCanUseOurNotifier(t *testing.T) {
	s := newSite(t)
	s.list(s.config("a", "app", 1, `echo '{"deploy_status_code": 5}' | "$HEAT_CONFIG_NOTIFY" "$HOME/deployed/a.json"`))
	s.Write("ca.pem", s.heat.CA.PEM())

	s.Run(0, "collect", "--once", "--tls-ca-file=ca.pem")
	testkit.Equal(t, "signals", s.heard(), "app=5 app=0")

	s.Env = append(s.Env, "HEAT_CONFIG_NOTIFY=theirs")
	testkit.Equal(t, "notifier", s.Run(0, "--force", "-c", "echo $$HEAT_CONFIG_NOTIFY").Stdout, "theirs\n")
}

func TestOldInputsLeaveTheDisk(t *testing.T) {
	s := newSite(t)
	for n := range 4 {
		secret := fmt.Sprintf("hunter%d", n)
		settings := fmt.Sprintf(`{"id": "s%d", "name": "settings", "group": "os-apply-config", "config": {"pw": %q}}`, n, secret)
		s.list(s.config(fmt.Sprint("d", n), "app", n, "# "+secret), settings)
		s.Run(0, "collect", "--once")
	}

	found := testkit.Tool(t, "sh", "-c", "grep -rho 'hunter[0-9]' "+s.Dir+" | sort -u")
	testkit.Equal(t, "secrets on disk", found, "hunter3\n")
}

func TestZaqarMessagesOutOfOrderLoseNothing(t *testing.T) {
	s := newSite(t)
	cloud := testkit.NewCloud(t)
	s.Configure("[DEFAULT]\ncollectors = zaqar\ncommand = " + justDeploy + "\n" + cloud.Section("zaqar"))

	messages := strings.ReplaceAll(testkit.Case(t, "deployments/zaqar-out-of-order.json"), "https://127.0.0.1:9", s.heat.URL)
	for message := range testkit.JSON(t, messages).Items() {
		cloud.Post(t, message.Compact())
	}

	s.Run(0, "collect", "--once")
	testkit.Equal(t, "signals", s.heard(), "a=0 b=0")
}
