package durable

import (
	"path/filepath"
	"strings"
)

// isOlderTemporary reports whether name is a temporary file of an earlier release: ".", the name of one of our
// files, and a random number.
func isOlderTemporary(name string) bool {
	const minDigits = 10

	final := strings.TrimRight(name, "0123456789")
	if !strings.HasPrefix(final, ".") || len(name)-len(final) < minDigits {
		return false
	}

	switch filepath.Ext(final) {
	case ".json", ".orig", ".last", ".pem":
		return true
	}

	return false
}
