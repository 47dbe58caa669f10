package cfninit

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A member is an archive's entry. Its text is a file's contents, or a link's target.
type member struct {
	kind byte
	name string
	mode int64
	text string
}

func plain(name, text string) member {
	return member{kind: tar.TypeReg, name: name, mode: 0o644, text: text}
}

func symlink(name, target string) member {
	return member{kind: tar.TypeSymlink, name: name, mode: 0o777, text: target}
}

func tarOf(t *testing.T, members ...member) string {
	var out strings.Builder
	w := tar.NewWriter(&out)
	for _, m := range members {
		header := &tar.Header{Typeflag: m.kind, Name: m.name, Mode: m.mode}
		if m.kind == tar.TypeReg {
			header.Size = int64(len(m.text))
		} else {
			header.Linkname = m.text
		}

		testkit.Check(t, w.WriteHeader(header))
		_, err := io.WriteString(w, m.text[:header.Size])
		testkit.Check(t, err)
	}
	testkit.Check(t, w.Close())

	return out.String()
}

func zipOf(t *testing.T, members ...member) string {
	types := map[byte]fs.FileMode{tar.TypeDir: fs.ModeDir, tar.TypeSymlink: fs.ModeSymlink}

	var out strings.Builder
	w := zip.NewWriter(&out)
	for _, m := range members {
		header := &zip.FileHeader{Name: m.name, Method: zip.Deflate}
		if m.mode != 0 {
			header.SetMode(types[m.kind] | fs.FileMode(m.mode))
		}

		file, err := w.CreateHeader(header)
		testkit.Check(t, err)
		_, err = io.WriteString(file, m.text)
		testkit.Check(t, err)
	}
	testkit.Check(t, w.Close())

	return out.String()
}

func gzipOf(t *testing.T, text string) string {
	var out strings.Builder
	w := gzip.NewWriter(&out)
	_, err := io.WriteString(w, text)
	testkit.Check(t, err)
	testkit.Check(t, w.Close())

	return out.String()
}

func decoded(t *testing.T, text string) string {
	data, err := base64.StdEncoding.DecodeString(text)
	testkit.Check(t, err)

	return string(data)
}

func sourceAt(path string) string {
	return fmt.Sprintf(`{"sources": {"@/top/out": "https://files.test%s?temp_url_sig=hush"}}`, path)
}

func TestEachFormat(t *testing.T) {
	members := []member{
		{kind: tar.TypeDir, name: "app/", mode: 0o750},
		{kind: tar.TypeReg, name: "app/run", mode: 0o755, text: "run"},
		plain("/rooted/f", "f"),
		symlink("app/link", "/etc/hosts"),
	}
	tree := lines("app 750", "app/link -> /etc/hosts", "app/run 755 run", "rooted 755", "rooted/f 644 f")
	tarball := tarOf(t, members...)
	linked := tarOf(t, plain("a", "a"), member{kind: tar.TypeLink, name: "b", text: "a"})

	for path, test := range map[string]struct{ body, want string }{
		"/a.tar":                {body: tarball, want: tree},
		"/a.tgz":                {body: gzipOf(t, tarball), want: tree},
		"/A.TAR.GZ":             {body: gzipOf(t, tarball), want: tree},
		"/me/app/tarball/v1.0/": {body: gzipOf(t, tarball), want: tree},
		"/a.zip":                {body: zipOf(t, members...), want: tree},
		"/me/app/zipball/main":  {body: zipOf(t, members...), want: tree},
		"/windows.zip":          {body: zipOf(t, member{name: "d/"}, member{name: "d/f"}), want: "d 755\nd/f 644"},
		"/linked.tar":           {body: linked, want: "a 644 a\nb 644 a"},
		"/Dump.sql.gz":          {body: gzipOf(t, "sql"), want: "Dump.sql 644 sql"},
		"/dump.bz2":             {body: decoded(t, bzippedText), want: "dump 644 sql"},
		"/a.tar.bz2":            {body: decoded(t, bzippedTar), want: "f 644 f"},
	} {
		r := newRig(t)
		r.served[path] = test.body

		r.apply(sourceAt(path))
		testkit.Equal(t, path, r.tree("top/out"), test.want)

		before := r.identities("top")
		r.apply(sourceAt(path))
		testkit.Equal(t, path+" after a second run", r.identities("top"), before)
		testkit.Lacks(t, r.log.String(), "hush")
	}
}

// Go cannot write bzip2. These hold "sql", and the file f.
const (
	bzippedText = "QlpoOTFBWSZTWSBCU3AAAAEBgAAEKAAgACGYGYFhdyRThQkCBCU3AA=="
	bzippedTar  = "QlpoOTFBWSZTWcwXIL4AAG1bgMmAYABlAAAA4QAeAAgIIABURqaNAA09QSTVDTEaMGvpjQ" +
		"gfAIRWP3I8pOSBEBBVicCLNI0caWyqwfZck0ACJ8XckU4UJDMFyC+A"
)

func TestASecondRunRepairs(t *testing.T) {
	r := newRig(t)
	r.served["/a.tar"] = tarOf(t, plain("edited", "a"), plain("gone", "b"), plain("mode", "c"), plain("conf", "sample"))
	const config = `{"sources": {"@/out": "https://files.test/a.tar"}, "files": {"@/out/conf": {"content": "ours"}}}`
	r.apply(config)
	want := lines("conf 644 ours", "edited 644 a", "gone 644 b", "mode 644 c")

	before := r.identities("out")
	r.apply(config)
	testkit.Equal(t, "after a second run", r.identities("out"), before)

	testkit.Write(t, r.path("out/edited"), "another")
	testkit.Check(t, os.Remove(r.path("out/gone")))
	testkit.Write(t, r.path("out/.cfn-init-next"), "what a kill left")
	testkit.Check(t, os.Chmod(r.path("out/mode"), 0o666))
	r.apply(config)
	testkit.Equal(t, "files", r.tree("out"), want)
}

