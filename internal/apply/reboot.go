package apply

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

// rebootTimeout is how long [deploy] reboot_command may take to return.
const rebootTimeout = 5 * time.Minute

// reboot runs [deploy] reboot_command.
func (a *Applier) reboot(ctx context.Context, env process.Env) error {
	// The shutdown that it starts will stop us, and must not be called off by that.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), rebootTimeout)
	defer cancel()

	cmd := exec.CommandContext(ctx, "/bin/sh", "-c", a.cfg.Deploy.RebootCommand)
	cmd.Env = env
	cmd.WaitDelay = time.Second

	output, err := cmd.CombinedOutput()
	if cmd.ProcessState != nil && cmd.ProcessState.Success() {
		return nil
	}

	return fmt.Errorf("%w: %.500s", err, strings.Join(strings.Fields(string(output)), " "))
}
