package apply

import (
	"cmp"
	"context"
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/apply/deploy"
	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

// History returns what has become of each deployment, oldest first.
func (a *Applier) History() ([]deploy.Run, error) {
	given, listErr := listing.Load(a.givenFiles())

	runs, err := NewRunner(a.Program, a.cfg).History(given.Deployments)
	if err == nil && listErr != nil {
		a.Log.Warn("it is not known which deployments are current: " + listErr.Error())
	}

	return runs, err
}

// FindRun returns the deployment with that name, resource or id.
func (a *Applier) FindRun(name string) (deploy.Run, error) {
	runs, err := a.History()
	if err != nil {
		return deploy.Run{}, err
	}

	return deploy.Choose(runs, name)
}

// Rerun runs a deployment again, as the agent's command would have.
func (a *Applier) Rerun(ctx context.Context, run deploy.Run) (Rest, error) {
	restore := process.SurviveClosedPipes()
	defer restore()

	if err := NewRunner(a.Program, a.cfg).CheckRerun(run); err != nil {
		return Rest{}, err
	}

	var outcome deploy.Outcome
	var failure error
	err := a.cache.StandIn(ctx, func() bool {
		outcome, failure = a.rerun(ctx, run.ID)

		return ctx.Err() == nil && outcome.Pending == 0
	})

	return Rest{Pending: outcome.Pending}, cmp.Or(failure, err)
}

func (a *Applier) rerun(ctx context.Context, id string) (deploy.Outcome, error) {
	// The agent may have applied newer metadata while we waited for it.
	files := a.givenFiles()
	given, err := listing.Load(files)
	if err != nil {
		return deploy.Outcome{}, err
	}
	if err := a.checkInstance(ctx, given); err != nil {
		return deploy.Outcome{}, err
	}

	a.Env = a.Env.With("OS_CONFIG_FILES", strings.Join(files, string(filepath.ListSeparator)))
	runner := a.runner(given)
	runner.Env = a.Wire(a.cfg).WithTrust(ctx, a.hookEnvironment())

	return runner.Rerun(ctx, given, id)
}
