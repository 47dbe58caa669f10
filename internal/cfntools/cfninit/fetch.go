package cfninit

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"os"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// fetch returns a file with no name that holds what is at address. login, if it is not "", names the entry of
// Authentication to use.
func (m Machine) fetch(ctx context.Context, address, login string) (*os.File, error) {
	file, err := m.unlinkedTempFile()
	if err != nil {
		return nil, err
	}

	err = m.fetchInto(ctx, address, login, file)
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()

		return nil, err
	}

	return file, nil
}

// unlinkedTempFile returns a file that is gone once it is closed, even if we are killed.
func (m Machine) unlinkedTempFile() (*os.File, error) {
	file, err := os.CreateTemp(m.TempDir, "cfn-init-")
	if err != nil {
		return nil, err
	}

	if err := os.Remove(file.Name()); err != nil {
		file.Close()

		return nil, err
	}

	return file, nil
}

func (m Machine) fetchInto(ctx context.Context, address, login string, file *os.File) error {
	parsed, err := url.Parse(address)
	if err != nil {
		return m.Download(ctx, address, file) // which says what is wrong
	}

	if parsed.Scheme != "file" {
		user, err := loginFor(m.Authentication, parsed, login)
		if err != nil {
			return err
		}
		if user != nil {
			parsed.User = user
			address = parsed.String()
		}

		return m.Download(ctx, address, file)
	}

	local, err := textfile.Open(parsed.Path)
	if err != nil {
		return err
	}
	defer local.Close()

	if info, err := local.Stat(); err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", parsed.Path)
	}
	_, err = io.Copy(file, local)

	return err
}
