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
	for _, object := range objects {
		for _, s := range r.config.settings {
			r.takeOffer(s, offerFor(s, object))
		}
	}

	collectors := r.metadata[collectorsSetting]
	for _, a := range collectors {
		r.config.Offered = append(r.config.Offered, a.text)
	}

	// Heat's list leaves out the boot metadata, but the settings must be kept in step with it.
	if len(collectors) > 0 && !slices.Contains(r.config.Offered, bootCollector) {
		r.metadata[collectorsSetting] = slices.Insert(collectors, 0, metadataAssignment(bootCollector))
	}
}

func offerFor(s *Setting, object jsondoc.Value) jsondoc.Value {
	if s.Section == Top {
		return object.Get(s.Key)
	}

	return object.Get(s.Section, s.Key)
}

func (r *resolver) takeOffer(s *Setting, offer jsondoc.Value) {
	if s.has(neverFromMetadata) {
		if offer.IsSet() && offer.Text() != "true" {
			r.warn("metadata: %s is ignored: only the guest's own settings can turn verification off", s.label())
		}
		return
	}

	if s.has(fromMetadata) && offer.Kind() != jsondoc.Absent {
		r.metadata[s.Name()] = r.bound(s, r.readOffer(s, offer))
	}
}

// readOffer returns an assignment for each item of offer, or none if it has the wrong shape.
func (r *resolver) readOffer(s *Setting, offer jsondoc.Value) []assignment {
	items := []jsondoc.Value{offer}
	if s.isList() && offer.Kind() == jsondoc.Array {
		items = slices.Collect(offer.Items())
	}

	var all []assignment
	for _, item := range items {
		if kind := item.Kind(); kind == jsondoc.Array || kind == jsondoc.Object {
			r.warn("metadata: %s is %s, and is ignored", s.label(), kind)
			return nil
		}

		// A setting outlives the metadata, and must not keep all of it in memory.
		all = append(all, metadataAssignment(item.Clone().Text()))
	}

	return all
}

func metadataAssignment(text string) assignment {
	return assignment{text: text, origin: Metadata, from: inMetadata}
}
