package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A scripted is a source whose answer is a function.
type scripted struct{ answer func() (source.Result, error) }

func (s *scripted) Fetch(context.Context) (source.Result, error) { return s.answer() }

// A peer is one of several agents that hold the source "s" in one cache.
type peer struct {
	sourceStore
	t      *testing.T
	logged *testkit.Buffer
}

func newPeer(t *testing.T, dir string, isQueue bool) *peer {
	log, logged := testkit.Log()
	h := sourceStore{spec: source.Spec{Name: "s", Queue: isQueue}, cache: cache.Cache{Dir: dir, Log: log}}

	return &peer{sourceStore: h, t: t, logged: logged}
}

func (p *peer) try(answer func() (source.Result, error)) error {
	p.spec.Source = &scripted{answer: answer}

	return p.fetch(p.t.Context())
}

// polls fetches result, which is slow to arrive: the functions are called first.
func (p *peer) polls(result source.Result, meanwhile ...func()) {
	p.t.Helper()
	testkit.Check(p.t, p.try(func() (source.Result, error) {
		for _, do := range meanwhile {
			do()
		}

		return result, nil
	}))
}

// has checks what the peer holds, and what is saved.
func (p *peer) has(wantHeld, wantSaved string) {
	p.t.Helper()
	saved, err := p.cache.Latest("s")
	testkit.Check(p.t, err)

	testkit.Equal(p.t, "held", valueOf(p.Documents), wantHeld)
	testkit.Equal(p.t, "saved", valueOf(saved), wantSaved)
}

func (p *peer) savedPath() string { return p.cache.StateDir() + "/source-s.json" }

func valueOf(docs []source.Document) string {
	if len(docs) == 0 {
		return ""
	}

	return docs[0].Value.Text()
}

func whole(text string) source.Result { return source.One("s", jsondoc.NewString(text)) }

// adds is news that is appended to what was held, and noted in the memo too.
func adds(text string) source.Result {
	return source.Result{Merge: func(before source.Snapshot) source.Snapshot {
		return source.Snapshot{
			Documents: whole(valueOf(before.Documents) + text).Documents,
			Memo:      jsondoc.NewString(before.Memo.Text() + text),
		}
	}}
}

func TestThePollThatBeganLaterWins(t *testing.T) {
	dir := t.TempDir()
	a := newPeer(t, dir, false)
	b := newPeer(t, dir, false)

	a.polls(whole("old"), func() { b.polls(whole("newer")) })
	a.has("newer", "newer")

	// Even over a slow answer that is no change to whoever gets it.
	a.polls(whole("newer"), func() { b.polls(whole("newest")) })
	a.has("newest", "newest")

	// And although the earlier one is saved first.
	began := make(chan struct{})
	release := make(chan struct{})
	ended := make(chan error)
	go func() {
		ended <- a.try(func() (source.Result, error) {
			close(began)
			<-release

			return whole("stale"), nil
		})
	}()
	<-began
	b.polls(whole("newest"), func() {
		close(release)
		testkit.Check(t, <-ended)
	})
	b.has("newest", "newest")

	testkit.Check(t, a.catchUp(t.Context()))
	a.has("newest", "newest")
}

func TestAnotherAgentsDataIsTakenInDuringAnOutage(t *testing.T) {
	dir := t.TempDir()
	a := newPeer(t, dir, false)
	a.polls(whole("old"))
	confirmed := a.lastSuccess
	newPeer(t, dir, false).polls(whole("newer"))

	err := a.try(func() (source.Result, error) { return source.Result{}, os.ErrClosed })

	testkit.Equal(t, "error", err, os.ErrClosed)
	testkit.Equal(t, "last success", a.lastSuccess, confirmed)
	a.has("newer", "newer")
}

func TestAMomentFromAWrongClockBlocksNothing(t *testing.T) {
	a := newPeer(t, t.TempDir(), false)
	testkit.Write(t, a.savedPath(), `{"format": 1, "as_of": {"wall": "2999-01-01T00:00:00Z", "boot": "earlier"},
		"documents": [{"name": "s", "value": "old"}]}`)

	a.polls(whole("new"))

	a.has("new", "new")
}

func TestWhatTheReleasedVersionSavesWinsOnlyForAQueue(t *testing.T) {
	for isQueue, want := range map[bool]string{false: "ours", true: "theirs"} {
		a := newPeer(t, t.TempDir(), isQueue)
		a.polls(whole("ours"))
		testkit.Write(t, a.savedPath(), `{"format": 1, "documents": [{"name": "s", "value": "theirs"}]}`)

		a.polls(source.Result{NoNews: true})

		a.has(want, want)
	}
}

func TestAnUnchangedPollNeitherReadsNorWrites(t *testing.T) {
	a := newPeer(t, t.TempDir(), false)
	a.polls(whole("1"))

	// Damage that leaves the version as it is would be logged if the file were read.
	info, err := os.Stat(a.savedPath())
	testkit.Check(t, err)
	damage := make([]byte, info.Size())
	testkit.Check(t, os.WriteFile(a.savedPath(), damage, 0o600))
	testkit.Check(t, os.Chtimes(a.savedPath(), time.Time{}, info.ModTime()))
	testkit.Check(t, os.Remove(a.cache.StateDir()+"/state.lock"))

	a.polls(whole("1"))
	a.polls(source.Result{NoNews: true})

	testkit.Equal(t, "log", a.logged.String(), "")
	testkit.Equal(t, "file", testkit.Read(t, a.savedPath()), string(damage))

	_, err = os.Stat(a.cache.StateDir() + "/state.lock")
	testkit.Equal(t, "no lock was taken", os.IsNotExist(err), true)
}

