package results

import (
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// A List is the deployments of one document at one time.
type List struct {
	// Document names the one that has the list, such as "cfn". It is "" if none has a list.
	Document string
	// Path is its file, if it was read from one.
	Path        string
	Deployments []deployment.Deployment
}

// FromHeat reports whether the list came by one of Heat's transports.
func (l List) FromHeat() bool { return catalog.IsTransport(l.Document) }

// lags reports whether a poll may give an older list than Heat has.
func (l List) lags() bool {
	kind, _ := catalog.Lookup(l.Document)

	return kind.Lags
}

// isSameAs reports whether l and other are one list in memory, as when a poll has found no change.
func (l List) isSameAs(other List) bool {
	isSameLength := len(l.Deployments) == len(other.Deployments) && len(l.Deployments) > 0

	return isSameLength && &l.Deployments[0] == &other.Deployments[0] && l.Document == other.Document
}

// LoadList returns the list in the files. As with os-apply-config, from which heat-agents gets it, a
// missing file is skipped and an invalid one is fatal.
func LoadList(paths []string) (List, error) {
	var docs []source.Document
	pathOf := map[string]string{}
	for _, path := range paths {
		value, err := readDocument(path)
		if textfile.IsAbsent(err) {
			continue
		}
		if err != nil {
			return List{}, err
		}

		if hasList(value) {
			name := strings.TrimSuffix(filepath.Base(path), ".json")
			docs = append(docs, source.Document{Name: name, Value: value})
			pathOf[name] = path
		}
	}

	found := ListIn(docs)
	found.Path = pathOf[found.Document]

	return found, nil
}

// ListIn returns the list in docs.
func ListIn(docs []source.Document) List {
	chosen := DocumentWithList(docs)

	return List{Document: chosen.Name, Deployments: deployment.List(chosen.Value.Get(deployment.Key))}
}

// DocumentWithList returns the last document that has a list, or zero. But no other document hides the list that
// Heat sent, as a copy of the boot metadata among the local files would.
func DocumentWithList(docs []source.Document) source.Document {
	var chosen source.Document
	for _, doc := range docs {
		hidesHeat := catalog.IsTransport(chosen.Name) && !catalog.IsTransport(doc.Name)
		if hasList(doc.Value) && !hidesHeat {
			chosen = doc
		}
	}

	return chosen
}

func hasList(value jsondoc.Value) bool { return value.Get(deployment.Key).Kind() == jsondoc.Array }
