package cache

import (
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func (f fixture) saved(spec source.Spec) Saved {
	f.t.Helper()
	saved, err := f.Saved(spec)
	testkit.Check(f.t, err)

	return saved
}

func (f fixture) latest(name string) string {
	f.t.Helper()
	docs, err := f.Latest(name)
	testkit.Check(f.t, err)

	return describe(docs)
}

func TestASnapshotComesBackAsItWasSaved(t *testing.T) {
	f := newFixture(t)
	spec := source.Spec{Name: "s"}
	deepest := strings.Repeat("[", jsondoc.MaxDepth) + strings.Repeat("]", jsondoc.MaxDepth)
	held := source.Snapshot{Documents: f.documents("a=1 b=" + deepest), Memo: testkit.JSON(t, `{"n":1}`)}
	asOf := process.Now()
	savedAt := time.Unix(1_000_000_000, 0)

	testkit.Check(t, f.SaveSnapshot(spec, held, asOf))
	testkit.Check(t, os.Chtimes(f.state("source-s.json"), savedAt, savedAt))

	saved := f.saved(spec)
	testkit.Equal(t, "documents", describe(saved.Documents), describe(held.Documents))
	testkit.Equal(t, "memo", saved.Memo, held.Memo)
	testkit.Equal(t, "as of", saved.AsOf, asOf)
	testkit.Equal(t, "saved at", saved.SavedAt, savedAt)
	testkit.Equal(t, "this boot", saved.ThisBoot, true)

	testkit.Check(t, f.Save(t.Context(), spec, f.documents("a=2")))
	testkit.Equal(t, "latest", f.latest("s"), "a=2")
	testkit.Equal(t, "memo", f.saved(spec).Memo.Kind(), jsondoc.Absent)
}

func TestSavedDataBelongsToOneResourceOfOneServer(t *testing.T) {
	for _, c := range []struct {
		savedBy string
		asker   source.Spec
		want    bool
	}{
		{savedBy: "one", asker: source.Spec{Name: "s", Identity: "id", Server: "one"}, want: true},
		{savedBy: "one", asker: source.Spec{Name: "s", Identity: "id"}, want: true},
		{savedBy: "", asker: source.Spec{Name: "s", Identity: "id", Server: "two"}, want: true},
		{savedBy: "one", asker: source.Spec{Name: "s", Identity: "id", Server: "two"}},
		{savedBy: "one", asker: source.Spec{Name: "s", Identity: "other", Server: "one"}},
	} {
		f := newFixture(t)
		saver := source.Spec{Name: "s", Identity: "id", Server: c.savedBy}
		testkit.Check(t, f.Save(t.Context(), saver, f.documents("s=1")))

		saved := f.saved(c.asker)
		testkit.Equal(t, "ours", saved.Ours, c.want)
		testkit.Equal(t, "has documents", len(saved.Documents) > 0, c.want)
	}
}

func TestWhatTheReleasedVersionSavedOpens(t *testing.T) {
	f := newFixture(t)
	f.write("cache/.state/source-s.json",
		`{"format":1,"identity":"id","server":"","boot":"earlier","documents":[{"name":"s","value":1}]}`)

	saved := f.saved(source.Spec{Name: "s", Identity: "id"})
	testkit.Equal(t, "documents", describe(saved.Documents), "s=1")
	testkit.Equal(t, "has a moment", saved.AsOf.IsZero(), true)
	testkit.Equal(t, "this boot", saved.ThisBoot, false)
}

func TestStateThatCannotBeUnderstoodIsIgnored(t *testing.T) {
	for _, text := range []string{"{", `{"format":2,"documents":[{"name":"s","value":1}]}`} {
		f := newFixture(t)
		f.write("cache/.state/source-s.json", text)

		testkit.Equal(t, "latest", f.latest("s"), "")
		testkit.Contains(t, f.logged.String(), "is damaged or was written by a later version")
	}
}

func TestStateThatCannotBeReadIsAnError(t *testing.T) {
	f := newFixture(t)
	f.block("cache/.state/source-s.json")
	f.block("cache/.state/settings.json")

	_, err := f.Saved(source.Spec{Name: "s"})
	testkit.Problem(t, err, problem.CacheUnusable)
	_, err = f.Latest("s")
	testkit.Problem(t, err, problem.CacheUnusable)
	_, err = f.Settings()
	testkit.Problem(t, err, problem.CacheUnusable)
}

func TestThePythonAgentsDocumentIsAdopted(t *testing.T) {
	const ours = `{"os-collect-config":{"s":{"queue":"ours"}}}`
	for _, c := range []struct {
		name   string
		listed string
		text   string
		want   bool
	}{
		{name: "this server's", listed: "s", text: ours, want: true},
		{name: "one that does not say", listed: "s", text: "{}", want: true},
		{name: "another server's", listed: "s", text: strings.Replace(ours, "ours", "theirs", 1)},
		{name: "one that has left the list", listed: "other", text: ours},
		{name: "a damaged one", listed: "s", text: "{"},
	} {
		f := newFixture(t)
		f.write("cache/s.json", c.text)
		f.write("cache/os_config_files.json", `["/elsewhere/`+c.listed+`.json"]`)

		saved := f.saved(source.Spec{Name: "s", ResourceSettings: map[string]string{"queue": "ours"}})
		testkit.Equal(t, c.name, describe(saved.Documents) == "s="+c.text, c.want)
		testkit.Equal(t, c.name+" has a time", !saved.SavedAt.IsZero(), c.want)
		testkit.Equal(t, c.name+" is ours", saved.Ours, false)
	}
}

func TestTheVersionChangesWithTheSavedData(t *testing.T) {
	f := newFixture(t)
	spec := source.Spec{Name: "s"}
	testkit.Equal(t, "of none", f.Version("s"), Version{})

	testkit.Check(t, f.Save(t.Context(), spec, f.documents("s=1")))
	first := f.Version("s")
	testkit.Equal(t, "of the same", f.Version("s"), first)

	testkit.Check(t, f.Save(t.Context(), spec, f.documents("s=2")))
	testkit.Equal(t, "unchanged", f.Version("s") == first, false)
}

func TestSettingsComeBackAsTheyWereSaved(t *testing.T) {
	f := newFixture(t)
	working := Working{Name: "cfn", Values: map[string][]string{"cfn.path": {"a.b", "c.d"}}}

	for _, history := range []*History{nil, {Boot: "b", Named: true, Known: []string{"k"}, Working: working}} {
		want := Settings{Server: "one", Live: testkit.JSON(t, `{"splay":1}`), History: history}
		testkit.Check(t, f.SaveSettings(t.Context(), want))

		got, err := f.Settings()
		testkit.Check(t, err)
		testkit.Equal(t, "the same", reflect.DeepEqual(got, want), true)
	}
}
