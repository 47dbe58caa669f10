package zaqar

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/property"
)

// config returns the deployment for a word such as "a2": a config for the resource a, made in second 2.
// Anything after the digit only makes the id differ.
func config(word string) string {
	return fmt.Sprintf(`{"id":%q,"name":%q,"creation_time":"2026-01-01T00:00:0%cZ","inputs":[`+
		`{"name":"deploy_stack_id","value":"s"},{"name":"deploy_resource_name","value":%[2]q}]}`,
		word, word[:1], word[1])
}

// post returns the nth message, which lists a config for each of words.
func post(n int, posted int64, words string) message {
	var items []string
	for word := range strings.FieldsSeq(words) {
		items = append(items, config(word))
	}

	return raw(n, posted, fmt.Sprintf(`{"n":%d,"deployments":[%s]}`, n, strings.Join(items, ",")))
}

func raw(n int, posted int64, body string) message {
	value, err := jsondoc.Parse([]byte(body))
	if err != nil {
		panic(err)
	}

	return message{id: strconv.Itoa(n), posted: posted, body: value}
}

// fetched returns the backlog of a fetch that came just after the last of messages.
func fetched(messages ...message) *backlog {
	b := &backlog{}
	for _, m := range messages {
		b.add(m, clock{now: m.posted})
	}

	return b
}

func idsIn(snapshot source.Snapshot) []string {
	var ids []string
	for _, d := range deployment.List(snapshot.Documents[0].Value.Get(deployment.Key)) {
		ids = append(ids, d.ID)
	}

	return ids
}

// summary returns the number of the message that gave the other keys, and the ids.
func summary(snapshot source.Snapshot) string {
	return snapshot.Documents[0].Value.Get("n").Text() + ": " + strings.Join(idsIn(snapshot), " ")
}

func TestWhichConfigsStay(t *testing.T) {
	// Each message is "POSTED: CONFIGS".
	tests := []struct{ name, messages, want string }{
		{name: "a stale list loses nothing", messages: "0: a1 b1, 1: a1", want: "a1 b1"},
		{name: "they are sorted by name", messages: "0: c1, 1: a1, 2: b1", want: "a1 b1 c1"},
		{name: "absent after a minute", messages: "0: a1 b1, 60: a1", want: "a1 b1"},
		{name: "absent after more", messages: "0: a1 b1, 61: a1", want: "a1"},
		{name: "the minute runs from the last listing", messages: "0: a1, 50: a1, 100:", want: "a1"},
		{name: "being held is no listing", messages: "0: a1, 50:, 100:", want: ""},
		{name: "listed again after long", messages: "0: a1, 900: a1", want: "a1"},
		{name: "a slow clock shortens no minute", messages: "50: a1, 0: a1, 50:, 100:", want: "a1"},
		{name: "replaced", messages: "0: a1, 1: a2", want: "a2"},
		{name: "listed beside its successor", messages: "0: a1, 1: a1 a2", want: "a1 a2"},
		{name: "listed beside it twice", messages: "0: a1 a2, 1: a1 a2", want: "a1 a2"},
		{name: "no longer listed beside it", messages: "0: a1 a2, 1: a2", want: "a2"},
		{name: "stale, after its successor", messages: "0: a2, 1: a1", want: "a2"},
		{name: "stale, beside its successor", messages: "0: a1 a2, 1: a2, 2: a1 a2", want: "a2"},
		{name: "a rollback", messages: "0: a2, 30: a1, 61: a1", want: "a1"},
		{name: "a tie", messages: "0: a1x, 1: a1y", want: "a1x a1y"},
		{name: "a tie that is settled", messages: "0: a1x, 1: a1y, 2: a2", want: "a2"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			var messages []message
			for n, text := range strings.Split(test.messages, ", ") {
				seconds, words, _ := strings.Cut(text, ":")
				posted, err := strconv.ParseInt(seconds, 10, 64)
				testkit.Check(t, err)
				messages = append(messages, post(n, posted, words))
			}
			want := fmt.Sprintf("%d: %s", len(messages)-1, test.want)

			testkit.Equal(t, "all at once", summary(fetched(messages...).merge(source.Snapshot{})), want)

			var singly, undeleted source.Snapshot
			for i, m := range messages {
				b := fetched(m)
				b.clock.now = 1000
				singly = b.merge(singly)
				undeleted = fetched(messages[:i+1]...).merge(undeleted)
			}
			testkit.Equal(t, "one by one", summary(singly), want)
			testkit.Equal(t, "with deletes that fail", summary(undeleted), want)
		})
	}
}

