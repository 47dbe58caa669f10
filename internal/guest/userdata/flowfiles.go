package userdata

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// This file keeps a flow's picture of the files that a script writes.

func (f *flow) temporaryName() string {
	f.temporaries++

	return fmt.Sprint("/tmp/(temporary) ", f.temporaries)
}

func (f *flow) resolve(name string) string {
	if !strings.HasPrefix(name, "/") && !strings.HasPrefix(name, unknown) {
		name = f.dir + "/" + name
	}
	f.spend(len(name))

	return path.Clean(name)
}

// isTrustStore reports whether name is a CA folder, is in one, or is the system's bundle.
func (f *flow) isTrustStore(name string) bool {
	// The distributions' tools take CAs from these too.
	others := []string{
		"/usr/share/ca-certificates", "/etc/pki/ca-trust/source", "/usr/share/pki/ca-trust-source",
		"/etc/ca-certificates/trust-source", "/etc/pki/trust", "/usr/share/pki/trust",
	}

	return isBelow(name+"/", f.caDirs) || isBelow(name+"/", others) ||
		slices.Contains(certfile.DistributionBundles(), name)
}

// mayBeTrustStore is isTrustStore for a name that may be partly unknown.
func (f *flow) mayBeTrustStore(name string) bool {
	known, _, isPartial := strings.Cut(name, unknown)
	startsSo := func(dir string) bool { return strings.HasPrefix(dir, known) }

	return f.isTrustStore(name) || isPartial && slices.ContainsFunc(f.caDirs, startsSo)
}

func (f *flow) write(name string, texts []string, appending bool) {
	if f.isLost {
		return
	}

	name = f.resolve(name)
	f.spend(len(texts))

	switch {
	case strings.HasPrefix(name, "/dev/"):
		return
	case f.mayBeTrustStore(name):
		f.installed = append(f.installed, texts...)
	case strings.HasPrefix(name, unknownDir):
		f.relative = append(f.relative, texts...)
	}

	if appending || f.conditions > 0 {
		f.files[name] = append(f.files[name], texts...)
	} else {
		f.files[name] = slices.Clone(texts)
	}

	// A script that is written is there to be run.
	for _, text := range texts {
		if strings.HasPrefix(text, "#!") {
			f.spend(len(text))
			f.runScript(text)
		}
	}
}

// read returns what the script has written to the files that name matches, or to those below it.
func (f *flow) read(name string) []string {
	if f.isLost || strings.Trim(name, unknown) == "" || strings.HasPrefix(name, "-") || strings.Contains(name, "\n") {
		return nil
	}

	name = f.resolve(name)
	if texts, known := f.files[name]; known {
		f.spend(len(texts))

		return texts
	}

	prefix := name + "/"
	suffix := ""
	const wildcards = unknown + "*?[]{}"
	if i := strings.IndexAny(name, wildcards); i >= 0 {
		prefix = name[:i]
		suffix = name[strings.LastIndexAny(name, wildcards)+1:]
	}

	var texts []string
	for file, contents := range f.files {
		if strings.HasPrefix(file, prefix) && strings.HasSuffix(file, suffix) {
			texts = append(texts, contents...)
		}
	}
	f.spend(len(f.files) + len(texts))

	return texts
}
