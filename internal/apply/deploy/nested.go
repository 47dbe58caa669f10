package deploy

import (
	"encoding/json"
	"os"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// nestingPrefix starts the variable that tells a script's children which deploy is running it.
const nestingPrefix = "OS_CONFIG_DEPLOYING="

// An outerDeploy is the value of that variable.
type outerDeploy struct {
	Process process.ID `json:"process"`
	Dir     string     `json:"dir"`
}

func (r *Runner) nestingVariable() string {
	self, _ := json.Marshal(outerDeploy{Process: process.Of(os.Getpid()), Dir: r.Dir}) // it is only numbers and text

	return nestingPrefix + string(self)
}

// IsNested reports whether a running deployment started this process. Waiting for the lock would then
// be waiting for ourselves.
func (r *Runner) IsNested(given listing.Listing) bool {
	for _, variable := range r.Env {
		value, ok := strings.CutPrefix(variable, nestingPrefix)

		var outer outerDeploy
		if !ok || json.Unmarshal([]byte(value), &outer) != nil {
			continue
		}
		if outer.Dir == r.Dir && outer.Process.Alive() {
			return true
		}
	}

	// sudo and `env -i` drop the variable.
	return slices.ContainsFunc(given.Deployments, func(d deployment.Deployment) bool {
		kept, _, _ := files{dir: r.Dir, id: d.ID}.readRecord()

		return kept.State == Running && kept.Process.PID != os.Getpid() && kept.Process.IsAncestor()
	})
}
