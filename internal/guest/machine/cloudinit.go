// Package machine says what the rest of the guest is doing: whether it is still booting or about to
// stop, and which instance it is.
package machine

import (
	"os"
	"path/filepath"
)

// CloudInit is the folder in which cloud-init shows its progress. It is emptied at each boot.
type CloudInit string

// Running reports whether cloud-init has started and not ended.
func (c CloudInit) Running() bool {
	return exists(filepath.Join(string(c), "status.json")) && !exists(c.ResultFile())
}

// ResultFile returns the file that appears when cloud-init has ended.
func (c CloudInit) ResultFile() string { return filepath.Join(string(c), "result.json") }

// WaitingFile returns the file that is there while cloud-init waits for the agent.
func (c CloudInit) WaitingFile() string { return filepath.Join(string(c), "os-collect-config.awaited") }

// Waiting reports whether cloud-init waits for the agent, which must then not wait for cloud-init.
func (c CloudInit) Waiting() bool { return exists(c.WaitingFile()) }

// MarkWaiting makes Waiting true until unmark is called.
func (c CloudInit) MarkWaiting() (unmark func(), err error) {
	if err := os.WriteFile(c.WaitingFile(), nil, 0o600); err != nil {
		return nil, err
	}

	return func() { _ = os.Remove(c.WaitingFile()) }, nil
}

func exists(path string) bool {
	_, err := os.Lstat(path)

	return err == nil
}
