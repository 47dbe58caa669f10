package cfninit

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// A service is one that a config names.
type service struct {
	name string
	spec jsondoc.Value
}

// isCFNHup reports whether the service is the daemon that AWS's templates start.
func (s service) isCFNHup() bool { return unitName(s.name) == "cfn-hup.service" }

// HupNeedsATimer says what to do in place of running cfn-hup as a daemon.
const HupNeedsATimer = "cfn-hup makes one pass and exits, so it cannot be a service: " +
	"run `cfn-hup -f` from cron or a timer"

// servicesIn returns those of a services section, and the names of the managers there that are unknown.
// systemd and sysvinit mean the same: whichever this machine has.
func servicesIn(section jsondoc.Value) (services []service, unknown []string) {
	for manager, entries := range section.Members() {
		if manager != "systemd" && manager != "sysvinit" && !isEmpty(entries) {
			unknown = append(unknown, manager)

			continue
		}

		for name, spec := range entries.Members() {
			services = append(services, service{name: name, spec: spec})
		}
	}

	return services, unknown
}

// KeptRunning returns the services that are to be running once the named configs of block have been applied.
func KeptRunning(block jsondoc.Value, configs []string) []string {
	var names []string
	for _, config := range configs {
		services, _ := servicesIn(block.Get(config, "services"))
		for _, s := range services {
			wanted, _ := choiceAt(s.spec, "ensureRunning") // cfn-init has reported a mistake
			if wanted != omitted {
				names = slices.DeleteFunc(names, func(name string) bool { return name == s.name })
			}
			if wanted == yes && !s.isCFNHup() {
				names = append(names, s.name)
			}
		}
	}

	return names
}

func (r *run) applyServices(ctx context.Context, section jsondoc.Value) error {
	services, unknown := servicesIn(section)
	for _, manager := range unknown {
		err := fmt.Errorf("the services under %q are skipped: list them under systemd or sysvinit", manager)
		if err := r.continueAfter(ctx, err); err != nil {
			return err
		}
	}

	for _, s := range services {
		if err := r.applyService(ctx, s); err != nil {
			return err
		}
	}

	return nil
}

func (r *run) applyService(ctx context.Context, s service) error {
	enabled, enabledErr := choiceAt(s.spec, "enabled")
	running, runningErr := choiceAt(s.spec, "ensureRunning")
	err := cmp.Or(enabledErr, runningErr)
	if !isMap(s.spec) {
		err = fmt.Errorf(`it must be a map such as {ensureRunning: "true"}, and is %s`, s.spec.Kind())
	}
	if err != nil {
		return r.continueAfter(ctx, fmt.Errorf("the service %q is skipped: %w", s.name, err))
	}

	explained := func(err error) error {
		if err == nil || !s.isCFNHup() {
			return err
		}

		return problem.New(problem.CFNStepFailed, "%w", err).WithFix(HupNeedsATimer)
	}
	if err := r.continueAfter(ctx, explained(r.setEnabled(ctx, s.name, enabled))); err != nil {
		return err
	}

	err = r.setRunning(ctx, s.name, running)
	if err == nil && running == yes && s.isCFNHup() {
		r.Log.Warn(HupNeedsATimer)
	}

	return r.continueAfter(ctx, explained(err))
}

// restartOutdated restarts the services that were applied before a later config changed one of their items.
func (r *run) restartOutdated(ctx context.Context, block jsondoc.Value, configs []string) error {
	for _, config := range configs {
		services, _ := servicesIn(block.Get(config, "services"))
		for _, s := range services {
			if !r.restarts.needsAnotherRestart(unitName(s.name)) {
				continue
			}

			if err := r.continueAfter(ctx, r.setRunning(ctx, s.name, omitted)); err != nil {
				return err
			}
		}
	}

	return nil
}

// setEnabled does not ask first: enabling twice does no harm, and makes systemd read a unit that was just written.
func (r *run) setEnabled(ctx context.Context, name string, wanted choice) error {
	switch wanted {
	case yes:
		return r.Control(ctx, "enable", name)
	case no:
		return r.Control(ctx, "disable", name)
	default:
		return nil
	}
}

// setRunning leaves a restart pending until the service is known to have stopped or restarted.
func (r *run) setRunning(ctx context.Context, name string, wanted choice) error {
	unit := unitName(name)
	pending := r.restarts.take(unit)
	if wanted == omitted && pending == noRestart {
		return nil
	}

	state, err := r.stateOf(ctx, name)
	if err != nil {
		return err
	}

	switch {
	case wanted == no && state != stopped:
		err = r.Control(ctx, "stop", name)
	case wanted == no:
	case pending != noRestart && state != stopped:
		err = r.restart(ctx, name)
	case state != running && (wanted == yes || pending == restartBegun):
		err = r.withUnitsReloaded(ctx, "start", name)
	}
	if err == nil {
		r.restarts.set(unit, noRestart)
	}

	return err
}

func (r *run) restart(ctx context.Context, name string) error {
	// Restarting the unit that contains this process ends the run, and systemd completes the restart. If the restart
	// stayed pending, each later run would end in the same way.
	if unit := unitName(name); unit == OwnUnit() {
		r.restarts.set(unit, noRestart)
	} else {
		r.restarts.set(unit, restartBegun)
	}

	return r.withUnitsReloaded(ctx, "restart", name)
}

