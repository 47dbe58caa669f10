package render

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

const (
	listFile      = "/var/lib/os-collect-config/os_config_files.json"
	olderListFile = "/var/run/os-collect-config/os_config_files.json"
)

// Options says what to render, with what, and where to.
type Options struct {
	// Templates is the folder of templates, and Output the folder that stands for it when they are written.
	Templates string
	Output    string
	// ValidateOnly renders everything and writes nothing.
	ValidateOnly bool

	// Fallbacks and then Files are merged into the data. Each of the Files must exist.
	Fallbacks []string
	Files     []string
	// Lists are JSON files of paths. If Files is empty, the first that has any paths gives them.
	Lists []string
	// CheckOwner, if not nil, returns an error for a file that is another instance's. Such a fallback is left out.
	CheckOwner func(path string, metadata jsondoc.Value) error
	// Subhash is the dotted name of the part of the data that templates see, or "" for all of it.
	Subhash string

	// Env is the environment of executable templates.
	Env process.Env
	// ExportTrust, if not nil, returns Env with a CA bundle. It is called once, and only if a template is executable.
	ExportTrust func(context.Context, process.Env) process.Env
	// Log, if not nil, is told of each file that is written, removed or left out.
	Log *slog.Logger
	// Stderr, if not nil, gets the standard error of an executable template that fails.
	Stderr io.Writer
}

func (o Options) logger() *slog.Logger { return cmp.Or(o.Log, slog.New(slog.DiscardHandler)) }

// DefaultOptions returns what os-apply-config works with when it has no flags.
func DefaultOptions(env process.Env) Options {
	opts := Options{
		Templates: findTemplates(env),
		Output:    "/",
		Fallbacks: []string{
			"/var/cache/heat-cfntools/last_metadata",
			"/var/lib/heat-cfntools/cfn-init-data",
			"/var/lib/cloud/data/cfn-init-data",
		},
		Lists: []string{listFile, olderListFile},
		Env:   env,
	}

	if files, ok := env.Lookup("OS_CONFIG_FILES"); ok {
		opts.Files = strings.Split(files, ":")
	}
	if path, ok := env.Lookup("OS_CONFIG_FILES_PATH"); ok {
		opts.Lists[0] = path
	}

	return opts
}

func findTemplates(env process.Env) string {
	folders := config.TemplateFolders(env.Lookup)
	for _, folder := range folders {
		if isFolder(folder) {
			return folder
		}
	}

	return folders[0]
}

func isFolder(path string) bool {
	info, err := os.Stat(path)

	return err == nil && info.IsDir()
}
