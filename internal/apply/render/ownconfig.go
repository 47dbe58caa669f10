package render

import (
	"bytes"
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// holdsCredentials reports whether name is a config file of the agent's, or the list of deployments. heat-agents'
// templates put the server's key into the first, and every input into the second.
func holdsCredentials(name string) bool {
	const deploymentList = "var/run/heat-config/heat-config"

	return name == config.MainFile || filepath.Dir(name) == filepath.Dir(config.KeptFile) || name == deploymentList
}

// keepTrust saves the trust settings of the agent's own config before rendered replaces that file. heat-agents'
// template would drop a CA that the old file names.
func keepTrust(opts Options, rendered []byte) error {
	mainPath := filepath.Join(opts.Output, config.MainFile)
	keptPath := filepath.Join(opts.Output, config.KeptFile)

	// An unreadable file counts as empty: the agent got no settings from it either.
	before, _ := textfile.Read(mainPath, maxTemplate)
	kept, _ := textfile.Read(keptPath, maxTemplate)

	// Comparing with what a rewrite alone would give spares the user's own edits to the file.
	needed := config.KeepTrust(kept, before, rendered)
	if bytes.Equal(needed, config.KeepTrust(kept, nil, nil)) {
		return nil
	}

	if needed == nil {
		opts.Log.Info("deleting " + keptPath + ", because " + mainPath + " now has its own trust settings")

		return durable.Remove(keptPath)
	}

	opts.Log.Warn("the template for " + mainPath + " leaves out its trust settings; they are now in " + keptPath)
	if err := os.MkdirAll(filepath.Dir(keptPath), ownFolderMode); err != nil {
		return err
	}

	return durable.Write(keptPath, needed, ownFileMode)
}

// A CA's URL may be signed, so the file is private.
const (
	ownFileMode   = 0o600
	ownFolderMode = 0o755
)
