package durable

import (
	"bytes"
	"errors"
	"io"
	"os"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// Contents writes what a file is to hold, so that a large file need never be in memory. It may be
// called more than once.
type Contents func(io.Writer) error

// Bytes returns data as Contents.
func Bytes(data []byte) Contents {
	return func(w io.Writer) error {
		_, err := w.Write(data)

		return err
	}
}

// CopyOf returns the Contents of the file at path.
func CopyOf(path string) Contents {
	return func(w io.Writer) error {
		file, err := textfile.Open(path)
		if err != nil {
			return err
		}
		defer file.Close()

		_, err = io.Copy(w, file)

		return err
	}
}

// Holds reports whether path is a regular file whose contents are data.
func Holds(path string, data []byte) bool { return Bytes(data).AreIn(path) }

// AreIn reports whether path is a regular file that holds c.
func (c Contents) AreIn(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() {
		return false
	}

	file, err := textfile.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()

	if err := c(&comparer{file: file}); err != nil {
		return false
	}

	_, err = file.Read(make([]byte, 1))

	return errors.Is(err, io.EOF)
}

// A comparer accepts only what comes next in a file.
type comparer struct {
	file   io.Reader
	buffer bytes.Buffer
}

func (c *comparer) Write(data []byte) (int, error) {
	c.buffer.Reset()
	c.buffer.Grow(len(data))
	next := c.buffer.AvailableBuffer()[:len(data)]

	if _, err := io.ReadFull(c.file, next); err != nil {
		return 0, err
	}
	if !bytes.Equal(next, data) {
		return 0, errors.New("the contents differ")
	}

	return len(data), nil
}
