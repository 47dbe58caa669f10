package cache

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// format is the version of the files in .state. One with another version is treated as absent.
const format = 1

// The files in .state, besides source-NAME.json and the locks.
const (
	pendingFile   = "pending.json"
	commandFile   = "command.json"
	settingsFile  = "settings.json"
	signalledFile = "signalled"
)

// StateDir returns the folder of the state that the Python agent does not have.
func (c Cache) StateDir() string { return filepath.Join(c.Dir, ".state") }

func (c Cache) state(name string) string { return filepath.Join(c.StateDir(), name) }

func member(key string, value jsondoc.Value) jsondoc.Member {
	return jsondoc.Member{Key: key, Value: value}
}

func (c Cache) writeState(name string, members ...jsondoc.Member) error {
	object := jsondoc.NewObject(append([]jsondoc.Member{member("format", jsondoc.NewInt(format))}, members...)...)
	return c.unusable(durable.Update(c.state(name), []byte(object.Compact()), fileMode))
}

// saveState is writeState for a caller that does not hold the lock.
func (c Cache) saveState(ctx context.Context, name string, members ...jsondoc.Member) error {
	unlock, err := c.lock(ctx, stateLock, func() {})
	if err != nil {
		return err
	}
	defer unlock()
	return c.writeState(name, members...)
}

// readState returns an absent value for a file that is missing or damaged.
func (c Cache) readState(name string) (jsondoc.Value, error) {
	data, err := textfile.Read(c.state(name), maxFile)
	if textfile.IsAbsent(err) {
		return jsondoc.Value{}, nil
	} else if err != nil {
		return jsondoc.Value{}, c.unusable(err)
	}
	state, _ := jsondoc.ParseDepth(data, jsondoc.MaxDepth+3)
	if state.Get("format") != jsondoc.NewInt(format) {
		c.Log.Warn(c.state(name) + " is damaged or was written by a later version, and is ignored")
		return jsondoc.Value{}, nil
	}
	return state, nil
}

// Saved is a source's last good data.
type Saved struct {
	Documents []source.Document
	// Ours is false if there is no data, or it was left by the Python agent.
	Ours bool
	// ThisBoot says that it was saved since the machine booted.
	ThisBoot bool
}

func sourceFile(spec source.Spec) string { return "source-" + spec.Name + ".json" }

// SavedPath returns the file that Save writes.
func (c Cache) SavedPath(spec source.Spec) string { return c.state(sourceFile(spec)) }

// Save records what a source gave.
func (c Cache) Save(ctx context.Context, spec source.Spec, docs []source.Document) error {
	var items []jsondoc.Value
	for _, doc := range docs {
		items = append(items, jsondoc.NewObject(member("name", jsondoc.NewString(doc.Name)), member("value", doc.Value)))
	}
	return c.saveState(ctx, sourceFile(spec), member("identity", jsondoc.NewString(spec.Identity)), member("server", jsondoc.NewString(spec.Server)),
		member("boot", jsondoc.NewString(process.Boot())), member("documents", jsondoc.NewArray(items...)))
}

// Saved returns what was last saved for the same endpoint and resource.
func (c Cache) Saved(spec source.Spec) (Saved, error) {
	state, err := c.readState(sourceFile(spec))
	switch server := state.Get("server").Text(); {
	case err != nil:
		return Saved{}, err
	case !state.IsSet():
		return Saved{Documents: c.adopt(spec)}, nil
	case state.Get("identity").Text() != spec.Identity, server != "" && spec.Server != "" && server != spec.Server:
		return Saved{}, nil
	}
	boot := state.Get("boot").Text()
	saved := Saved{Ours: true, ThisBoot: boot != "" && boot == process.Boot()}
	for item := range state.Get("documents").Items() {
		saved.Documents = append(saved.Documents, source.Document{Name: item.Get("name").Text(), Value: item.Get("value")})
	}
	return saved, nil
}

// Latest returns the documents that any agent last saved for the named source.
func (c Cache) Latest(name string) ([]source.Document, error) {
	state, err := c.readState(sourceFile(source.Spec{Name: name}))
	var docs []source.Document
	for item := range state.Get("documents").Items() {
		docs = append(docs, source.Document{Name: item.Get("name").Text(), Value: item.Get("value")})
	}
	return docs, err
}

// A Version tells one state of a source's saved data from another. The zero Version is that of none.
type Version struct {
	identity string
	size     int64
	modified int64
}

// Version returns that of the named source's saved data, which it does not read.
func (c Cache) Version(name string) Version {
	info, err := os.Stat(c.SavedPath(source.Spec{Name: name}))
	if err != nil {
		return Version{}
	}
	return Version{identity: textfile.Identity(info), size: info.Size(), modified: info.ModTime().UnixNano()}
}

// adopt takes over the document that the Python agent left, unless it says that it is another
// server's. For Zaqar it is the only copy: that agent consumed the message.
func (c Cache) adopt(spec source.Spec) []source.Document {
	path := c.Path(spec.Name)
	if !slices.ContainsFunc(c.Listed(), func(listed string) bool { return filepath.Base(listed) == filepath.Base(path) }) {
		return nil
	}
	value, err := ReadDocument(path)
	if err != nil {
		return nil
	}
	for key, ours := range spec.Marks {
		if theirs := value.Get("os-collect-config", spec.Name, key).Text(); theirs != "" && theirs != ours {
			return nil
		}
	}
	return source.One(spec.Name, value).Documents
}

// SaveSettings records the settings that the live metadata gave the server so identified.
func (c Cache) SaveSettings(ctx context.Context, server string, settings jsondoc.Value) error {
	return c.saveState(ctx, settingsFile, member("server", jsondoc.NewString(server)), member("settings", settings))
}

// Settings returns what SaveSettings recorded for the same server, or an absent value.
func (c Cache) Settings(server string) (jsondoc.Value, error) {
	state, err := c.readState(settingsFile)
	if state.Get("server").Text() != server {
		return jsondoc.Value{}, err
	}
	return state.Get("settings"), nil
}

// Unfinished reports whether a run of the command began and has not succeeded.
func (c Cache) Unfinished() bool {
	pending, _ := durable.Exists(c.state(pendingFile))
	return pending
}

// NoteSignal tells the agent that Heat was just signalled, so that a change is likely. It is only a
// hint: without it the change is found by a later poll.
func (c Cache) NoteSignal() {
	_ = os.WriteFile(c.state(signalledFile), nil, fileMode)
}

// TakeSignal reports whether NoteSignal was called since the last TakeSignal.
func (c Cache) TakeSignal() bool { return os.Remove(c.state(signalledFile)) == nil }
