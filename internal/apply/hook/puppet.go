package hook

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

const (
	// puppetChanged is Puppet's status for a run that changed something and had no failure.
	puppetChanged = 2
	// maxHieraName leaves room in a file's name for what is put around it.
	maxHieraName = 200
	// hostnameTimeout is for `hostname -f`, which may ask a name server.
	hostnameTimeout = 30 * time.Second
)

// puppet is the built-in hook of the group of that name. The config is a manifest, and inputs are
// facts, hiera data or both.
type puppet struct{}

func (puppet) tool() tool {
	return tool{
		name:        "puppet",
		variable:    "HEAT_PUPPET_CMD",
		ownPath:     "/opt/puppetlabs/bin/puppet",
		alsoSuccess: puppetChanged,
	}
}

func (puppet) options() []string {
	return []string{"enable_debug", "enable_facter", "enable_hiera", "enable_verbose", "modulepath", "tags"}
}

func (p puppet) Run(ctx context.Context, job Job) (jsondoc.Value, error) {
	manifest, err := job.configText("a manifest")
	if err != nil {
		return jsondoc.Value{}, err
	}

	program, err := p.tool().find(job.Env)
	if err != nil {
		return jsondoc.Value{}, err
	}

	dir, err := job.folder("HEAT_PUPPET_WORKING", filepath.Join(job.GroupsDir, "heat-config-puppet"))
	if err != nil {
		return jsondoc.Value{}, err
	}

	options, err := readPuppetOptions(job)
	if err != nil {
		return jsondoc.Value{}, err
	}

	facts, err := options.handOverInputs(job)
	if err != nil {
		return jsondoc.Value{}, err
	}

	manifestPath := filepath.Join(dir, job.Deployment.ID+".pp")
	if err := job.writeFile(manifestPath, []byte(manifest)); err != nil {
		return jsondoc.Value{}, err
	}

	argv := []string{program, "apply", "--color=false", "--detailed-exitcodes", "--logdest=console"}
	argv = slices.Concat(argv, options.flags, []string{manifestPath})
	facts = slices.Concat(fqdnFact(ctx, job.Env), facts, []string{"FACTER_heat_outputs_path=" + job.outputsPath()})

	return p.tool().run(ctx, job, call{argv: argv, env: append(facts, utf8Locale(job.Env)...), dir: dir})
}

type puppetOptions struct {
	flags     []string
	useFacter bool
	useHiera  bool
}

func readPuppetOptions(job Job) (puppetOptions, error) {
	reader := newOptionReader(job)
	options := puppetOptions{
		flags:     slices.Concat(reader.flag("modulepath", "--modulepath"), reader.flag("tags", "--tags")),
		useFacter: reader.boolean("enable_facter", true),
		useHiera:  reader.boolean("enable_hiera", false),
	}

	if reader.boolean("enable_debug", false) {
		options.flags = append(options.flags, "--debug")
	}
	if reader.boolean("enable_verbose", false) {
		options.flags = append(options.flags, "--verbose")
	}

	return options, reader.err
}

// handOverInputs writes the hiera data and returns the facts, as far as the options ask for each.
func (o puppetOptions) handOverInputs(job Job) ([]string, error) {
	item := job.withPythonInputs()

	var facts []string
	if o.useFacter {
		inputs, err := inputVariables(item, "FACTER_")
		if err != nil {
			return nil, malformed(err.Error() + "; use the options enable_facter: false and enable_hiera: true")
		}
		facts = inputs
	}

	if o.useHiera && job.user != nil {
		return nil, malformed("the options enable_hiera and user do not go together, since only root may read the data")
	}

	if o.useHiera {
		name := item.Get("name").Text()
		if err := writeHieraData(job, name, deployment.InputsByName(item)); err != nil {
			return nil, err
		}
		facts = append(facts, "FACTER_deploy_config_name="+name)
	}

	return facts, nil
}

func writeHieraData(job Job, name string, inputs jsondoc.Value) error {
	isUnsafe := func(r rune) bool { return r == '/' || unicode.IsControl(r) }
	if len(name) > maxHieraName || strings.ContainsFunc(name, isUnsafe) {
		return malformed(fmt.Sprintf("its name cannot be part of the name of a file for hiera: "+
			"it has a slash or a control character, or is longer than %d bytes", maxHieraName))
	}

	dir, err := job.folder("HEAT_PUPPET_HIERA_DATADIR", "/etc/puppet/hieradata")
	if err != nil {
		return err
	}

	// Hiera would replace %{x} with a variable or a lookup. In JSON it can stand only inside a string.
	data := strings.ReplaceAll(inputs.Line(), "%{", "%{literal('%')}{")

	return job.writeFile(filepath.Join(dir, "heat_config_"+name+".json"), []byte(data))
}

// utf8Locale returns what Python adds to an environment with no locale, and so handed to Puppet. Without
// it Facter drops every fact that is not ASCII.
func utf8Locale(env process.Env) []string {
	locale := cmp.Or(env.Get("LC_CTYPE"), env.Get("LANG"), "C")
	if env.Get("LC_ALL") != "" || locale != "C" && locale != "POSIX" {
		return nil
	}

	return []string{"LC_CTYPE=C.UTF-8"}
}

// fqdnFact returns the fact that heat-agents takes from `hostname -f`. Without it Facter finds its own.
func fqdnFact(ctx context.Context, env process.Env) []string {
	ctx, cancel := context.WithTimeout(ctx, hostnameTimeout)
	defer cancel()

	output, exit, err := child.Program{Args: []string{"hostname", "-f"}, Env: env}.Output(ctx)
	name := strings.TrimSpace(output)
	if err != nil || exit.Status != 0 || name == "" {
		return nil
	}

	return []string{"FACTER_fqdn=" + name}
}
