package deploy

import (
	"fmt"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results/signal"
)

// isUnapplied reports whether Heat waits for d, and no program in this guest is likely to signal it.
// That is certain only if the Runner is Alone.
func (r *Runner) isUnapplied(d deployment.Deployment, ranking deployment.Ranking, s *store) bool {
	isLikely := r.Alone || lacksGroup(d) || r.isBeyondScript(d) || r.Phases.lackReport()

	return isLikely && r.isLeftToOthers(d, ranking, s)
}

func (p Phases) lackReport() bool { return p.IsPython && p.ReportScript == "" }

// isLeftToOthers reports whether d is data that we do not signal, and there is no sign that another has.
func (r *Runner) isLeftToOthers(d deployment.Deployment, ranking deployment.Ranking, s *store) bool {
	if !r.isForPhases(d) || r.followsPhases(d) {
		return false
	}

	isAnswered := s.isMarked(d.ID) || s.files(d.ID).wasNotified() || r.isCompleted(d)

	return !isAnswered && signal.TargetOf(d).Wanted() && ranking.Standing(d) != deployment.Replaced
}

// lacksGroup reports whether d looks like a script whose template forgot to say so.
func lacksGroup(d deployment.Deployment) bool {
	return d.Group == deployment.Ungrouped && d.Value.Get("config").Kind() != jsondoc.Object
}

// isBeyondScript reports whether an installed script has taken the place of the report, and d has no
// URL, which is all that TripleO's script can signal to.
func (r *Runner) isBeyondScript(d deployment.Deployment) bool {
	return r.Phases.ReportScript != "" && d.HeatInputs()["deploy_signal_id"] == ""
}

func (r *Runner) unappliedProblem(d deployment.Deployment) error {
	const otherwise = "if another program signals it, list %s in [deploy] ignore_groups"

	if lacksGroup(d) {
		return problem.New(problem.DeploymentUngrouped, "its config has no group, so nothing runs or signals it").
			WithFix("add `group: script` to the SoftwareConfig, and update the stack; "+otherwise, d.Group)
	}

	if r.isBeyondScript(d) {
		return problem.New(problem.DeploymentUnapplied,
			"it is left to %s, and TripleO's script of that name cannot signal by its transport",
			r.Phases.ReportScript).
			WithFix("remove that script, so that refresh signals it; "+otherwise, d.Group)
	}

	if r.Phases.lackReport() {
		return problem.New(problem.DeploymentUnapplied,
			"the Python os-refresh-config does not signal it, and the image has no 99-refresh-completed to do so").
			WithFix("set `command = os-collect-config refresh`, or remove the Python program; "+otherwise, d.Group)
	}

	return problem.New(problem.DeploymentUnapplied,
		"it is for os-apply-config, which `os-collect-config deploy` does not run, so nothing applies or signals it").
		WithFix("set `command = os-collect-config refresh`, or use `group: script`; "+otherwise, d.Group)
}

// warnOfUnapplied warns once of each deployment that no program will signal.
func (s *session) warnOfUnapplied() {
	ranking := deployment.Rank(s.given.Deployments, nil)

	var unapplied []string
	err := s.store.changeLedger(func(l *ledger) {
		for _, d := range s.given.Deployments {
			if !s.isUnapplied(d, ranking, s.store) {
				continue
			}

			unapplied = append(unapplied, d.ID)
			if !slices.Contains(l.Warned, d.ID) {
				s.Log.Warn(fmt.Sprintf("deployment %s: %s", d.Name, problem.Describe(s.unappliedProblem(d))))
				s.tell(d, "is not applied", s.unappliedProblem(d))
			}
		}
		l.Warned = unapplied
	})
	if err != nil {
		s.Log.Warn(problem.Describe(err))
	}
}
