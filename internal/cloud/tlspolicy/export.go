package tlspolicy

import (
	"bytes"
	"context"
	"log/slog"
	"os"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// An Exporter gives other programs the CAs that a Store would trust.
type Exporter struct{ own *Store }

// NewExporter returns an Exporter of the CAs that opts name. It logs nothing.
func NewExporter(opts Options) Exporter {
	return Exporter{New(Options{
		CAFile: opts.CAFile, Pin: opts.Pin, ExtraCAFiles: opts.ExtraCAFiles, Dirs: opts.Dirs,
		Loaders:  slices.DeleteFunc(slices.Clone(opts.Loaders), func(name string) bool { return name == "system" }),
		UserData: opts.UserData, UserDataURL: opts.UserDataURL, FetchUserData: opts.FetchUserData,
		Getenv: opts.Getenv, Log: slog.New(slog.DiscardHandler),
	})}
}

// Bundle returns the system's CAs and ours as PEM, and whether we add any. If ours cannot be read,
// the error comes with the system's alone.
func (e Exporter) Bundle(ctx context.Context) (bundle []byte, adds bool, err error) {
	bundle = systemBundle(ctx, e.own.opts.Getenv)
	policy, err := e.own.Current(ctx)
	if err != nil {
		return bundle, false, err
	}
	for _, anchor := range policy.Trust.Anchors {
		if text := certfile.Encode(anchor.Certificate); !bytes.Contains(bundle, text) {
			bundle, adds = append(bundle, text...), true
		}
	}
	return bundle, adds, nil
}

// systemBundle copies the distribution's bundle as it is, since parsing it would be a quarter of a
// one-shot run. Any other may be in a form that OpenSSL cannot read, and is written anew.
func systemBundle(ctx context.Context, getenv func(string) string) (bundle []byte) {
	if found, _ := certfile.SystemPaths(getenv); len(found) == 1 && slices.Contains(certfile.DistributionBundles(), found[0]) {
		data, err := textfile.Read(found[0], certfile.MaxSize)
		if info, statErr := os.Stat(found[0]); err == nil && statErr == nil && !textfile.WorldWritable(info) {
			return append(data, '\n')
		}
	}
	system, _ := trust.System(getenv).Load(ctx) // it never fails
	for _, anchor := range system.Anchors {
		bundle = append(bundle, certfile.Encode(anchor.Certificate)...)
	}
	return bundle
}
