//go:build bench

package bench

import (
	"fmt"
	"slices"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
)

func BenchmarkLargeInputs(b *testing.B) {
	for _, input := range harness.LargeInputs() {
		m := &harness.Meter{}
		input.Work(b, m)

		fmt.Printf("%-32s peak %5.1f MiB; runs: %.1f\n", input.Name, slices.Max(m.Peaks), m.Peaks)
	}
}
