package userdata

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestTrimRunKeepsWholeGroups(t *testing.T) {
	for run, want := range map[string]string{
		"AAAA\n  BBBB":   "AAAABBBB",
		"AAAA\nD=1":      "AAAA",
		"AAAA\nE":        "AAAA",
		"AAAABBBB\nEOF":  "AAAABBBB",
		"AAAABB==\nDONE": "AAAABB",
	} {
		testkit.Equal(t, run, string(trimRun([]byte(run))), want)
	}
}
