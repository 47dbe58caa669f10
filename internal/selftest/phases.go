package selftest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// renderScript takes the place of the built-in step, which would read this machine's boot metadata.
const renderScript = `#!/bin/sh
exec "$SELF" render --templates "$GUEST/templates" --output "$GUEST" --fallback-metadata "$GUEST/none"
`

// installPhases gives the guest a template and a phase script, unless no script can run in its folder.
func (f *fixture) installPhases() error {
	script := f.path("phases/configure.d/20-os-apply-config")

	err := errors.Join(os.MkdirAll(filepath.Dir(script), 0o700), os.Mkdir(f.path("templates"), 0o700))
	if err != nil {
		return err
	}

	err = errors.Join(f.write("templates/colour", "{{colour}}"), os.WriteFile(script, []byte(renderScript), 0o700))
	if err != nil {
		return err
	}

	// Hardened images mount /tmp with noexec.
	f.hasScript = unix.Access(script, unix.X_OK) == nil
	if !f.hasScript {
		return os.Remove(script)
	}

	return nil
}

func (f *fixture) checkRendered() error {
	if !f.hasScript {
		fmt.Fprintln(f.Out, "skip  a phase script, since none can run in the temporary folder (set TMPDIR)")

		return nil
	}

	if rendered := f.read("colour"); rendered != "green" {
		return fmt.Errorf("selftest failed: the template was rendered as %q", rendered)
	}
	fmt.Fprintln(f.Out, "ok    a phase script rendered a template from the os-apply-config deployment")

	return nil
}
