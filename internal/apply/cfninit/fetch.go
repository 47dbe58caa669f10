package cfninit

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"os"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// fetch returns a file with no name that holds what is at address.
func (r Runner) fetch(ctx context.Context, address string) (*os.File, error) {
	file, err := os.CreateTemp(r.TempDir, "cfn-init-")
	if err != nil {
		return nil, err
	}

	// Without a name, it is gone even if we are killed.
	err = os.Remove(file.Name())
	if err == nil {
		err = r.fetchInto(ctx, address, file)
	}
	if err == nil {
		_, err = file.Seek(0, io.SeekStart)
	}
	if err != nil {
		file.Close()

		return nil, err
	}

	return file, nil
}

func (r Runner) fetchInto(ctx context.Context, address string, file *os.File) error {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "file" {
		return r.Download(ctx, address, file)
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
