package deploy

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const (
	format = 1
	// Every file here may hold inputs or outputs.
	fileMode = 0o600
)

// The states of a deployment. The first five are recorded on disk.
const (
	Running   = "running"
	Unsent    = "unsent"
	Signalled = "signalled"
	Refused   = "refused"
	// Abandoned is a run that was cut short, and is left to signal for itself.
	Abandoned = "abandoned"

	Pending = "pending"
	Ignored = "ignored"
	// Foreign is marked as run by heat-agents, which keeps no record of its signal.
	Foreign     = "deployed"
	Interrupted = "interrupted"
)

// A record is what we know beyond heat-agents' marker.
type record struct {
	Format  int        `json:"format"`
	State   string     `json:"state"`
	Process process.ID `json:"process"`
	// Code is the result's deploy_status_code.
	Code  string `json:"code,omitempty"`
	Error string `json:"error,omitempty"`
}

// files names one deployment's files.
type files struct{ dir, id string }

func (f files) marker() string           { return filepath.Join(f.dir, f.id+".json") }
func (f files) result() string           { return filepath.Join(f.dir, f.id+".notify.json") }
func (f files) log(stream string) string { return filepath.Join(f.dir, f.id+"."+stream+".log") }
func (f files) record() string           { return filepath.Join(stateDir(f.dir), f.id+".json") }
func (f files) work() string             { return filepath.Join(stateDir(f.dir), f.id+".work") }

func stateDir(dir string) string { return filepath.Join(dir, ".state") }

// sweep removes what runs that were cut short left in dir, whether or not their deployments are still
// in the metadata. The caller holds the lock.
func sweep(dir string) {
	durable.Sweep(dir)
	durable.Sweep(stateDir(dir))
	entries, _ := os.ReadDir(stateDir(dir))
	for _, entry := range entries {
		if id, ok := strings.CutSuffix(entry.Name(), ".work"); ok {
			f := files{dir, id}
			if rec, err := f.read(); err == nil && rec.State != Running {
				_ = os.RemoveAll(f.work()) // the next sweep tries again
			}
		}
	}
}

func (f files) write(r record) error {
	r.Format = format
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return durable.Update(f.record(), data, fileMode)
}

// read works out the state from the files, which are written in this order: record (running),
// marker, result, record (signalled). So the marker alone decides whether it has been started, and
// removing it runs the deployment again, as with heat-agents.
func (f files) read() (r record, err error) {
	if marked, err := durable.Exists(f.marker()); !marked {
		return record{State: Pending}, err
	}
	data, err := textfile.Read(f.record(), 1<<20)
	if textfile.IsAbsent(err) {
		return record{State: Foreign}, nil
	} else if err != nil {
		return r, err
	}
	if json.Unmarshal(data, &r) != nil || r.Format != format {
		return record{State: Foreign, Error: fmt.Sprintf("%s is damaged or was written by a later version", f.record())}, nil
	}
	if r.State != Running {
		return r, nil
	}
	finished, err := durable.Exists(f.result())
	if finished {
		r.State = Unsent
	} else if !r.Process.Alive() {
		r.State = Interrupted
	}
	return r, err
}

// A Status is one deployment's state, for the status command.
type Status struct {
	ID    string `json:"id"`
	Name  string `json:"name"`
	Group string `json:"group"`
	State string `json:"state"`
	// StatusCode is the result's deploy_status_code, or "" if it is not known.
	StatusCode string `json:"status_code"`
	Error      string `json:"error"`
}

// Status returns d's state. It changes nothing.
func (r *Runner) Status(d Deployment) Status {
	rec, err := files{r.Dir, d.ID}.read()
	if err != nil {
		rec.Error = err.Error()
	}
	if rec.State == Pending && r.ignores(d.Group) {
		rec.State = Ignored
	}
	return Status{d.ID, d.Name, d.Group, rec.State, rec.Code, rec.Error}
}
