package cfntools

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/guest/machine"
)

// An owner is the instance that the cached metadata, and the keys that came with it, were given to. A snapshot
// has them all, and a cron job that would apply its original's updates.
type owner struct {
	Instance string `json:"instance"`
	// BootWritten is when cloud-init saved the boot metadata. It does so again for a snapshot that Heat boots.
	BootWritten int64 `json:"boot_written"`
	// Copy is the other instance that the disk was last seen as. It counts while cloud-init has no real id.
	Copy string `json:"copy,omitempty"`
}

func (t *Tools) ownerFile() string { return filepath.Join(t.store.CacheDir, "instance.json") }

// self returns this guest as an owner. Its Instance is "" if cloud-init has no real id for it.
func (t *Tools) self() owner {
	self := owner{Instance: machine.InstanceID(t.cfg.InstanceIDFile)}
	if boot, err := os.Stat(t.store.BootFile()); err == nil {
		self.BootWritten = boot.ModTime().Unix()
	}

	return self
}

// original returns the owner of the cache, and whether that is another instance.
func (t *Tools) original() (owner, bool) {
	var saved owner
	if !readJSON(t.ownerFile(), &saved) {
		return owner{}, false
	}
	saved.Copy = cmp.Or(t.self().Instance, saved.Copy)

	return saved, saved.Copy != "" && saved.Copy != saved.Instance
}

// checkOwner returns an error if what is on this disk was given to another instance.
func (t *Tools) checkOwner(ctx context.Context) error {
	original, isCopy := t.original()
	if !isCopy {
		return t.applier.CheckBoot(ctx)
	}

	return problem.New(problem.OtherInstance,
		"the metadata and keys on this disk were given to instance %s, and are refused: "+
			"this is instance %s, as if booted from a snapshot of it", original.Instance, original.Copy).
		WithFix("run cfn-init with this server's own keys; if it really has taken the other's place, delete %s",
			t.ownerFile())
}

// newest returns this instance's newest copy of the metadata, and its file.
func (t *Tools) newest(ctx context.Context, resource string) (jsondoc.Value, string, error) {
	original, isCopy := t.original()
	if isCopy && t.self().BootWritten > original.BootWritten {
		metadata, err := t.store.Read(t.store.BootFile())

		return metadata, t.store.BootFile(), err
	}

	if err := t.checkOwner(ctx); err != nil {
		return jsondoc.Value{}, "", err
	}

	return t.store.Newest(resource)
}

// save makes metadata the copy that was used last, unless the cache is another instance's.
func (t *Tools) save(resource string, metadata jsondoc.Value) error {
	if _, isCopy := t.original(); isCopy {
		return nil
	}

	return errors.Join(t.store.Save(resource, metadata), t.noteOwner())
}

// noteOwner records that the cache is this instance's, or else that the disk has been copied.
func (t *Tools) noteOwner() error {
	if original, isCopy := t.original(); isCopy {
		return writeJSON(t.ownerFile(), original)
	}

	self := t.self()
	if self.Instance == "" {
		return nil
	}

	return writeJSON(t.ownerFile(), self)
}

// takeOver ends a snapshot's refusals, once cfn-init has set it up with metadata of its own.
func (t *Tools) takeOver(resource string, metadata jsondoc.Value) error {
	if _, isCopy := t.original(); !isCopy {
		return nil
	}

	if err := t.store.Clear(); err != nil {
		return err
	}
	if err := os.Remove(t.ownerFile()); err != nil {
		return err
	}

	return t.save(resource, metadata)
}
