package cfntools

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools/cfninit"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

const (
	recordFormat  = 1
	maxRecordSize = 16 << 20
)

// A Record is how the last cfn-init went. Its texts are as the log has them.
type Record struct {
	Format   int        `json:"format"`
	Process  process.ID `json:"process"`
	Resource string     `json:"resource"`
	// Configs are the configs that this run, or an earlier run for the same resource, has started. The latest is last.
	Configs []string `json:"configs"`

	Ended bool `json:"ended"`
	// Failure is why it failed, and Fix may say what to do about that.
	Failure string `json:"failure,omitempty"`
	Fix     string `json:"fix,omitempty"`
	// FailedSteps are the failures that did not stop the run.
	FailedSteps []string `json:"tolerated,omitempty"`
}

func recordPath(cfg *config.Config) string {
	return filepath.Join(cfg.CFNTools.CacheDir, "cfn-init.json")
}

// LastInit returns the record of the last cfn-init, if there is one that can be read.
func LastInit(cfg *config.Config) (Record, bool) {
	record, err := textfile.ReadJSON[Record](recordPath(cfg), maxRecordSize)
	if err != nil || record.Format != recordFormat {
		return Record{}, false
	}

	return record, true
}

// Running reports whether that cfn-init is still at work.
func (r Record) Running() bool { return !r.Ended && r.Process.Alive() }

// beginRecord records the start of a run, and returns the function that records its end. A nested cfn-init only adds
// its configs to the caller's record.
func (t *Tools) beginRecord(resource string) (end func(cfninit.Summary, error)) {
	record, _ := LastInit(t.cfg)
	isCalled := record.Running()

	if !isCalled {
		earlier := record
		record = Record{Format: recordFormat, Process: process.Self(), Resource: resource}
		if earlier.isAbout(resource) {
			record.Configs = earlier.Configs
		}
		t.writeRecord(record)
	}

	return func(summary cfninit.Summary, err error) {
		if latest, _ := LastInit(t.cfg); latest.Process == record.Process {
			record = latest
		}
		if record.isAbout(resource) {
			record.addConfigs(summary.Configs)
		}
		if !isCalled {
			t.addResult(&record, summary, err)
		}

		t.writeRecord(record)
	}
}

// isAbout reports whether the run was for resource. An empty name matches any resource.
func (r Record) isAbout(resource string) bool {
	return r.Resource == resource || r.Resource == "" || resource == ""
}

func (r *Record) addConfigs(names []string) {
	r.Configs = slices.DeleteFunc(r.Configs, func(name string) bool { return slices.Contains(names, name) })
	r.Configs = append(r.Configs, names...)
}

func (t *Tools) addResult(record *Record, summary cfninit.Summary, err error) {
	record.Ended = true

	for _, failure := range summary.Failed {
		record.FailedSteps = append(record.FailedSteps, t.Logs.Clean(failure))
	}
	if err != nil {
		record.Failure = t.Logs.Clean(err.Error())
		record.Fix = t.Logs.Clean(problem.FixOf(err))
	}
}

// writeRecord only warns of a failure, since the server's setup matters more than its record.
func (t *Tools) writeRecord(record Record) {
	if err := writeJSON(recordPath(t.cfg), record); err != nil {
		t.Log.Warn("this run cannot be recorded for doctor and cfn-signal: " + err.Error())
	}
}

func writeJSON[T Record | savedKeys](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}

	return durable.Update(path, data, 0o600)
}
