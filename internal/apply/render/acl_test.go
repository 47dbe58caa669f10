package render

import (
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const (
	accessACL = "system.posix_acl_access"
	// This is user::rw-, user:7:r--, group::---, mask::r--, other::---, as the kernel spells it.
	onlyOneReader = "\x02\x00\x00\x00" +
		"\x01\x00\x06\x00\xff\xff\xff\xff" +
		"\x02\x00\x04\x00\x07\x00\x00\x00" +
		"\x04\x00\x00\x00\xff\xff\xff\xff" +
		"\x10\x00\x04\x00\xff\xff\xff\xff" +
		"\x20\x00\x00\x00\xff\xff\xff\xff"
)

func attribute(path, name string) string {
	value := make([]byte, 1024)
	size, _ := unix.Getxattr(path, name, value)

	return string(value[:max(size, 0)])
}

func TestAReplacedFileIsOpenToJustTheSameUsers(t *testing.T) {
	dir := t.TempDir()
	opts := Options{
		Templates: dir + "/templates",
		Output:    dir + "/out",
		Files:     []string{testkit.Write(t, dir+"/data.json", `{"password": "new"}`)},
	}
	for _, name := range []string{"/with", "/without"} {
		testkit.Write(t, opts.Templates+name, "{{password}}")
		testkit.Check(t, os.Chmod(testkit.Write(t, opts.Output+name, "old"), 0o640))
	}
	with := opts.Output + "/with"
	testkit.Check(t, unix.Setxattr(with, accessACL, []byte(onlyOneReader), 0))
	testkit.Check(t, unix.Setxattr(with, "user.note", []byte("mine"), 0))
	testkit.Check(t, unix.Setxattr(opts.Output, "system.posix_acl_default", []byte(onlyOneReader), 0))

	testkit.Check(t, Apply(t.Context(), opts))

	testkit.Equal(t, "contents", testkit.Read(t, with), "new")
	testkit.Equal(t, "its ACL", attribute(with, accessACL), onlyOneReader)
	testkit.Equal(t, "its note", attribute(with, "user.note"), "mine")
	testkit.Equal(t, "the ACL of a file that had none", attribute(opts.Output+"/without", accessACL), "")
}
