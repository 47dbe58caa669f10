package zaqar

import (
	"cmp"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// reorderWindow is how many seconds late Heat may post a list that it has made.
const reorderWindow = 60

// mergedMessages is the sum of some messages: the newest of them, and every config that may still be wanted.
// A config leaves only when it is replaced, or is absent from a message that was posted more than
// reorderWindow after the config was last listed.
type mergedMessages struct {
	// newest is the metadata that supplies every key but the deployments, and posted is its time.
	newest  jsondoc.Value
	posted  int64
	entries []entry
}

// An entry is one config of mergedMessages.
type entry struct {
	deployment.Deployment
	// listed is when the last message that lists it was posted, and receipt is that message's hash.
	listed  int64
	receipt string
}

// tracked returns the configs that metadata lists. An item with no id is not Heat's and cannot be
// followed from one message to the next, so it comes and goes with the metadata's other keys.
func tracked(metadata jsondoc.Value) []deployment.Deployment {
	var configs []deployment.Deployment
	for item := range metadata.Get(deployment.Key).Items() {
		if hasID(item) {
			configs = append(configs, deployment.New(item.Clone())) // an entry outlives its page
		}
	}

	return configs
}

func hasID(item jsondoc.Value) bool { return item.Get("id").Text() != "" }

// plus returns the sum of m and news, which came after it. It changes neither.
func (m mergedMessages) plus(news mergedMessages) mergedMessages {
	wasHeld := idsOf(m.entries)
	entries := slices.DeleteFunc(union(m.entries, news.entries), func(e entry) bool {
		return news.posted-e.listed > reorderWindow
	})

	var all, held []deployment.Deployment
	for _, e := range entries {
		all = append(all, e.Deployment)
		if wasHeld[e.ID] {
			held = append(held, e.Deployment)
		}
	}

	// Heat lists a replaced config beside its successor for a while, and such a message is passed on
	// as it is. But a stale one must not bring back a config whose successor is already held.
	amongAll := deployment.Rank(all, nil)
	amongHeld := deployment.Rank(held, nil)
	inNewest := listedIn(news.newest)
	entries = slices.DeleteFunc(entries, func(e entry) bool {
		replaced := amongAll.Standing(e.Deployment) == deployment.Replaced
		returning := !wasHeld[e.ID] && amongHeld.Standing(e.Deployment) == deployment.Replaced

		return replaced && (returning || !inNewest[e.ID])
	})

	return mergedMessages{newest: news.newest, posted: news.posted, entries: entries}
}

// union returns one entry for each id, in the order of their first appearance.
func union(older, newer []entry) []entry {
	var entries []entry
	places := map[string]int{}
	for _, e := range slices.Concat(older, newer) {
		place, known := places[e.ID]
		if !known {
			places[e.ID] = len(entries)
			entries = append(entries, e)
			continue
		}

		e.listed = max(e.listed, entries[place].listed)
		entries[place] = e
	}

	return entries
}

func idsOf(entries []entry) map[string]bool {
	ids := map[string]bool{}
	for _, e := range entries {
		ids[e.ID] = true
	}

	return ids
}

func listedIn(metadata jsondoc.Value) map[string]bool {
	ids := map[string]bool{}
	for _, d := range deployment.List(metadata.Get(deployment.Key)) {
		ids[d.ID] = true
	}

	return ids
}

// document returns the newest message with m's configs as its deployments. Where they are
// the message's own, it is returned untouched.
func (m mergedMessages) document() jsondoc.Value {
	var items []jsondoc.Value
	inNewest := listedIn(m.newest)
	for _, e := range m.entries {
		if !inNewest[e.ID] {
			items = append(items, e.Value)
		}
	}
	untouched := len(items) == 0

	// The message's own items come last, so that one of them wins a name that is used twice.
	kept := idsOf(m.entries)
	for _, d := range deployment.List(m.newest.Get(deployment.Key)) {
		if kept[d.ID] || !hasID(d.Value) {
			items = append(items, d.Value)
		} else {
			untouched = false
		}
	}

	if untouched {
		return m.newest.Clone() // without the rest of its page
	}

	slices.SortStableFunc(items, func(a, b jsondoc.Value) int {
		return cmp.Compare(a.Get("name").Text(), b.Get("name").Text())
	})

	return m.newest.With(deployment.Key, jsondoc.NewArray(items...))
}
