package tlspolicy

import (
	"bytes"
	"context"
	"log/slog"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/cabundle"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// An Exporter gives other programs the CAs that a Store would trust.
type Exporter struct {
	// own finds every CA but the system's.
	own *Store
}

// NewExporter returns an Exporter of the CAs that opts name. It logs nothing.
func NewExporter(opts Options) Exporter {
	isSystem := func(loader string) bool { return loader == systemLoader }

	own := New(Options{
		CAFile:        opts.CAFile,
		Pin:           opts.Pin,
		ExtraCAFiles:  opts.ExtraCAFiles,
		Loaders:       slices.DeleteFunc(slices.Clone(opts.Loaders), isSystem),
		Dirs:          opts.Dirs,
		DirCache:      opts.DirCache,
		PublishedDir:  opts.PublishedDir,
		UserDataURL:   opts.UserDataURL,
		FetchUserData: opts.FetchUserData,
		Getenv:        opts.Getenv,
		Log:           slog.New(slog.DiscardHandler),
	})
	// It sends no client certificate, but a Reader with other needs would unwrap user_data again.
	own.userData = opts.UserDataReader()

	return Exporter{own: own}
}

// Sources returns what the bundle at path is made of: the system's CAs and ours. If ours cannot be read, the error
// comes with the system's alone.
func (e Exporter) Sources(ctx context.Context, path string) (cabundle.Sources, error) {
	// In a child's environment the variables name a bundle of ours, and that is not the system's.
	getenv := func(name string) string {
		value := e.own.opts.Getenv(name)
		if value == path || value == e.own.opts.Getenv(cabundle.Variable) {
			return ""
		}

		return value
	}
	sources := systemSources(ctx, getenv, certfile.DistributionBundles())

	policy, err := e.own.Current(ctx)
	if err == nil {
		sources.Added = encodeAll(policy.Trust.Anchors)
	}

	return sources, err
}

// systemSources follows each of the system's files that OpenSSL can read as it is. Any other is written anew. A
// distribution's bundle is not parsed, since that would be a quarter of a one-shot run.
func systemSources(ctx context.Context, getenv func(string) string, distributions []string) cabundle.Sources {
	paths, _ := certfile.SystemPaths(getenv)
	if len(paths) == 0 {
		return cabundle.Sources{Files: distributions} // a script may yet install one
	}

	var sources cabundle.Sources
	for _, path := range paths {
		if slices.Contains(distributions, path) {
			sources.Files = append(sources.Files, path)

			continue
		}

		system, _ := trust.System(func(string) string { return path }).Load(ctx) // it never fails
		certificates := encodeAll(system.Anchors)

		if full, err := filepath.Abs(path); err == nil && holdsOnly(full, certificates) {
			sources.Files = append(sources.Files, full)
		} else {
			sources.Converted += strings.Join(certificates, "")
		}
	}

	return sources
}

// holdsOnly reports whether the file at path has these PEM blocks, and no other.
func holdsOnly(path string, certificates []string) bool {
	data, err := cabundle.ReadFile(path)
	blocks := bytes.Count(data, []byte("-----BEGIN"))

	return err == nil && blocks == len(certificates) && len(cabundle.Lacking(data, certificates)) == 0
}

func encodeAll(anchors []trust.Anchor) []string {
	var texts []string
	for _, anchor := range anchors {
		texts = append(texts, string(certfile.Encode(anchor.Certificate)))
	}

	return texts
}
