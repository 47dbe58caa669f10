// Package render does the work of os-apply-config: it merges the metadata files, renders a tree of
// templates with them, and answers queries for one key. Start with DefaultOptions and Apply.
//
// Its errors name files, lines and keys, and never hold a value from the metadata.
package render

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/mustache"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// ErrNoTemplates means that the folder of templates does not exist.
var ErrNoTemplates = errors.New("there is no folder of templates")

// A file is a template that has been rendered.
type file struct {
	path    string
	body    *output
	control control
	// isPrivate says that other users must not read it, whatever its mode was.
	isPrivate bool
}

// Apply renders every template, and writes the files only if all of them could be rendered.
func Apply(ctx context.Context, opts Options) error {
	opts.Log = opts.logger()

	if info, err := os.Stat(opts.Templates); textfile.IsAbsent(err) || (err == nil && !info.IsDir()) {
		return fmt.Errorf("%w at %s", ErrNoTemplates, opts.Templates)
	}

	data, err := TemplateData(opts)
	if err != nil {
		return err
	}

	files, err := renderAll(ctx, opts, cmp.Or(data, jsondoc.NewObject()))
	if err != nil {
		return fmt.Errorf("%w; nothing was written", err)
	}
	if opts.ValidateOnly {
		return nil
	}

	if !data.IsSet() && len(files) > 0 {
		return problem.New(problem.NotFound, "there is no metadata, so nothing was written").
			WithFix("name a file that holds a JSON object with --metadata, or wait for the agent's first poll")
	}

	return installAll(opts, files)
}

func renderAll(ctx context.Context, opts Options, data jsondoc.Value) ([]file, error) {
	names, err := listTemplates(opts.Templates, "")
	if err != nil {
		return nil, err
	}

	isProgram := func(name string) bool { return isExecutable(filepath.Join(opts.Templates, name)) }
	if opts.ExportTrust != nil && slices.ContainsFunc(names, isProgram) {
		opts.Env = opts.ExportTrust(ctx, opts.Env)
	}

	var files []file
	room := maxOutput
	for _, name := range names {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}

		seen := data
		if name == config.MainFile {
			seen = config.EscapeDollars(data)
		}

		source := filepath.Join(opts.Templates, name)
		out := &output{room: room}
		if err := renderOne(ctx, opts, source, seen, out); err != nil {
			return nil, err
		}
		room = out.room

		settings, err := readControl(ctx, opts, source+controlSuffix)
		if err != nil {
			return nil, err
		}

		files = append(files, file{
			path:      filepath.Join(opts.Output, name),
			body:      out,
			control:   settings,
			isPrivate: holdsCredentials(name),
		})
	}

	return files, nil
}

func renderOne(ctx context.Context, opts Options, source string, data jsondoc.Value, out *output) error {
	if isExecutable(source) {
		return runTemplate(ctx, opts, source, data, out)
	}

	text, err := textfile.Read(source, maxTemplate)
	if err != nil {
		return err
	}

	// Python reads text so: a file with CRLF gives one with LF.
	if err := mustache.Render(out, string(textfile.Newlines(text)), data); err != nil {
		return fmt.Errorf("%s: %w", source, err)
	}

	return nil
}

// listTemplates returns the names, relative to root, of the templates in and below one of its folders.
func listTemplates(root, folder string) ([]string, error) {
	entries, err := os.ReadDir(filepath.Join(root, folder))
	if err != nil {
		return nil, err
	}

	var names []string
	for _, entry := range entries {
		name := filepath.Join(folder, entry.Name())

		switch {
		case entry.IsDir():
			below, err := listTemplates(root, name)
			if err != nil {
				return nil, err
			}
			names = append(names, below...)

		case entry.Type() == fs.ModeSymlink && isFolder(filepath.Join(root, name)):
			// os-apply-config follows links to files only.

		case !strings.HasSuffix(name, controlSuffix):
			names = append(names, name)
		}
	}

	return names, nil
}
