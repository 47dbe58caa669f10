package tlspolicy

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"slices"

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

	return userdata.Reader{
		Places: o.UserData,
		Remote: userdata.Remote{URL: o.UserDataURL, Get: o.FetchUserData},
		Needs:  needs,
		Cache:  cmp.Or(o.UserDataCache, userdata.NewCache(slog.New(slog.DiscardHandler))),
	}
}

// loadUserData is trust.UserData through the cache, which a public loader has no way to be given.
func (s *Store) loadUserData(context.Context) (trust.Result, error) {
	copies, skipped := s.userData.Read()

	result := trust.Result{Inputs: s.userData.Watched(), Warnings: skipped}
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

// fetchedUserData loads the CAs at Options.UserDataURL and in the vendor data beside it. A failure is
// only a warning.
type fetchedUserData struct {
	store  *Store
	policy *Policy
}

func (f fetchedUserData) Load(ctx context.Context) (trust.Result, error) {
	reader := f.store.userData
	fetched := reader.Fetch(ctx)
	f.store.fetched = fetched.Copies
	f.policy.partial = fetched.Partial

	result := trust.Result{Searched: []trust.Origin{{Loader: userDataLoader, Path: reader.Remote.Place()}}}
	if fetched.Err != nil {
		result.Warnings = []error{fmt.Errorf("[tls] user_data_url is skipped: %w", fetched.Err)}
	}
	result.Warnings = append(result.Warnings, fetched.Skipped...)

	for _, found := range fetched.Copies {
		addCAs(&result, found)
	}

	return result, nil
}

// userDataCopies returns every copy that may hold the client certificate.
func (s *Store) userDataCopies() []userdata.Copy {
	copies, _ := s.userData.Read() // the user_data loader reports what is wrong with them
	for _, found := range s.fetched {
		found.Place = "[tls] user_data_url"
		copies = append(copies, found)
	}

	return copies
}
