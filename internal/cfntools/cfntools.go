// Package cfntools does the work of heat-cfntools' programs. It builds cfninit, cfnhup and cfnmeta from the
// settings, with the agent's trust, proxies and retries.
package cfntools

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/base/cabundle"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfninit"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfnmeta"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

// The names of the Python programs.
const (
	InitName        = "cfn-init"
	SignalName      = "cfn-signal"
	HupName         = "cfn-hup"
	GetMetadataName = "cfn-get-metadata"
	LinksName       = "cfn-create-aws-symlinks"
)

// Names returns every name that the binary answers to for these programs.
func Names() []string { return []string{InitName, SignalName, HupName, GetMetadataName, LinksName} }

// ErrLogged wraps an error that has already been written to standard error and the log.
var ErrLogged = errors.New("see the log")

// Tools is one run of one of the programs.
type Tools struct {
	plan.Program
	sendWait SendWait
	cfg      *config.Config
	store    cfnmeta.Store
	client   *transport.Client
	logging  logging.Options
}

// SendWait signals a wait condition.
type SendWait func(context.Context, signal.Wait) error

// New returns the Tools of a program whose settings are cfg.
func New(program plan.Program, cfg *config.Config, sendWait SendWait) *Tools {
	t := &Tools{
		Program:  program,
		sendWait: sendWait,
		cfg:      cfg,
		store:    StoreOf(cfg),
		logging: logging.Options{
			Debug:           cfg.Log.Debug,
			JSON:            cfg.Log.JSON,
			DateFormat:      cfg.Log.DateFormat,
			Secrets:         cfg.Secrets(),
			Stderr:          true,
			StderrIsJournal: program.StderrIsJournal,
		},
	}
	t.Logs.Configure(t.logging)
	t.client, _ = program.Wire(cfg).SignalClients()

	return t
}

// StoreOf returns the copies of the metadata that cfg names.
func StoreOf(cfg *config.Config) cfnmeta.Store {
	return cfnmeta.Store{DataDir: cfg.CFNTools.DataDir, CacheDir: cfg.CFNTools.CacheDir, MaxSize: cfg.MaxMetadataSize}
}

// LogFile returns the log of the program called name.
func LogFile(cfg *config.Config, name string) string {
	return filepath.Join(cfg.CFNTools.LogDir, name+".log")
}

// logAs adds a program's own file to the log.
func (t *Tools) logAs(name string) {
	t.logging.File = LogFile(t.cfg, name)
	t.Logs.Configure(t.logging)
}

// maskSecret masks secret in the log, and in what programs print.
func (t *Tools) maskSecret(secret string) {
	t.logging.Secrets = append(t.logging.Secrets, secret)
	t.Logs.Configure(t.logging)
}

// logged writes err, if it is not nil, to the log.
func (t *Tools) logged(err error) error {
	if err == nil {
		return nil
	}

	for _, one := range problem.Split(err) {
		t.Log.Error(problem.Describe(one))
	}

	return errors.Join(ErrLogged, err)
}

// retrying returns a context whose request is retried as a signal is.
func (t *Tools) retrying(ctx context.Context) context.Context {
	window := cmp.Or(t.cfg.Deadline, t.cfg.Deploy.Timeout).Duration()

	return retry.With(ctx, retry.For(window, 10*time.Second))
}

// stateDir holds what every cfn-init on the machine shares, including those of deployments.
func (t *Tools) stateDir() string { return t.CacheOf(t.cfg).StateDir() }

func (t *Tools) newMachine() cfninit.Machine {
	limit := t.cfg.CFNTools.MaxDownloadSize
	_, err := os.Stat(filepath.Join(t.cfg.Deploy.SystemdDir, "system"))

	// The umask can be read only by setting it.
	umask := syscall.Umask(0o077)
	syscall.Umask(umask)

	return cfninit.Machine{
		Env: withSystemPath(t.Env),
		Download: func(ctx context.Context, url string, file *os.File) error {
			err := t.client.Download(t.retrying(ctx), url, file, limit)
			if problem.CodeOf(err) == problem.TooLarge {
				return problem.New(problem.TooLarge, "%w", err).
					WithFix("raise [cfntools] max_download_size if it is genuine")
			}

			return err
		},
		TempDir:     cmp.Or(t.Env.Get("TMPDIR"), "/var/tmp"), // /tmp is often in memory
		RestartsDir: filepath.Join(t.stateDir(), "cfn-restarts"),
		LockTimeout: t.cfg.CFNTools.LockTimeout.Duration(),
		MaxSize:     limit,
		Umask:       umask,
		Systemd:     err == nil,
		Secrets:     t.logging.Secrets,
		Log:         t.Log,
	}
}

// withSystemPath adds the folders that cron leaves out of PATH, and that hold useradd and service.
func withSystemPath(env process.Env) process.Env {
	dirs := filepath.SplitList(env.Get("PATH"))
	for _, dir := range []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"} {
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}

	return env.With("PATH", strings.Join(dirs, ":"))
}

// withTrust adds a CA bundle to env, unless the agent has added one. It writes a file of its own, since the agent's
// command may be reading the agent's bundle.
func (t *Tools) withTrust(ctx context.Context, env process.Env) process.Env {
	if env.Get(cabundle.Variable) != "" {
		return env
	}

	cfg := *t.cfg
	if export, isBool := config.ParseBool(cfg.TLS.ExportBundle); export || !isBool {
		cfg.TLS.ExportBundle = t.Wire(t.cfg).BundlePath("cfn-ca-bundle.pem")
	}

	return t.Wire(&cfg).ExportTrust(ctx, env)
}
