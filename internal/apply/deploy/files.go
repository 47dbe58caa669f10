package deploy

import (
	"encoding/json"
	"fmt"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const (
	// fileMode and dirMode are those of everything here, since it may hold inputs or outputs.
	fileMode = 0o600
	dirMode  = 0o700
	// maxState is above the size of any file that we write in .state.
	maxState = 64 << 20

	recordSuffix   = ".json"
	notifiedSuffix = ".notified"
)

func stateDir(dir string) string { return filepath.Join(dir, ".state") }

// files names one deployment's files.
type files struct {
	dir string
	id  string
}

func (f files) marker() string { return filepath.Join(f.dir, f.id+".json") }
func (f files) result() string { return filepath.Join(f.dir, f.id+".notify.json") }
func (f files) record() string { return filepath.Join(stateDir(f.dir), f.id+recordSuffix) }

// log takes "stdout" or "stderr".
func (f files) log(stream string) string { return filepath.Join(f.dir, f.id+"."+stream+".log") }

// notified is there once notify has delivered a result. It is a file of its own because notify takes
// no lock: the script that calls it may be one that deploy is waiting for.
func (f files) notified() string { return filepath.Join(stateDir(f.dir), f.id+notifiedSuffix) }

func (f files) wasNotified() bool {
	notified, _ := durable.Exists(f.notified()) // if that is not known, neither is the record

	return notified
}

func (f files) writeRecord(r record) error {
	r.Format = format
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}

	return durable.Update(f.record(), data, fileMode)
}

// readRecord returns the record as it was written, and whether there is one.
func (f files) readRecord() (r record, found bool, err error) {
	data, err := textfile.Read(f.record(), maxState)
	if textfile.IsAbsent(err) {
		return record{}, false, nil
	}
	if err != nil {
		return record{}, false, err
	}

	if json.Unmarshal(data, &r) != nil || r.Format != format {
		damage := fmt.Sprintf("%s is damaged or was written by a later version", f.record())

		return record{State: Foreign, Error: damage}, true, nil
	}

	return r, true, nil
}

// readState works out the state from the files, which are written in this order: record (running),
// marker, result, record (signalled). So the marker decides whether the deployment has been started,
// and removing it runs the deployment again, as with heat-agents.
func (f files) readState() (record, error) {
	marked, err := durable.Exists(f.marker())
	if err != nil {
		return record{State: Pending}, err
	}

	r, found, err := f.readRecord()
	switch {
	case err != nil:
		return record{State: Pending}, err
	case !marked && !r.Retired:
		return record{State: Pending}, nil
	case !found:
		return record{State: Foreign}, nil
	}

	if r.State == Running {
		// The process comes first: if it has ended by now, any result is already there.
		alive := r.Process.Alive()
		finished, err := durable.Exists(f.result())

		switch {
		case err != nil:
			return r, err
		case finished:
			r.State = Unsent
		case alive:
			return r, nil
		default:
			r.State = Interrupted
		}
	}

	// A result that was kept in place of a reboot has ended the wait for one.
	if r.State == Rebooting {
		finished, err := durable.Exists(f.result())
		if !finished {
			return r, err
		}
		r.State = Unsent
	}

	if r.State != Signalled && r.State != Foreign && f.wasNotified() {
		r = r.withState(Signalled)
	}

	return r, nil
}
