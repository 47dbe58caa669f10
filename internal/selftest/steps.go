package selftest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
)

const (
	// sourceFailed is the exit code of `collect --once` when Heat cannot be reached.
	sourceFailed = 3
	// commandTimeout allows for an emulated processor. The agent ends a command that takes longer.
	commandTimeout = time.Minute
	// stepTimeout is for an agent that itself hangs.
	stepTimeout = 2 * commandTimeout
)

// A step is one `collect --once`, with its expected exit code, runs of the command and output.
type step struct {
	title    string
	userPart string
	metadata string
	flags    []string

	exit   int
	runs   int
	output string
}

func (f *fixture) steps() []step {
	const first = `{"greeting": "hello", "deployments": []}`
	const script = "#!/bin/sh\nprintf 'hello, %s' \"$who\" > \"$heat_outputs_path.result\"\n"
	deployed := `{"deployments": [` + heatsim.Deployment(f.url, "greet", script) + `]}`
	configured := `{"deployments": [` + heatsim.Settings(f.url, "settings", `{"colour": "green"}`) + `]}`

	return []step{{
		title:    "with no CA, Heat's certificate is refused",
		metadata: first,
		flags:    []string{"--dry-run"},
		exit:     sourceFailed,
		output:   "unknown authority",
	}, {
		title:    "with the CA in user_data, the first poll runs the command",
		userPart: f.caPart,
		metadata: first,
		runs:     1,
		output:   "changed: heat_local, cfn",
	}, {
		title:    "while nothing changes, the command does not run",
		userPart: f.caPart,
		metadata: first,
		output:   "cfn: ok",
	}, {
		title:    "after a change, it runs once: a deployment runs and is signalled",
		userPart: f.caPart,
		metadata: deployed,
		runs:     1,
		output:   "signalled deployment greet",
	}, {
		title:    "the deployment does not run again",
		userPart: f.caPart,
		metadata: deployed,
		flags:    []string{"--force"},
		runs:     1,
		output:   "cfn: ok",
	}, {
		title:    "refresh runs the phases, and signals an os-apply-config deployment",
		userPart: f.caPart,
		metadata: configured,
		runs:     1,
		output:   "signalled deployment settings",
	}, {
		title:    "a wrong secret is refused",
		userPart: f.caPart,
		metadata: deployed,
		flags:    []string{"--cfn-secret-access-key=not-the-key"},
		exit:     sourceFailed,
		output:   "AccessDenied",
	}}
}

func (f *fixture) path(name string) string { return filepath.Join(f.dir, name) }

func (f *fixture) write(name, contents string) error {
	return os.WriteFile(f.path(name), []byte(contents), 0o600)
}

// read returns "" for a file that cannot be read, which then shows as a step that failed.
func (f *fixture) read(name string) string {
	data, _ := os.ReadFile(f.path(name))

	return string(data)
}

// run returns what the agent printed, indented.
func (f *fixture) run(ctx context.Context, s step) (string, error) {
	self, err := process.Executable()
	if err != nil {
		return "", err
	}

	userData := heatsim.UserData(s.userPart, f.heat.BootMetadata(f.url))
	if err := errors.Join(f.write("runs", ""), f.write("config", ""), f.write("user-data", userData)); err != nil {
		return "", err
	}
	f.heat.SetMetadata(s.metadata)

	output, err := os.OpenFile(f.path("output"), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	defer output.Close()

	args := slices.Concat([]string{"collect", "--once"}, f.flags(), s.flags, []string{"heat_local", "cfn"})
	env := []string{
		"SELF=" + self,
		"RUNS=" + f.path("runs"),
		"GUEST=" + f.dir,
		"OS_REFRESH_CONFIG_BASE_DIR=" + f.path("phases"),
		"OS_CONFIG_APPLIER_TEMPLATES=" + f.path("no-templates"),
	}
	exit, err := f.runAgent(ctx, args, env, output)

	printed := f.read("output")

	return indent(printed), cmp.Or(err, s.check(exit, len(f.read("runs")), printed))
}

// runAgent returns the agent's exit code. After stepTimeout it stops waiting, since a hung agent may ignore ctx.
func (f *fixture) runAgent(ctx context.Context, args, env []string, output *os.File) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	exited := make(chan int, 1)
	go func() { exited <- f.Agent(ctx, args, env, output) }()

	select {
	case exit := <-exited:
		return exit, nil
	case <-time.After(stepTimeout):
		return 0, fmt.Errorf("the step timed out after %s", stepTimeout)
	}
}

// flags keep the agent away from all of this machine's own setup.
func (f *fixture) flags() []string {
	flags := []string{
		"--config-file=" + f.path("config"),
		"--config-dir=" + f.dir,
		"--config-drive=none",
		"--instance-id-file=" + os.DevNull,
		"--tls-trust=user_data",
		"--tls-export-bundle=false",
		"--deploy-hooks-dir=none",
		"--log-date-format=%T",
		fmt.Sprint("--command-timeout=", commandTimeout.Seconds()),
		`--command=printf . >> "$$RUNS" && "$$SELF" refresh`,
	}

	for flag, name := range map[string]string{
		"cachedir":              "cache",
		"backup-cachedir":       "backup",
		"status-dir":            "status",
		"heat_local-path":       "cfn-init-data",
		"local-path":            "local-data",
		"tls-user-data":         "user-data",
		"tls-cert-file":         "client.pem",
		"deploy-deployed-dir":   "deployed",
		"deploy-run-dir":        "heat-config",
		"deploy-completed-dir":  "completed",
		"deploy-cloud-init-dir": "cloud-init",
		"deploy-systemd-dir":    "systemd",
	} {
		flags = append(flags, "--"+flag+"="+strings.ReplaceAll(f.path(name), "$", "$$"))
	}

	return flags
}

func (s step) check(exit, runs int, printed string) error {
	switch {
	case exit != s.exit:
		return fmt.Errorf("the agent exited with %d, not %d", exit, s.exit)
	case runs != s.runs:
		return fmt.Errorf("the command ran %d times, not %d", runs, s.runs)
	case !strings.Contains(printed, s.output):
		return fmt.Errorf("the agent did not say %q", s.output)
	}

	return nil
}

func indent(text string) string {
	var indented strings.Builder
	for line := range strings.Lines(text) {
		indented.WriteString("        " + line)
	}

	return indented.String()
}
