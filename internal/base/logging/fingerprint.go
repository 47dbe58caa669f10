package logging

import (
	"hash/fnv"
	"strings"
	"unicode"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// Fingerprint decides whether a failure is a repeat, for the log and the console alike. It goes by the code and
// the fix, since a message may hold a time or a request id. Only an error with no code goes by its message.
// It returns 0 for nil.
func Fingerprint(err error) uint64 {
	if err == nil {
		return 0
	}

	code := problem.CodeOf(err)
	if code == problem.Other {
		return hashOf(err.Error())
	}

	return hashOf(string(code) + problem.FixOf(err))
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
