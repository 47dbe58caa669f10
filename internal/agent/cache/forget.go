package cache

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
)

// claims list the cache files with deployments' inputs that this agent created, and so may delete. Files of the
// Python agent or of an earlier release have no claim, and are left alone.
type claims struct {
	Format int `json:"format"`
	// Originals name the sources whose .orig is ours.
	Originals []string `json:"originals"`
	// Configs are the documents that are one deployment's config, by name. All three files are ours.
	Configs map[string]claim `json:"configs"`
}

// A claim names the deployment whose config is in a document's .orig.
type claim struct {
	Source string `json:"source"`
	ID     string `json:"id"`
}

// Claim records which of the files that Write is about to make will hold deployments' inputs. The
// caller holds the lock.
func (c Cache) Claim(inv Inventory) error {
	ours, err := c.readClaims()
	if err != nil {
		return err
	}

	for name := range inv.lists {
		if !inv.listing[name] || !isMissing(c.Path(name)+origSuffix) {
			continue
		}

		inv.firstSeen[name] = true
		if !slices.Contains(ours.Originals, name) {
			ours.Originals = append(ours.Originals, name)
		}
	}

	// Heat may have moved the server to another transport, which then says when a deployment is gone.
	for name, first := range ours.Configs {
		ours.Configs[name] = claim{Source: cmp.Or(inv.listedBy[first.ID], first.Source), ID: first.ID}
	}

	for name, id := range inv.configs {
		if path := c.Path(name); isMissing(path) && isMissing(path+origSuffix) {
			ours.Configs[name] = claim{Source: inv.listedBy[id], ID: id}
		}
	}

	return c.writeClaims(ours)
}

// Forget takes the inputs of deployments that are gone off the disk. It comes after the command, and
// the caller holds the lock. The .last files are touched only if Commit has been called, since a
// command that must run again may still compare with them.
//
// It must not hold up a deployment, so what it cannot do is logged, and left for the next run.
func (c Cache) Forget(inv Inventory, committed bool) {
	if err := c.forget(inv, committed); err != nil {
		logging.WarnOnce(c.Log, "cannot remove the inputs of old deployments from the cache: "+err.Error())
	}
}

func (c Cache) forget(inv Inventory, committed bool) error {
	ours, err := c.readClaims()
	if err != nil {
		return err
	}

	// Only the first error is returned, but the other files are still removed.
	var faults []error
	for _, name := range ours.Originals {
		faults = append(faults, c.trimOriginal(inv, name))
	}

	for name, first := range ours.Configs {
		if inv.isGone(first.Source, first.ID) {
			faults = append(faults, c.forgetConfig(inv, ours, name, committed))
		}
	}

	if committed && c.backupHasOldInputs(inv) {
		faults = append(faults, c.backUp())
	}

	// The claims are updated after the files are removed, so that a crash leaves no file unclaimed.
	faults = append(faults, c.writeClaims(ours))

	return cmp.Or(faults...)
}

// trimOriginal takes the deployments that are gone out of the first document that a source gave.
func (c Cache) trimOriginal(inv Inventory, name string) error {
	if inv.firstSeen[name] {
		return nil
	}

	path := c.Path(name) + origSuffix
	first, _ := ReadDocument(path) // one that is missing or damaged lists nothing

	rest, hadGone := inv.withoutGone(name, first)
	if !hadGone {
		return nil
	}

	return c.replaceWithBackup(path, rest.WriteIndented)
}

// forgetConfig deals with a document whose first config is gone, and brings its claim up to date.
func (c Cache) forgetConfig(inv Inventory, ours claims, name string, committed bool) error {
	path := c.Path(name)

	// It has been replaced. Its .orig must stay, or the next comparison would find a change.
	if successor, inUse := inv.documents[name]; inUse {
		if err := c.replaceWithBackup(path+origSuffix, indented(successor)); err != nil {
			return err
		}

		id := inv.configs[name]
		ours.Configs[name] = claim{Source: inv.listedBy[id], ID: id}
		if id == "" {
			delete(ours.Configs, name)
		}

		return nil
	}

	if err := cmp.Or(c.removeWithBackup(path), c.removeWithBackup(path+origSuffix)); err != nil {
		return err
	}

	if !committed && !isMissing(path+lastSuffix) {
		return nil
	}

	if err := c.removeWithBackup(path + lastSuffix); err != nil {
		return err
	}
	delete(ours.Configs, name)

	return nil
}

// backupHasOldInputs reports whether the .last files in the backup, which are those from before the
// command, have a config that has been replaced or a deployment that is gone.
func (c Cache) backupHasOldInputs(inv Inventory) bool {
	for name := range inv.configs {
		last := c.Path(name) + lastSuffix
		if c.hasBackup(last) && !indented(inv.documents[name]).AreIn(c.backupOf(last)) {
			return true
		}
	}

	for name := range inv.lists {
		previous, _ := ReadDocument(c.backupOf(c.Path(name) + lastSuffix)) // as in trimOriginal
		if _, hadGone := inv.withoutGone(name, previous); hadGone {
			return true
		}
	}

	return false
}

// isMissing reports whether path is known not to exist.
func isMissing(path string) bool {
	found, err := durable.Exists(path)

	return err == nil && !found
}

// readClaims returns none if the record is damaged: the files are then left alone.
func (c Cache) readClaims() (claims, error) {
	state, err := c.readState(claimsFile)
	if err != nil {
		return claims{}, err
	}

	ours := jsondoc.Decode[claims](state)
	if ours.Configs == nil {
		ours.Configs = map[string]claim{}
	}

	return ours, nil
}

// writeClaims writes nothing if they are the same, and leaves no file where there are none.
func (c Cache) writeClaims(ours claims) error {
	path := c.state(claimsFile)
	if len(ours.Originals) == 0 && len(ours.Configs) == 0 {
		return c.unusable(durable.Remove(path))
	}

	ours.Format = format
	data, err := json.Marshal(ours)
	if err != nil {
		return err
	}

	return c.unusable(durable.Update(path, data, fileMode))
}