func TestNewsIsMergedWithWhatAnyAgentSaved(t *testing.T) {
	dir := t.TempDir()
	a := newPeer(t, dir, true)
	b := newPeer(t, dir, true)

	a.polls(adds("1"))
	a.polls(adds("3"), func() { b.polls(adds("2")) })
	a.has("123", "123")

	b.polls(source.Result{NoNews: true})
	b.has("123", "123")
	testkit.Equal(t, "memo", b.Memo.Text(), "123")

	before := a.cache.Version("s")
	a.polls(adds(""))
	testkit.Equal(t, "after a merge that adds nothing", a.cache.Version("s"), before)

	a.polls(source.Result{Merge: func(before source.Snapshot) source.Snapshot {
		testkit.Equal(t, "it has a time", before.SavedAt.IsZero(), false)
		return source.Snapshot{Documents: before.Documents, Memo: jsondoc.NewString("noted")}
	}})
	b.polls(adds("4"))
	testkit.Equal(t, "a memo that changed alone", b.Memo.Text(), "noted4")
}

func TestNewsIsMergedUnderTheLockAndAcknowledgedOnceSaved(t *testing.T) {
	a := newPeer(t, t.TempDir(), true)
	impatient, cancel := context.WithCancel(t.Context())
	cancel()

	var steps []string
	news := source.Result{
		Merge: func(before source.Snapshot) source.Snapshot {
			_, err := a.cache.LockState(impatient)
			steps = append(steps, fmt.Sprint("lock: ", err))

			return adds("1").Merge(before)
		},
		Ack: func(context.Context) error {
			saved, _ := a.cache.Latest("s")
			steps = append(steps, "saved: "+valueOf(saved))

			return errors.New("not deleted")
		},
	}
	a.polls(news)

	testkit.Equal(t, "steps", fmt.Sprint(steps), "[lock: context canceled saved: 1]")
	testkit.Contains(t, a.logged.String(), "s: not deleted")
}

func TestNewsThatCannotBeSavedIsNotAcknowledged(t *testing.T) {
	for _, news := range []source.Result{adds("1"), whole("1")} {
		for _, blocked := range []string{"source-s.json", "state.lock"} {
			a := newPeer(t, t.TempDir(), true)
			news.Ack = func(context.Context) error {
				t.Error("it was acknowledged")
				return nil
			}

			err := a.try(func() (source.Result, error) {
				return news, os.MkdirAll(a.cache.StateDir()+"/"+blocked, 0o700)
			})

			testkit.Problem(t, err, problem.CacheUnusable, blocked)
			testkit.Equal(t, "no success", a.lastSuccess.IsZero(), true)
		}
	}
}

func TestPeekMergesWithoutSaving(t *testing.T) {
	a := newPeer(t, t.TempDir(), true)
	a.polls(adds("1"))

	news := adds("2")
	news.Ack = func(context.Context) error {
		t.Error("it was acknowledged")
		return nil
	}
	a.spec.Source = &scripted{answer: func() (source.Result, error) { return news, nil }}

	docs, err := Peek(t.Context(), a.cache, a.spec)
	testkit.Check(t, err)
	testkit.Equal(t, "documents", valueOf(docs), "12")
	a.has("1", "1")

	testkit.Check(t, os.Remove(a.savedPath()))
	testkit.Check(t, os.Mkdir(a.savedPath(), 0o700))
	docs, err = Peek(t.Context(), a.cache, a.spec)
	testkit.Check(t, err)
	testkit.Equal(t, "documents, where the cache cannot be read", valueOf(docs), "2")
}

func TestAQueuesOnlyCopySurvives(t *testing.T) {
	a := newPeer(t, t.TempDir(), true)
	testkit.Write(t, a.cache.Path("s"), `"python"`)
	testkit.Write(t, a.cache.Path(source.ListName), `["s.json"]`)

	testkit.Check(t, a.catchUp(t.Context()))
	a.has("python", "")

	a.polls(source.Result{NoNews: true})
	a.has("python", "python")

	a.polls(adds("+"))
	testkit.Check(t, os.RemoveAll(a.cache.StateDir()))
	a.polls(source.Result{NoNews: true})
	a.has("python+", "python+")
}

func TestOnlyDataIsSaved(t *testing.T) {
	a := newPeer(t, t.TempDir(), false)
	a.polls(source.Result{})
	testkit.Equal(t, "version", a.cache.Version("s"), cache.Version{})

	a.polls(whole("1"))
	a.polls(source.Result{})
	a.has("", "")
}

func TestAPanicIsAnOutageThatShowsNothing(t *testing.T) {
	a := newPeer(t, t.TempDir(), true)
	panics := source.Result{Merge: func(source.Snapshot) source.Snapshot { panic("a secret") }}

	err := a.try(func() (source.Result, error) { return panics, nil })

	testkit.Equal(t, "error", fmt.Sprint(err), "internal error (string); please report it")
	a.polls(adds("1"))
	a.has("1", "1")
}
