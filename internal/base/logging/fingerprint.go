package logging

import (
	"hash/fnv"
	"slices"
	"strings"
	"unicode"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// Fingerprint decides whether a failure is a repeat in the log. One code has many causes, such as a dropped
// connection and a reply that is cut off, so the message counts too. It returns 0 for nil.
func Fingerprint(err error) uint64 {
	if err == nil {
		return 0
	}

	words := slices.DeleteFunc(strings.Fields(problem.Describe(err)), varies)

	return hashOf(string(problem.CodeOf(err)) + strings.Join(words, " "))
}

// consoleFingerprint goes by the code and the fix alone, since the console has room for few lines.
func consoleFingerprint(err error) uint64 {
	if err == nil {
		return 0
	}

	return hashOf(string(problem.CodeOf(err)) + problem.FixOf(err))
}

// varies reports whether word looks like a time or a request id, which would make each repeat look new.
func varies(word string) bool {
	return len(word) >= 16 && strings.ContainsFunc(word, unicode.IsDigit) && !strings.Contains(word, "/")
}

// hashOf leaves out long numbers: the name of a temporary file would make each repeat look new.
func hashOf(message string) uint64 {
	const longNumber = 8

	hash := fnv.New64a()
	for message != "" {
		digits := len(message) - len(strings.TrimLeftFunc(message, unicode.IsDigit))
		length := max(digits, 1)
		if digits < longNumber {
			hash.Write([]byte(message[:length]))
		}
		message = message[length:]
	}

	return hash.Sum64()
}
