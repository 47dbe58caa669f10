package repocheck

import (
	"regexp"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func repoFile(t *testing.T, path string) string { return testkit.Read(t, testkit.Repo(t, path)) }

func doc(t *testing.T, name string) string { return repoFile(t, "docs/"+name) }

func TestEveryCodeIsDocumented(t *testing.T) {
	declaration := regexp.MustCompile(`Code = "(.*)"`)
	codes := declaration.FindAllStringSubmatch(repoFile(t, "internal/base/problem/codes.go"), -1)
	page := doc(t, "codes.md")

	for _, code := range codes {
		testkit.Equal(t, "entries for "+code[1], strings.Count(page, "\n| `"+code[1]+"` |"), 1)
	}

	entries := regexp.MustCompile("\n\\| `[a-z-]+\\.[a-z-]+` \\|").FindAllString(page, -1)
	testkit.Equal(t, "entries", len(entries), len(codes))
}

func TestFrontEndSettingsAreThoseThatTheTestsRun(t *testing.T) {
	fenced := regexp.MustCompile("(?s)```(?:apache|haproxy)\n(.*?)```")
	blocks := fenced.FindAllStringSubmatch(doc(t, "front-ends.md"), -1)
	testkit.Equal(t, "blocks", len(blocks), 3)

	run := repoFile(t, "testdata/front-ends/apache.conf") + repoFile(t, "testdata/lab/etc/haproxy.cfg")
	for _, block := range blocks {
		testkit.Contains(t, run, block[1])
	}
}

func TestTheCloudFormationTemplateIsTheOneThatTheTestsRun(t *testing.T) {
	testkit.Contains(t, doc(t, "cloudformation.md"), "```yaml\n"+repoFile(t, "testdata/cloudformation/web.yaml")+"```")
}
