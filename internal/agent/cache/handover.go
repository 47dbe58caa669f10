package cache

import (
	"encoding/json"
	"os"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

// The agent and the deploy that its command starts speak through two files in .state. Neither means
// anything after a reboot.
const (
	handoverFile = "handover.json"
	recallFile   = "recall.json"
)

// A Handover is what the agent tells deploy and notify while its command runs. It is a file, and not
// a variable, because it holds the sources' secrets.
type Handover struct {
	Format int `json:"format"`
	// Service is false for a one-shot run.
	Service bool `json:"service"`
	// Stopping says that the agent has been told to stop, so nothing more may start.
	Stopping bool `json:"stopping"`
	// Transports are the sources that reach Heat, in the order of the collectors.
	Transports []Transport `json:"transports"`
	// Settings are theirs, from config.Config.SourceSettings.
	Settings jsondoc.Value `json:"settings"`
}

// A Transport is one of Heat's ways to reach the server.
type Transport struct {
	Name string `json:"name"`
	// AsOf is when its last successful poll began. It is zero if the agent has only saved data.
	AsOf process.Moment `json:"as_of"`
}

// A Recall is deploy's request to be called again. It counts whatever the command exits with, since
// a command such as `deploy; other` hides deploy's exit code.
type Recall struct {
	// Reason says what is pending, in one line with no secret.
	Reason string `json:"reason"`
	// Retry says that something failed, and should be tried after a pause that grows.
	Retry bool `json:"retry"`
	// Within, if not 0, is the longest that the agent may wait.
	Within time.Duration `json:"within"`
	// Until are files that end the wait when one of them appears.
	Until []string `json:"until"`
}

// WriteHandover replaces the handover. The caller holds the lock.
func (c Cache) WriteHandover(h Handover) error {
	h.Format = format

	return writeVolatile(c, handoverFile, h)
}

// Handover returns what WriteHandover wrote, and whether there is any.
func (c Cache) Handover() (Handover, bool) {
	h, found := readVolatile[Handover](c, handoverFile)

	return h, found && h.Format == format
}

// RemoveHandover takes the secrets off the disk once the command has ended. If that fails, the next
// run replaces the file.
func (c Cache) RemoveHandover() { _ = os.Remove(c.state(handoverFile)) }

// WriteRecall asks the agent that is running the command to run it again.
func (c Cache) WriteRecall(r Recall) error { return writeVolatile(c, recallFile, r) }

// TakeRecall returns what WriteRecall wrote since the last TakeRecall, and whether there is any.
func (c Cache) TakeRecall() (Recall, bool) {
	r, found := readVolatile[Recall](c, recallFile)
	if found {
		_ = os.Remove(c.state(recallFile)) // one that stays only runs the command once more
	}

	return r, found
}

// Recall returns what TakeRecall would, and leaves it there.
func (c Cache) Recall() (Recall, bool) { return readVolatile[Recall](c, recallFile) }

func writeVolatile[T any](c Cache, name string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}

	return c.unusable(durable.WriteVolatile(c.state(name), data, fileMode))
}

func readVolatile[T any](c Cache, name string) (value T, found bool) {
	data, err := os.ReadFile(c.state(name))
	if err != nil {
		return value, false
	}

	err = json.Unmarshal(data, &value)

	return value, err == nil
}
