package testkit

import (
	"os"
	"path/filepath"
	"testing"
)

// ISODrive makes a config drive of the folder tree with genisoimage and the given options.
func ISODrive(t testing.TB, tree string, options ...string) string {
	t.Helper()
	image := filepath.Join(t.TempDir(), "drive.iso")
	args := []string{"-quiet", "-o", image, "-V", "config-2"}
	args = append(args, options...)
	args = append(args, tree)
	Tool(t, "genisoimage", args...)

	return image
}

// FATDrive makes a config drive of the folder tree with mkfs.vfat.
func FATDrive(t testing.TB, tree, bits, kibibytes string) string {
	t.Helper()
	image := filepath.Join(t.TempDir(), "drive.img")
	Tool(t, "mkfs.vfat", "-C", "-F", bits, "-n", "CONFIG-2", image, kibibytes)

	entries, err := os.ReadDir(tree)
	Check(t, err)
	for _, entry := range entries {
		Tool(t, "mcopy", "-s", "-i", image, filepath.Join(tree, entry.Name()), "::")
	}

	return image
}
