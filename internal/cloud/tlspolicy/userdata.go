package tlspolicy

import (
	"context"
	"fmt"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// UserDataReader returns the Reader of a Store with these options. Whoever else uses it shares the
// Store's unwrapping.
func (o Options) UserDataReader() userdata.Reader {
	needs := userdata.Needs{CADirs: slices.Concat(o.Dirs, trust.ConventionalDirs())}
	if files, wanted := o.clientFiles(); wanted {
		needs.Files = []string{files.certPath, files.keyPath}
	}

	return userdata.Reader{Places: o.UserData, Needs: needs, Cache: o.UserDataCache}
}

// loadUserData is trust.UserData through the cache, which a public loader has no way to be given.
func (s *Store) loadUserData(context.Context) (trust.Result, error) {
	copies, skipped := s.userData.Read()

	result := trust.Result{Inputs: s.userData.Paths(), Warnings: skipped}
	for _, place := range s.userData.Paths() {
		result.Searched = append(result.Searched, trust.Origin{Loader: userDataLoader, Path: place})
	}
	for _, found := range copies {
		addCAs(&result, found)
	}

	return result, nil
}

func addCAs(result *trust.Result, found userdata.Copy) {
	origin := trust.Origin{Loader: userDataLoader, Path: found.Place}

	for _, cert := range found.CAs.Trusted {
		result.Anchors = append(result.Anchors, trust.Anchor{Certificate: cert, Origin: origin})
	}
	for _, cert := range found.CAs.Ignored {
		result.Ignored = append(result.Ignored, trust.Anchor{Certificate: cert, Origin: origin})
	}
	for _, err := range found.CAs.Warnings {
		result.Warnings = append(result.Warnings, fmt.Errorf("%s: %w", found.Place, err))
	}
}

// A fetchedCopy is the user_data at Options.UserDataURL, which never changes, or why it is skipped.
type fetchedCopy struct {
	userdata.Copy
	skipped error
}

// fetchedUserData loads the CAs in the user_data at Options.UserDataURL. It fetches until it has
// succeeded once, and a failure is only a warning.
type fetchedUserData struct {
	store  *Store
	policy *Policy
}

func (f fetchedUserData) Load(ctx context.Context) (trust.Result, error) {
	s := f.store
	place := redact.URL(s.opts.UserDataURL)
	result := trust.Result{Searched: []trust.Origin{{Loader: userDataLoader, Path: place}}}

	if s.fetched == nil {
		raw, err := s.opts.FetchUserData(ctx, s.opts.UserDataURL)
		if err != nil {
			f.policy.partial = true
			result.Warnings = []error{fmt.Errorf("[tls] user_data_url is skipped: %w", err)}

			return result, nil
		}

		found, err := s.userData.Unwrap(place, raw)
		s.fetched = &fetchedCopy{Copy: found, skipped: err}
	}

	if s.fetched.skipped != nil {
		result.Warnings = []error{s.fetched.skipped}
	}
	addCAs(&result, s.fetched.Copy)

	return result, nil
}

// userDataCopies returns every copy that may hold the client certificate.
func (s *Store) userDataCopies() []userdata.Copy {
	copies, _ := s.userData.Read() // the user_data loader reports what is wrong with them
	if s.fetched != nil {
		copies = append(copies, userdata.Copy{Place: "[tls] user_data_url", Files: s.fetched.Files})
	}

	return copies
}
