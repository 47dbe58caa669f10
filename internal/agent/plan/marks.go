package plan

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// A mark is a short hash by which a value is recognised later, without keeping an old secret. The
// command may copy what Heat sends into a config file, and only its mark then tells such a copy from an
// operator's choice.

// maxMarks is enough for many changes of a server's settings.
const maxMarks = 128

const collectorsSetting = config.Top + ".collectors"

func mark(what string, items ...string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q", what, items))

	return fmt.Sprintf("%x", sum[:8])
}

func transports() []catalog.Kind {
	return slices.DeleteFunc(catalog.Kinds(), func(kind catalog.Kind) bool { return kind.Role != catalog.Transport })
}

// marksOf returns those of all that an os-collect-config object says about reaching Heat.
func marksOf(object jsondoc.Value) []string {
	if !object.IsSet() {
		return nil
	}

	cfg := config.OfferedBy(object)
	marks := nameMarks(cfg)
	if len(cfg.Offered) > 0 {
		marks = append(marks, collectorsMark(cfg))
	}

	for _, kind := range transports() {
		values := cfg.Offerable(kind.Name)
		for _, name := range slices.Sorted(maps.Keys(values)) {
			marks = append(marks, mark(name, values[name]...))
		}

		if credential := credentialMark(kind, cfg); credential != "" {
			marks = append(marks, credential)
		}
	}

	return marks
}

// nameMarks returns those of the values by which cfg names a server.
func nameMarks(cfg *config.Config) []string {
	var marks []string
	for _, kind := range transports() {
		for i, name := range kind.Describe(cfg).Names {
			if name != "" {
				marks = append(marks, mark(fmt.Sprint("name ", i, " in ", kind.Name), name))
			}
		}
	}

	return marks
}

// credentialMark returns "" if cfg has no credential for the transport.
func credentialMark(kind catalog.Kind, cfg *config.Config) string {
	credential := kind.Describe(cfg).Credential
	if credential == "" {
		return ""
	}

	return mark("credential", credential)
}

// collectorsMark leaves out the boot metadata, which is added to Heat's list but not to a copy of it.
func collectorsMark(cfg *config.Config) string {
	names := slices.DeleteFunc(slices.Clone(cfg.Collectors), func(name string) bool {
		kind, _ := catalog.Lookup(name)

		return kind.NamesServer
	})

	return mark(collectorsSetting, names...)
}

// keyMarks returns those of the first keys at the top of docs, apart from that of the settings.
func keyMarks(docs []source.Document) []string {
	var marks []string
	for _, doc := range docs {
		for key := range doc.Value.Members() {
			if key != config.MetadataKey && len(marks) < maxMarks {
				marks = append(marks, mark("key", key))
			}
		}
	}

	return marks
}

// remember returns known with marks at its end, less the oldest if there are too many.
func remember(known, marks []string) []string {
	if containsAll(known, marks) {
		return known
	}

	all := slices.DeleteFunc(slices.Clone(known), func(old string) bool { return slices.Contains(marks, old) })
	all = append(all, slices.Compact(slices.Sorted(slices.Values(marks)))...)

	return all[max(len(all)-maxMarks, 0):]
}

func containsAll(known, marks []string) bool {
	return !slices.ContainsFunc(marks, func(m string) bool { return !slices.Contains(known, m) })
}
