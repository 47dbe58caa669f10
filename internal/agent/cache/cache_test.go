package cache

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A fixture is an empty cache in a folder of its own.
type fixture struct {
	Cache
	t      *testing.T
	root   string
	logged *testkit.Buffer
}

func newFixture(t *testing.T) fixture {
	log, logged := testkit.Log()
	root := t.TempDir()
	c := Cache{Dir: root + "/cache", BackupDir: root + "/backup", Log: log}
	testkit.Check(t, os.MkdirAll(c.StateDir(), 0o700))

	return fixture{Cache: c, t: t, root: root, logged: logged}
}

// documents returns those in text, which is like "a=1 b=2".
func (f fixture) documents(text string) []source.Document {
	var docs []source.Document
	for _, field := range strings.Fields(text) {
		name, value, _ := strings.Cut(field, "=")
		docs = append(docs, source.Document{Name: name, Value: testkit.JSON(f.t, value)})
	}

	return docs
}

// describe is the reverse of documents.
func describe(docs []source.Document) string {
	var fields []string
	for _, doc := range docs {
		fields = append(fields, doc.Name+"="+doc.Value.Compact())
	}

	return strings.Join(fields, " ")
}

func (f fixture) compare(docs []source.Document) Changes {
	f.t.Helper()
	changes, err := f.Compare(docs)
	testkit.Check(f.t, err)

	return changes
}

// apply goes through a run whose command succeeds.
func (f fixture) apply(text string) {
	f.t.Helper()
	docs := f.documents(text)
	changes := f.compare(docs)

	testkit.Check(f.t, f.Begin(docs))
	testkit.Check(f.t, f.Commit(docs, changes))
	testkit.Check(f.t, f.Finish())
}

func (f fixture) write(name, text string) { testkit.Write(f.t, filepath.Join(f.root, name), text) }
func (f fixture) read(name string) string { return testkit.Read(f.t, filepath.Join(f.root, name)) }
func (f fixture) remove(name string)      { testkit.Check(f.t, os.Remove(filepath.Join(f.root, name))) }

// block puts a folder in a file's place, which not even root can read, replace or remove.
func (f fixture) block(name string) {
	testkit.Check(f.t, os.RemoveAll(filepath.Join(f.root, name)))
	f.write(name+"/inside", "")
}

// files returns the names of a folder's files, but for the list.
func (f fixture) files(folder string) string {
	entries, err := os.ReadDir(filepath.Join(f.root, folder))
	testkit.Check(f.t, err)

	var names []string
	for _, entry := range entries {
		if !entry.IsDir() && entry.Name() != source.ListName+".json" {
			names = append(names, entry.Name())
		}
	}

	return strings.Join(names, " ")
}

func TestWhatCountsAsAChange(t *testing.T) {
	const applied = `a={"x":1,"y":2} b=1`
	for _, c := range []struct {
		name   string
		docs   string
		remove string
		damage string
		want   string
	}{
		{name: "the same", docs: applied},
		{name: "another spelling", docs: `a={"y":2,"x":1} b=1.0`},
		{name: "a value", docs: `a={"x":1,"y":2} b=true`, want: "changed: b"},
		{name: "a new document, twice", docs: applied + " c=1 c=1", want: "changed: c"},
		{name: "a document fewer", docs: "b=1", want: "removed: a"},
		{name: "both", docs: "b=2", want: "changed: b; removed: a"},
		{name: "the order", docs: `b=1 a={"x":1,"y":2}`, want: "the list of files changed"},
		{name: "no list", docs: applied, remove: "os_config_files.json", want: "the list of files changed"},
		{name: "no .last", docs: applied, remove: "b.json.last", want: "changed: b"},
		{name: "no .orig", docs: applied, remove: "b.json.orig", want: "changed: b"},
		{name: "a damaged .last", docs: applied, damage: "b.json.last", want: "changed: b"},
		{name: "a damaged document", docs: applied, damage: "b.json"},
		{name: "a marker", docs: applied, damage: ".state/pending.json", want: "the last run did not succeed"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			f.apply(applied)
			if c.remove != "" {
				f.remove("cache/" + c.remove)
			}
			if c.damage != "" {
				f.write("cache/"+c.damage, "{")
			}

			changes := f.compare(f.documents(c.docs))
			testkit.Equal(t, "reason", changes.String(), c.want)
			testkit.Equal(t, "any", changes.Any(), c.want != "")

			testkit.Check(t, f.Repair(changes))
			testkit.Equal(t, "b.json after a repair", f.read("cache/b.json"), "1")
		})
	}
}

