package cfninit

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// maxEntries limits the files in one archive.
const maxEntries = 1_000_000

func (r *run) applySources(ctx context.Context, sources jsondoc.Value) error {
	for dir, address := range sources.Members() {
		err := r.applySource(ctx, dir, address.Text())
		if err == nil {
			continue
		}

		if err := r.continueAfter(ctx, fmt.Errorf("the source of %q: %w", dir, err)); err != nil {
			return err
		}
	}

	return nil
}

func (r *run) applySource(ctx context.Context, dir, address string) error {
	format, err := formatOf(address)
	if err != nil {
		return err
	}
	if !r.step("unpack %s in %q", shown(address), dir) {
		r.restarts.markFor(sourceItem(dir))

		return nil
	}

	// Commands that follow count on the folder even when the download has failed.
	if err := os.MkdirAll(dir, 0o775); err != nil {
		return err
	}

	file, err := r.fetch(ctx, address, "")
	if err != nil {
		return err
	}
	defer file.Close()

	// An archive that is damaged or too large changes nothing, so it is read through once first.
	packed := &archive{format: format, file: file}
	packed.spool.file, _ = r.unlinkedTempFile() // without one, it is decompressed twice
	defer packed.spool.drop()

	check := limitCheck{limit: r.MaxSize}
	if err := packed.walk(ctx, check.add); err != nil {
		return fmt.Errorf("%s: %w", shown(address), err)
	}

	return r.unpack(ctx, packed, dir)
}

// A limitCheck checks an archive against the limits.
type limitCheck struct {
	limit   int64
	size    int64
	entries int
}

func (in *limitCheck) add(e entry) error {
	if !filepath.IsLocal(e.name) || e.kind == hardLink && !filepath.IsLocal(e.target) {
		return fmt.Errorf("its entry %.200q leads outside the folder", e.name)
	}

	in.entries++
	if in.entries > maxEntries {
		return fmt.Errorf("it has more entries than the limit of %d", maxEntries)
	}

	// The declared size is used only to refuse early. The contents are counted too.
	room := in.limit - in.size
	size := e.size
	if size <= room {
		var err error
		size, err = io.Copy(io.Discard, io.LimitReader(e.content, room+1))
		if err != nil {
			return damaged(err)
		}
	}
	if size > room {
		return problem.New(problem.TooLarge, "unpacked, it is %w", textfile.TooLarge(in.limit)).
			WithFix("raise [cfntools] max_download_size if it is genuine")
	}
	in.size += size

	return nil
}
