package source

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"unicode"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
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
	a := assembly{reserved: map[string]bool{ListName: true}, owners: map[string]string{}}
	for _, c := range all {
		if !c.NamesDocuments {
			a.reserved[c.Name] = true
		}
	}

	for _, c := range all {
		a.addSource(c)
	}

	return a.docs, a.warnings
}

// An assembly is the documents that are placed so far.
type assembly struct {
	docs     []Document
	warnings []error
	// reserved holds the names of the sources' own documents, and owners the source that took each other name.
	reserved map[string]bool
	owners   map[string]string

	// source is the one being added, and placed the index in docs of each name that it has taken.
	source string
	placed map[string]int
	// repeats counts the names that it has used again.
	repeats int
}

func (a *assembly) addSource(c Collected) {
	a.source = c.Name
	a.placed = map[string]int{}
	a.repeats = 0

	for _, doc := range c.Documents {
		if doc.Name == c.Name && a.reserved[doc.Name] {
			a.docs = append(a.docs, doc)
		} else {
			a.add(doc)
		}

		for _, key := range c.DeploymentKeys {
			configs, skipped := appliedConfigs(doc.Value.Get(key))
			for _, config := range configs {
				a.add(config)
			}
			for _, err := range skipped {
				a.warn("%s: %w", key, err)
			}
		}
	}
}

// add places a document whose name the metadata or a file chose.
func (a *assembly) add(doc Document) {
	owner, owned := a.owners[doc.Name]
	taken := a.reserved[doc.Name] || (owned && owner != a.source)
	if taken || !isSafe(doc.Name) {
		safe := sanitise(a.source, doc.Name)
		a.warn("the name %.100q is taken or cannot be a file name, so it is saved as %s.json", doc.Name, safe)
		doc.Name = safe
	}
	a.owners[doc.Name] = a.source

	// Heat will be told that both were applied. The last has the name, as under the Python agent.
	if i, repeated := a.placed[doc.Name]; repeated {
		if a.docs[i].Value == doc.Value {
			return
		}

		a.repeats++
		a.docs[i].Name = sanitise(fmt.Sprint(a.source, a.repeats), doc.Name)
		a.warn("the name %.100q is used more than once, so the earlier is saved as %s.json", doc.Name, a.docs[i].Name)
	}

	a.placed[doc.Name] = len(a.docs)
	a.docs = append(a.docs, doc)
}

func (a *assembly) warn(format string, args ...any) {
	a.warnings = append(a.warnings, fmt.Errorf("%s: %w", a.source, fmt.Errorf(format, args...)))
}

// appliedConfigs returns the deployments that os-apply-config applies. Those of other groups stay in
// their parent, where hooks find them.
func appliedConfigs(list jsondoc.Value) (configs []Document, skipped []error) {
	if kind := list.Kind(); kind != jsondoc.Array && kind != jsondoc.Absent {
		return nil, []error{fmt.Errorf("it is %s, not a list, and is skipped", kind)}
	}

	isReplaced := replacedIn(list)

	number := 0
	for item := range list.Items() {
		number++
		name := item.Get("name").Text()
		switch {
		case name == "":
			skipped = append(skipped, fmt.Errorf("item %d has no name, and is skipped", number))
		case !BecomesDocument(item) || isReplaced[number]:
			continue
		case item.Get("config").Kind() == jsondoc.Absent:
			skipped = append(skipped, fmt.Errorf("%.100q has no config, and is skipped", name))
		default:
			configs = append(configs, Document{Name: name, Value: item.Get("config")})
		}

		skipped = skipped[:min(len(skipped), maxWarnings)]
	}

	return configs, skipped
}

// replacedIn returns the numbers, from 1, of the items that would become documents although a newer one
// has replaced them. Merged with their successors, they could undo the update that mends a failed stack.
func replacedIn(list jsondoc.Value) map[int]bool {
	var applied []deployment.Deployment
	var numbers []int

	number := 0
	for item := range list.Items() {
		number++
		if BecomesDocument(item) && item.Get("config").Kind() != jsondoc.Absent {
			applied = append(applied, deployment.New(item))
			numbers = append(numbers, number)
		}
	}

	replaced := map[int]bool{}
	ranking := deployment.Rank(applied, nil)
	for i, d := range applied {
		if ranking.Standing(d) == deployment.Replaced {
			replaced[numbers[i]] = true
		}
	}

	return replaced
}

// BecomesDocument reports whether a deployment is of a group whose config gets a file of its own.
func BecomesDocument(item jsondoc.Value) bool {
	group := item.Get("group")
	name := group.Text()

	return group.Kind() == jsondoc.Absent || name == deployment.ApplyConfig || name == deployment.Ungrouped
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
	readable := strings.Map(func(r rune) rune {
		if isUnsafe(r) || r == '.' {
			return '_'
		}
		return r
	}, name)
	sum := sha256.Sum256([]byte(collector + "\x00" + name))

	return fmt.Sprintf("%.40s-%x", readable, sum[:6])
}
