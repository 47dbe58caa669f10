package cfninit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// maxLinks is how many links Linux follows.
const maxLinks = 40

// followLinks returns the file that a write to path would reach, which need not exist. Templates write to /tmp,
// so like the kernel it follows no link that another user has put in such a folder.
func followLinks(path string) (string, error) {
	reached := "."
	if filepath.IsAbs(path) {
		reached = "/"
	}

	ahead := strings.Split(path, "/")
	for links := 0; len(ahead) > 0; {
		next := filepath.Join(reached, ahead[0])
		ahead = ahead[1:]

		info, err := os.Lstat(next)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return "", err
		}
		if err != nil || info.Mode().Type() != fs.ModeSymlink {
			reached = next

			continue
		}

		links++
		if links > maxLinks {
			return "", syscall.ELOOP
		}
		if isAnotherUsersTempFile(next, info) {
			return "", fmt.Errorf("%q is another user's link in a folder that anyone can write to; remove it", next)
		}

		target, err := os.Readlink(next)
		if err != nil {
			return "", err
		}
		if filepath.IsAbs(target) {
			reached = "/"
		}
		ahead = append(strings.Split(target, "/"), ahead...)
	}

	return reached, nil
}

// isAnotherUsersTempFile reports whether a file in a folder such as /tmp belongs neither to this user nor to the
// folder's owner.
func isAnotherUsersTempFile(path string, file fs.FileInfo) bool {
	const openToAll = fs.ModeSticky | 0o002

	dir, err := os.Stat(filepath.Dir(path))
	if err != nil || dir.Mode()&openToAll != openToAll {
		return false
	}
	uid := attributesIn(file).uid

	return uid != os.Geteuid() && uid != attributesIn(dir).uid
}
