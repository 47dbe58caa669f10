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

	exit int
	runs int
	says string
}

func (r *rehearsal) steps() []step {
	const first = `{"greeting": "hello", "deployments": []}`
	const script = "#!/bin/sh\nprintf 'hello, %s' \"$who\" > \"$heat_outputs_path.result\"\n"
	deployed := `{"deployments": [` + heatsim.Deployment(r.url, "greet", script) + `]}`
	configured := `{"deployments": [` + heatsim.Settings(r.url, "settings", `{"colour": "green"}`) + `]}`

	return []step{{
		title:    "with no CA, Heat's certificate is refused",
		metadata: first,
		flags:    []string{"--dry-run"},
		exit:     sourceFailed,
		says:     "unknown authority",
	}, {
		title:    "with the CA in user_data, the first poll runs the command",
		userPart: r.caPart,
		metadata: first,
		runs:     1,
		says:     "changed: heat_local, cfn",
	}, {
		title:    "while nothing changes, the command does not run",
		userPart: r.caPart,
		metadata: first,
		says:     "cfn: ok",
	}, {
		title:    "after a change, it runs once: a deployment runs and is signalled",
		userPart: r.caPart,
		metadata: deployed,
		runs:     1,
		says:     "signalled deployment greet",
	}, {
		title:    "the deployment does not run again",
		userPart: r.caPart,
		metadata: deployed,
		flags:    []string{"--force"},
		runs:     1,
		says:     "cfn: ok",
	}, {
		title:    "refresh runs the phases, and signals an os-apply-config deployment",
		userPart: r.caPart,
		metadata: configured,
		runs:     1,
		says:     "signalled deployment settings",
	}, {
		title:    "a wrong secret is refused",
		userPart: r.caPart,
		metadata: deployed,
		flags:    []string{"--cfn-secret-access-key=not-the-key"},
		exit:     sourceFailed,
		says:     "AccessDenied",
	}}
}

func (r *rehearsal) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rehearsal) write(name, contents string) error {
	return os.WriteFile(r.path(name), []byte(contents), 0o600)
}

// read returns "" for a file that cannot be read, which then shows as a step that failed.
func (r *rehearsal) read(name string) string {
	data, _ := os.ReadFile(r.path(name))

	return string(data)
}

// run returns what the agent printed, indented.
func (r *rehearsal) run(ctx context.Context, s step) (string, error) {
	self, err := process.Executable()
	if err != nil {
		return "", err
	}

	userData := heatsim.UserData(s.userPart, r.heat.BootMetadata(r.url))
	if err := errors.Join(r.write("runs", ""), r.write("config", ""), r.write("user-data", userData)); err != nil {
		return "", err
	}
	r.heat.SetMetadata(s.metadata)

	output, err := os.OpenFile(r.path("output"), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return "", err
	}
	defer output.Close()

	args := slices.Concat([]string{"collect", "--once"}, r.flags(), s.flags, []string{"heat_local", "cfn"})
	env := []string{
		"SELF=" + self,
		"RUNS=" + r.path("runs"),
		"GUEST=" + r.dir,
		"OS_REFRESH_CONFIG_BASE_DIR=" + r.path("phases"),
		"OS_CONFIG_APPLIER_TEMPLATES=" + r.path("no-templates"),
	}
	exit, err := r.runAgent(ctx, args, env, output)

	printed := r.read("output")

	return indent(printed), cmp.Or(err, s.check(exit, len(r.read("runs")), printed))
}

// runAgent returns the agent's exit code. After stepTimeout it stops waiting, since a hung agent may ignore ctx.
func (r *rehearsal) runAgent(ctx context.Context, args, env []string, output *os.File) (int, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	exited := make(chan int, 1)
	go func() { exited <- r.Agent(ctx, args, env, output) }()

	select {
	case exit := <-exited:
		return exit, nil
	case <-time.After(stepTimeout):
		return 0, fmt.Errorf("the step timed out after %s", stepTimeout)
	}
}

// flags keep the agent away from all of this machine's own setup.
func (r *rehearsal) flags() []string {
	flags := []string{
		"--config-file=" + r.path("config"),
		"--config-dir=" + r.dir,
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
		flags = append(flags, "--"+flag+"="+strings.ReplaceAll(r.path(name), "$", "$$"))
	}

	return flags
}

func (s step) check(exit, runs int, printed string) error {
	switch {
	case exit != s.exit:
		return fmt.Errorf("the agent exited with %d, not %d", exit, s.exit)
	case runs != s.runs:
		return fmt.Errorf("the command ran %d times, not %d", runs, s.runs)
	case !strings.Contains(printed, s.says):
		return fmt.Errorf("the agent did not say %q", s.says)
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
