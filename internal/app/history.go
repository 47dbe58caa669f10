package app

import (
	"context"
	"errors"
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/apply/deploy"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/results"
)

// View returns the state of the deployments.
func (a *Applier) View() *results.View {
	list, err := results.LoadList(a.givenFiles())
	if err != nil {
		logging.WarnOnce(a.Log, "it is not known which deployments are current: "+err.Error())
	}

	return NewView(a.Program, a.cfg, list)
}

// Rerun runs a deployment again, as the agent's command would have, and returns how many are pending.
func (a *Applier) Rerun(ctx context.Context, run results.Run) (pending int, err error) {
	if err := results.CheckRerun(run); err != nil {
		return 0, err
	}

	// The agent's command may be in its phases, which the deployment must not overlap.
	unlock, err := a.cache.Lock(ctx)
	if err != nil {
		return 0, err
	}
	defer unlock()

	a.Env = a.Env.With("OS_CONFIG_FILES", strings.Join(a.givenFiles(), string(filepath.ListSeparator)))

	return a.withRunner(ctx, results.Caller{Name: "rerun", Rerun: run.ID}, func(runner *deploy.Runner) error {
		if runner.IsNested() {
			return errors.New("a deployment cannot have another run again, since deployments never overlap")
		}

		return runner.Rerun(ctx, run.ID)
	})
}