// withUnitsReloaded is Control, after systemd has read the unit files that a run has changed.
func (r *run) withUnitsReloaded(ctx context.Context, verb, name string) error {
	if r.Systemd && r.restarts.take(daemonReload) != noRestart {
		if r.step("reload systemd's units") {
			if err := r.call(ctx, "systemctl", daemonReload); err != nil {
				return fmt.Errorf("cannot %s the service %q: %w", verb, name, err)
			}
		}
		r.restarts.set(daemonReload, noRestart)
	}

	return r.Control(ctx, verb, name)
}

// A serviceState is what a service manager says of a service.
type serviceState int

const (
	stopped serviceState = iota
	// starting includes a unit that systemd keeps restarting after a crash.
	starting
	running
)

func (m Machine) stateOf(ctx context.Context, name string) (serviceState, error) {
	args, err := m.serviceCommand("status", name)
	if err != nil {
		return stopped, err
	}

	result, err := Program{Args: args, Env: inEnglish(m.Env)}.Run(ctx)

	// A systemctl that cannot reach systemd has not said that the service is stopped.
	if args[0] == "systemctl" && strings.Contains(result.Output, "Failed to ") {
		err = result.Err(args[0], m.Secrets)
	}

	switch {
	case err != nil:
		return stopped, fmt.Errorf("the service %q: %w", name, err)
	case result.Status == 0:
		return running, nil
	case slices.Contains(strings.Fields(result.Output), "activating"):
		return starting, nil
	default:
		return stopped, nil
	}
}

// IsRunning reports whether the named service is running.
func (m Machine) IsRunning(ctx context.Context, name string) (bool, error) {
	state, err := m.stateOf(ctx, name)

	return state == running, err
}

// Control starts, stops, restarts, enables or disables a service, as verb says. A failure of the service manager is
// ignored if the service ends up in the wanted state.
func (m Machine) Control(ctx context.Context, verb, name string) error {
	args, err := m.serviceCommand(verb, name)
	if err != nil || !m.step("%s the service %q", verb, name) {
		return err
	}

	if err := m.call(ctx, args...); err != nil {
		err = fmt.Errorf("cannot %s the service %q: %w", verb, name, err)

		return m.unlessDone(ctx, err, func() bool { return m.isInStateAfter(ctx, verb, name) })
	}

	return nil
}

// isInStateAfter reports whether the service is as verb would leave it. After a restart that failed, a service that is
// running may be the old one.
func (m Machine) isInStateAfter(ctx context.Context, verb, name string) bool {
	switch verb {
	case "enable", "disable":
		return m.isEnabled(ctx, name) == (verb == "enable")
	case "start", "stop":
		state, err := m.stateOf(ctx, name)

		return err == nil && (verb == "start" && state == running || verb == "stop" && state == stopped)
	default:
		return false
	}
}

// isEnabled reports whether the service starts at boot. One that does not exist does not.
func (m Machine) isEnabled(ctx context.Context, name string) bool {
	if m.has("systemctl") {
		_, isEnabled, _ := m.ask(ctx, "systemctl", "is-enabled", "--", unitName(name)) // it has just been run

		return isEnabled
	}

	links, _ := filepath.Glob("/etc/rc[2-5].d/S[0-9][0-9]*") // the pattern is well-formed

	return slices.ContainsFunc(links, func(link string) bool { return filepath.Base(link)[len("S00"):] == name })
}

func (m Machine) serviceCommand(verb, name string) ([]string, error) {
	if err := checkName(name); err != nil {
		return nil, fmt.Errorf("a service: %w", err)
	}
	if strings.Contains(name, "/") {
		return nil, fmt.Errorf("a service: %.100q is a path, and not a name", name)
	}

	// Where systemd is installed and not running, as in a container, only init scripts can start anything.
	isSetting := verb == "enable" || verb == "disable"
	useSystemd := m.has("systemctl") && (m.Systemd || isSetting || !m.has("service"))

	switch {
	case useSystemd && verb == "status":
		return []string{"systemctl", "is-active", "--", unitName(name)}, nil
	case useSystemd:
		return []string{"systemctl", verb, "--", unitName(name)}, nil
	case !isSetting:
		return []string{"service", name, verb}, nil
	case m.has("chkconfig") && verb == "enable":
		return []string{"chkconfig", name, "on"}, nil
	case m.has("chkconfig"):
		return []string{"chkconfig", name, "off"}, nil
	default:
		return []string{"update-rc.d", name, verb}, nil
	}
}

func unitName(name string) string {
	if slices.Contains([]string{".service", ".socket", ".timer", ".target", ".path", ".mount"}, path.Ext(name)) {
		return name
	}

	return name + ".service"
}

// OwnUnit returns the systemd service that this process runs in, or "".
func OwnUnit() string {
	groups, _ := os.ReadFile("/proc/self/cgroup") // without /proc there is no systemd
	names := strings.FieldsFunc(string(groups), func(c rune) bool { return c == '/' || c == '\n' })
	for _, name := range slices.Backward(names) {
		if strings.HasSuffix(name, ".service") {
			return name
		}
	}

	return ""
}
