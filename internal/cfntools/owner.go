package cfntools

import (
	"cmp"
	"context"
	"errors"

	"github.com/oscollectconfig/os-collect-config/internal/agent/identity"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/guest/machine"
)

// A server that boots from a snapshot inherits the original's cached metadata and keys, and a cron job that would
// apply the original's updates. This file keeps the tools from using what was inherited.

// cloudInitID returns "" if cloud-init has no real id for the guest.
func (t *Tools) cloudInitID() string { return machine.InstanceID(t.cfg.InstanceIDFile) }

func (t *Tools) history() identity.History {
	return t.InstanceHistory(context.Background(), t.cfg) // a request for user_data has a time limit of its own
}

// checkOwner returns an error if what is on this disk was given to another instance.
func (t *Tools) checkOwner(ctx context.Context) error {
	history := t.InstanceHistory(ctx, t.cfg)

	return cmp.Or(history.CheckCFNCache(), history.CheckBoot())
}

// newest returns this instance's newest copy of the metadata, and its file.
func (t *Tools) newest(ctx context.Context, resource string) (jsondoc.Value, string, error) {
	history := t.InstanceHistory(ctx, t.cfg)
	if history.IsCFNCacheForeign() && history.HasNewBoot() {
		metadata, err := t.store.Read(t.store.BootFile())

		return metadata, t.store.BootFile(), cmp.Or(history.CheckBoot(), err)
	}

	if err := cmp.Or(history.CheckCFNCache(), history.CheckBoot()); err != nil {
		return jsondoc.Value{}, "", err
	}

	metadata, path, err := t.store.Newest(resource)

	return metadata, path, cmp.Or(err, history.CheckFile(path, metadata))
}

// save makes metadata the copy that was used last, unless the cache is another instance's.
func (t *Tools) save(resource string, metadata jsondoc.Value) error {
	t.CloseKeyFiles(t.cfg) // the agent need not be running

	history := t.history()
	if history.IsCFNCacheForeign() {
		return nil
	}

	return errors.Join(t.store.Save(resource, metadata), history.RecordCFNCache())
}

// recordOwner records that the cache is this instance's, or else that the disk has been copied.
func (t *Tools) recordOwner() error { return t.history().RecordCFNCache() }

// replaceInheritedCache replaces an inherited cache, once cfn-init has applied this instance's own metadata.
func (t *Tools) replaceInheritedCache(resource string, metadata jsondoc.Value) error {
	history := t.history()
	if err := t.store.Clear(); err != nil {
		return err
	}
	if err := history.ForgetCFNOwner(); err != nil {
		return err
	}

	return t.save(resource, metadata)
}
