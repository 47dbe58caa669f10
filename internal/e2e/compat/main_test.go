//go:build compat

// Package compat compares the built binary with the Python programs. Run it with `make e2e`.
package compat

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
