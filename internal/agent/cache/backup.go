package cache

import (
	"cmp"
	"os"
	"path/filepath"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
)

// backUp copies the cache's own files, and touches nothing else in the backup folder.
func (c Cache) backUp() error {
	if err := os.MkdirAll(c.BackupDir, dirMode); err != nil {
		return err
	}
	durable.Sweep(c.BackupDir)

	entries, err := os.ReadDir(c.Dir)
	if err != nil {
		return err
	}

	var batch durable.Batch
	for _, entry := range entries {
		if !entry.Type().IsRegular() || !IsDocumentFile(entry.Name()) {
			continue
		}

		path := filepath.Join(c.Dir, entry.Name())
		if err := batch.Update(c.backupOf(path), durable.CopyOf(path), fileMode); err != nil {
			return err
		}
	}

	return batch.Sync()
}

// backupOf returns where the copy of one of the cache's files goes.
func (c Cache) backupOf(path string) string { return filepath.Join(c.BackupDir, filepath.Base(path)) }

// hasBackup reports whether one of the cache's files has a copy.
func (c Cache) hasBackup(path string) bool {
	if c.BackupDir == "" {
		return false
	}

	found, _ := durable.Exists(c.backupOf(path)) // a folder that cannot be searched was never written to

	return found
}

// replaceWithBackup writes one of the cache's files, and its copy if it has one. The copy comes first,
// so that after a crash the file itself still shows that there is work to do.
func (c Cache) replaceWithBackup(path string, contents durable.Contents) error {
	var inBackup error
	if c.hasBackup(path) {
		inBackup = contents.Update(c.backupOf(path), fileMode)
	}

	return cmp.Or(inBackup, contents.Update(path, fileMode))
}

// removeWithBackup removes one of the cache's files, and its copy.
func (c Cache) removeWithBackup(path string) error {
	var inBackup error
	if c.hasBackup(path) {
		inBackup = durable.Remove(c.backupOf(path))
	}

	return cmp.Or(inBackup, durable.Remove(path))
}
