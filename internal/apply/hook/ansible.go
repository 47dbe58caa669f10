package hook

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// listHostsTimeout is for reading the inventory, which may be a program that asks a server.
const listHostsTimeout = 5 * time.Minute

// ansible is the built-in hook of the group of that name. The config is a playbook, and inputs are
// extra variables.
type ansible struct{}

func (ansible) tool() tool { return tool{name: "ansible-playbook", variable: "HEAT_ANSIBLE_CMD"} }

func (ansible) options() []string {
	return []string{"callback_plugins", "inventory", "modulepath", "skip_tags", "tags"}
}

func (a ansible) Run(ctx context.Context, job Job) (jsondoc.Value, error) {
	playbook, err := job.configText("a playbook")
	if err != nil {
		return jsondoc.Value{}, err
	}
	if playbook == "" {
		return deployment.NewResult("the config is empty, so there is nothing to do\n", "", 0), nil
	}

	program, err := a.tool().find(job.Env)
	if err != nil {
		return jsondoc.Value{}, err
	}

	dir, err := job.folder("HEAT_ANSIBLE_WORKING", filepath.Join(job.GroupsDir, "heat-config-ansible"))
	if err != nil {
		return jsondoc.Value{}, err
	}

	flags, env, err := ansibleOptions(job, dir)
	if err != nil {
		return jsondoc.Value{}, err
	}

	variables, err := ansibleVariables(job)
	if err != nil {
		return jsondoc.Value{}, err
	}

	playbookPath := filepath.Join(dir, job.Deployment.ID+"_playbook.yaml")
	if err := job.writeFile(playbookPath, []byte(playbook)); err != nil {
		return jsondoc.Value{}, err
	}

	variablesPath := filepath.Join(dir, job.Deployment.ID+"_variables.yaml")
	if err := job.writeFile(variablesPath, variables); err != nil {
		return jsondoc.Value{}, err
	}

	argv := slices.Concat([]string{program}, flags, []string{playbookPath, "--extra-vars", "@" + variablesPath})
	play := call{argv: argv, env: append(env, ansibleDefaults(job)...), dir: dir}

	result, err := a.tool().run(ctx, job, play)
	if err != nil || deployment.StatusOf(result) != "0" || recapsAHost(result) {
		return result, err
	}

	return checkHosts(ctx, job, play, result)
}

// ansibleDefaults returns the settings that we give Ansible, unless the agent's environment has them.
func ansibleDefaults(job Job) []string {
	// Ansible would only warn of an inventory that it cannot read, and go on without those hosts.
	defaults := []string{"ANSIBLE_INVENTORY_UNPARSED_FAILED=True", "ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED=True"}

	// For modules, Ansible takes the home from the password file and not from HOME.
	if job.user != nil && !job.user.hasWritableHome() {
		defaults = append(defaults, "ANSIBLE_REMOTE_TMP="+job.user.dir)
	}

	return slices.DeleteFunc(defaults, func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")

		return job.Env.Get(name) != ""
	})
}

// recapsAHost reports whether Ansible's usual recap shows that a play has run, which spares asking it.
func recapsAHost(result jsondoc.Value) bool {
	_, recap, _ := strings.Cut(result.Get("deploy_stdout").Text(), "PLAY RECAP")

	return strings.Contains(recap, "ok=")
}

// checkHosts fails result if no play matches a host, which Ansible takes for a success. The run's own output does not
// tell, since a callback plugin may print anything.
func checkHosts(ctx context.Context, job Job, play call, result jsondoc.Value) (jsondoc.Value, error) {
	if failure := job.stopped(); failure != nil {
		return result, failure
	}

	limited, cancel := context.WithTimeout(ctx, listHostsTimeout)
	defer cancel()
	if job.Stop != nil {
		defer context.AfterFunc(job.Stop, cancel)()
	}

	play.argv = append(slices.Clip(play.argv), "--list-hosts")
	listing, exit, err := play.program(job).Output(limited)

	plays := strings.Count(listing, "  hosts (")
	switch {
	case ctx.Err() != nil:
		return result, context.Cause(ctx)
	case job.stopped() != nil:
		return result, job.stopped()
	case err != nil || exit.Status != 0:
		return deployment.WithFailure(result, "Ansible reported on no host, and --list-hosts failed"), nil
	case plays > 0 && strings.Count(listing, "  hosts (0):") == plays:
		return deployment.WithFailure(result, "no play of the playbook matches a host, so nothing was done; "+
			"write `hosts: localhost`, or give the option inventory"), nil
	}

	return result, nil
}

// ansibleOptions returns what the deployment's options add to the arguments and to the environment.
func ansibleOptions(job Job, dir string) (flags, env []string, err error) {
	options := newOptionReader(job)

	inventory := cmp.Or(job.Env.Get("HEAT_ANSIBLE_INVENTORY"), "localhost,")
	if name := options.text("inventory"); name != "" {
		// Either way it starts with a slash, so it cannot pass for a flag.
		inventory = name
		if !filepath.IsAbs(name) {
			inventory = dir + "/" + name
		}
	}

	flags = slices.Concat(
		[]string{"-i", inventory},
		options.flag("modulepath", "--module-path"),
		options.flag("skip_tags", "--skip-tags"),
		options.flag("tags", "--tags"),
	)

	if plugins := options.text("callback_plugins"); plugins != "" {
		env = []string{"ANSIBLE_CALLBACK_PLUGINS=" + plugins}
	}

	return flags, env, options.err
}

// ansibleVariables returns the file of extra variables. It is YAML, which has a way to say that a
// string is no template.
func ansibleVariables(job Job) ([]byte, error) {
	variables := jsondoc.Merge(
		jsondoc.NewObject().With("heat_config_id", jsondoc.NewString(job.Deployment.ID)),
		deployment.InputsByName(job.withPythonInputs()),
		jsondoc.NewObject().With("heat_outputs_path", jsondoc.NewString(job.outputsPath())),
	)

	data, err := yaml.Marshal(ansibleValue(variables))
	if err != nil {
		return nil, malformed("its inputs cannot be written as YAML")
	}

	return data, nil
}

func ansibleValue(value jsondoc.Value) *yaml.Node {
	switch value.Kind() {
	case jsondoc.String:
		return ansibleString(value.Text())

	case jsondoc.Array:
		list := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
		for item := range value.Items() {
			list.Content = append(list.Content, ansibleValue(item))
		}

		return list

	case jsondoc.Object:
		mapping := &yaml.Node{Kind: yaml.MappingNode}
		for key, member := range value.Members() {
			mapping.Content = append(mapping.Content, ansibleString(key), ansibleValue(member))
		}

		return mapping
	}

	scalar := &yaml.Node{Kind: yaml.ScalarNode, Value: value.Compact()}
	if value.Kind() == jsondoc.Number && strings.Trim(scalar.Value, "-0123456789") != "" {
		// Ansible's YAML would take 1e+20 for a string.
		scalar.Tag = "!!float"
		scalar.Style = yaml.TaggedStyle
	}

	return scalar
}

// ansibleString marks text that Ansible would otherwise run as a Jinja template, lookups and all.
func ansibleString(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Style: yaml.DoubleQuotedStyle, Value: strings.ToValidUTF8(text, "\uFFFD")}

	holds := func(marker string) bool { return strings.Contains(text, marker) }
	if slices.ContainsFunc([]string{"{{", "{%", "{#", "#jinja2:"}, holds) {
		node.Tag = "!unsafe"
	}

	return node
}
