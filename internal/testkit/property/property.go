// Package property runs property tests with a fixed seed, so that a run can be repeated.
package property

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// Check is rapid.Check. To explore further, give -rapid.seed or -rapid.checks.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	seed := flag.Lookup("rapid.seed").Value
	if seed.String() == "0" {
		if err := seed.Set("1"); err != nil {
			t.Fatal(err)
		}
	}

	rapid.Check(t, holds)
}
