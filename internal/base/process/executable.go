package process

import (
	"os"
	"os/exec"
	"path/filepath"
)

// Executable returns this program's file. Without /proc, as in a chroot, the file is found by the name
// under which the program was started.
func Executable() (string, error) {
	self, err := os.Executable()
	if err == nil {
		return self, nil
	}

	self, err = exec.LookPath(os.Args[0])
	if err != nil {
		return "", err
	}

	self, err = filepath.EvalSymlinks(self)
	if err != nil {
		return "", err
	}

	return filepath.Abs(self)
}
