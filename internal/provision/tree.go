package provision

import (
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// maxText is more than any unit or config of ours.
const maxText = 1 << 20

// A tree is a file system that is being changed. Names are paths as the booted system sees them, and never resolve
// outside root.
type tree struct {
	root    textfile.Root
	say     func(line string)
	changed bool
}

// entry returns where name itself is on this machine, even if it is a link.
func (t *tree) entry(name string) string {
	return filepath.Join(t.root.Resolve(path.Dir(name)), path.Base(name))
}

// has reports whether name leads to something.
func (t *tree) has(name string) bool {
	_, err := t.root.Stat(name)

	return err == nil
}

// linkTarget returns "" for what is no link.
func (t *tree) linkTarget(name string) string {
	target, _ := os.Readlink(t.entry(name))

	return target
}

// read returns "" for what is no readable file.
func (t *tree) read(name string) string {
	data, _ := textfile.Read(t.root.Resolve(name), maxText)

	return string(data)
}

func (t *tree) isScript(name string) bool {
	file, err := textfile.Open(t.root.Resolve(name))
	if err != nil {
		return false
	}
	defer file.Close()

	start := make([]byte, 2)
	_, err = io.ReadFull(file, start)

	return err == nil && string(start) == "#!"
}

// makeFolder makes name and its parents, open to all whatever the umask. Those that exist keep their modes.
func (t *tree) makeFolder(name string) error { return makeFolder(t.root.Resolve(name)) }

func makeFolder(dir string) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}

	parent := filepath.Dir(dir)
	if parent != dir {
		if err := makeFolder(parent); err != nil {
			return err
		}
	}

	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if err := os.Chmod(dir, 0o755); err != nil {
		return err
	}

	return durable.SyncDir(parent)
}

// write replaces name in one step, so a program that is running from it goes on undisturbed.
func (t *tree) write(name string, contents durable.Contents, mode fs.FileMode) error {
	if info, err := t.root.Stat(name); err == nil && info.Mode() == mode && contents.AreIn(t.root.Resolve(name)) {
		return nil
	}

	if err := t.makeFolder(path.Dir(name)); err != nil {
		return err
	}
	if err := contents.Write(t.entry(name), mode); err != nil {
		return err
	}

	t.changed = true
	t.say("wrote " + name)

	return nil
}

// link makes name a link to target, unless it leads to something already.
func (t *tree) link(name, target string) error {
	if t.linkTarget(name) == target {
		return nil
	}
	if t.has(name) {
		t.say("kept " + name)

		return nil
	}

	if err := t.makeFolder(path.Dir(name)); err != nil {
		return err
	}
	if err := durable.Symlink(target, t.entry(name)); err != nil {
		return err
	}

	t.changed = true
	t.say("linked " + name + " -> " + target)

	return nil
}
