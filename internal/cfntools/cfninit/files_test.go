package cfninit

import (
	"cmp"
	"io"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/property"
)

func TestFiles(t *testing.T) {
	r := newRig(t)
	r.served["/far"] = "from afar"
	testkit.Write(t, r.path("near"), "from nearby")
	const config = `{"files": {
		"@/out/a/b/text": {"content": "héllo", "source": "https://down.test/"},
		"@/out/empty":    {"content": "", "mode": "00400"},
		"@/out/json":     {"content": {"z": [1, {}], "a": " x"}, "mode": "100640"},
		"@/out/encoded":  {"content": "aGk/\nPz4=\n", "encoding": "base64", "mode": "004755"},
		"@/out/far":      {"source": "https://files.test/far", "mode": "000600"},
		"@/out/near":     {"source": "file://@/near"},
		"@/out/link":     {"content": "a/b/text", "mode": "120644"}}}`

	r.apply(config)

	testkit.Equal(t, "files", r.tree("out"), lines(
		"a 755", "a/b 755", "a/b/text 644 héllo",
		"empty 400",
		"encoded 4755 hi??>",
		"far 600 from afar",
		"json 640 {", `    "z": [`, "        1,", "        {}", "    ],", `    "a": " x"`, "}",
		"link -> a/b/text",
		"near 644 from nearby"))

	before := r.identities("out")
	r.apply(config)
	testkit.Equal(t, "after a second run", r.identities("out"), before)
}

func TestFilesThatAreThere(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"keeps-mode", "gets-mode", "real", "becomes-link", "stays"} {
		testkit.Check(t, os.Chmod(testkit.Write(t, r.path("out/"+name), "old"), 0o640))
	}
	testkit.Check(t, os.Symlink("real", r.path("out/link")))
	testkit.Check(t, os.Symlink("made", r.path("out/loose")))
	reader, err := os.Open(r.path("out/keeps-mode"))
	testkit.Check(t, err)
	defer reader.Close()

	failures := r.failedSteps(`{"files": {
		"@/out/keeps-mode":   {"content": "new"},
		"@/out/gets-mode":    {"content": "old", "mode": "000600"},
		"@/out/link":         {"content": "new"},
		"@/out/loose":        {"content": "new"},
		"@/out/becomes-link": {"content": "real\n", "mode": "120777"},
		"@/out/stays":        {"source": "https://down.test/f"}}}`)

	testkit.Contains(t, failures, "connection refused")
	testkit.Equal(t, "files", r.tree("out"), lines(
		"becomes-link -> real", "gets-mode 600 old", "keeps-mode 640 new", "link -> real", "loose -> made",
		"made 644 new", "real 640 new", "stays 640 old"))

	seen, _ := io.ReadAll(reader)
	testkit.Equal(t, "what a reader of the old file sees", string(seen), "old")
}

func TestAnUnknownOwnerLeavesNoProgramThatRunsAsRoot(t *testing.T) {
	r := newRig(t)

	r.failedSteps(`{"files":
		{"@/out/f": {"content": "x", "mode": "006755", "owner": "cfn-none", "group": "cfn-none"}}}`)

	testkit.Equal(t, "files", r.tree("out"), "f 755 x")
}

func TestPathsThatCannotBeWritten(t *testing.T) {
	r := newRig(t)
	testkit.Write(t, r.path("out/deep/er/file"), "")
	testkit.Check(t, os.Symlink("loop", r.path("out/loop")))
	testkit.Check(t, os.Symlink("deep/er", r.path("out/down")))

	for path, want := range map[string]string{
		"deep": "it is a folder", "down": "it is a folder", "loop": "too many levels", "down/file/f": "not a directory",
	} {
		testkit.Contains(t, r.failure(`{"files": {"@/out/`+path+`": {"content": "x"}}}`), want)
	}

	r.apply(`{"files": {"@/out/down/../beside": {"content": "x"}}}`)
	testkit.Equal(t, "where the kernel would put it", r.read("out/deep/beside"), "x")
}

// A watcher is contents that look at their folder while they are being written.
type watcher struct {
	io.ReadSeeker
	look func()
}

func (w watcher) Read(p []byte) (int, error) {
	w.look()

	return w.ReadSeeker.Read(p)
}

func TestAFileIsPrivateUntilItIsWhole(t *testing.T) {
	r := newRig(t)
	var seen string
	content := watcher{ReadSeeker: strings.NewReader("secret"), look: func() { seen = r.tree("") }}

	var applying run
	err := applying.replaceFile(r.path("f"), nil, content, attributes{uid: unchanged, gid: unchanged, mode: 0o644})

	testkit.Check(t, cmp.Or(err, applying.staged.Commit()))
	testkit.Equal(t, "a hidden file had it: "+seen, seen[0] == '.' && strings.HasSuffix(seen, " 600 secret"), true)
	testkit.Equal(t, "files", r.tree(""), "f 644 secret")
}

func TestCompareLosesNothing(t *testing.T) {
	path := t.TempDir() + "/old"
	lengths := rapid.SampledFrom([]int{0, 1, 32<<10 - 1, 32 << 10, 32<<10 + 1, 64 << 10, 70000})
	texts := rapid.Custom(func(t *rapid.T) string {
		return strings.Repeat("a", lengths.Draw(t, "length")) + rapid.SampledFrom([]string{"", "b"}).Draw(t, "end")
	})

	property.Check(t, func(rt *rapid.T) {
		old := texts.Draw(rt, "old")
		fresh := texts.Draw(rt, "fresh")
		file, err := os.Open(testkit.Write(t, path, old))
		testkit.Check(t, err)
		defer file.Close()

		whole, same, err := compare(file, strings.NewReader(fresh), make([]byte, 64<<10))
		testkit.Check(t, err)

		if got, _ := io.ReadAll(whole); string(got) != fresh || same != (old == fresh) {
			rt.Fatalf("%d bytes, same = %v", len(got), same)
		}
	})
}

func TestOfTwoNamesForOneFileTheLaterWins(t *testing.T) {
	r := newRig(t)
	testkit.Write(t, r.path("d/a"), "old")
	testkit.Check(t, os.Symlink("a", r.path("d/b")))

	r.apply(`{"files": {"@/d/a": {"content": "first"}, "@/d/b": {"content": "old"}}}`)

	testkit.Equal(t, "contents", testkit.Read(t, r.path("d/a")), "old")
}
