package cache

import (
	"cmp"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// lists returns a source that lists the deployments in text. "web:1" is a config that becomes web.json,
// has the id 1 and holds "secret-1". One that is called "script" stays in the list.
func (f fixture) lists(name, text string) source.Collected {
	var items []string
	for _, field := range strings.Fields(text) {
		name, id, _ := strings.Cut(field, ":")
		group := "os-apply-config"
		if name == "script" {
			group = "script"
		}

		const item = `{"id": %q, "name": %q, "group": %q, "config": "secret-%s"}`
		items = append(items, fmt.Sprintf(item, id, name, group, cmp.Or(id, "0")))
	}

	value := testkit.JSON(f.t, `{"deployments": [`+strings.Join(items, ",")+`], "other": 1}`)

	return source.Collected{
		Spec:      source.Spec{Name: name, DeploymentKeys: []string{"deployments"}},
		Documents: source.One(name, value).Documents,
	}
}

// How far a run gets.
const (
	crashesBeforeWriting = iota
	crashesInTheCommand
	fails
	crashesAfterTheCommit
	succeeds
)

// run goes through the agent's steps, as far as end.
func (f fixture) run(end int, all ...source.Collected) {
	f.t.Helper()
	docs, _ := source.Assemble(all)
	changes := f.compare(docs)
	inventory := NewInventory(all, docs)

	testkit.Check(f.t, f.Claim(inventory))
	if end == crashesBeforeWriting {
		return
	}

	testkit.Check(f.t, f.Begin(docs))
	if end == fails {
		f.Forget(inventory, false)
	}
	if end <= fails {
		return
	}

	testkit.Check(f.t, f.Commit(docs, changes))
	if end == succeeds {
		f.Forget(inventory, true)
		testkit.Check(f.t, f.Finish())
		testkit.Equal(f.t, "changes after a run", f.compare(docs).String(), "")
	}
}

// contents returns the text of each file, by its path in the fixture.
func (f fixture) contents() map[string]string {
	texts := map[string]string{}
	testkit.Check(f.t, filepath.WalkDir(f.root, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			texts[strings.TrimPrefix(path, f.root+"/")] = testkit.Read(f.t, path)
		}

		return err
	}))

	return texts
}

// holding returns the files that hold a deployment's secret.
func (f fixture) holding(id string) string {
	var paths []string
	for path, text := range f.contents() {
		if strings.Contains(text, `"secret-`+id+`"`) {
			paths = append(paths, path)
		}
	}
	slices.Sort(paths)

	return strings.Join(paths, " ")
}

func TestTheInputsOfADeploymentThatIsGoneLeaveTheDisk(t *testing.T) {
	t.Parallel()

	const cfn = "cfn.json cfn.json.last cfn.json.orig"
	const web = cfn + " web.json web.json.last web.json.orig"
	for _, c := range []struct {
		name      string
		lists     []string
		wantFiles string
	}{
		{name: "a script", lists: []string{"script:1 script:2", "script:2"}, wantFiles: cfn},
		{name: "a script that came later", lists: []string{"", "script:1", ""}, wantFiles: cfn},
		{name: "removed", lists: []string{"db:1 web:2", "web:2"}, wantFiles: web},
		{name: "removed, with an unsafe name", lists: []string{"../db:1", ""}, wantFiles: cfn},
		{name: "removed, with a name that is taken", lists: []string{"cfn:1", ""}, wantFiles: cfn},
		{name: "replaced", lists: []string{"web:1", "web:2"}, wantFiles: web},
		{name: "replaced after both were listed", lists: []string{"web:1", "web:1 web:2", "web:2"}, wantFiles: web},
		{name: "a successor replaced", lists: []string{"web:2", "web:1", "web:3"}, wantFiles: web},
		{name: "a successor removed", lists: []string{"web:2", "web:1", ""}, wantFiles: cfn},
		{name: "replaced by one with no id", lists: []string{"web:1", "web:", ""}, wantFiles: web},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := newFixture(t)
			for _, list := range c.lists {
				f.run(succeeds, f.lists("cfn", list))
			}

			testkit.Equal(t, "files with the secret", f.holding("1"), "")
			testkit.Equal(t, "cache", f.files("cache"), c.wantFiles)
			testkit.Equal(t, "backup", f.files("backup"), c.wantFiles)
			testkit.Equal(t, "log", f.logged.String(), "")
		})
	}
}

func TestTheFirstDocumentKeepsAllElse(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	f.run(succeeds, f.lists("cfn", "script:1 script: script:2"))
	f.run(succeeds, f.lists("cfn", "script:2 script:3"))

	want := f.lists("cfn", "script: script:2").Documents[0].Value.Indented()
	testkit.Equal(t, ".orig", f.read("cache/cfn.json.orig"), string(want))
}

func TestTheBackupLagsWhileNothingHasLeft(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	f.run(succeeds, f.lists("cfn", "web:1"))
	f.run(succeeds, f.lists("cfn", "web:1 db:2"))

	testkit.Lacks(t, f.holding("2"), "backup/cfn.json.last", "backup/db.json.last")
}

func TestNothingIsForgottenOnAGuess(t *testing.T) {
	t.Parallel()

	for name, next := range map[string]func(fixture) []source.Collected{
		"the source has left the plan": func(f fixture) []source.Collected {
			return []source.Collected{f.lists("heat", "")}
		},
		"the source has no data": func(f fixture) []source.Collected {
			return []source.Collected{{Spec: f.lists("cfn", "").Spec}, f.lists("heat", "")}
		},
		"another source lists it": func(f fixture) []source.Collected {
			return []source.Collected{f.lists("cfn", ""), f.lists("heat", "web:1")}
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.run(succeeds, f.lists("cfn", "web:1"))
			f.run(succeeds, next(f)...)

			testkit.Contains(t, f.holding("1"), "cache/cfn.json.orig", "cache/web.json.last", "cache/web.json.orig")
		})
	}
}

