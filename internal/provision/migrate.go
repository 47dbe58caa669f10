package provision

import "strings"

// The first release of Install wrote one unit, and no checksum.
const (
	firstUnitHeader = "# `os-collect-config install` wrote this file, and replaces it while this line is here."
	firstUnitSum    = "3cbc3b62a27ea913df030629b50dc17fd964f84b92edd0460152afce84ce2e1e"
)

// isFirstUnit reports whether a unit is the one that the first release wrote, unedited.
func isFirstUnit(header, body string) bool {
	return header == firstUnitHeader && checksum(strings.ReplaceAll(body, localBinary, packagedBinary)) == firstUnitSum
}
