//go:build vm

// Package vm tests the agent in virtual machines beside the lab. Run it with `make vm`.
package vm

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
