package tlspolicy

import (
	"bytes"
	"context"
	"log/slog"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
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
		UserDataURL:   opts.UserDataURL,
		FetchUserData: opts.FetchUserData,
		Getenv:        opts.Getenv,
		Log:           slog.New(slog.DiscardHandler),
	})
	// It sends no client certificate, but a Reader with other needs would unwrap user_data again.
	own.userData = opts.UserDataReader()

	return Exporter{own: own}
}

// Bundle returns the system's CAs and ours as PEM, and whether we add any. If ours cannot be read,
// the error comes with the system's alone.
func (e Exporter) Bundle(ctx context.Context) (bundle []byte, adds bool, err error) {
	var texts []string
	policy, err := e.own.Current(ctx)
	if err == nil {
		for _, anchor := range policy.Trust.Anchors {
			texts = append(texts, string(certfile.Encode(anchor.Certificate)))
		}
	}

	room := 0
	for _, text := range texts {
		room += len(text)
	}
	bundle = systemBundle(ctx, e.own.opts.Getenv, certfile.DistributionBundles(), room)

	added := lackedBy(bundle, texts)
	return append(bundle, added...), len(added) > 0, err
}

// lackedBy returns those of the PEM texts that bundle does not have. It reads bundle once.
func lackedBy(bundle []byte, texts []string) []byte {
	lacked := map[string]bool{}
	for _, text := range texts {
		lacked[text] = true
	}

	for piece := range bytes.SplitAfterSeq(bundle, []byte("-----END CERTIFICATE-----\n")) {
		if start := bytes.Index(piece, []byte("-----BEGIN CERTIFICATE-----")); start >= 0 {
			delete(lacked, string(piece[start:]))
		}
	}

	var added []byte
	for _, text := range texts {
		if lacked[text] {
			added = append(added, text...)
		}
	}
	return added
}

// systemBundle copies one of the distributions' bundles as it is, since parsing it would be a quarter
// of a one-shot run. Any other may be in a form that OpenSSL cannot read, and is written anew. A copy
// has room for so many more bytes, so that adding them does not move it.
func systemBundle(ctx context.Context, getenv func(string) string, distributions []string, room int) []byte {
	paths, _ := certfile.SystemPaths(getenv)
	if len(paths) == 1 && slices.Contains(distributions, paths[0]) {
		if data, ok := readIfSafe(paths[0], room); ok {
			return append(data, '\n')
		}
	}

	system, _ := trust.System(getenv).Load(ctx) // it never fails

	var bundle []byte
	for _, anchor := range system.Anchors {
		bundle = append(bundle, certfile.Encode(anchor.Certificate)...)
	}
	return bundle
}

// readIfSafe returns a file's contents, unless it is unreadable or any user may change it.
func readIfSafe(path string, room int) ([]byte, bool) {
	file, err := textfile.Open(path)
	if err != nil {
		return nil, false
	}
	defer file.Close()

	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() > certfile.MaxSize || textfile.WorldWritable(info) {
		return nil, false
	}

	data, err := textfile.ReadSized(file, certfile.MaxSize, info.Size()+int64(room))
	return data, err == nil
}
