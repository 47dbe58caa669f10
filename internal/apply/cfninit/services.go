package cfninit

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// A service is one that a config names.
type service struct {
	name string
	spec jsondoc.Value
}

// servicesIn returns those of a services section, and the names of the managers there that are unknown.
// systemd and sysvinit mean the same: whichever this machine has.
func servicesIn(section jsondoc.Value) (services []service, unknown []string) {
	for manager, entries := range section.Members() {
		if manager != "systemd" && manager != "sysvinit" {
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
			wanted := s.spec.Get("ensureRunning")
			if wanted.IsSet() {
				names = slices.DeleteFunc(names, func(name string) bool { return name == s.name })
			}
			if isTrue(wanted) {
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
		if err := r.tolerate(ctx, err); err != nil {
			return err
		}
	}

	for _, s := range services {
		if err := r.tolerate(ctx, r.setEnabled(ctx, s)); err != nil {
			return err
		}
		if err := r.tolerate(ctx, r.setRunning(ctx, s)); err != nil {
			return err
		}
	}

	return nil
}

// setEnabled does not ask first: enabling twice does no harm, and makes systemd read a unit that was just written.
func (r *run) setEnabled(ctx context.Context, s service) error {
	switch enabled := s.spec.Get("enabled"); {
	case !enabled.IsSet():
		return nil
	case isTrue(enabled):
		return r.Control(ctx, "enable", s.name)
	default:
		return r.Control(ctx, "disable", s.name)
	}
}

func (r *run) setRunning(ctx context.Context, s service) error {
	wanted := s.spec.Get("ensureRunning")
	outdated := r.changedAnyOf(s.spec)
	if !wanted.IsSet() && !outdated {
		return nil
	}

	running, err := r.IsRunning(ctx, s.name)

	switch {
	case err != nil:
		return err
	case !running && isTrue(wanted):
		return r.Control(ctx, "start", s.name)
	case running && wanted.IsSet() && !isTrue(wanted):
		return r.Control(ctx, "stop", s.name)
	case running && outdated:
		return r.Control(ctx, "restart", s.name)
	}

	return nil
}

// changedAnyOf reports whether this run has changed one of the things that a service lists.
func (r *run) changedAnyOf(spec jsondoc.Value) bool {
	for changed := range r.changed {
		listed := slices.Concat(textsOf(spec.Get(changed.section)), textsOf(spec.Get("packages", changed.section)))
		if slices.Contains(listed, changed.name) {
			return true
		}
	}

	return false
}

// IsRunning reports whether the named service is.
func (r Runner) IsRunning(ctx context.Context, name string) (bool, error) {
	args, err := r.serviceCommand("status", name)
	if err != nil {
		return false, err
	}

	_, running, err := r.ask(ctx, args...)
	if err != nil {
		return false, fmt.Errorf("the service %q: %w", name, err)
	}

	return running, nil
}

// Control does something to the named service. verb is start, stop, restart, enable or disable.
func (r Runner) Control(ctx context.Context, verb, name string) error {
	args, err := r.serviceCommand(verb, name)
	if err != nil || !r.step("%s the service %q", verb, name) {
		return err
	}

	if err := r.call(ctx, args...); err != nil {
		return fmt.Errorf("cannot %s the service %q: %w", verb, name, err)
	}

	return nil
}

func (r Runner) serviceCommand(verb, name string) ([]string, error) {
	if err := checkName(name); err != nil {
		return nil, fmt.Errorf("a service: %w", err)
	}
	if strings.Contains(name, "/") {
		return nil, fmt.Errorf("a service: %.100q is a path, and not a name", name)
	}

	// Where systemd is installed and not running, as in a container, only init scripts can start anything.
	isSetting := verb == "enable" || verb == "disable"
	useSystemd := r.has("systemctl") && (r.Systemd || isSetting || !r.has("service"))

	switch {
	case useSystemd && verb == "status":
		return []string{"systemctl", "is-active", "--", unitName(name)}, nil
	case useSystemd:
		return []string{"systemctl", verb, "--", unitName(name)}, nil
	case !isSetting:
		return []string{"service", name, verb}, nil
	case r.has("chkconfig") && verb == "enable":
		return []string{"chkconfig", name, "on"}, nil
	case r.has("chkconfig"):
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