func TestAMessageThatLacksNothingComesOutAsItIs(t *testing.T) {
	for _, body := range []string{
		`{}`,
		`{"deployments":null}`,
		`{"deployments":{"a":1}}`,
		`{"z":1.0,"deployments":[` + config("b1") + "," + config("a2") + "," + config("a1") + `],"a":2}`,
		`{"deployments":[7,{"name":"z"},{"id":"../x"},` + config("a1") + "," + config("a1") + `]}`,
	} {
		first := fetched(raw(1, 0, body)).merge(source.Snapshot{})
		testkit.Equal(t, "over nothing", first.Documents[0].Value.Compact(), body)

		second := fetched(raw(2, 1, body)).merge(first)
		testkit.Equal(t, "over itself", second.Documents[0], first.Documents[0])
	}
}

func TestTheNewestMessageGivesEverythingElse(t *testing.T) {
	older := raw(1, 0, `{"old":1,"deployments":[{"id":"1","name":"b","config":"old"},{"id":"2","name":"a"},`+
		`{"name":"no id","config":"old"}]}`)
	newer := raw(2, 1, `{"deployments":[{"id":"3","name":"a"},{"id":"1","name":"b","config":"new"},`+
		`{"name":"no id","config":"new"}],"new":2}`)
	silent := raw(3, 2, `{"new":3}`)

	snapshot := fetched(older, newer).merge(source.Snapshot{})
	const tracked = `{"id":"2","name":"a"},{"id":"3","name":"a"},{"id":"1","name":"b","config":"new"}`
	testkit.Equal(t, "document", snapshot.Documents[0].Value.Compact(),
		`{"deployments":[`+tracked+`,{"name":"no id","config":"new"}],"new":2}`)

	snapshot = fetched(silent).merge(snapshot)
	testkit.Equal(t, "document", snapshot.Documents[0].Value.Compact(), `{"new":3,"deployments":[`+tracked+`]}`)
}

func TestMessagesThatWereMergedAreSkipped(t *testing.T) {
	first := post(1, 0, "a1")
	second := post(2, 100, "b1")
	both := fetched(first, second).merge(source.Snapshot{})

	for _, slower := range []*backlog{fetched(first), fetched(second), fetched(first, second)} {
		again := slower.merge(both)
		testkit.Equal(t, "document", again.Documents[0], both.Documents[0])
		testkit.Equal(t, "memo", again.Memo, both.Memo)
	}

	// Its age can come out differently in a later reply.
	reread := post(1, 99, "a1")
	testkit.Equal(t, "read again", summary(fetched(reread, post(3, 101, "")).merge(both)), "3: b1")

	listedLate := post(0, 99, "c1")
	testkit.Equal(t, "listed late", summary(fetched(listedLate, second).merge(both)), "2: b1 c1")

	sameID := post(2, 101, "d1")
	testkit.Equal(t, "an id that is reused", summary(fetched(sameID).merge(both)), "2: b1 d1")

	sameBody := message{id: "9", posted: 200, body: first.body}
	testkit.Equal(t, "a body that is repeated", summary(fetched(sameBody).merge(both)), "1: a1")

	emptied := source.Snapshot{Memo: both.Memo}
	testkit.Equal(t, "with the document gone", summary(fetched(second).merge(emptied)), "2: b1")
}

func TestASnapshotWithNoMemoWasListedWhenItWasSaved(t *testing.T) {
	tests := []struct {
		name    string
		savedAt time.Time
		ahead   int64
		memo    string
		want    string
	}{
		{name: "a minute before", savedAt: time.Unix(940, 0), memo: "null", want: "2: a1 b1"},
		{name: "longer before", savedAt: time.Unix(939, 0), memo: "null", want: "2: b1"},
		{name: "by a slow clock", savedAt: time.Unix(440, 0), ahead: 500, memo: "null", want: "2: a1 b1"},
		{name: "by a fast clock", savedAt: time.Unix(1439, 0), ahead: -500, memo: "null", want: "2: b1"},
		{name: "at no known time", memo: "null", want: "2: a1 b1"},
		{name: "a damaged memo", savedAt: time.Unix(940, 0), memo: `{"listed":{"a1":0},"merged":1}`, want: "2: a1 b1"},
		{name: "a memo comes first", savedAt: time.Unix(999, 0), memo: `{"listed":{"a1":0}}`, want: "2: b1"},
	}
	for _, test := range tests {
		b := fetched(post(2, 1000, "b1"))
		b.clock.ahead = test.ahead
		before := source.Snapshot{
			Documents: source.One(Name, post(1, 0, "a1").body).Documents,
			Memo:      testkit.JSON(t, test.memo),
			SavedAt:   test.savedAt,
		}

		testkit.Equal(t, test.name, summary(b.merge(before)), test.want)
	}
}

