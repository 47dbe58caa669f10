package hook

import (
	"context"
	"fmt"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// A deadHook is installed, but its interpreter is not, as in an image that has dropped Python. The
// zero value stands for none.
type deadHook struct {
	path        string
	interpreter string
}

func (d deadHook) String() string {
	return fmt.Sprintf("the hook %s cannot run, since its interpreter %.200q is not installed", d.path, d.interpreter)
}

// yieldTo returns the hook that runs in place of d. next is the next candidate, or nil.
func (d deadHook) yieldTo(next Hook) Hook {
	switch {
	case d.path == "":
		return next
	case next == nil:
		reason := "%s, and the group has no built-in one; install the interpreter"

		return Failing{Failure: deployment.Fail(deployment.StatusNotFound, reason, d)}
	}

	return standIn{hook: next, dead: d}
}

// A standIn runs in place of a broken hook. It warns in Run and not in Find, since status calls Find too.
type standIn struct {
	hook Hook
	dead deadHook
}

func (s standIn) Run(ctx context.Context, job Job) (jsondoc.Value, error) {
	used := "the built-in one"
	if installed, ok := s.hook.(program); ok {
		used = installed.path
	}
	job.Log.Warn(fmt.Sprintf("%s; %s is used. Fix: remove that file", s.dead, used))

	return s.hook.Run(ctx, job)
}
