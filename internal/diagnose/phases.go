package diagnose

import (
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/apply"
	"github.com/oscollectconfig/os-collect-config/internal/apply/refresh"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// judgePhases names the step that is running, and the one that the command fails at.
func (g guest) judgePhases(findings *Findings) {
	if g.refresh.Step != "" && g.refresh.Process.Alive() {
		took := process.Now().Sub(g.refresh.Since).Round(time.Second)
		findings.Add("phases", Warning,
			problem.New(problem.RefreshRunning, "the step %s has been running for %s, under process %d",
				g.refresh.Step, took, g.refresh.Process.PID).
				WithFix("follow its output in `journalctl -u os-collect-config`; "+
					"`refresh --timeout SECONDS` ends a script that hangs"))
	}

	// The command's own finding says how grave that is.
	isFailing := g.service.Command.LastError != "" || !g.isServed() && g.unfinished
	if g.refresh.Failure != "" && isFailing {
		findings.Add("phases", Warning, apply.StepProblem(g.refresh.Failure))
	}
}

func (im Image) checkPhases(p *part) {
	folder := refresh.Find(im.Root, im.Env)
	plan := folder.Plan()

	switch {
	case apply.IsJustDeploy(im.Command):
		im.checkUnused(p, folder.Base, plan)
	case apply.RunsRefresh(im.Command, im.Root, im.Env):
		for _, step := range plan {
			checkStep(p, step)
		}
	}
}

func (im Image) checkUnused(p *part, base string, plan refresh.Plan) {
	const fix = "set `command = os-collect-config refresh`"

	if plan.HasOwnScripts() {
		p.warn(problem.New(problem.PhasesUnused, "%s has phase scripts, which deploy does not run", base).WithFix(fix))
	}

	folders := config.TemplateFolders(im.Env.Lookup)
	if i := slices.IndexFunc(folders, func(dir string) bool { return len(im.namesIn(dir)) > 0 }); i >= 0 {
		p.warn(problem.New(problem.PhasesUnused, "%s has templates, which deploy does not render", folders[i]).
			WithFix(fix))
	}
}

func checkStep(p *part, step refresh.Step) {
	switch {
	case step.Missing == "":
	case step.Missing == "os-apply-config": // the agent puts its own on the command's PATH

	case step.IsBuiltIn():
		p.warn(problem.New(problem.RefreshInterpreter,
			"%s needs %.200q, which is not in the image, so the built-in step runs in its place",
			step.Script, step.Missing).
			WithFix("rm %s", step.Script))

	case step.IsPassedOver():
		p.warn(problem.New(problem.RefreshInterpreter,
			"%s needs %.200q, which is not in the image, so it is passed over", step.Script, step.Missing).
			WithFix("remove that script and its hook, or install that program if a stack uses their group"))

	default:
		p.fail(problem.New(problem.RefreshInterpreter,
			"%s needs %.200q, which is not in the image, so every refresh would fail", step.Script, step.Missing).
			WithFix("install that program, or remove the script"))
	}
}
