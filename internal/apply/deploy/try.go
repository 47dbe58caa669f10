package deploy

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/oscollectconfig/os-collect-config/internal/apply/hook"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// Try runs one config with no Manager, and returns the result that Heat would get. watch is the hook.Job's. The Runner
// needs no session, and its folders should be scratch ones. A script that asks for a reboot runs again without one.
func (r *Runner) Try(
	ctx context.Context, listed deployment.Deployment, watch func(stream string, text []byte),
) (jsondoc.Value, error) {
	r.scriptEnv = r.Env
	r.workRoot = r.RunDir

	d, found := r.FindHook(listed)
	found = r.checkHook(d, found)

	// An installed hook's standard output is its answer.
	if show := watch; show != nil && hook.IsInstalled(found) {
		watch = func(stream string, text []byte) {
			if stream == "stderr" {
				show(stream, text)
			}
		}
	}

	var written []string
	defer func() {
		for _, path := range written {
			_ = os.Remove(path) // the hook may have failed before it wrote the file
		}
	}()

	for reboots := 0; ; reboots++ {
		workDir, err := r.makeWorkDir(d.ID)
		if err != nil {
			return jsondoc.Value{}, err
		}

		job := r.jobOf(d, workDir, reboots)
		job.Watch = watch
		job.TrackFile = func(path string) error {
			written = append(written, path)

			return nil
		}

		result, err := hook.Run(ctx, found, job)
		hook.RemoveWorkDir(workDir)

		failure, hasFailed := errors.AsType[*deployment.Failure](err)
		switch {
		case hasFailed:
			return asSent(failure.Result(), d), nil
		case err != nil:
			return jsondoc.Value{}, err
		case !r.asksForReboot(d, result):
			return asSent(result, d), nil
		case reboots >= r.MaxReboots:
			return asSent(deployment.WithFailure(result, "it asks for more reboots than [deploy] max_reboots"), d), nil
		}

		r.Log.Info(fmt.Sprintf("it asks for a reboot, and runs again without one, with %s=%d",
			hook.RebootsVariable, reboots+1))
	}
}

// asSent returns result as it would be masked and cut on its way to Heat.
func asSent(result jsondoc.Value, d deployment.Deployment) jsondoc.Value {
	return deployment.Fit(deployment.ForHeat(result, d), d, deployment.MaxResult)
}
