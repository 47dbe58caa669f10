//go:build bench

// Package bench measures the built binary beside the Python agent. Run it with `make bench`.
package bench

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
