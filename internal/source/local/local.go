// Package local reads metadata from files in the guest: the local and heat_local collectors.
package local

import (
	"context"
	"log/slog"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// The collectors' names.
const (
	Name     = "local"
	BootName = "heat_local"
)

// A Source reads files again only when one of them has changed.
type Source struct {
	name   string
	reader reader
	log    *slog.Logger

	last outcome
}

// An outcome is what the last good reading gave.
type outcome struct {
	// stamp is of the files that it read.
	stamp    stamp.Stamp
	result   source.Result
	warnings []string
}

// A reader knows which files a collector reads, and what it makes of them.
type reader interface {
	read(context.Context, *reading) ([]source.Document, error)
}

// A reading notes what one pass over the files looked at and skipped.
type reading struct {
	inputs   []string
	warnings []string
	// isPartial says that another pass may give more, even with the same files.
	isPartial bool
}

func (r *reading) dependOn(paths ...string) { r.inputs = append(r.inputs, paths...) }

func (r *reading) warn(text string) { r.warnings = append(r.warnings, text) }

// After gives s the last result of earlier, so that s need not read the same files again, and returns s. earlier
// may be nil; otherwise it has the same settings and is no longer in use.
func (s *Source) After(earlier source.Source) *Source {
	if earlier, ok := earlier.(*Source); ok {
		s.last = earlier.last
	}

	return s
}

// Fetch implements source.Source.
func (s *Source) Fetch(ctx context.Context) (source.Result, error) {
	if s.last.stamp.Current() {
		s.warn(s.last.warnings) // the source that s took over from may have had no log
		s.last.warnings = nil

		return s.last.result, nil
	}

	var r reading
	began := time.Now()
	docs, err := s.reader.read(ctx, &r)
	s.warn(r.warnings)
	if err != nil {
		return source.Result{}, err
	}

	s.last = outcome{result: source.Result{Documents: docs}, warnings: r.warnings}
	if !r.isPartial {
		s.last.stamp = stamp.Take(began, r.inputs)
	}

	return s.last.result, nil
}

func (s *Source) warn(warnings []string) {
	for _, warning := range warnings {
		logging.WarnOnce(s.log, s.name+": "+warning)
	}
}
