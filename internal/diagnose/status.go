package diagnose

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/guest/machine"
	"github.com/oscollectconfig/os-collect-config/internal/results"
)

// awaitInterval is how often Await asks the service.
const awaitInterval = 100 * time.Millisecond

// A Status is the state of the service and of the deployments. Its JSON is the output of `status --json`.
type Status struct {
	status.Report
	Deployments []results.Status `json:"deployments"`
	// Findings are those that doctor makes without contacting anything.
	Findings Findings `json:"findings"`
}

// Check returns why the guest is not well, or nil: the service must be running, Heat must be answering, and nothing
// may be stuck.
func (s Status) Check() error {
	if s.Service != status.Running {
		return problem.New(problem.ServiceStopped, "the service is %s", s.Service)
	}

	for _, source := range s.Sources {
		if source.Needed && source.Failing {
			return fmt.Errorf("%s is down: %w", source.Name, source.LastError.Err())
		}
	}
	if outcomes, _ := s.Polls(); !slices.Contains(outcomes, "") {
		return problem.New(problem.ServiceSourceDown, "no transport has had an answer from Heat")
	}

	for _, f := range s.Findings {
		if f.Level == Error {
			return problem.New(f.Code, "%s: %s", f.Subject, f.Message)
		}
	}

	return nil
}

// A StatusReader looks at the service of one cache.
type StatusReader struct {
	program  plan.Program
	settings plan.Settings
	cfg      *config.Config
}

// NewStatusReader reads the settings. A service keeps its old ones when the new ones are bad, and should
// still be seen, so only a bad flag is an error.
func NewStatusReader(program plan.Program) (StatusReader, error) {
	settings, err := program.ReadSettings()
	program.ConfigureLog(settings.Config, plan.ToStderr)

	if errors.Is(err, config.ErrFlag) {
		return StatusReader{}, err
	}
	if err != nil {
		program.Log.Warn(problem.Describe(err))
	}

	return StatusReader{program: program, settings: settings, cfg: settings.Config}, nil
}

// Status returns the state now.
func (r StatusReader) Status() (Status, error) {
	s, listErr, err := r.inspect()
	if listErr != nil {
		r.program.Log.Warn("the deployments are not shown: " + listErr.Error())
	}

	return s, err
}

func (r StatusReader) inspect() (s Status, listErr, err error) {
	g := inspectGuest(r.program, r.cfg, results.List{}).withRefusal(refusalOf(r.program, r.settings))
	if g.serviceErr != nil {
		return Status{}, nil, g.serviceErr
	}

	s = Status{Report: g.service, Deployments: g.deployments, Findings: g.findings().Clean(r.program.Logs.Clean)}
	if s.PID == 0 {
		s.Version = r.program.Version
	}
	if s.Pending == "" && g.unfinished {
		s.Pending = "the last run did not succeed"
	}

	return s, g.listErr, nil
}

// Await waits until the metadata has been applied and Heat has all that it waits for. Its error says
// why that is not so.
func (r StatusReader) Await(ctx context.Context, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()

	resume := r.stopWaitingForCloudInit()
	defer resume()

	board := status.For(r.cfg.StatusDir, r.cfg.CacheDir)
	for {
		report, err := board.Read()
		if err != nil {
			return err
		}

		if report.Service == status.Running && report.Applied {
			if done, err := r.checkApplied(); done {
				return err
			}
		}

		if !retry.Sleep(ctx, awaitInterval) {
			return fmt.Errorf("timed out after %s waiting for the metadata to be applied", limit)
		}
	}
}

// checkApplied reports whether the wait is over, given that the command has succeeded.
func (r StatusReader) checkApplied() (done bool, err error) {
	s, _, err := r.inspect()
	if err != nil {
		return true, err
	}

	// A command may well apply deployments without leaving markers, and its success is all that was promised.
	blocking := slices.DeleteFunc(s.Findings, func(f Finding) bool {
		return f.Level != Error || f.Code == problem.DeploymentNotRun
	})
	for _, f := range blocking {
		if f.Code == problem.DeploymentUngrouped || f.Code == problem.DeploymentUnapplied {
			return true, problem.New(f.Code, "%s will not finish: %s", f.Subject, f.Message).WithFix("%s", f.Fix)
		}
	}

	return s.Applied && len(blocking) == 0, nil
}

// stopWaitingForCloudInit lets the service start deployments although cloud-init is running, until
// resume is called. Whatever waits during the boot, with nobody logged in, may be what cloud-init is
// waiting for.
func (r StatusReader) stopWaitingForCloudInit() (resume func()) {
	cloudInit := machine.CloudInit(r.cfg.Deploy.CloudInitDir)
	if !cloudInit.Running() || machine.InLoginSession(r.program.Env.Get) {
		return func() {}
	}

	resume, err := cloudInit.MarkWaiting()
	if err != nil {
		r.program.Log.Warn("the service may hold deployments until cloud-init has finished: " + err.Error())

		return func() {}
	}

	return resume
}
