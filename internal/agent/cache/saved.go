package cache

import (
	"context"
	"os"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// Saved is a source's last good data.
type Saved struct {
	source.Snapshot
	// AsOf is when the poll that gave it began. It is zero in what an older version saved.
	AsOf process.Moment
	// Ours is false if there is no data, or it was left by the Python agent.
	Ours bool
	// ThisBoot says that it was saved since the machine booted.
	ThisBoot bool
}

func sourceFile(name string) string { return "source-" + name + ".json" }

// Save records docs as what a source gives now.
func (c Cache) Save(ctx context.Context, spec source.Spec, docs []source.Document) error {
	unlock, err := c.LockState(ctx)
	if err != nil {
		return err
	}
	defer unlock()

	return c.SaveSnapshot(spec, source.Snapshot{Documents: docs}, process.Now())
}

// SaveSnapshot records what a source gave to the poll that began at asOf. The caller holds the state
// lock, and has made sure that nothing newer is saved.
func (c Cache) SaveSnapshot(spec source.Spec, held source.Snapshot, asOf process.Moment) error {
	moment, err := jsondoc.Encode(asOf)
	if err != nil {
		return err
	}

	var items []jsondoc.Outline
	for _, doc := range held.Documents {
		item := jsondoc.OutlineObject(field("name", jsondoc.NewString(doc.Name)), field("value", doc.Value))
		items = append(items, item)
	}

	fields := []jsondoc.Field{
		field("identity", jsondoc.NewString(spec.Identity)),
		field("server", jsondoc.NewString(spec.Server)),
		field("boot", jsondoc.NewString(process.Boot())),
		field("as_of", moment),
		{Key: "documents", Value: jsondoc.OutlineArray(items...)},
	}
	if held.Memo.Kind() != jsondoc.Absent {
		fields = append(fields, field("memo", held.Memo))
	}

	return c.writeState(sourceFile(spec.Name), fields...)
}

// Saved returns what was last saved for the same endpoint and resource.
func (c Cache) Saved(spec source.Spec) (Saved, error) {
	state, err := c.readState(sourceFile(spec.Name))
	if err != nil {
		return Saved{}, err
	}
	if !state.IsSet() {
		return Saved{Snapshot: c.importPythonCache(spec)}, nil
	}

	server := state.Get("server").Text()
	isAnotherServer := server != "" && spec.Server != "" && server != spec.Server
	if isAnotherServer || state.Get("identity").Text() != spec.Identity {
		return Saved{}, nil
	}

	boot := state.Get("boot").Text()

	return Saved{
		Snapshot: source.Snapshot{
			Documents: documentsIn(state),
			Memo:      state.Get("memo"),
			SavedAt:   modified(c.state(sourceFile(spec.Name))),
		},
		AsOf:     jsondoc.Decode[process.Moment](state.Get("as_of")),
		Ours:     true,
		ThisBoot: boot != "" && boot == process.Boot(),
	}, nil
}

// Latest returns the documents that any agent last saved for the named source.
func (c Cache) Latest(name string) ([]source.Document, error) {
	state, err := c.readState(sourceFile(name))

	return documentsIn(state), err
}

func documentsIn(state jsondoc.Value) []source.Document {
	var docs []source.Document
	for item := range state.Get("documents").Items() {
		docs = append(docs, source.Document{Name: item.Get("name").Text(), Value: item.Get("value")})
	}

	return docs
}

// modified returns when a file was last written, or the zero time.
func modified(path string) time.Time {
	info, err := os.Stat(path)
	if err != nil {
		return time.Time{}
	}

	return info.ModTime()
}

// A Version changes whenever a source's saved data is replaced. The zero Version means no data.
type Version struct {
	identity string
	size     int64
	modified int64
}

// Version returns that of the named source's saved data, which it does not read.
func (c Cache) Version(name string) Version {
	info, err := os.Stat(c.state(sourceFile(name)))
	if err != nil {
		return Version{}
	}

	return Version{identity: textfile.Identity(info), size: info.Size(), modified: info.ModTime().UnixNano()}
}