func TestAClaimFollowsItsDeploymentToAnotherTransport(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	f.run(succeeds, f.lists("cfn", "web:1"))
	f.run(succeeds, f.lists("heat", "web:1"))
	f.run(succeeds, f.lists("heat", ""))

	testkit.Lacks(t, f.holding("1"), "web.json")
}

func TestWhatOthersMadeIsLeftAlone(t *testing.T) {
	t.Parallel()

	for name, leave := range map[string]func(fixture){
		"by an older version":   func(f fixture) { f.remove("cache/.state/claims.json") },
		"with a damaged record": func(f fixture) { f.write("cache/.state/claims.json", `{"format":1,"configs":[]}`) },
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.run(succeeds, f.lists("cfn", "web:1 db:2 old:3"))
			leave(f)
			f.remove("cache/old.json.orig")

			f.run(succeeds, f.lists("cfn", "web:1 db:2 old:3"))
			f.run(succeeds, f.lists("cfn", "db:4"))

			testkit.Contains(t, f.holding("1"), "cache/cfn.json.orig", "cache/web.json ", "backup/web.json.last")
			testkit.Contains(t, f.holding("2"), "cache/db.json.orig")
			testkit.Contains(t, f.holding("3"), "cache/old.json ")
			testkit.Lacks(t, f.files("cache/.state"), claimsFile)
		})
	}
}

func TestACommandThatFailsKeepsOnlyItsLastFiles(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	f.run(succeeds, f.lists("cfn", "web:1"))
	f.run(fails, f.lists("cfn", "db:2"))
	f.run(fails, f.lists("cfn", ""))

	const lasts = "backup/cfn.json.last backup/web.json.last cache/cfn.json.last cache/web.json.last"
	testkit.Equal(t, "files of one that was applied", f.holding("1"), lasts)
	testkit.Equal(t, "files of one that never was", f.holding("2"), "")
	testkit.Lacks(t, f.read("cache/.state/claims.json"), "db")

	f.run(succeeds, f.lists("cfn", ""))
	testkit.Equal(t, "files after a success", f.holding("1"), "")
}

func TestWhatCannotBeRemovedIsTriedAgain(t *testing.T) {
	t.Parallel()

	for _, blocked := range []string{"web.json", "web.json.orig", "web.json.last", "db.json.orig"} {
		f := newFixture(t)
		f.run(succeeds, f.lists("cfn", "web:1 db:2"))
		f.block("backup/" + blocked)
		f.run(succeeds, f.lists("cfn", "db:3"))
		testkit.Contains(t, f.logged.String(), "cannot remove the inputs of old deployments")
		testkit.Lacks(t, f.holding("2"), "cache/")

		f.remove("backup/" + blocked + "/inside")
		f.remove("backup/" + blocked)
		f.write("backup/"+blocked, `"secret-1"`)
		f.run(succeeds, f.lists("cfn", "db:3"))
		testkit.Equal(t, "files with the secret", f.holding("1")+f.holding("2"), "")
	}
}

func TestClaimsThatCannotBeReadAreReported(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	f.block("cache/.state/claims.json")

	testkit.Problem(t, f.Claim(Inventory{}), problem.CacheUnusable)
	f.Forget(Inventory{}, true)
	testkit.Contains(t, f.logged.String(), "claims.json")
}

func TestANameThatComesBackAfterAFailure(t *testing.T) {
	t.Parallel()

	f := newFixture(t)
	f.run(succeeds, f.lists("cfn", "db:1"))
	f.run(crashesAfterTheCommit, f.lists("cfn", ""))
	f.run(fails, f.lists("cfn", ""))
	f.run(succeeds, f.lists("cfn", "db:2"))

	testkit.Equal(t, "files with the secret", f.holding("1"), "")
}

// One long history stands in for many short ones, since each run syncs the disk a dozen times.
func TestOnlyWhatIsListedSurvivesAnyHistory(t *testing.T) {
	t.Parallel()

	random := rand.New(rand.NewPCG(1, 2))
	secrets := regexp.MustCompile(`secret-(\d+)`)
	names := []string{"web", "db", "script"}
	f := newFixture(t)

	var listed []string
	for id := 1000; id < 1060; id++ {
		listed = append(listed, fmt.Sprint(names[random.IntN(len(names))], ":", id))
		listed = slices.DeleteFunc(listed, func(string) bool { return random.IntN(3) == 0 })
		list := strings.Join(listed, " ")

		end := min(random.IntN(succeeds+2), succeeds)
		f.run(end, f.lists("cfn", list))
		if end != succeeds {
			continue
		}

		for path, text := range f.contents() {
			for _, match := range secrets.FindAllStringSubmatch(text, -1) {
				if !strings.Contains(list, match[1]) {
					t.Fatalf("after update %d, %s holds %s, but the list is %q", id, path, match[0], list)
				}
			}
		}
	}
}

// The work of a run follows the number and size of these files, so it is flat if they are.
func TestTheCacheDoesNotGrow(t *testing.T) {
	t.Parallel()

	for _, end := range []int{succeeds, fails} {
		f := newFixture(t)
		var sizes []string
		for n := 100; n < 108; n++ {
			f.run(end, f.lists("cfn", fmt.Sprintf("web:w%d new%d:n%d script:s%d", n, n, n, n)))

			files := f.contents()
			bytes := 0
			for _, text := range files {
				bytes += len(text)
			}
			sizes = append(sizes, fmt.Sprint(len(files), " files of ", bytes, " bytes"))
		}

		testkit.Equal(t, "size", sizes[len(sizes)-1], sizes[1])
	}
}
