package userdata

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

// maxVendorPause is the longest wait before vendor data that could not be fetched is asked for again.
const maxVendorPause = 5 * time.Minute

// A Remote is user_data at a URL. The zero Remote is none.
type Remote struct {
	URL string
	// Get returns the body at a URL. If there is none, its error has the code problem.NotFound.
	Get func(ctx context.Context, url string) ([]byte, error)
}

// Place names r in a message.
func (r Remote) Place() string { return redact.URL(r.URL) }

// Fetched is what a Remote has given so far.
type Fetched struct {
	// Copies has the user_data, and then the vendor data beside it.
	Copies []Copy
	// Err says why there is no user_data, if there may be some.
	Err error
	// Skipped says why vendor data is not used.
	Skipped []error
	// Partial says that a later call may give more.
	Partial bool
}

// Fetch returns what is at r.Remote. A server's user_data never changes, so the Readers that share a
// Cache ask for each file only until it has come.
func (r Reader) Fetch(ctx context.Context) Fetched {
	if r.Remote.URL == "" {
		return Fetched{}
	}

	cache := r.cache()
	select {
	case cache.fetching <- struct{}{}:
		defer func() { <-cache.fetching }()
	case <-ctx.Done():
		return Fetched{Err: ctx.Err(), Partial: true}
	}

	key := fmt.Sprint(r.Remote.URL, r.Needs, r.NoVendorData)
	if cache.download == nil || cache.download.key != key {
		cache.download = &download{key: key, vendor: map[string]unwrapping{}}
	}
	r.Cache = cache

	return cache.download.advance(ctx, r)
}

// A download is what has come from one Remote.
type download struct {
	key string
	// user is nil until the server has given the user_data, or shown that there is none.
	user *unwrapping
	// vendor holds each vendor file that needs no more requests, by its name.
	vendor map[string]unwrapping

	// Dynamic vendor data may hang for good, and must not delay every poll.
	vendorFailures []error
	vendorPause    time.Duration
	vendorDue      time.Time
}

// advance asks for what is still missing, and returns all that there is.
func (d *download) advance(ctx context.Context, r Reader) Fetched {
	if d.user == nil {
		if err := d.fetchUserData(ctx, r); err != nil {
			return Fetched{Err: err, Partial: true}
		}
	}

	var fetched Fetched
	user, err := d.user.at(r.Remote.Place())
	if err == nil {
		fetched.Copies = []Copy{user}
	}
	fetched.Err = err

	if !time.Now().Before(d.vendorDue) {
		d.fetchVendorData(ctx, r, fetched.Copies)
	}
	fetched.Skipped = slices.Clone(d.vendorFailures)
	fetched.Partial = len(d.vendorFailures) > 0

	for _, file := range vendorFiles() {
		done, known := d.vendor[file.served]
		if !known {
			continue
		}

		if found, err := done.at(redact.URL(r.beside(file))); err == nil {
			fetched.Copies = append(fetched.Copies, found)
		} else {
			fetched.Skipped = append(fetched.Skipped, err)
		}
	}

	return fetched
}

func (d *download) fetchUserData(ctx context.Context, r Reader) error {
	data, err := r.Remote.Get(ctx, r.Remote.URL)
	if err != nil && !r.showsThatThereIsNone(ctx, err) {
		return err
	}

	done := r.Cache.unwrapGiven(rawCopy{place: r.Remote.Place(), data: data}, r.Needs)
	d.user = &done

	return nil
}

// showsThatThereIsNone tells the 404 for a server without user_data from the one that the metadata
// service gives for every file while it does not know the server yet.
func (r Reader) showsThatThereIsNone(ctx context.Context, failure error) bool {
	static := r.beside(vendorFiles()[0])
	if static == "" || problem.CodeOf(failure) != problem.NotFound {
		return false
	}

	_, err := r.Remote.Get(ctx, static)

	return err == nil
}

func (d *download) fetchVendorData(ctx context.Context, r Reader, user []Copy) {
	d.vendorFailures = nil
	for _, file := range vendorFiles() {
		url := r.beside(file)
		rule := ruleFor(file, user)
		if _, known := d.vendor[file.served]; known || url == "" || rule.disabled {
			continue
		}

		data, err := r.Remote.Get(ctx, url)
		raw := rawCopy{place: redact.URL(url), data: data, form: asServed, excluded: rule.excluded}
		if err != nil && !isWithheld(err) {
			d.vendorFailures = append(d.vendorFailures, skip(raw.place, raw.form, err))

			continue
		}

		d.vendor[file.served] = r.Cache.unwrapGiven(raw, r.Needs)
	}

	if len(d.vendorFailures) > 0 && !errors.Is(ctx.Err(), context.Canceled) {
		d.vendorPause = min(max(2*d.vendorPause, time.Second), maxVendorPause)
		d.vendorDue = time.Now().Add(d.vendorPause)
	}
}

// isWithheld reports whether the server has no such file, or none for us.
func isWithheld(err error) bool {
	final := []problem.Code{problem.NotFound, problem.Forbidden, problem.CredentialsRefused, problem.Rejected}

	return slices.Contains(final, problem.CodeOf(err))
}

// beside returns the URL of file, or "" unless r.Remote is laid out as the metadata service is.
func (r Reader) beside(file vendorFile) string {
	folder, isOpenStacks := strings.CutSuffix(r.Remote.URL, "/user_data")
	if !isOpenStacks || r.NoVendorData || strings.Contains(folder, "?") {
		return ""
	}

	return folder + "/" + file.served
}
