package config

import (
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// Nobody logs in to correct a mistake in the metadata, so its values have limits that the guest's own settings do
// not have.
const (
	// maxOfferedItems bounds a list. Each item of some lists is one more request in every poll.
	maxOfferedItems = 16
	maxOfferedText  = 8 << 10
)

type bounds struct{ least, most Seconds }

// fromMetadataWithin bounds the seconds that the metadata may give s. A test wants it for each such setting.
func (s *Setting) fromMetadataWithin(least, most Seconds) *Setting {
	s.bounds = bounds{least: least, most: most}
	return s
}

// bound returns what may be used of the metadata's offer for s.
func (r *resolver) bound(s *Setting, offer []assignment) []assignment {
	if len(offer) > maxOfferedItems {
		r.warn("metadata: %s has more than %d items, and is ignored", s.label(), maxOfferedItems)
		return nil
	}

	if slices.ContainsFunc(offer, func(a assignment) bool { return len(a.text) > maxOfferedText }) {
		r.warn("metadata: %s is longer than %d bytes, and is ignored", s.label(), maxOfferedText)
		return nil
	}

	if s.Type() == secondsKind && len(offer) == 1 {
		return r.boundSeconds(s, offer)
	}

	return offer
}

// boundSeconds raises a time that is too short to the least allowed, since the author wants speed. A time that is
// too long is ignored.
func (r *resolver) boundSeconds(s *Setting, offer []assignment) []assignment {
	var offered Seconds
	err := secondsValue{field: &offered}.set([]string{offer[0].text})

	switch {
	case err != nil, offered == 0 && s.has(positive):
		return offer // it is refused like any other bad value

	case offered > s.bounds.most:
		r.warn("metadata: %s is more than the limit of %v seconds, and is ignored", s.label(), s.bounds.most)
		return nil

	case offered < s.bounds.least:
		r.warn("metadata: %s of %v is too short, and is read as %v", s.label(), offered, s.bounds.least)
		return []assignment{metadataAssignment(jsondoc.FormatFloat(float64(s.bounds.least)))}
	}

	return offer
}
