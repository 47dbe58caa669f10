//go:build lab

// Package lab tests the built binary and packages against real OpenStack. Run it with `make e2e`.
package lab

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
