package results

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

const (
	// fileMode and dirMode are those of everything here, since it may hold inputs or outputs.
	fileMode = 0o600
	dirMode  = 0o700
	// maxState is above the size of any file that we write in .state.
	maxState = 64 << 20
	// maxDocument is above anything that the limits on metadata let us write.
	maxDocument = 1 << 31

	markerSuffix   = ".json"
	recordSuffix   = ".json"
	notifiedSuffix = ".notified"
)

func stateDir(dir string) string { return filepath.Join(dir, ".state") }

// files names one deployment's files.
type files struct {
	dir string
	id  string
}

func (f files) marker() string { return filepath.Join(f.dir, f.id+markerSuffix) }
func (f files) result() string { return filepath.Join(f.dir, f.id+".notify.json") }
func (f files) record() string { return filepath.Join(stateDir(f.dir), f.id+recordSuffix) }

// log takes "stdout" or "stderr".
func (f files) log(stream string) string { return filepath.Join(f.dir, f.id+"."+stream+".log") }

// notified holds the result that notify was given, and is empty once Heat has taken that.
func (f files) notified() string { return filepath.Join(stateDir(f.dir), f.id+notifiedSuffix) }

// readRecord returns the record as it was written, and whether there is one.
func (f files) readRecord() (r record, found bool, err error) {
	r, err = textfile.ReadJSON[record](f.record(), maxState)
	if errors.Is(err, textfile.ErrDamaged) {
		// The host may have been overwriting it just then.
		r, err = textfile.ReadJSON[record](f.record(), maxState)
	}
	if textfile.IsAbsent(err) {
		return record{}, false, nil
	}
	if err != nil && !errors.Is(err, textfile.ErrDamaged) {
		return record{}, false, err
	}

	if r.Format != format {
		damage := fmt.Sprintf("%s is damaged or was written by a later version", f.record())

		return record{State: Foreign, Error: damage}, true, nil
	}

	return r, true, nil
}

// readMarker returns the deployment in the marker, which heat-agents may have left empty.
func (f files) readMarker() deployment.Deployment {
	marker, _ := readDocument(f.marker())
	if !marker.IsSet() {
		return deployment.Deployment{ID: f.id, Name: f.id}
	}

	d := deployment.New(marker)
	d.ID = f.id

	return d
}

// readDocument reads a JSON file that this program or a Python one has written.
func readDocument(path string) (jsondoc.Value, error) {
	data, err := textfile.Read(path, maxDocument)
	if err != nil {
		return jsondoc.Value{}, err
	}

	value, err := jsondoc.TakeStored(data)
	if err != nil {
		return value, fmt.Errorf("%s: %w", path, err)
	}

	return value, nil
}

// idsIn returns the ids of the files in dir that have the suffix. In the folder of markers, .json means a marker.
func idsIn(dir, suffix string) (map[string]bool, error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !textfile.IsAbsent(err) {
		return nil, err
	}

	ids := map[string]bool{}
	for _, entry := range entries {
		id, ok := strings.CutSuffix(entry.Name(), suffix)
		if ok && deployment.IsFileName(id) && !strings.HasSuffix(id, ".notify") {
			ids[id] = true
		}
	}

	return ids, nil
}

// exists takes a file that cannot be looked for as absent.
func exists(path string) bool {
	found, _ := durable.Exists(path)

	return found
}

// HasFolder reports whether this program has ever kept records on the guest.
func (s Settings) HasFolder() bool { return exists(s.StateDir()) }

// HasEnded reports whether the deployment called id has run here, and its processes are gone.
func (s Settings) HasEnded(id string) bool {
	r, found, _ := s.files(id).readRecord()

	return found && (r.State != Running || !r.Deploy.Alive() && !r.Process.Alive())
}

// LogFile returns the file that gets a deployment's "stdout" or "stderr".
func (s Settings) LogFile(id, stream string) string { return s.files(id).log(stream) }

// StateDir returns the folder of the records.
func (s Settings) StateDir() string { return stateDir(s.Dir) }

// olderMarkersDir returns where older versions of heat-agents keep their markers.
func (s Settings) olderMarkersDir() string { return filepath.Join(s.RunDir, "deployed") }

func (s Settings) files(id string) files { return files{dir: s.Dir, id: id} }
func (s Settings) lockFile() string      { return filepath.Join(s.StateDir(), "lock") }
func (s Settings) socketFile() string    { return filepath.Join(s.StateDir(), "socket") }

// unusable explains a failure to read or write in the folder of markers. It returns nil for nil.
func (s Settings) unusable(err error) error {
	if err == nil {
		return nil
	}

	return problem.New(problem.MarkersUnusable, "the markers of deployments cannot be kept: %w", err).
		WithFix("make sure that %s is writable and its disk is not full, or set [deploy] deployed_dir", s.Dir)
}
