//go:build bench

package e2e

import (
	"fmt"
	"slices"
	"testing"
)

func BenchmarkLargeInputs(b *testing.B) {
	for _, input := range largeInputs() {
		m := &meter{}
		input.work(b, m)

		fmt.Printf("%-32s peak %5.1f MiB (target %d); runs: %.1f\n",
			input.name, slices.Max(m.peaks), input.target, m.peaks)
	}
}
