package main

import (
	"go/build"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const module = "github.com/oscollectconfig/os-collect-config/"

func doc(t *testing.T, name string) string { return testkit.Read(t, testkit.Repo(t, "docs/"+name)) }

// imports returns what each of the product's packages imports, by the names that the docs use.
func imports(t *testing.T) map[string][]string {
	short := func(path string) string { return strings.TrimPrefix(strings.TrimPrefix(path, module), "internal/") }
	all, top := map[string][]string{}, testkit.Repo(t, "")
	for _, tree := range []string{"cmd", "internal", "pkg"} {
		testkit.Check(t, fs.WalkDir(os.DirFS(top), tree, func(path string, entry fs.DirEntry, err error) error {
			if err != nil || entry.Name() == "testkit" || entry.Name() == "e2e" {
				return fs.SkipDir
			}
			if pkg, err := build.ImportDir(filepath.Join(top, path), 0); err == nil {
				all[short(path)] = []string{}
				for _, imported := range pkg.Imports {
					all[short(path)] = append(all[short(path)], short(imported))
				}
			}
			return nil
		}))
	}
	return all
}

// roomOf returns the top folder of one of our packages, such as "cloud" for "cloud/transport".
func roomOf(name string) string {
	room, _, _ := strings.Cut(name, "/")
	return room
}

func TestImportsFollowTheArchitecture(t *testing.T) {
	table, _, _ := strings.Cut(doc(t, "architecture.md"), "## Polling")
	rows := map[string]int{}
	for row, match := range regexp.MustCompile("\n\\| `([a-z]+)").FindAllStringSubmatch(table, -1) {
		rows[match[1]] = row + 1
	}

	onlyIn := map[string][]string{
		"github.com/spf13/cobra":                {"cli", "cli/gendocs"},
		"github.com/hashicorp/go-retryablehttp": {"cloud/transport"},
		"testkit":                               {},
	}
	all := imports(t)
	for name, list := range all {
		if rows[roomOf(name)] == 0 {
			t.Errorf("%s is in no room of the table", name)
		}

		for _, imported := range list {
			_, ours := all[imported]
			users, limited := onlyIn[imported]
			if ours && rows[roomOf(imported)] < rows[roomOf(name)] || limited && !slices.Contains(users, name) {
				t.Errorf("%s imports %s", name, imported)
			}
		}
	}

	for todo := []string{"agent"}; len(todo) > 0; todo = append(todo[1:], all[todo[0]]...) {
		if todo[0] == "net/http" || strings.HasPrefix(todo[0], "source/") && todo[0] != "source/deployment" {
			t.Fatalf("agent depends on %s", todo[0])
		}
	}
}

func TestEveryCodeIsDocumented(t *testing.T) {
	codes := regexp.MustCompile(`Code = "(.*)"`).FindAllStringSubmatch(testkit.Read(t, testkit.Repo(t, "internal/base/problem/codes.go")), -1)
	page := doc(t, "troubleshooting.md")
	for _, code := range codes {
		testkit.Equal(t, "entries for "+code[1], strings.Count(page, "\n| `"+code[1]+"` |"), 1)
	}
	testkit.Equal(t, "entries", len(regexp.MustCompile("\n\\| `[a-z]+\\.[a-z-]+` \\|").FindAllString(page, -1)), len(codes))
}

func TestFrontEndSettingsAreThoseThatTheTestsRun(t *testing.T) {
	blocks := regexp.MustCompile("(?s)```(?:apache|haproxy)\n(.*?)```").FindAllStringSubmatch(doc(t, "front-ends.md"), -1)
	testkit.Equal(t, "blocks", len(blocks), 3)
	run := testkit.Read(t, testkit.Repo(t, "testdata/front-ends/apache.conf")) + testkit.Read(t, testkit.Repo(t, "testdata/lab/etc/haproxy.cfg"))
	for _, block := range blocks {
		testkit.Contains(t, run, block[1])
	}
}