func TestAReasonNamesAtMostTwenty(t *testing.T) {
	names := strings.Split("abcdefghijklmnopqrstuv", "")
	twenty := "changed: " + strings.Join(names[:20], ", ")

	testkit.Equal(t, "reason", Changes{Documents: names[:20]}.String(), twenty)
	testkit.Equal(t, "reason", Changes{Documents: names}.String(), twenty+" and 2 more")
}

func TestTheStepsOfARun(t *testing.T) {
	f := newFixture(t)
	f.write("cache/notes.txt", "")
	f.write("backup/theirs", "")
	f.write("backup/.a.json1234567890", "left by a crash")
	f.apply("a=1 b=1")
	f.write("cache/b.json.last", "1.0")

	docs := f.documents("a=[2] b=1")
	changes := f.compare(docs)
	testkit.Check(t, f.Begin(docs))
	for _, folder := range []string{"cache", "backup"} {
		versions := f.read(folder+"/a.json.orig") + f.read(folder+"/a.json.last") + f.read(folder+"/a.json")
		testkit.Equal(t, folder, versions, "11[\n 2\n]")
	}
	const copies = "a.json a.json.last a.json.orig b.json b.json.last b.json.orig"
	testkit.Equal(t, "backup", f.files("backup"), copies+" theirs")
	testkit.Equal(t, "list", f.read("cache/os_config_files.json"), fmt.Sprintf("[%q, %q]", f.Path("a"), f.Path("b")))
	testkit.Equal(t, "listed", fmt.Sprint(f.Listed()), fmt.Sprint(f.Paths(docs)))

	testkit.Check(t, f.Commit(docs, changes))
	testkit.Equal(t, "applied", f.Applied("a").Compact(), "[2]")
	testkit.Equal(t, "a .last that had no need to change", f.read("cache/b.json.last"), "1.0")
	testkit.Equal(t, "unfinished", f.Unfinished(), true)

	testkit.Check(t, f.Finish())
	testkit.Equal(t, "unfinished", f.Unfinished(), false)
	testkit.Equal(t, "log", f.logged.String(), "")
}

func TestABackupThatFailsStopsNothing(t *testing.T) {
	for _, inTheWay := range []string{"backup", "backup/a.json/inside"} {
		f := newFixture(t)
		f.write(inTheWay, "")

		f.apply("a=1")

		testkit.Contains(t, f.logged.String(), "cannot refresh the backup")
	}
}

func TestAFileThatCannotBeUsedIsAnError(t *testing.T) {
	compare := func(c Cache, docs []source.Document) error {
		_, err := c.Compare(docs)
		return err
	}
	commit := func(c Cache, docs []source.Document) error { return c.Commit(docs, Changes{Documents: []string{"a"}}) }
	repair := func(c Cache, docs []source.Document) error { return c.Repair(Changes{damaged: docs}) }
	finish := func(c Cache, _ []source.Document) error { return c.Finish() }

	for _, c := range []struct {
		file string
		step func(Cache, []source.Document) error
	}{
		{file: "a.json.last", step: compare},
		{file: ".state/pending.json", step: Cache.Begin},
		{file: "a.json", step: Cache.Begin},
		{file: "os_config_files.json", step: Cache.Write},
		{file: "a.json.last", step: commit},
		{file: "a.json", step: repair},
		{file: ".state/pending.json", step: finish},
	} {
		f := newFixture(t)
		f.block("cache/" + c.file)

		testkit.Problem(t, c.step(f.Cache, f.documents("a=1")), problem.CacheUnusable, c.file, "set cachedir")
	}
}

func TestNames(t *testing.T) {
	c := Cache{Dir: "./c/"}
	watched := c.Watched([]source.Document{{Name: "a"}})
	const want = "[./c/ c/.state ./c/os_config_files.json ./c/a.json ./c/a.json.last]"
	testkit.Equal(t, "watched", fmt.Sprint(watched), want)

	for name, want := range map[string]bool{"a.json": true, "a.json.orig": true, "a.json.last": true, "a.last": false} {
		testkit.Equal(t, name, IsDocumentFile(name), want)
	}
}

func TestADamagedDocumentIsNamed(t *testing.T) {
	_, err := ReadDocument(testkit.Write(t, t.TempDir()+"/cut.json", "{"))

	testkit.Contains(t, fmt.Sprint(err), "cut.json: ")
}
