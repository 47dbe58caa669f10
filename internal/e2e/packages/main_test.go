//go:build packages

// Package packages tests the packages, and cfn-init, in Debian roots. Run it with `make e2e`.
package packages

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
