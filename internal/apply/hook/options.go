package hook

import (
	"fmt"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	settings "github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// maxOption is far above any real list of tags or folders, and below Linux's limit for an argument.
const maxOption = 64 << 10

// maxUnknown is how many of one deployment's unknown options are named.
const maxUnknown = 10

// knownOptions returns the options that found uses. It returns nil for an installed hook, which may use any, and for a
// hook that runs nothing.
func knownOptions(found Hook) []string {
	common := []string{"on_interrupt", "on_replace", "progress", "reboot_code", "secret_inputs", "timeout", "user"}

	switch found := unwrap(found).(type) {
	case nil, program, Failing, idleComponent:
		return nil
	case interface{ options() []string }:
		return append(common, found.options()...)
	}

	return common
}

// securityOptionNear returns the option user or secret_inputs if name is a near miss of it, or "". To ignore such a
// name would run a deployment as root, or show its secrets.
func securityOptionNear(name string, known []string) string {
	if slices.Contains(known, name) {
		return ""
	}

	letters := strings.NewReplacer("_", "", "-", "", " ", "").Replace(strings.ToLower(name))
	nearest := settings.Nearest(name, known)

	switch {
	case nearest == "user" || nearest == "secret_inputs":
		return nearest
	case slices.Contains([]string{"username", "runas", "runasuser", "asuser", "runuser", "becomeuser"}, letters):
		return "user"
	case strings.HasPrefix(letters, "secret") || strings.HasSuffix(letters, "secrets"):
		return "secret_inputs"
	}

	return ""
}

// checkOptionNames keeps a deployment from running if it has a near miss of user or secret_inputs.
func checkOptionNames(d deployment.Deployment, found Hook) error {
	known := knownOptions(found)
	if known == nil {
		return nil
	}

	for name := range d.Value.Get("options").Members() {
		if meant := securityOptionNear(name, known); meant != "" {
			return deployment.Fail(deployment.StatusFailed,
				"it was not run, since the group %s has no option %.100q; did you mean %s?", d.Group, name, meant)
		}
	}

	return nil
}

// UnknownOptions returns a warning for each of d's options that found ignores.
func UnknownOptions(d deployment.Deployment, found Hook) []error {
	known := knownOptions(found)
	if known == nil {
		return nil
	}

	var warnings []error
	for name := range d.Value.Get("options").Members() {
		if slices.Contains(known, name) || securityOptionNear(name, known) != "" || len(warnings) == maxUnknown {
			continue
		}

		fix := "remove it; that group has " + strings.Join(known, ", ")
		if nearest := settings.Nearest(name, known); nearest != "" {
			fix = "did you mean " + nearest + "?"
		}

		warning := problem.New(problem.DeploymentOption, "the group %s has no option %.100q, so it is ignored",
			d.Group, name)
		warnings = append(warnings, warning.WithFix("%s", fix))
	}

	return warnings
}

// An optionReader reads a deployment's options, and keeps the first fault that it meets.
type optionReader struct {
	options jsondoc.Value
	err     error
}

func newOptionReader(job Job) *optionReader {
	return &optionReader{options: job.Deployment.Value.Get("options")}
}

func (r *optionReader) refuse(name, fault string) {
	if r.err == nil {
		r.err = malformed(fmt.Sprintf("its option %s %s", name, fault))
	}
}

// text returns an option that can be an argument or a variable, or "" if it is not set.
func (r *optionReader) text(name string) string {
	value := r.options.Get(name)
	switch value.Kind() {
	case jsondoc.Array, jsondoc.Object, jsondoc.Bool:
		// heat-agents takes these for unset.
		if empty := value.Compact(); empty != "[]" && empty != "{}" && empty != "false" {
			r.refuse(name, "must be a string, and it is "+string(value.Kind()))
		}

		return ""
	}

	text := value.Text()
	if strings.Contains(text, "\x00") || len(text) > maxOption {
		r.refuse(name, "has a NUL, or is larger than the limit of 64 KiB")
	}

	return text
}

// flag returns an option as an argument, if it is set. Joined to its flag, it cannot pass for another.
func (r *optionReader) flag(name, flag string) []string {
	text := r.text(name)
	if text == "" {
		return nil
	}

	return []string{flag + "=" + text}
}

// boolean also takes text such as "false", which is what a parameter of type string gives.
func (r *optionReader) boolean(name string, byDefault bool) bool {
	text := r.options.Get(name).Text()
	if text == "" {
		return byDefault
	}

	value, ok := settings.ParseBool(text)
	if !ok {
		r.refuse(name, "must be true or false")
	}

	return value
}

// checkSecretInputs keeps a deployment from running if a mistyped name would let its secret out.
func checkSecretInputs(job Job) error {
	names := deployment.SecretNames(job.Deployment)
	if len(names) == 0 {
		return nil
	}

	inputs := deployment.InputsByName(job.Deployment.Value)
	for i, name := range names {
		value := inputs.Get(name)

		switch {
		// The name is not quoted, since the likeliest mistake is to give the value.
		case value.Kind() == jsondoc.Absent:
			return malformed(fmt.Sprintf("item %d of its option secret_inputs names none of its inputs", i+1))

		case value.Text() != "" && !redact.IsMaskable(value.Text()):
			job.Log.Warn(fmt.Sprintf("deployment %s: the input %.100q is too short to be masked",
				job.Deployment.Name, name))
		}
	}

	return nil
}
