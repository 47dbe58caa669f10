// Package listing gives the deployments that the command was started with, and keeps track of what
// Heat has listed since.
package listing

import (
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// A Listing is the deployments of one document at one time.
type Listing struct {
	// Document names the one that has the list, such as "cfn". It is "" if none has a list.
	Document string
	// Path is its file, if it was read from one.
	Path        string
	Deployments []deployment.Deployment
}

// FromHeat reports whether the list came by one of Heat's transports.
func (l Listing) FromHeat() bool { return catalog.IsTransport(l.Document) }

// Load returns the list in the files. As with os-apply-config, from which heat-agents gets it, a
// missing file is skipped and an invalid one is fatal.
func Load(paths []string) (Listing, error) {
	var docs []source.Document
	pathOf := map[string]string{}
	for _, path := range paths {
		value, err := cache.ReadDocument(path)
		if textfile.IsAbsent(err) {
			continue
		}
		if err != nil {
			return Listing{}, err
		}

		if hasList(value) {
			name := strings.TrimSuffix(filepath.Base(path), ".json")
			docs = append(docs, source.Document{Name: name, Value: value})
			pathOf[name] = path
		}
	}

	found := In(docs)
	found.Path = pathOf[found.Document]

	return found, nil
}

// In returns the list of the last document that has one. But no other document hides the list that
// Heat sent, as a copy of the boot metadata among the local files would.
func In(docs []source.Document) Listing {
	var chosen source.Document
	for _, doc := range docs {
		hidesHeat := catalog.IsTransport(chosen.Name) && !catalog.IsTransport(doc.Name)
		if hasList(doc.Value) && !hidesHeat {
			chosen = doc
		}
	}

	return Listing{Document: chosen.Name, Deployments: deployment.List(chosen.Value.Get(deployment.Key))}
}

func hasList(value jsondoc.Value) bool { return value.Get(deployment.Key).Kind() == jsondoc.Array }
