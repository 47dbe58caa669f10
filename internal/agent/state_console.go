package agent

import (
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// lastingFailures is how many in a row make a fault worth a line on the console. One alone is common
// while the network comes up.
const lastingFailures = 2

// reportSource says how src stands after a poll that ended with err. The console leaves out what it has
// been told before.
func (t *step) reportSource(src *sourceState, err error) {
	name := src.spec.Name
	notice := logging.Notice{Kind: "source", Name: name, Err: err}

	switch {
	case err == nil:
		notice.Headline = name + " is back"
	case src.failures.count >= lastingFailures && t.needs(src) && !t.isBystander(src):
		notice.Headline = name + " is down"
	default:
		return
	}

	t.do.notices = append(t.do.notices, notice)
}

// isBystander reports whether src is needed only while the server's transport is down. The console names that
// transport, and would never be told that src is back.
func (s *state) isBystander(src *sourceState) bool {
	hasWorked := func(other *sourceState) bool { return other.spec.Transport && other.hasData() }

	return !src.spec.Transport && !src.spec.IsNeeded(src.hasData(), slices.ContainsFunc(s.sources, hasWorked))
}

// reportAttempt does the same for an attempt to apply.
func (t *step) reportAttempt(err error) {
	notice := logging.Notice{Kind: "command", Err: err}

	switch {
	case err == nil:
		notice.Headline = "the command works again"
	case t.work.failures.count >= lastingFailures:
		notice.Headline = "the metadata is not applied"
	default:
		return
	}

	if err != nil && problem.CodeOf(err) == problem.Other {
		notice.Err = problem.New(problem.CommandFailed, "%w", err).
			WithFix("see its output in `journalctl -u os-collect-config`; it is tried again")
	}

	t.do.notices = append(t.do.notices, notice)
}
