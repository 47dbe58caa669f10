// Package textfile reads files as people save them, without hanging and within a size limit.
package textfile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"
	"unicode/utf16"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// Read returns the contents of the regular file at path. Anything else is refused, because a
// pipe or a device could block for ever.
func Read(path string, limit int64) ([]byte, error) {
	f, err := Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is not a regular file", path)
	case info.Size() > limit:
		return nil, fmt.Errorf("%s: %w", path, TooLarge(limit))
	}
	data, err := ReadSized(f, limit, info.Size())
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
func ReadAll(r io.Reader, limit int64) ([]byte, error) { return ReadSized(r, limit, 0) }

// ReadSized is ReadAll for a caller that knows how much to expect.
func ReadSized(r io.Reader, limit, expected int64) ([]byte, error) {
	// Pieces are joined only at the end, so a refusal has cost no more memory than the limit.
	var pieces [][]byte
	for total, size := int64(0), expected+bytes.MinRead; total <= limit; size = min(total, 1<<20) {
		piece := make([]byte, 0, size)
		var err error
		for n := 0; err == nil && len(piece) < cap(piece); piece = piece[:len(piece)+n] {
			n, err = r.Read(piece[len(piece):cap(piece)])
		}
		pieces, total = append(pieces, piece), total+int64(len(piece))
		switch {
		case err == nil || total > limit:
		case !errors.Is(err, io.EOF):
			return nil, err
		case len(pieces) == 1:
			return piece, nil
		default:
			return slices.Concat(pieces...), nil
		}
	}
	return nil, TooLarge(limit)
}

// TooLarge is the refusal of something larger than limit bytes.
func TooLarge(limit int64) *problem.Error {
	if limit%(1<<20) == 0 {
		return problem.New(problem.TooLarge, "larger than the limit of %d MiB", limit>>20)
	}
	return problem.New(problem.TooLarge, "larger than the limit of %d bytes", limit)
}

// IsAbsent reports whether err says that there is nothing at a path.
func IsAbsent(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// WorldWritable reports whether any user may change the file.
func WorldWritable(info fs.FileInfo) bool { return info.Mode().Perm()&0o002 != 0 }

// Decode turns UTF-16, with or without a byte-order mark, into UTF-8, and drops a UTF-8 mark.
// Other data is returned as it is.
func Decode(data []byte) []byte {
	if rest, ok := bytes.CutPrefix(data, []byte("\xef\xbb\xbf")); ok {
		return rest
	}
	switch {
	case len(data) < 2:
		return data
	case data[0] == 0xff && data[1] == 0xfe:
		return fromUTF16(data[2:], binary.LittleEndian)
	case data[0] == 0xfe && data[1] == 0xff:
		return fromUTF16(data[2:], binary.BigEndian)
	case len(data) < 4:
		return data
	case data[0] != 0 && data[1] == 0 && data[2] != 0 && data[3] == 0:
		return fromUTF16(data, binary.LittleEndian)
	case data[0] == 0 && data[1] != 0 && data[2] == 0 && data[3] != 0:
		return fromUTF16(data, binary.BigEndian)
	}
	return data
}

func fromUTF16(data []byte, order binary.ByteOrder) []byte {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return []byte(string(utf16.Decode(units)))
}

// Newlines turns CRLF and CR into LF.
func Newlines(data []byte) []byte {
	if bytes.IndexByte(data, '\r') < 0 {
		return data
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
}

// Identity returns "DEVICE:INODE", which is the same for every name of one file.
func Identity(info fs.FileInfo) string {
	st, _ := info.Sys().(*syscall.Stat_t)
	return fmt.Sprintf("%d:%d", st.Dev, st.Ino)
}
