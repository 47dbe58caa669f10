package zaqar

import (
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// A backlog is the messages that one fetch found waiting. They are summed as they are read, so that
// only the newest is kept whole.
type backlog struct {
	sum mergedMessages
	// receipts has one for each message, oldest first.
	receipts []receipt
	// clock is from the reply that held the newest.
	clock clock
}

// add takes the next message, which came in a reply that showed c.
func (b *backlog) add(m message, c clock) {
	r := receiptFor(m)
	news := mergedMessages{newest: m.body, posted: m.posted}
	for _, config := range tracked(m.body) {
		news.entries = append(news.entries, entry{Deployment: config, listed: m.posted, receipt: r.Hash})
	}

	b.sum = b.sum.plus(news)
	b.receipts = append(b.receipts, r)
	b.clock = c
}

// merge is a source.Result's Merge. Another agent may have merged some of the messages already, or
// this one may have, and then failed to delete them.
func (b *backlog) merge(before source.Snapshot) source.Snapshot {
	held, receipts := b.open(before)

	news := b.sum
	news.entries = slices.DeleteFunc(slices.Clone(news.entries), func(e entry) bool {
		return receipts.has(e.receipt)
	})

	fresh := receipts.after(b.receipts, b.clock.now)
	if len(fresh) == 0 {
		// The saved data is at least as new. A message that Zaqar listed late may still add its configs.
		news.newest = held.newest
		news.posted = receipts[len(receipts)-1].Posted
	} else {
		// A time in the future is from before a clock was set back, and would keep its config for too long.
		for i := range held.entries {
			held.entries[i].listed = min(held.entries[i].listed, b.clock.now)
		}
	}

	sum := held.plus(news)

	return source.Snapshot{
		Documents: source.One(Name, sum.document()).Documents,
		Memo:      writeMemo(sum.entries, receipts.with(fresh)),
	}
}

// open returns the merged messages in snapshot, and their receipts.
func (b *backlog) open(snapshot source.Snapshot) (mergedMessages, receipts) {
	if len(snapshot.Documents) == 0 {
		return mergedMessages{}, nil
	}

	// Older versions and the Python agent left no memo. They saved a message when they read it.
	saved := b.clock.now
	if !snapshot.SavedAt.IsZero() {
		saved = snapshot.SavedAt.Unix() + b.clock.ahead
	}

	stored := jsondoc.Decode[memo](snapshot.Memo)
	held := mergedMessages{newest: snapshot.Documents[0].Value}
	for _, config := range tracked(held.newest) {
		listed, known := stored.Listed[config.ID]
		if !known {
			listed = saved
		}

		held.entries = append(held.entries, entry{Deployment: config, listed: listed})
	}

	return held, stored.Merged
}
