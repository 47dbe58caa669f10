package account

import (
	"fmt"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// directory answers as getent does on a machine that has LDAP.
const directory = `#!/bin/sh
case "$1 $2" in
  "passwd remote" | "passwd 70001") echo 'remote:*:70001:70002:Far Away:/home/remote:/bin/sh' ;;
  "passwd 4294967296") echo 'root:x:0:0::/root:/bin/sh' ;;
  "passwd damaged") echo 'damaged:*:-1:1::/:/bin/sh' ;;
  "passwd down") exit 1 ;;
  "initgroups remote") echo 'remote    70003 70002' ;;
  *) exit 2 ;;
esac
`

func TestFind(t *testing.T) {
	dir := t.TempDir()
	testkit.Write(t, dir+"/getent", directory)

	for name, want := range map[string]string{
		"root":       "root 0",
		"0":          "root 0",
		"remote":     "remote 70001 70002 [70002 70003] /home/remote",
		"70001":      "remote 70001",
		"4294967296": "there is no user",
		"+0":         "there is no user",
		"--help":     "there is no user",
		"a\nroot":    "there is no user",
		"stranger":   `there is no user "stranger"`,
		"damaged":    "no valid ids",
		"down":       "getent failed",
	} {
		found, err := Find(t.Context(), name, process.Env{"PATH=" + dir})

		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprintf("%s %d %d %v %s", found.Name, found.Uid, found.Gid, found.Groups, found.Home)
		}
		testkit.Contains(t, got, want)
	}
}