// manyMessages returns more messages than are remembered, 100 seconds apart.
func manyMessages() []message {
	var messages []message
	for n := range 3 * maxReceipts {
		messages = append(messages, post(n, int64(100*n), fmt.Sprint("a1-", n)))
	}

	return messages
}

func TestTheMemoIsBoundedAndOldMessagesStillDoNoHarm(t *testing.T) {
	messages := manyMessages()
	all := fetched(messages...).merge(source.Snapshot{})
	memo := jsondoc.Decode[memo](all.Memo)
	testkit.Equal(t, "receipts", len(memo.Merged), maxReceipts)
	testkit.Equal(t, "configs", len(memo.Listed), 1)

	for _, read := range []int{1, 2 * maxReceipts, len(messages)} {
		slower := fetched(messages[:read]...)
		slower.clock.now = messages[len(messages)-1].posted

		again := slower.merge(all)
		testkit.Equal(t, "document", again.Documents[0], all.Documents[0])
		testkit.Equal(t, "memo", again.Memo, all.Memo)
	}

	nearlyAsOld := fetched(post(999, memo.Merged[0].Posted-reorderWindow, ""))
	nearlyAsOld.clock.now = memo.Merged[0].Posted
	testkit.Contains(t, summary(nearlyAsOld.merge(all)), "999:")
}

func TestAClockThatIsSetBackHidesNoMessageAndKeepsNoConfigForEver(t *testing.T) {
	snapshot := fetched(manyMessages()...).merge(source.Snapshot{})

	snapshot = fetched(post(1000, 0, "b1")).merge(snapshot)
	testkit.Equal(t, "at once", summary(snapshot), fmt.Sprintf("1000: a1-%d b1", 3*maxReceipts-1))

	snapshot = fetched(post(1001, 61, "b1")).merge(snapshot)
	testkit.Equal(t, "a minute later", summary(snapshot), "1001: b1")
}

// Heat makes a list at each change, and posts it up to a minute later. Two agents read the queue
// whenever they like, merge in either order, and may fail to delete.
func TestNoOrderAndNoBatchingLosesADeployment(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		current := map[string]string{} // the newest config of each resource
		var messages []message
		var now int64
		for n := range rapid.IntRange(1, 9).Draw(t, "changes") {
			resource := rapid.SampledFrom([]string{"a", "b", "c", "d", "e"}).Draw(t, "resource")
			var listed []string
			if rapid.Bool().Draw(t, "the old config is still listed") {
				listed = append(listed, current[resource])
			}
			current[resource] = fmt.Sprint(resource, n)
			for _, word := range current {
				listed = append(listed, word)
			}
			slices.Sort(listed)

			now += rapid.Int64Range(0, 90).Draw(t, "pause")
			delay := rapid.Int64Range(0, reorderWindow).Draw(t, "delay")
			messages = append(messages, post(n, now+delay, strings.Join(listed, " ")))
		}
		slices.SortStableFunc(messages, func(a, b message) int { return int(a.posted - b.posted) })

		var snapshot source.Snapshot
		deleted := 0
		for posted := 0; posted < len(messages); {
			early := rapid.IntRange(posted+1, len(messages)).Draw(t, "posted at one read")
			posted = rapid.IntRange(early, len(messages)).Draw(t, "posted at the other")
			reads := []*backlog{fetched(messages[deleted:early]...), fetched(messages[deleted:posted]...)}
			for _, b := range rapid.Permutation(reads).Draw(t, "order") {
				snapshot = b.merge(snapshot)
			}
			deleted = rapid.IntRange(deleted, posted).Draw(t, "deleted")
		}

		document := snapshot.Documents[0].Value
		if document.Get("n") != messages[len(messages)-1].body.Get("n") {
			t.Fatalf("the other keys are not the last message's: %s", summary(snapshot))
		}

		list := deployment.List(document.Get(deployment.Key))
		ranking := deployment.Rank(list, nil)
		for _, word := range current {
			if !ranking.Lists(word) {
				t.Fatalf("%s is lost: %s", word, summary(snapshot))
			}
		}
		for _, d := range list {
			if ranking.Standing(d) == deployment.Current && current[d.Name] != d.ID {
				t.Fatalf("%s would run although it is replaced: %s", d.ID, summary(snapshot))
			}
		}
	})
}
