package local

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// UserData is where the boot metadata comes from when it has no file of its own.
type UserData struct {
	userdata.Reader
	// Confine returns what may be used of boot metadata that came from the Reader's URL.
	Confine func(jsondoc.Value) (jsondoc.Value, error)
	// CanWait says that no other source depends on it, so that a URL that is down is only a warning.
	CanWait bool
}

// Boot returns the heat_local collector: the boot metadata in files, merged at the top level. If
// none of them has any, it is taken from user_data, as in a guest without cloud-init.
func Boot(files []string, userData UserData, maxSize int64, log *slog.Logger) *Source {
	return &Source{name: BootName, reader: boot{files: files, userData: userData, maxSize: maxSize}, log: log}
}

type boot struct {
	files    []string
	userData UserData
	maxSize  int64
}

func (b boot) read(ctx context.Context, r *reading) ([]source.Document, error) {
	parts, failures := b.readFiles(r)
	if len(parts) == 0 {
		// A power cut may have emptied the files.
		var more []error
		parts, more = b.readUserData(ctx, r)
		failures = append(failures, more...)
	}

	if len(parts) == 0 && len(failures) > 0 {
		return nil, failures[0]
	}
	for _, err := range failures {
		r.warn("skipped: " + problem.Describe(err))
	}

	merged := jsondoc.Merge(parts...)
	if merged == jsondoc.NewObject() {
		return nil, nil
	}

	return source.One(BootName, merged).Documents, nil
}

// readFiles returns the object in each file that exists, or why it is of no use.
func (b boot) readFiles(r *reading) (parts []jsondoc.Value, failures []error) {
	r.dependOn(b.files...)
	for _, path := range b.files {
		value, err := readJSON(path, b.maxSize)
		if err == nil {
			err = source.WantObject(path, value)
		}

		if err == nil {
			parts = append(parts, value)
		} else if !textfile.IsAbsent(err) {
			failures = append(failures, err)
		}
	}

	return parts, failures
}

// readUserData returns the boot metadata of the first copy of user_data that has any. The URL is
// asked only if the guest has no copy of its own with any.
func (b boot) readUserData(ctx context.Context, r *reading) (parts []jsondoc.Value, failures []error) {
	r.dependOn(b.userData.Watched()...)
	copies, skipped := b.userData.Read()
	skipped = slices.DeleteFunc(skipped, userdata.IsAboutVendorData)
	for _, err := range skipped {
		failures = append(failures, unreadable(err))
	}

	parts, damaged := firstBootMetadata(copies)
	if len(parts) == 0 && len(damaged) == 0 {
		parts, damaged = b.fetchUserData(ctx, r)
	}

	return parts, append(failures, damaged...)
}

func (b boot) fetchUserData(ctx context.Context, r *reading) (parts []jsondoc.Value, failures []error) {
	if b.userData.CanWait {
		ctx = retry.With(ctx, retry.Policy{})
	}

	fetched := b.userData.Fetch(ctx)
	if fetched.Err != nil {
		err := fmt.Errorf("cannot get the boot metadata from [tls] user_data_url: %w", fetched.Err)
		if !b.userData.CanWait {
			return nil, []error{err}
		}

		r.warn(err.Error())
		r.isPartial = true
	}

	parts, failures = firstBootMetadata(fetched.Copies)
	if len(parts) == 0 {
		return nil, failures
	}

	confined, err := b.userData.Confine(parts[0])
	if err != nil {
		return nil, []error{err}
	}

	return []jsondoc.Value{confined}, nil
}

func firstBootMetadata(copies []userdata.Copy) (parts []jsondoc.Value, failures []error) {
	for _, c := range copies {
		if c.InitData == nil {
			continue
		}

		value, err := source.ParseObject("cfn-init-data in "+c.Place, textfile.Decode(c.InitData))
		if err == nil {
			return []jsondoc.Value{value}, failures
		}
		failures = append(failures, err)
	}

	return nil, failures
}
