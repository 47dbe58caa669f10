package render

import (
	"io"
	"log/slog"
	"os"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

const (
	templatesFolder = "/usr/libexec/os-apply-config/templates"
	// Images from before that folder have one of these.
	olderTemplatesFolder  = "/opt/stack/os-apply-config/templates"
	oldestTemplatesFolder = "/opt/stack/os-config-applier/templates"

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

	// Fallbacks and then Files are merged into the data. Files that do not exist are skipped.
	Fallbacks []string
	Files     []string
	// Lists are JSON files of paths. If Files is empty, the first that has any paths gives them.
	Lists []string
	// Subhash is the dotted name of the part of the data that templates see, or "" for all of it.
	Subhash string

	// Env is the environment of executable templates.
	Env process.Env
	// Log, if not nil, is told of each file that is written or removed.
	Log *slog.Logger
	// Stderr, if not nil, gets the standard error of an executable template that fails.
	Stderr io.Writer
}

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

// TemplateFolders returns those that may hold the templates. The first that exists is used.
func TemplateFolders(env process.Env) []string {
	if folder, ok := env.Lookup("OS_CONFIG_APPLIER_TEMPLATES"); ok {
		return []string{folder}
	}

	return []string{templatesFolder, olderTemplatesFolder, oldestTemplatesFolder}
}

func findTemplates(env process.Env) string {
	folders := TemplateFolders(env)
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
