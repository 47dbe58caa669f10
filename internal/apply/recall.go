package apply

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/apply/deploy"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

// phasesDoneFile is there between a refresh that left only deployments to look at, and the next one.
// It holds a hash of what the phases ran with.
const phasesDoneFile = "phases-done"

func (r *refreshRun) phasesDonePath() string {
	return filepath.Join(r.cache.StateDir(), phasesDoneFile)
}

// notePhasesDone spares the phases when the service calls again for what is pending.
func (r *refreshRun) notePhasesDone() {
	// Only its script can call an inner deploy again.
	if !r.runner.Service || r.hasInnerRecall {
		return
	}

	_ = durable.WriteVolatile(r.phasesDonePath(), r.metadataHash(), 0o600) // without it they only run again
}

// takePhasesDone reports whether the service has called us again with the metadata that the phases
// last succeeded with, in this boot. Any refresh uses the note up, since it may be one that fails.
func (r *refreshRun) takePhasesDone() bool {
	noted, err := os.ReadFile(r.phasesDonePath())
	if err != nil || os.Remove(r.phasesDonePath()) != nil {
		return false
	}

	return r.runner.Service && string(noted) == string(r.metadataHash())
}

func (r *refreshRun) metadataHash() []byte {
	hash := sha256.New()
	fmt.Fprintln(hash, process.Boot())

	for _, path := range r.givenFiles() {
		fmt.Fprintln(hash, path)
		if file, err := os.Open(path); err == nil {
			_, _ = io.Copy(hash, file) // a file that is cut short only differs
			file.Close()
		}
	}

	return fmt.Appendf(nil, "%x\n", hash.Sum(nil))
}

// takeInnerRecall takes over the recall of a deploy that a script has run, and reports whether there
// was one.
func (r *refreshRun) takeInnerRecall() bool {
	if r.handover == nil {
		return false
	}

	ours := r.unfinished("refresh")
	inner, found := r.cache.Recall()
	if inner.Reason == ours.Reason {
		return false
	}

	r.recall(ours)
	if !found {
		return false
	}

	r.outcome = r.outcome.Add(deploy.Outcome{Pending: 1, Recall: inner})
	r.hasInnerRecall = true

	return true
}
