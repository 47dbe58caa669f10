package config

import (
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// Confine returns what may be used of boot metadata that came from [tls] user_data_url.
//
// Nothing vouches for whoever answers there, so that party must not get round a CA that the guest's own
// settings configure or pin. Beside one, the metadata may only say how to reach Heat, at https
// endpoints that the CA then verifies. The rest of it comes from Heat with the first poll.
func (c *Config) Confine(metadata jsondoc.Value) (jsondoc.Value, error) {
	coversAll := c.TLS.CAFile != "" || c.TLS.CAURL != ""
	covered := c.sectionsWithOwnCA()
	if !coversAll && len(covered) == 0 {
		return metadata, nil
	}

	kept := jsondoc.NewObject()
	for _, s := range c.settings {
		offer := offerFor(s, metadata.Get(MetadataKey))
		if !offer.IsSet() || !s.has(fromMetadata) || s.has(neverFromMetadata|isPath) {
			continue
		}

		if s.has(isURL) {
			if err := checkEndpoints(s, offer, coversAll || slices.Contains(covered, s.Section)); err != nil {
				return jsondoc.Value{}, err
			}
		}
		kept = withOffer(kept, s, offer)
	}

	return jsondoc.NewObject(jsondoc.Member{Key: MetadataKey, Value: kept}), nil
}

// sectionsWithOwnCA returns the sources to which the guest's own settings give a CA.
func (c *Config) sectionsWithOwnCA() []string {
	var sections []string
	for _, name := range []string{"cfn.ca_certificate", "zaqar.ca_file"} {
		if s := c.Setting(name); c.IsOwn(name) {
			sections = append(sections, s.Section)
		}
	}

	return sections
}

// checkEndpoints refuses an offer of URLs that a configured CA would not verify.
func checkEndpoints(s *Setting, offer jsondoc.Value, isCovered bool) error {
	items := []jsondoc.Value{offer}
	if offer.Kind() == jsondoc.Array {
		items = slices.Collect(offer.Items())
	}

	for _, item := range items {
		url := strings.ToLower(strings.TrimSpace(item.Text()))

		switch {
		case url == "":
		case !strings.HasPrefix(url, "https://"):
			return problem.New(problem.SettingsInvalid,
				"the boot metadata from [tls] user_data_url is refused: its %s is not https, "+
					"so the configured CA could not verify it", s.label()).
				WithFix("have the cloud publish an https endpoint, or give the server a config drive")
		case !isCovered:
			return problem.New(problem.SettingsInvalid,
				"the boot metadata from [tls] user_data_url is refused: it names %s, "+
					"and the configured CA is only for another source", s.label()).
				WithFix("name the cloud's CA in [tls] ca_file, which is for every source")
		}
	}

	return nil
}

// withOffer returns object with offer where offerFor looks for it.
func withOffer(object jsondoc.Value, s *Setting, offer jsondoc.Value) jsondoc.Value {
	if s.Section == Top {
		return object.With(s.Key, offer)
	}

	member := jsondoc.NewObject(jsondoc.Member{Key: s.Key, Value: offer})

	return object.With(s.Section, jsondoc.Merge(object.Get(s.Section), member))
}
