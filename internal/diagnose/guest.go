package diagnose

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
	"github.com/oscollectconfig/os-collect-config/internal/app"
	"github.com/oscollectconfig/os-collect-config/internal/apply/refresh"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/results"
)

// recoveryTime is how long a command that failed must have been running again to count as recovering.
const recoveryTime = time.Minute

// A guest is the state of the service and of the deployments at one time. doctor and status judge it alike.
type guest struct {
	service status.Report
	// serviceErr says why the service could not be asked.
	serviceErr error
	// refusal is not nil in a snapshot that has only its original's credentials.
	refusal    error
	hasCommand bool
	// commandRunning and unfinished describe the command of any agent, a one-shot run's too.
	commandRunning bool
	unfinished     bool

	// refresh is what the last refresh has said of its phases.
	refresh refresh.Progress

	list        []deployment.Deployment
	deployments []results.Status
	// warnings are about the deployments' options, by deployment id.
	warnings map[string][]error
	// given are the deployments that have been passed to the command.
	given deployment.Ranking
	// listErr says why the cached deployments could not be read.
	listErr error
	// markersErr says why markers could not be written in markerDir.
	markerDir  string
	markersErr error
}

// inspectGuest reads the state of the deployments in polled or, if Heat gave none, of the cached ones. It reads the
// service, the command and then the markers, in the order that work advances, so that finished work never looks
// unfinished.
func inspectGuest(program plan.Program, cfg *config.Config, polled results.List) guest {
	store := program.CacheOf(cfg)
	cached, listErr := results.LoadList(store.Listed())

	g := guest{
		hasCommand: cfg.Command != "",
		list:       polled.Deployments,
		given:      deployment.Rank(cached.Deployments, nil),
		listErr:    listErr,
		markerDir:  cfg.Deploy.Dir,
	}
	if !polled.FromHeat() && (cached.FromHeat() || polled.Document == "") {
		g.list = cached.Deployments
	}

	g.service, g.serviceErr = status.For(cfg.StatusDir, cfg.CacheDir).Read()
	g.commandRunning = store.CommandRunning()
	g.unfinished = store.Unfinished()
	g.refresh = refresh.ReadProgress(app.LockFileOf(cfg))
	g.deployments = app.NewView(program, cfg, results.List{Deployments: g.list}).Statuses()

	g.warnings = map[string][]error{}
	for i, d := range g.list {
		if state := g.deployments[i].State; state != results.Replaced && state != results.Foreign {
			g.warnings[d.ID] = app.UnknownOptions(program.Env, cfg, d)
		}
	}

	g.markersErr = checkWritable(g.markerDir)
	if g.markersErr == nil {
		g.markersErr = checkWritable(filepath.Join(g.markerDir, ".state"))
	}

	return g
}

func (g guest) serviceIsRunning() bool { return g.service.Service == status.Running }

// findings has an error for each reason that a stack waits on this guest and will not finish by itself.
func (g guest) findings() Findings {
	var findings Findings
	g.checkSettings(&findings)

	for _, d := range g.deployments {
		g.checkDeployment(&findings, d)
	}

	if g.markersErr != nil && slices.ContainsFunc(g.deployments, isWaitingToRun) {
		findings.Add("deployments", Error,
			problem.New(problem.MarkersUnusable, "no deployment can run, since its marker cannot be written in %s: %w",
				g.markerDir, g.markersErr).
				WithFix("run this as root, make that folder writable, free some space, or set [deploy] deployed_dir"))
	}

	if g.serviceIsRunning() {
		g.checkCommand(&findings)
	} else {
		g.checkAbsentService(&findings)
	}
	g.checkPhases(&findings)

	return findings
}

func isWaitingToRun(d results.Status) bool { return d.Awaited && d.State == results.Pending }

// needsAgent reports whether Heat waits for something that only another deploy will do.
func needsAgent(d results.Status) bool {
	states := []string{results.Pending, results.Interrupted, results.Rebooting, results.Unsent, results.Refused}

	return d.Awaited && slices.Contains(states, d.State)
}

