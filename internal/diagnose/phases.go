package diagnose

import (
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/app"
	"github.com/oscollectconfig/os-collect-config/internal/apply/refresh"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// checkPhases names the step that is running, and the one that the command fails at.
func (g guest) checkPhases(findings *Findings) {
	if g.refresh.Step != "" && g.refresh.Process.Alive() {
		took := process.Now().Sub(g.refresh.Since).Round(time.Second)
		findings.Add("phases", Warning,
			problem.New(problem.RefreshRunning, "the step %s has been running for %s, under process %d",
				g.refresh.Step, took, g.refresh.Process.PID).
				WithFix("follow its output in `journalctl -u os-collect-config`; "+
					"`refresh --timeout SECONDS` ends a script that hangs"))
	}

	// This is only a warning: the finding about the command has the error.
	isFailing := g.service.Command.LastError != "" || !g.serviceIsRunning() && g.unfinished
	if g.refresh.Failure != "" && isFailing {
		findings.Add("phases", Warning, app.StepProblem(g.refresh.Failure))
	}
}

func (im Image) checkPhases(p *part) {
	folder := refresh.Find(im.Root, im.Env)
	plan := folder.Plan()
	p.faults = append(p.faults, im.skippedScripts()...)

	switch {
	case isJustDeploy(im.Command):
		im.checkUnused(p, folder.Base, plan)
	case runsRefresh(im.Command, im.Root, im.Env):
		for _, step := range plan {
			checkStep(p, step)
		}
	}
}

// skippedScripts names the files among the phases that are meant to run, and that refresh passes over.
func (im Image) skippedScripts() Findings {
	folder := refresh.Find(im.Root, im.Env)

	var findings Findings
	for _, phase := range append(refresh.Phases(), "error") {
		steps, err := folder.Steps(phase)
		if err != nil {
			findings.Add("phases", Warning, problem.New(problem.RefreshSkipped, "%w", err).
				WithFix("make %s.d a folder that root can read", phase))

			continue
		}

		dir := filepath.Join(folder.Base, phase+".d")
		for _, name := range im.namesIn(dir) {
			script := filepath.Join(dir, name)
			if !slices.ContainsFunc(steps, func(step refresh.Step) bool { return step.Script == script }) {
				findings.Add("phases", Warning, im.whySkipped(script))
			}
		}
	}

	return findings
}

// whySkipped returns nil for what is not meant to run, such as a README or an editor's or a package manager's backup.
func (im Image) whySkipped(script string) error {
	name := filepath.Base(script)
	isBackup := regexp.MustCompile(`^\.|~$|\.(dpkg-\w+|rpm\w+|ucf-\w+|bak|orig|old|disabled)$`).MatchString(name)

	info, err := im.Root.Stat(script)
	switch {
	case err != nil || !info.Mode().IsRegular() || isBackup:
		return nil

	case info.Mode()&0o111 != 0:
		return problem.New(problem.RefreshSkipped, "%q is skipped for its name", script).
			WithFix("rename it with only letters, digits, _ and -, and so with no extension")

	case regexp.MustCompile(`^\d+-[\w-]+(\.sh)?$`).MatchString(name):
		return problem.New(problem.RefreshSkipped, "%s is skipped, since it is not executable", script).
			WithFix("chmod +x it and give it no extension, or end its name in .disabled")
	}

	return nil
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

	case step.IsSkipped():
		p.warn(problem.New(problem.RefreshInterpreter,
			"%s needs %.200q, which is not in the image, so it is passed over", step.Script, step.Missing).
			WithFix("remove that script and its hook, or install that program if a stack uses their group"))

	default:
		p.fail(problem.New(problem.RefreshInterpreter,
			"%s needs %.200q, which is not in the image, so every refresh would fail", step.Script, step.Missing).
			WithFix("install that program, or remove the script"))
	}
}
