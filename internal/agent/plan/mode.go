package plan

import (
	"errors"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// ErrTwoOutputs is the error of a Request that asks for two things on standard output.
var ErrTwoOutputs = errors.New("--dry-run and --print both write to standard output; choose one")

// A Request is what the command line asks of the agent, beyond the settings.
type Request struct {
	// Strict is false for the Python agent's command line, which prints if there is no command.
	Strict bool
	Once   bool
	DryRun bool
}

// Mode returns what a cycle is to do under cfg.
func (r Request) Mode(cfg *config.Config) (agent.Mode, error) {
	switch {
	case r.DryRun && cfg.Print:
		return agent.Print, ErrTwoOutputs
	case r.DryRun:
		return agent.Preview, nil
	case cfg.Print, cfg.Command == "" && !r.Strict:
		return agent.Print, nil
	case cfg.Force:
		return agent.Force, nil
	}

	return agent.Apply, nil
}

// IsService reports whether the agent is to go on polling for ever.
func (r Request) IsService(mode agent.Mode, cfg *config.Config) bool {
	return mode == agent.Apply && !r.Once && !cfg.OneTime
}

// PurposeOf returns the Purpose of plans for mode.
func PurposeOf(mode agent.Mode) Purpose {
	if mode == agent.Print || mode == agent.Preview {
		return Preview
	}

	return Collect
}
