package cache

import (
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// An Inventory says which deployments the sources list, and which documents hold their inputs. It
// knows only those that have an id, as all of Heat's do: of any other there is no telling that it is gone.
type Inventory struct {
	// listedBy has the name of the source of each deployment, by id.
	listedBy map[string]string
	// lists has the sources that have data and may list deployments, by name.
	lists map[string]source.Collected
	// documents has what the command is given, by name.
	documents map[string]jsondoc.Value
	// configs has the id of the deployment whose config a document is, by the document's name.
	configs map[string]string
	// listing has the names of the documents that list a deployment.
	listing map[string]bool
	// firstSeen has those of them whose .orig this very run makes, so that it holds nothing that is gone.
	firstSeen map[string]bool
}

// NewInventory returns that of docs, which are what source.Assemble made of all.
func NewInventory(all []source.Collected, docs []source.Document) Inventory {
	inv := Inventory{
		listedBy:  map[string]string{},
		lists:     map[string]source.Collected{},
		documents: map[string]jsondoc.Value{},
		configs:   map[string]string{},
		listing:   map[string]bool{},
		firstSeen: map[string]bool{},
	}

	for _, doc := range docs {
		inv.documents[doc.Name] = doc.Value
	}

	var labelled []source.Collected
	for _, from := range all {
		if len(from.DeploymentKeys) > 0 && len(from.Documents) > 0 {
			inv.lists[from.Name] = from
		}

		labels := source.Collected{Spec: from.Spec}
		for _, doc := range from.Documents {
			label := source.Document{Name: doc.Name, Value: inv.addLists(from.Spec, doc)}
			labels.Documents = append(labels.Documents, label)
		}
		labelled = append(labelled, labels)
	}

	// Only Assemble knows which name a config gets, so it is asked again with ids in place of configs.
	labels, _ := source.Assemble(labelled)
	for _, label := range labels {
		if label.Value.Kind() == jsondoc.String && label.Value.Text() != "" {
			inv.configs[label.Name] = label.Value.Text()
		}
	}

	return inv
}

// isGone reports whether a deployment that the named source once listed is gone for certain. A source
// that has left the plan or has no data proves nothing.
func (inv Inventory) isGone(sourceName, id string) bool {
	_, hasData := inv.lists[sourceName]

	return hasData && id != "" && inv.listedBy[id] == ""
}

// withoutGone returns an old document of the named source without the deployments that are gone, and
// whether it had any.
func (inv Inventory) withoutGone(sourceName string, doc jsondoc.Value) (rest jsondoc.Outline, hadGone bool) {
	shortened := map[string]jsondoc.Outline{}
	for _, key := range inv.lists[sourceName].DeploymentKeys {
		var kept []jsondoc.Value
		dropped := false
		for item := range doc.Get(key).Items() {
			if inv.isGone(sourceName, idOf(item)) {
				dropped = true
			} else {
				kept = append(kept, item)
			}
		}

		if dropped {
			shortened[key] = jsondoc.OutlineValues(kept...)
		}
	}

	if len(shortened) == 0 {
		return doc.Outline(), false
	}

	return doc.Replacing(shortened), true
}

func idOf(deployment jsondoc.Value) string { return deployment.Get("id").Text() }

// addLists notes the deployments in doc. It returns an object of only doc's lists, with only the items
// that become documents, and with each one's id as its config. Metadata may be large, so this is the
// only pass over it.
func (inv Inventory) addLists(from source.Spec, doc source.Document) jsondoc.Value {
	var lists []jsondoc.Member
	for _, key := range from.DeploymentKeys {
		var labels []jsondoc.Value
		for item := range doc.Value.Get(key).Items() {
			id := idOf(item)
			if id != "" {
				inv.listedBy[id] = from.Name
				inv.listing[doc.Name] = true
			}

			if source.BecomesDocument(item) && item.Get("config").Kind() != jsondoc.Absent {
				labels = append(labels, item.With("config", jsondoc.NewString(id)))
			}
		}
		lists = append(lists, member(key, jsondoc.NewArray(labels...)))
	}

	return jsondoc.NewObject(lists...)
}
