// Package source is the contract between the agent and the places that metadata comes from.
package source

import (
	"bytes"
	"context"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// A Source fetches metadata. Its methods are not called concurrently, except for Watch.
type Source interface {
	// Fetch returns what the source holds now, and must not change or consume it. An error means that
	// the source is down: its last good data stays in use. Errors must hold no secret.
	Fetch(ctx context.Context) (Result, error)
}

// A Watcher is a Source that can tell when a fetch is worth making.
type Watcher interface {
	// Watch calls wake whenever there may be news, until ctx ends.
	Watch(ctx context.Context, wake func())
}

// A Result is the outcome of a fetch.
type Result struct {
	// Documents replace all that the source gave before. There may be none.
	Documents []Document
	// NoNews says that what the source gave before still stands, as when a queue is empty.
	NoNews bool
	// Merge, if not nil, takes the place of Documents, for a source whose news must be added to what
	// it gave before. It is called with what is saved, while no other process can save, so that two
	// agents never undo each other. It may be called more than once, and must not block.
	Merge func(before Snapshot) Snapshot
	// Ack, if not nil, consumes what was fetched. It is called only once the documents are on disk.
	Ack func(ctx context.Context) error
	// Dated, if not nil, says how old Documents are, for a source whose replicas may lag. The agent then
	// keeps what it has if that is newer, and uses the Memo for it. It is good until the next Fetch.
	Dated Dated
}

// Dated tells the age of what a source has just given, by its server's clock.
type Dated interface {
	// Written returns when the documents were written, or zero.
	Written() time.Time
	// Now returns when the server answered.
	Now() time.Time
	// Ignore tells the source that the documents were passed over.
	Ignore()
}

// A Snapshot is all that is kept of a source between polls.
type Snapshot struct {
	Documents []Document
	// Memo is the source's own note for its next Merge. It is absent in what older versions and the
	// Python agent saved.
	Memo jsondoc.Value
	// SavedAt is when it was written to disk, or zero. Merge need not set it.
	SavedAt time.Time
}

// One returns a Result of a single document.
func One(name string, value jsondoc.Value) Result {
	return Result{Documents: []Document{{Name: name, Value: value}}}
}

// A Document is one JSON file for the refresh command.
type Document struct {
	// Name is the file's name without ".json". It is safe as a file name only after Assemble.
	Name  string
	Value jsondoc.Value
}

// A Spec is a Source with what the agent needs to know about it.
type Spec struct {
	Name   string
	Source Source
	// Identity names the endpoint and the resource. Data saved under another is not used.
	Identity string
	// Server identifies the boot metadata, or is "" if there is none. Data saved under another is not
	// used either: a stack that is made again from a snapshot may well have the same names.
	Server string
	// ResourceSettings are the settings that name the resource. They tell whether a cache left by the Python
	// agent, which records no identity, is this server's.
	ResourceSettings map[string]string
	// DeploymentKeys name the lists whose items become documents of their own.
	DeploymentKeys []string
	// Transport says that it is one of Heat's ways to reach the server, and Boot that it reads the
	// guest's own files.
	Transport bool
	Boot      bool
	// NamesDocuments says that each of its documents has a name of its own, as files in a folder do.
	// Any other source gives one document, which has the source's name.
	NamesDocuments bool
	// Queue says that fetching consumes, so that the saved data may be newer than any held in memory.
	Queue bool
	// Optional is for a source that nobody asked for, and so is not a failure when it is down.
	Optional bool
	// Timeout is that of one request.
	Timeout time.Duration
}

// IsNeeded reports whether the metadata is incomplete without the source. Heat uses one transport for a server, so once
// another transport works, neither ec2 nor a transport that has never had data is needed.
func (s Spec) IsNeeded(hasData, otherTransportWorks bool) bool {
	return !s.Optional && (s.Boot || s.Transport && hasData || !otherTransportWorks)
}

// Down is a Source that always fails, for settings that are incomplete.
type Down struct{ Err error }

// Fetch returns d.Err.
func (d Down) Fetch(context.Context) (Result, error) { return Result{}, d.Err }

// ParseObject parses metadata, which must be a JSON object. from names it in the error.
func ParseObject(from string, data []byte) (jsondoc.Value, error) {
	return TakeObject(from, bytes.Clone(data))
}

// TakeObject is ParseObject for data that the caller gives up, as to jsondoc.Take.
func TakeObject(from string, data []byte) (jsondoc.Value, error) {
	value, err := jsondoc.Take(data)
	if err != nil {
		return value, problem.New(problem.Malformed, "%s: %w", from, err)
	}

	return value, WantObject(from, value)
}

// WantObject returns an error unless value is an object.
func WantObject(from string, value jsondoc.Value) error {
	if value.Kind() == jsondoc.Object {
		return nil
	}

	return problem.New(problem.Malformed, "%s holds %s, not a JSON object", from, value.Kind())
}
