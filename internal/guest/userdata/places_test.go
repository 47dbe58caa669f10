package userdata_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestPlacesGiveEachSafeCopy(t *testing.T) {
	t.Chdir(t.TempDir())
	testkit.Write(t, "file", bootedWith("file"))
	testkit.Write(t, "drive/openstack/latest/user_data", bootedWith("drive"))
	testkit.Write(t, "second/openstack/latest/user_data", bootedWith("second"))
	testkit.Check(t, os.Chmod(testkit.Write(t, "open", bootedWith("open")), 0o602))

	places := userdata.Places{
		Files:  []string{"absent", "open", "drive", "file"},
		Drives: []string{"absent", "drive", "second"},
	}
	copies, skipped := userdata.Reader{Places: places}.Read()

	got := ""
	for _, found := range copies {
		got += fmt.Sprintf("%s=%s ", found.Place, found.InitData)
	}
	testkit.Equal(t, "copies", got, "file=file drive=drive ")

	testkit.Equal(t, "skipped", len(skipped), 2)
	testkit.Contains(t, fmt.Sprint(skipped), "open is skipped: it is world-writable", "drive is not a regular file")
}
