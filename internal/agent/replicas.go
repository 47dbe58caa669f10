package agent

import (
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// Older documents are accepted once they are all that lagPolls polls have found, over at least longestLag. The
// cause is then no lagging replica: a file was restored, or the server's clock was put back.
const (
	longestLag = 10 * time.Minute
	lagPolls   = 3
)

// An age is the Memo of a source that dates its documents. Its times are by the server's clock.
type age struct {
	// Written is when the documents that are held were written.
	Written time.Time `json:"written"`
	// OlderPolls counts the polls in a row that have found older ones, up to lagPolls, since OlderSince.
	OlderPolls int       `json:"older_polls,omitempty"`
	OlderSince time.Time `json:"older_since,omitzero"`
}

func (a age) memo() jsondoc.Value {
	memo, _ := jsondoc.Encode(a) // a time beyond JSON's years leaves no memo

	return memo
}

// outlasts reports whether the stored documents are still preferred to older ones.
func (a age) outlasts(now time.Time) bool {
	wasMisdated := a.Written.Sub(now) > longestLag
	hasPersisted := a.OlderPolls >= lagPolls && now.Sub(a.OlderSince).Abs() >= longestLag

	return !wasMisdated && !hasPersisted
}

// isStale reports whether result comes from a replica that lags, and keeps the Memo up to date.
func (s *sourceStore) isStale(result source.Result) bool {
	if result.Dated == nil {
		return false
	}

	written := result.Dated.Written()
	isSame := sameDocuments(s.Documents, result.Documents)

	// Nearly every poll ends here.
	if isSame && written.Equal(s.dated.written) && s.Memo == s.dated.memo {
		return false
	}

	held := jsondoc.Decode[age](s.Memo) // documents of unknown age are older than any
	if !isSame && !written.IsZero() && written.Before(held.Written) && s.ignoreOlder(held, result.Dated.Now()) {
		result.Dated.Ignore()

		return true
	}

	// A new date on the same documents is not worth a write: a server may date each reply afresh.
	isNews := !isSame || held.OlderPolls > 0 || held.Written.IsZero() && !written.IsZero()
	if !isSame || written.After(held.Written) {
		held.Written = written
	}

	s.Memo = age{Written: held.Written}.memo()
	s.unsaved = s.unsaved || isNews
	s.dated = dated{written: written, memo: s.Memo}

	return false
}

// dated is the date of the last documents that a sourceStore accepted, and its Memo at that time.
type dated struct {
	written time.Time
	memo    jsondoc.Value
}

// ignoreOlder counts a poll that has found older documents, and reports whether they are to be ignored.
func (s *sourceStore) ignoreOlder(held age, now time.Time) bool {
	if held.OlderPolls == 0 {
		held.OlderSince = now
	}

	isCounted := held.OlderPolls < lagPolls
	if isCounted {
		held.OlderPolls++
	}

	if !held.outlasts(now) {
		s.cache.Log.Warn(s.spec.Name + ": the metadata is dated before what was there, and is taken all the same: " +
			"it was restored, or the server's clock was wrong")

		return false
	}

	if held.OlderPolls == 1 {
		logging.WarnOnce(s.cache.Log, s.spec.Name+": the server gave metadata that is older than what we have, "+
			"as a replica that lags would; it is ignored unless it stays for ten minutes")
	}

	s.Memo = held.memo()
	s.unsaved = s.unsaved || isCounted

	return true
}
