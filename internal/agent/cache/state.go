package cache

import (
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// format is the version of the files in .state. One with another version is treated as absent.
const format = 1

// The files in .state, besides source-NAME.json and the locks.
const (
	pendingFile  = "pending.json"
	commandFile  = "command.json"
	settingsFile = "settings.json"
	instanceFile = "instance.json"
	claimsFile   = "claims.json"
)

// StateDir returns the folder of the state that the Python agent does not have.
func (c Cache) StateDir() string { return filepath.Join(c.Dir, ".state") }

func (c Cache) state(name string) string { return filepath.Join(c.StateDir(), name) }

func member(key string, value jsondoc.Value) jsondoc.Member {
	return jsondoc.Member{Key: key, Value: value}
}

func field(key string, value jsondoc.Value) jsondoc.Field {
	return jsondoc.Field{Key: key, Value: value.Outline()}
}

// writeState replaces a file in .state. The caller holds the lock or the state lock.
func (c Cache) writeState(name string, fields ...jsondoc.Field) error {
	fields = append([]jsondoc.Field{field("format", jsondoc.NewInt(format))}, fields...)
	contents := durable.Contents(jsondoc.OutlineObject(fields...).WriteCompact)

	return c.unusable(contents.Update(c.state(name), fileMode))
}

// readState returns an absent value for a file that is missing or damaged.
func (c Cache) readState(name string) (jsondoc.Value, error) {
	data, err := textfile.Read(c.state(name), maxFile)
	if textfile.IsAbsent(err) {
		return jsondoc.Value{}, nil
	}
	if err != nil {
		return jsondoc.Value{}, c.unusable(err)
	}

	state, _ := jsondoc.TakeStored(data) // a damaged one has no format
	if state.Get("format") != jsondoc.NewInt(format) {
		logging.WarnOnce(c.Log, c.state(name)+" is damaged or was written by a later version, and is ignored")
		return jsondoc.Value{}, nil
	}

	return state, nil
}
