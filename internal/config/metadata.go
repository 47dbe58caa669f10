package config

import (
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// MetadataKey is the member of a server's metadata that holds settings for the agent.
const MetadataKey = "os-collect-config"

// takeMetadata notes what the objects offer. A null takes back what an earlier object gave, which
// is how Heat retires a transport.
func (r *resolver) takeMetadata(objects []jsondoc.Value) {
	r.metadata = map[string][]assignment{}
	for _, object := range objects {
		for _, s := range r.config.settings {
			offered := object.Get(s.Section, s.Key)
			if s.Section == Top {
				offered = object.Get(s.Key)
			}
			switch {
			case offered.Kind() == jsondoc.Absent:
			case s.has(fromMetadata) && !s.has(neverFromMetadata):
				r.metadata[s.Name()] = r.assignments(s, offered)
			case s.has(neverFromMetadata) && offered.IsSet() && offered.Text() != "true":
				r.warn("metadata: %s is ignored: only the guest's own settings can turn verification off", s.label())
			}
		}
	}
	for _, a := range r.metadata[Top+".collectors"] {
		r.config.Offered = append(r.config.Offered, a.text)
	}
	// Heat's list leaves out the boot metadata, but the settings must be kept in step with it.
	if name := Top + ".collectors"; len(r.config.Offered) > 0 && !slices.Contains(r.config.Offered, "heat_local") {
		r.metadata[name] = slices.Insert(r.metadata[name], 0, assignment{text: "heat_local", origin: "metadata", from: inMetadata})
	}
}

func (r *resolver) assignments(s *Setting, offered jsondoc.Value) (all []assignment) {
	if offered.Kind() != jsondoc.Array || s.Type() != "list" {
		offered = jsondoc.NewArray(offered)
	}
	for item := range offered.Items() {
		if kind := item.Kind(); kind == jsondoc.Array || kind == jsondoc.Object {
			r.warn("metadata: %s is %s, and is ignored", s.label(), kind)
			return nil
		}
		all = append(all, assignment{text: item.Text(), origin: "metadata", from: inMetadata})
	}
	return all
}
