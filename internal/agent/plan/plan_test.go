package plan

import (
	"errors"
	"fmt"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestModes(t *testing.T) {
	tests := map[string]struct {
		request Request
		cfg     config.Config
		mode    agent.Mode
		purpose Purpose
		service bool
	}{
		"a command":          {cfg: config.Config{Command: "x"}, mode: agent.Apply, service: true},
		"no command":         {mode: agent.Print, purpose: Preview},
		"no command, strict": {request: Request{Strict: true}, mode: agent.Apply, service: true},
		"once":               {request: Request{Strict: true, Once: true}, mode: agent.Apply},
		"one_time":           {cfg: config.Config{Command: "x", OneTime: true}, mode: agent.Apply},
		"force":              {cfg: config.Config{Command: "x", Force: true}, mode: agent.Force},
		"print beats force": {
			cfg:     config.Config{Command: "x", Force: true, Print: true},
			mode:    agent.Print,
			purpose: Preview,
		},
		"a dry run beats force": {
			request: Request{DryRun: true},
			cfg:     config.Config{Force: true},
			mode:    agent.Preview,
			purpose: Preview,
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			mode, err := test.request.Mode(&test.cfg)

			testkit.Check(t, err)
			testkit.Equal(t, "mode", mode, test.mode)
			testkit.Equal(t, "purpose", PurposeOf(mode), test.purpose)
			testkit.Equal(t, "service", test.request.IsService(mode, &test.cfg), test.service)
		})
	}

	_, err := Request{DryRun: true}.Mode(&config.Config{Print: true})
	testkit.Equal(t, "two outputs are refused", errors.Is(err, ErrTwoOutputs), true)
}

func TestThePlanHasTheSettings(t *testing.T) {
	r := newRig(t, "collectors = cfn\ncommand = run\ncommand_timeout = 1\nmin_polling_interval = 2\n"+
		"polling_interval = 3\nsplay = 4\nstartup_wait = 5\ndeadline = 6\n"+testkit.Section("https://heat.test"))
	_, plan := r.start(Collect)

	times := fmt.Sprint(plan.CommandTimeout, plan.MinInterval, plan.Interval, plan.Splay, plan.StartupWait)
	testkit.Equal(t, "times", times+" "+plan.Deadline.String(), "1s 2s 3s 4s 5s 6s")
	testkit.Equal(t, "command", plan.Command, "run")
	testkit.Equal(t, "cache", plan.Cache.Dir+" "+plan.Cache.BackupDir, r.dir+"/cache "+r.dir+"/backup")
	testkit.Equal(t, "log", r.log.String(), "")
}

func TestAReloadThatIsRefusedChangesNothing(t *testing.T) {
	r := newRig(t, "collectors = local")
	planner := New(r.Program, Collect)

	r.reload(planner, "collectors = local")
	r.reload(planner, "collectors = local")
	testkit.Equal(t, "warnings", r.logged("no command is set"), 1)
	testkit.Equal(t, "command", r.reload(planner, "collectors = local\ncommand = run").Command, "run")

	for settings, says := range map[string]string{
		"collectors = local":                             "no command",
		"collectors = local\ncommand = new\nsplay = few": "splay",
	} {
		r.configure(settings)
		_, err := planner.Reload(t.Context())

		testkit.Contains(t, fmt.Sprint(err), says)
		testkit.Equal(t, "command", planner.Refresh().Command, "run")
	}

	testkit.Equal(t, "command", r.reload(planner, "collectors = local\ncommand = new").Command, "new")
}

func TestThePurposeDecidesWhatIsLoggedAndWhere(t *testing.T) {
	tests := map[Purpose]string{
		Collect: "in the file: true, debug: true, warnings: 1 1",
		Preview: "in the file: true, debug: true, warnings: 1 0",
		Inspect: "in the file: false, debug: true, warnings: 0 0",
		Assist:  "in the file: false, debug: false, warnings: 0 0",
	}
	for purpose, want := range tests {
		r := newRig(t, "collectors = local\ndebug = true\nuse_stderr = true\nlog_file = @/log\nlog_config_append = x")
		file := r.write("log", "")
		planner, _ := r.start(purpose)
		planner.Refresh()
		r.Log.Debug("a detail")

		got := fmt.Sprintf("in the file: %t, debug: %t, warnings: %d %d", testkit.Read(t, file) != "",
			r.logged("a detail") == 1, r.logged("log_config_append"), r.logged("no command is set"))
		testkit.Equal(t, fmt.Sprint("purpose ", purpose), got, want)
	}
}

func TestARepeatedWarningIsLoggedOnce(t *testing.T) {
	r := newRig(t, "collectors = local")

	r.WarnAbout(&config.Config{Warnings: []error{errors.New("odd"), errors.New("odd")}})
	testkit.Equal(t, "warnings", r.logged("odd"), 1)
}

func TestSecretsFromTheMetadataAreMasked(t *testing.T) {
	r := newRig(t, "collectors = cfn")
	r.write("cfn-init-data", offering(`{"cfn": {"secret_access_key": "a-long-secret"}}`))
	r.start(Collect)

	testkit.Lacks(t, r.Logs.Clean("it is a-long-secret"), "a-long-secret")
}

func TestTheLogFile(t *testing.T) {
	for want, settings := range map[string]config.Log{
		"":                           {},
		"own.log":                    {File: "own.log"},
		"/own.log":                   {Dir: "/dir", File: "/own.log"},
		"/dir/own.log":               {Dir: "/dir", File: "own.log"},
		"/dir/os-collect-config.log": {Dir: "/dir"},
	} {
		testkit.Equal(t, "file", logFile(settings), want)
	}
}
