package source

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// ListName is the name of the cache's list of files, which no document may take.
const ListName = "os_config_files"

// maxName leaves room in a file name for the suffixes of the cache and of temporary files.
const maxName = 200

// maxWarnings keeps a long list of broken deployments from flooding the log.
const maxWarnings = 20

// Collected is what one source holds.
type Collected struct {
	Spec
	Documents []Document
}

// Assemble returns the documents for the refresh command, in order: each source's own, then its
// deployments. Every name it returns is a safe file name that only one document has, although a
// source that is listed twice appears twice.
func Assemble(all []Collected) (docs []Document, warnings []error) {
	owners := map[string]string{ListName: ""}
	for _, c := range all {
		if c.Name != "local" { // it has no file of its own name
			owners[c.Name] = ""
		}
	}
	for _, c := range all {
		placed := map[string]int{}
		add := func(name string, value jsondoc.Value) {
			if owner, taken := owners[name]; taken && owner != c.Name || !isSafe(name) {
				safe := sanitise(c.Name, name)
				warnings = append(warnings, fmt.Errorf("%s: the name %.100q is taken or cannot be a file name, so it is saved as %s.json", c.Name, name, safe))
				name = safe
			}
			owners[name] = c.Name
			if i, repeated := placed[name]; repeated {
				warnings = append(warnings, fmt.Errorf("%s: the name %.100q is used more than once; the last wins", c.Name, name))
				docs[i].Value = value
				return
			}
			placed[name] = len(docs)
			docs = append(docs, Document{name, value})
		}
		for _, doc := range c.Documents {
			if owner, taken := owners[doc.Name]; doc.Name == c.Name && taken && owner == "" {
				docs = append(docs, doc)
			} else {
				add(doc.Name, doc.Value)
			}
			for _, key := range c.DeploymentKeys {
				for _, err := range expand(doc.Value.Get(key), add) {
					warnings = append(warnings, fmt.Errorf("%s: %s: %w", c.Name, key, err))
				}
			}
		}
	}
	return docs, warnings
}

// expand adds the deployments that os-apply-config applies. Those of other groups stay in their
// parent, where hooks find them.
func expand(list jsondoc.Value, add func(string, jsondoc.Value)) (skipped []error) {
	if kind := list.Kind(); kind != jsondoc.Array && kind != jsondoc.Absent {
		return []error{fmt.Errorf("it is %s, not a list, and is skipped", kind)}
	}
	n := 0
	for deployment := range list.Items() {
		n++
		name, group := deployment.Get("name").Text(), deployment.Get("group")
		switch {
		case name == "":
			skipped = append(skipped, fmt.Errorf("item %d has no name, and is skipped", n))
		case !isApplied(group):
		case deployment.Get("config").Kind() == jsondoc.Absent:
			skipped = append(skipped, fmt.Errorf("%.100q has no config, and is skipped", name))
		default:
			add(name, deployment.Get("config"))
		}
		skipped = skipped[:min(len(skipped), maxWarnings)]
	}
	return skipped
}

func isApplied(group jsondoc.Value) bool {
	return group.Kind() == jsondoc.Absent || group.Text() == "os-apply-config" || group.Text() == "Heat::Ungrouped"
}

// isSafe reports whether name stays one file in the cache and one item in OS_CONFIG_FILES.
func isSafe(name string) bool {
	return name != "" && len(name) <= maxName && !strings.ContainsFunc(name, isUnsafe)
}

func isUnsafe(r rune) bool {
	return r == '/' || r == ':' || r == unicode.ReplacementChar || unicode.IsControl(r)
}

// sanitise keeps name readable, and distinct by a hash of the original.
func sanitise(collector, name string) string {
	sum := sha256.Sum256([]byte(collector + "\x00" + name))
	readable := strings.Map(func(r rune) rune {
		if isUnsafe(r) || r == '.' {
			return '_'
		}
		return r
	}, name)
	return fmt.Sprintf("%.40s-%x", readable, sum[:6])
}
