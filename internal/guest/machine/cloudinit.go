// Package machine says what the rest of the guest is doing: whether it is still booting or about to
// stop, and which instance it is.
package machine

import (
	"context"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// CloudInit is the folder in which cloud-init shows its progress. It is emptied at each boot.
type CloudInit string

// Running reports whether cloud-init has started and written no result. It may have died since.
func (c CloudInit) Running() bool {
	return exists(filepath.Join(string(c), "status.json")) && !exists(c.resultFile())
}

func (c CloudInit) resultFile() string { return filepath.Join(string(c), "result.json") }

// Errors returns how many errors cloud-init's result has, and whether there is a result.
func (c CloudInit) Errors() (count int, hasEnded bool) {
	data, err := textfile.Read(c.resultFile(), 1<<20)

	var result struct{ V1 struct{ Errors []any } }
	_ = json.Unmarshal(data, &result) // a result that cannot be read has no errors to tell of

	return len(result.V1.Errors), !textfile.IsAbsent(err)
}

// waitingFile is there while cloud-init waits for the agent.
func (c CloudInit) waitingFile() string { return filepath.Join(string(c), "os-collect-config.awaited") }

// Waiting reports whether cloud-init waits for the agent, which must then not wait for cloud-init.
func (c CloudInit) Waiting() bool { return exists(c.waitingFile()) }

// MarkWaiting makes Waiting true until unmark is called.
func (c CloudInit) MarkWaiting() (unmark func(), err error) {
	if err := os.WriteFile(c.waitingFile(), nil, 0o600); err != nil {
		return nil, err
	}

	return func() { _ = os.Remove(c.waitingFile()) }, nil
}

// HasCloudInitProcess reports whether the proc folder shows cloud-init's last stage in this PID namespace. The
// module power_state leaves a child of that stage behind, which reboots the machine after the result is written.
func HasCloudInitProcess(proc string) bool {
	namespace, _ := os.Readlink(filepath.Join(proc, "self/ns/pid"))
	processes, _ := filepath.Glob(filepath.Join(proc, "[0-9]*"))

	return slices.ContainsFunc(processes, func(dir string) bool {
		if name, _ := os.ReadFile(filepath.Join(dir, "comm")); string(name) != "cloud-init\n" {
			return false
		}

		theirs, _ := os.Readlink(filepath.Join(dir, "ns/pid"))
		line, _ := os.ReadFile(filepath.Join(dir, "cmdline"))
		isLastStage := strings.Contains(string(line), "final") || strings.Contains(string(line), "--all-stages")

		return theirs == namespace && isLastStage
	})
}

// CloudInitHasDied reports whether systemd says that cloud-init's last stage will write no result. Ask only while
// there is none.
func (s Systemd) CloudInitHasDied(ctx context.Context) bool {
	if !s.isRunning() {
		return false
	}

	// Since 24.3 one process runs all the stages, and their own units only wait for it.
	if unitState(ctx, "cloud-init-main.service")["ActiveState"] == "failed" {
		return true
	}

	final := unitState(ctx, "cloud-final.service")
	isKnown := final["LoadState"] == "loaded" || final["LoadState"] == "masked"
	isOver := final["ActiveState"] == "failed" || final["ActiveState"] == "inactive" || final["SubState"] == "exited"

	return isKnown && isOver && final["Job"] == ""
}

func unitState(ctx context.Context, unit string) map[string]string {
	return fieldsIn(ask(ctx, "systemctl", "show", "--property=LoadState,ActiveState,SubState,Job", unit))
}

func exists(path string) bool {
	_, err := os.Lstat(path)

	return err == nil
}
