// Command os-collect-config is the agent in an OpenStack guest that polls Heat for metadata and applies it.
package main

import (
	"os"

	"github.com/oscollectconfig/os-collect-config/internal/cli/entry"
)

// The linker sets these; see the Makefile.
var version, commit string

func main() { os.Exit(entry.Main(version, commit)) }
