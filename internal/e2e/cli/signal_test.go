package cli

import (
	"fmt"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAnEmptyExitCodeSignalsAFailure(t *testing.T) {
	s := newSite(t)

	s.Run(0, "signal", "--exit-code", "", s.heat.URL+"/v1/signal/wait?Signature=presigned")

	testkit.Contains(t, fmt.Sprint(s.heat.Signals()), "FAILURE", "Exit code is empty")
}
