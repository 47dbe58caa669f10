// Package textfile reads files as people save them, without hanging and within a size limit.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/oscollectconfig/os-collect-config/internal/base/bulk"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

const mebibyte = 1 << 20

// Read returns the contents of the regular file at path. Anything else is refused, because a
// pipe or a device could block for ever.
func Read(path string, limit int64) ([]byte, error) {
	file, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()

	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	if info.Size() > limit {
		return nil, fmt.Errorf("%s: %w", path, TooLarge(limit))
	}

	data, err := ReadSized(file, limit, info.Size())
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}

	return data, nil
}

// Open opens path for reading without waiting for a pipe's writer.
func Open(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// ReadAll reads r to its end, or refuses once it passes limit.
func ReadAll(r io.Reader, limit int64) ([]byte, error) {
	return ReadSized(r, limit, 0)
}

// ReadSized is ReadAll for a caller that knows how much to expect.
//
// It reads in pieces and joins them only on success, so a refusal has cost no more memory than the
// limit. One io.ReadAll would cost more than twice that, since it joins before the size can be checked.
func ReadSized(r io.Reader, limit, expected int64) ([]byte, error) {
	var pieces [][]byte
	var total int64

	for size := expected + bytes.MinRead; ; size = min(total, mebibyte) {
		// With this much to spare, the buffer never grows.
		piece := bytes.NewBuffer(bulk.Make(int(size) + bytes.MinRead))
		read, err := piece.ReadFrom(io.LimitReader(r, size))

		total += read
		if total > limit {
			return nil, TooLarge(limit)
		}
		if err != nil {
			return nil, err
		}

		pieces = append(pieces, piece.Bytes())
		if read < size {
			break
		}
	}

	return bulk.Join(pieces), nil
}

// TooLarge is the refusal of something larger than limit bytes.
func TooLarge(limit int64) *problem.Error {
	if limit%mebibyte == 0 {
		return problem.New(problem.TooLarge, "larger than the limit of %d MiB", limit/mebibyte)
	}

	return problem.New(problem.TooLarge, "larger than the limit of %d bytes", limit)
}
