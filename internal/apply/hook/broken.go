package hook

import (
	"context"
	"fmt"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// A brokenHook is installed, but its interpreter is not, as in an image that has dropped Python. The
// zero value stands for none.
type brokenHook struct {
	path        string
	interpreter string
}

func (b brokenHook) String() string {
	return fmt.Sprintf("the hook %s cannot run, since its interpreter %.200q is not installed", b.path, b.interpreter)
}

// replaceWith returns the hook that runs in place of b. next is the next candidate, or nil.
func (b brokenHook) replaceWith(next Hook) Hook {
	switch {
	case b.path == "":
		return next
	case next == nil:
		reason := "%s, and the group has no built-in one; install the interpreter"

		return Failing{Failure: deployment.Fail(deployment.StatusNotFound, reason, b)}
	}

	return fallbackHook{hook: next, broken: b}
}

// A fallbackHook runs in place of a broken hook. It warns in Run and not in Find, since status calls Find too.
type fallbackHook struct {
	hook   Hook
	broken brokenHook
}

func (f fallbackHook) Run(ctx context.Context, job Job) (jsondoc.Value, error) {
	used := "the built-in one"
	if installed, ok := f.hook.(program); ok {
		used = installed.path
	}
	job.Log.Warn(fmt.Sprintf("%s; %s is used. Fix: remove that file", f.broken, used))

	return f.hook.Run(ctx, job)
}
