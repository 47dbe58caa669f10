package logging

import (
	"context"
	"log/slog"
	"slices"
)

// A handler connects a slog.Logger to a Log.
type handler struct {
	log   *Log
	attrs []slog.Attr
}

func (h handler) Enabled(_ context.Context, level slog.Level) bool {
	return h.log.enabled(level)
}

func (h handler) Handle(ctx context.Context, record slog.Record) error {
	if h.log.warned.isRepeat(ctx, record) {
		return nil
	}

	attrs := slices.AppendSeq(slices.Clone(h.attrs), record.Attrs)
	h.log.write(record, attrs)

	return nil
}

func (h handler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return handler{log: h.log, attrs: slices.Concat(h.attrs, attrs)}
}

// WithGroup ignores the name: lines are flat.
func (h handler) WithGroup(string) slog.Handler {
	return h
}
