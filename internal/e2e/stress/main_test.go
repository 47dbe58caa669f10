//go:build stress

// Package stress tests the built binary under crashes, faults and large inputs. Run it with `make stress`.
package stress

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }
