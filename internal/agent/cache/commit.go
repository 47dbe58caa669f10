package cache

import (
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// indented returns what a document's file holds.
func indented(value jsondoc.Value) durable.Contents { return value.WriteIndented }

// Repair rewrites the files that Compare found damaged. The caller holds the lock.
func (c Cache) Repair(ch Changes) error {
	for _, doc := range ch.damaged {
		if err := indented(doc.Value).Write(c.Path(doc.Name), fileMode); err != nil {
			return c.unusable(err)
		}
	}

	return nil
}

// Begin readies the cache for the command. The caller holds the lock.
func (c Cache) Begin(docs []source.Document) error {
	if err := c.writeState(pendingFile); err != nil {
		return err
	}

	if err := c.Write(docs); err != nil {
		return err
	}

	// Nothing is restored from the backup, so its failure must not stop a deployment.
	if err := c.backUp(); err != nil {
		logging.WarnOnce(c.Log, "cannot refresh the backup of the cache: "+err.Error())
	}

	return nil
}

// Write writes the documents and their list, without marking them as applied. The caller holds the lock.
func (c Cache) Write(docs []source.Document) error {
	var batch durable.Batch
	var paths []jsondoc.Value
	for _, doc := range docs {
		path := c.Path(doc.Name)
		paths = append(paths, jsondoc.NewString(path))

		if err := writeDocument(&batch, path, indented(doc.Value)); err != nil {
			return c.unusable(err)
		}
	}

	list := jsondoc.NewArray(paths...).Line()
	if err := batch.Update(c.Path(source.ListName), durable.Bytes([]byte(list)), fileMode); err != nil {
		return c.unusable(err)
	}

	return c.unusable(batch.Sync())
}

// writeDocument writes a document's file, and its .orig if there is none.
func writeDocument(batch *durable.Batch, path string, text durable.Contents) error {
	hasOrig, err := durable.Exists(path + origSuffix)
	if err != nil {
		return err
	}

	if !hasOrig {
		if err := batch.Write(path+origSuffix, text, fileMode); err != nil {
			return err
		}
	}

	return batch.Update(path, text, fileMode)
}

// Commit records that the command succeeded with docs. The caller holds the lock.
func (c Cache) Commit(docs []source.Document, ch Changes) error {
	changed := map[string]bool{}
	for _, name := range ch.Documents {
		changed[name] = true
	}

	var batch durable.Batch
	for _, doc := range docs {
		if !changed[doc.Name] {
			continue
		}

		if err := batch.Write(c.Path(doc.Name)+lastSuffix, indented(doc.Value), fileMode); err != nil {
			return c.unusable(err)
		}
	}

	return c.unusable(batch.Sync())
}

// Finish removes the pending marker that Begin wrote. The caller holds the lock.
func (c Cache) Finish() error { return c.unusable(durable.Remove(c.state(pendingFile))) }

// Unfinished reports whether a run of the command began and has not finished.
func (c Cache) Unfinished() bool {
	pending, _ := durable.Exists(c.state(pendingFile)) // Compare reports a cache that cannot be read

	return pending
}