func (g guest) checkDeployment(findings *Findings, d results.Status) {
	subject := "deployment " + d.Name
	findings.Add(subject, Warning, g.warnings[d.ID]...)

	switch {
	case d.Stuck:
		findings.Add(subject, Error, d.Problem)

	case d.Problem != nil:
		findings.Add(subject, Warning, d.Problem)

	case d.LeftTo != "" && g.isIdleAfter(d):
		findings.Add(subject, Warning,
			problem.New(problem.DeploymentUnapplied,
				"the phases have run, and %s has not marked it as signalled", d.LeftTo).
				WithFix("if the stack is waiting, remove that script and make `os-collect-config refresh` "+
					"the command; if not, list %s in [deploy] ignore_groups", d.Group))

	case !isWaitingToRun(d) || !g.serviceIsRunning():

	case g.service.Command.Waiting != "":
		findings.Add(subject, Warning,
			problem.New(problem.DeploymentHeld,
				"it has not started, and the service is waiting: %s", g.service.Command.Waiting).
				WithFix("wait; `cloud-init status --long` shows what cloud-init is doing"))

	case g.isIdleAfter(d) && d.IsData && g.hasCommand:
		level := Error
		if d.HasScripts {
			level = Warning
		}

		findings.Add(subject, level, problem.New(problem.DeploymentNotRun,
			"the command has succeeded without signalling it, and the image has no 99-refresh-completed to do so").
			WithFix("set `command = os-collect-config refresh`; "+
				"if another program signals it, list %s in [deploy] ignore_groups", d.Group))

	case g.isIdleAfter(d):
		findings.Add(subject, Error, g.notRunProblem())
	}
}

// isIdleAfter reports whether the service has given d to the command, and has nothing more to do.
func (g guest) isIdleAfter(d results.Status) bool {
	return g.serviceIsRunning() && g.service.Applied && g.given.Lists(d.ID)
}

func (g guest) notRunProblem() error {
	cause := "the command has succeeded without running it"
	if !g.hasCommand {
		cause = "no command is set, so nothing runs it"
	}

	return problem.New(problem.DeploymentNotRun, "%s", cause).
		WithFix("make `os-collect-config refresh` the command or a part of it, " +
			"and run `os-collect-config collect --force`; " +
			"if another program applies and signals it, list its group in [deploy] ignore_groups")
}

func (g guest) checkCommand(findings *Findings) {
	command := g.service.Command
	if command.LastError == "" {
		return
	}

	level := Error
	if command.RunningSince != nil && time.Since(*command.RunningSince) > recoveryTime {
		level = Warning
	}

	findings.Add("service", level, commandProblem(command.LastError))
}

func commandProblem(failure string) error {
	return problem.New(problem.CommandFailed, "the metadata is not applied: %s", failure).
		WithFix("see the command's output in `journalctl -u os-collect-config`, " +
			"or run `os-collect-config collect --once`")
}

func (g guest) checkAbsentService(findings *Findings) {
	if g.serviceErr != nil {
		findings.Add("service", Warning, g.serviceErr)

		return
	}

	state := "no service is running"
	if g.service.Service == status.Unresponsive {
		state = "the service does not answer"
	}

	// A one-shot run, or the Python agent, may be running the deployments.
	isRunning := func(d results.Status) bool { return d.State == results.Running }
	isInProgress := g.commandRunning || slices.ContainsFunc(g.deployments, isRunning)

	level := Warning
	consequence := "so no change will be noticed"
	if i := slices.IndexFunc(g.deployments, needsAgent); i >= 0 && !isInProgress {
		level = Error
		consequence = "and Heat is waiting for the deployment " + g.deployments[i].Name
	}

	findings.Add("service", level, problem.New(problem.ServiceStopped, "%s, %s", state, consequence).
		WithFix("systemctl restart os-collect-config; if it is running, give this command its cachedir and status_dir"))

	// A pending deployment has been reported above.
	if g.unfinished && !isInProgress && findings.Count(Error) == 0 {
		findings.Add("service", Error, commandProblem("the last run of the command did not succeed"))
	}
}

// sourcesDownInService reports those of the reached sources that the service cannot reach.
func (g guest) sourcesDownInService(reached []string) Findings {
	var findings Findings
	for _, s := range g.service.Sources {
		if !g.serviceIsRunning() || !s.Failing || !slices.Contains(reached, s.Name) {
			continue
		}

		level := Warning
		if s.Needed {
			level = Error
		}

		findings.Add("service", level,
			problem.New(problem.ServiceSourceDown,
				"%s answers this command, but the service's last poll failed: [%s] %s",
				s.Name, s.LastError.Code, s.LastError.Message).
				WithFix("unless the fault has only just passed, the service has other proxy variables or settings: "+
					"compare `systemctl show -p Environment -p ExecStart os-collect-config`, and restart it"))
	}

	return findings
}