func TestNewFoldersGetTheirFilesInAnyOrder(t *testing.T) {
	r := newRig(t)
	r.served["/a.tar"] = tarOf(t,
		plain("a/b/twice", "first"),
		plain("a/b/twice", "second"),
		member{kind: tar.TypeLink, name: "a/b/hard", text: "a/b/twice"},
		member{kind: tar.TypeDir, name: "c/", mode: 0o750},
		plain("c/one", "1"),
		symlink("link", "c"),
		plain("link/two", "2"),
		plain("link/d/three", "3"),
		plain("a/b/later", "4"),
		plain("e/last", "5"),
	)
	testkit.Write(t, r.path("out/"+hiddenName+"/half"), "what a kill left")

	r.apply(`{"sources": {"@/out": "https://files.test/a.tar"}}`)

	for name, want := range map[string]string{
		"a/b/twice": "second", "a/b/hard": "second", "a/b/later": "4",
		"c/one": "1", "c/two": "2", "c/d/three": "3", "e/last": "5",
	} {
		testkit.Equal(t, name, testkit.Read(t, r.path("out/"+name)), want)
	}
	testkit.Lacks(t, r.tree("out"), hiddenName, "half")

	info, err := os.Stat(r.path("out/c"))
	testkit.Check(t, err)
	testkit.Equal(t, "the folder's mode", info.Mode().Perm(), 0o750)
}

func TestAnArchiveStaysInItsFolder(t *testing.T) {
	for name, members := range map[string][]member{
		"dots":                {plain("../victim", "x")},
		"dots further in":     {plain("a/../../victim", "x")},
		"a relative link":     {symlink("up", ".."), plain("up/victim", "x")},
		"an absolute link":    {symlink("up", "@/top"), plain("up/victim", "x")},
		"two links":           {symlink("here", "."), symlink("up", "here/.."), plain("up/victim", "x")},
		"a link of its own":   {plain("planted/victim", "x")},
		"a folder over it":    {{kind: tar.TypeDir, name: "planted/", mode: 0o777}},
		"a hard link":         {{kind: tar.TypeLink, name: "f", text: "../victim"}},
		"a hard link by link": {{kind: tar.TypeLink, name: "f", text: "planted/victim"}},
	} {
		for suffix, pack := range map[string]func(*testing.T, ...member) string{".tar": tarOf, ".zip": zipOf} {
			if suffix == ".zip" && members[0].kind == tar.TypeLink {
				continue
			}

			r := newRig(t)
			victim := testkit.Write(t, r.path("top/victim"), "safe")
			testkit.Check(t, os.Mkdir(r.path("top/out"), 0o755))
			testkit.Check(t, os.Symlink("..", r.path("top/out/planted")))
			first := members[0]
			first.text = strings.ReplaceAll(first.text, "@/", r.dir+"/")
			r.served["/a"+suffix] = pack(t, append([]member{first}, members[1:]...)...)

			failure := r.failedSteps(sourceAt("/a" + suffix))

			testkit.Equal(t, name+suffix+" is refused", failure != "", true)
			testkit.Equal(t, name+suffix, testkit.Read(t, victim), "safe")
			testkit.Contains(t, r.tree(""), "top 755\n")
		}
	}
}

func TestALinkIsReplacedAndNotWrittenThrough(t *testing.T) {
	r := newRig(t)
	victim := testkit.Write(t, r.path("top/victim"), "safe")
	r.served["/a.tar"] = tarOf(t, symlink("f", victim), plain("f", "x"))

	r.apply(sourceAt("/a.tar"))

	testkit.Equal(t, "files", r.tree("top/out"), "f 644 x")
	testkit.Equal(t, "the target", testkit.Read(t, victim), "safe")
}

func TestABadArchiveChangesNothing(t *testing.T) {
	half := strings.Repeat("0", 1<<19)
	large := []member{plain("a", half), plain("b", half), plain("c", "1")}
	good := gzipOf(t, tarOf(t, large[:2]...))
	wrongSum := good[:len(good)-8] + "\x00\x00\x00\x00" + good[len(good)-4:]

	for path, test := range map[string]struct{ body, want string }{
		"/large.tgz":  {body: gzipOf(t, tarOf(t, large...)), want: "larger than the limit of 1 MiB"},
		"/large.zip":  {body: zipOf(t, large...), want: "larger than the limit of 1 MiB"},
		"/large.gz":   {body: gzipOf(t, half+half+"1"), want: "larger than the limit of 1 MiB"},
		"/cut.tgz":    {body: good[:len(good)*3/4], want: "it is damaged"},
		"/sum.tgz":    {body: wrongSum, want: "it is damaged"},
		"/portal.zip": {body: "<html>", want: "is not what its name says"},
		"/portal.tar": {body: "<html>", want: "is not what its name says"},
		"/late.tar":   {body: tarOf(t, plain("a", ""), plain("../b", "")), want: "leads outside the folder"},
	} {
		r := newRig(t)
		r.served[path] = test.body

		testkit.Contains(t, r.failedSteps(sourceAt(path)), test.want, "files.test"+path)

		testkit.Equal(t, path, r.tree("top"), "out 755")
		left, _ := os.ReadDir(r.TempDir)
		testkit.Equal(t, "temporary files", len(left), 0)
	}
}
