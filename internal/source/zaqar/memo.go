package zaqar

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// maxReceipts is how many merged messages are remembered.
const maxReceipts = 128

// A memo is what is saved beside the document for the next merge.
type memo struct {
	// Listed says when each config in the document was last listed, by id.
	Listed map[string]int64 `json:"listed"`
	Merged receipts         `json:"merged"`
}

func writeMemo(entries []entry, merged receipts) jsondoc.Value {
	m := memo{Listed: map[string]int64{}, Merged: merged}
	for _, e := range entries {
		m.Listed[e.ID] = e.listed
	}

	value, _ := jsondoc.Encode(m) // strings and integers always make valid JSON

	return value
}

// A receipt identifies a message that has been merged.
type receipt struct {
	// Hash covers the body as well as the id, which a queue that is made again may reuse.
	Hash   string `json:"hash"`
	Posted int64  `json:"posted"`
}

func receiptFor(m message) receipt {
	sum := sha256.Sum256([]byte(m.id + "\x00" + m.body.Compact()))

	return receipt{Hash: fmt.Sprintf("%x", sum[:8]), Posted: m.posted}
}

// receipts are those of the latest messages that were merged, oldest first.
type receipts []receipt

func (merged receipts) has(hash string) bool {
	return slices.ContainsFunc(merged, func(r receipt) bool { return r.Hash == hash })
}

// after returns the messages of waiting, which was read at now, that follow all that were merged.
func (merged receipts) after(waiting []receipt, now int64) []receipt {
	for i, r := range slices.Backward(waiting) {
		if merged.has(r.Hash) || merged.forgot(r, now) {
			return waiting[i+1:]
		}
	}

	return waiting
}

// forgot reports whether r is so old that its place in the list must have gone to a later message.
// If the list's own times are in the future, a clock was set back and they prove nothing.
func (merged receipts) forgot(r receipt, now int64) bool {
	if len(merged) < maxReceipts {
		return false
	}

	oldest := merged[0].Posted

	return oldest <= now && oldest-r.Posted > reorderWindow
}

// with returns the list once fresh have been merged too.
func (merged receipts) with(fresh []receipt) receipts {
	all := slices.Concat(merged, fresh)

	return all[max(len(all)-maxReceipts, 0):]
}
