package config

import (
	"fmt"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

const (
	// MainFile is the config file, relative to the root. Images have a template that rewrites it.
	MainFile = "etc/" + fileName
	// KeptFile has the trust settings that such a rewrite left out. It sorts first, so that the other
	// files beat it as they beat MainFile.
	KeptFile = MainFile + ".d/00-kept-trust.conf"

	keptHeader = "# A template rewrote " + fileName + " without these settings, so they were moved here.\n" +
		"# Change or remove them as you wish.\n"
)

// TemplateFolders returns those that may hold os-apply-config's templates. The first that exists is used, and the
// later ones are those of older images.
func TemplateFolders(lookupEnv func(string) (string, bool)) []string {
	if folder, ok := lookupEnv("OS_CONFIG_APPLIER_TEMPLATES"); ok {
		return []string{folder}
	}

	return []string{
		"/usr/libexec/os-apply-config/templates",
		"/opt/stack/os-apply-config/templates",
		"/opt/stack/os-config-applier/templates",
	}
}

// KeepTrust returns what KeptFile must hold once MainFile changes from before to after, given what it holds now.
// It returns nil if that is nothing. Without KeptFile, the agent would lose the CA that verifies Heat, or trust
// more CAs than were configured.
func KeepTrust(kept, before, after []byte) []byte {
	layers := newLayers()
	old := layers.trustEntries(before)
	rendered := layers.trustEntries(after)

	stillKept := slices.DeleteFunc(layers.trustEntries(kept), func(e entry) bool {
		return slices.ContainsFunc(old, func(set entry) bool { return set.section == e.section && set.key == e.key })
	})

	// A template that writes any of a section's trust settings is in charge of them all.
	entries := slices.DeleteFunc(slices.Concat(stillKept, old), func(e entry) bool {
		return slices.ContainsFunc(rendered, func(own entry) bool { return own.section == e.section })
	})
	if len(entries) == 0 {
		return nil
	}

	text := []byte(keptHeader)
	for i, e := range entries {
		if i == 0 || entries[i-1].section != e.section {
			text = fmt.Appendf(text, "[%s]\n", e.section)
		}
		text = fmt.Appendf(text, "%s = %s\n", e.key, strings.ReplaceAll(e.value, "\n", "\n "))
	}

	return text
}

// trustEntries returns a file's trust settings, properly spelled. A file that cannot be read gave none.
func (l *Layers) trustEntries(data []byte) []entry {
	all, _ := parseINI("", data)

	var entries []entry
	for _, e := range all {
		section, _ := sectionMeant(e.section)
		if s := l.settingMeant(section, e.key); s != nil && s.givesTrust() && e.value != "" {
			entries = append(entries, entry{section: s.Section, key: s.Key, value: e.value})
		}
	}

	return entries
}

// givesTrust leaves out what turns verification off, which must never outlast the line that said so.
func (s *Setting) givesTrust() bool {
	switch s.Name() {
	case "cfn.ca_certificate", "zaqar.ca_file":
		return true
	case "tls.insecure":
		return false
	}

	return s.Section == "tls"
}

// EscapeDollars returns metadata as a template of MainFile should see it. A dollar in a transport's
// setting, such as a password, is only a dollar, and in the file it would start a reference.
func EscapeDollars(metadata jsondoc.Value) jsondoc.Value {
	settings := metadata.Get(MetadataKey)

	escaped := settings
	for _, s := range Declared() {
		offer := offerFor(s, settings)
		if s.Section == Top || !s.has(fromMetadata) || offer.Kind() != jsondoc.String {
			continue
		}

		// Unlike $$, this form also survives a backslash before it.
		if text := offer.Text(); strings.Contains(text, "$") {
			value := jsondoc.NewString(strings.ReplaceAll(text, "$", `\$`))
			escaped = escaped.With(s.Section, escaped.Get(s.Section).With(s.Key, value))
		}
	}

	if escaped == settings {
		return metadata
	}

	return metadata.With(MetadataKey, escaped)
}
