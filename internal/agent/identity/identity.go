// Package identity tells what on a disk was given to another instance. A snapshot has all of its original's
// metadata and credentials, and would run its deployments, render its passwords and apply its updates.
//
// The agent and the cfn tools each record the instance that their data was given to. That is another instance
// if the guest's id has changed, unless the guest's user_data still carries that instance's boot metadata.
package identity

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/agent/fingerprint"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/guest/machine"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// maxGrants is how many generations of snapshots are remembered.
const maxGrants = 8

// A History is the instances that a disk has been, and what each was given.
type History struct {
	cfg   *config.Config
	store cache.Cache
	// id is the guest's real id, or "". instance is id, or else the last real one.
	id       string
	instance string
	record   cache.Instances
	cfnOwner cfnOwner

	// boot is the os-collect-config object in the boot metadata.
	boot jsondoc.Value
	// foreign are the grants of other instances, and ours has the fingerprints in the other grants.
	foreign []cache.Grant
	ours    []string
	// carried has the digests of the boot metadata in this instance's user_data, if the id has changed.
	carried []string

	// IsUncertain says that a file could not be read, so that another Compare may give another answer.
	IsUncertain bool
}

// Read returns the records, which are three small files. Only HasMoved and Instance are of use before Compare.
func Read(cfg *config.Config, store cache.Cache) History {
	h := History{cfg: cfg, store: store, id: machine.InstanceID(cfg.InstanceIDFile)}
	h.cfnOwner, _ = textfile.ReadJSON[cfnOwner](cfnOwnerFile(cfg), maxOwnerSize) // most guests have none

	h.record, _ = store.Instances() // whoever uses the cache reports that it cannot be read
	h.instance = cmp.Or(h.id, h.record.Latest)

	return h
}

// Instance returns the guest's id, or "". While cloud-init has no real id, the guest is what it last was.
func (h History) Instance() string { return h.instance }

// HasMoved reports whether the disk has been used under another id. It is false for nearly every guest.
func (h History) HasMoved() bool {
	isOthers := func(grant cache.Grant) bool { return grant.Instance != h.instance }

	return slices.ContainsFunc(h.record.Grants, isOthers) || h.cfnHasMoved()
}

// Compare sorts the records into this instance's and those of others. boot is the os-collect-config object in the
// boot metadata, and userData is read only if the disk has moved.
func (h History) Compare(boot jsondoc.Value, userData func() userdata.Reader) History {
	h.boot = boot
	if !h.HasMoved() {
		return h
	}

	// A boot on which the cloud did not answer has no user_data, and changes nothing.
	h.carried = h.record.Carried
	if h.id != "" {
		h.carried, h.IsUncertain = carriedBy(userData(), h.cfg)
	}

	for _, grant := range h.record.Grants {
		if grant.Instance == h.instance || slices.Contains(h.carried, grant.Boot) {
			h.ours = append(h.ours, grant.Fingerprints...)
		} else {
			h.foreign = append(h.foreign, grant)
		}
	}

	// The agent has no record of boot metadata without settings, or of a disk on which it has never run.
	digest := fingerprint.Digest(boot)
	isRecorded := slices.ContainsFunc(h.record.Grants, func(grant cache.Grant) bool { return grant.Boot == digest })
	isKnown := isRecorded || slices.Contains(h.carried, digest)
	if !isKnown && h.isCFNBootForeign() && slices.Contains(h.cfg.HeatLocal, cfnBootFile(h.cfg)) {
		grant := cache.Grant{Instance: h.cfnOwner.Instance, Boot: digest, Fingerprints: fingerprint.Settings(boot)}
		h.foreign = append(h.foreign, grant)
	}

	if !h.IsForeignBoot(boot) {
		h.ours = append(h.ours, fingerprint.Settings(boot)...)
	}

	return h
}

// carriedBy returns the digests of the boot metadata in user_data, and whether some of that could not be read.
func carriedBy(reader userdata.Reader, cfg *config.Config) (digests []string, isUncertain bool) {
	copies, skipped := reader.Read()
	skipped = slices.DeleteFunc(skipped, userdata.IsAboutVendorData)
	for _, metadata := range bootMetadataIn(copies) {
		digests = append(digests, fingerprint.Digest(metadata.Get(config.MetadataKey)))
	}
	if len(digests) > 0 {
		return digests, len(skipped) > 0
	}

	fetched := reader.Fetch(context.Background()) // each request has a time limit of its own
	for _, metadata := range bootMetadataIn(fetched.Copies) {
		confined, _ := cfg.Confine(metadata) // what is refused was never in use
		digests = append(digests, fingerprint.Digest(metadata.Get(config.MetadataKey)))
		digests = append(digests, fingerprint.Digest(confined.Get(config.MetadataKey)))
	}

	return digests, len(skipped) > 0 || fetched.Err != nil
}

func bootMetadataIn(copies []userdata.Copy) []jsondoc.Value {
	var found []jsondoc.Value
	for _, c := range copies {
		if metadata, err := jsondoc.Parse(textfile.Decode(c.InitData)); err == nil {
			found = append(found, metadata)
		}
	}

	return found
}

// HasForeign reports whether the disk has had another instance's boot metadata.
func (h History) HasForeign() bool { return len(h.foreign) > 0 }

// IsForeignBoot reports whether object is the settings in another instance's boot metadata.
func (h History) IsForeignBoot(object jsondoc.Value) bool {
	isSame := func(grant cache.Grant) bool { return grant.Boot == fingerprint.Digest(object) }

	return slices.ContainsFunc(h.foreign, isSame)
}

// IsForeignValue reports whether another instance was given the value that has this fingerprint.
func (h History) IsForeignValue(hash string) bool {
	hasValue := func(grant cache.Grant) bool { return slices.Contains(grant.Fingerprints, hash) }

	return slices.ContainsFunc(h.foreign, hasValue)
}

// ForeignCredentials names the transports for which cfg has another instance's credentials.
func (h History) ForeignCredentials(cfg *config.Config) []string {
	var names []string
	for _, kind := range catalog.Transports() {
		credential := fingerprint.Credential(kind, cfg)
		if h.IsForeignValue(credential) && !slices.Contains(h.ours, credential) {
			names = append(names, kind.Name)
		}
	}

	return names
}

// IsForeignSettings reports whether an os-collect-config object is another instance's, or has its credentials.
func (h History) IsForeignSettings(object jsondoc.Value) bool {
	if !h.HasForeign() || !object.IsSet() {
		return false
	}

	return h.IsForeignBoot(object) || len(h.ForeignCredentials(config.OfferedBy(object))) > 0
}

// Equal reports whether two histories have the same instance and the same foreign boot metadata.
func (h History) Equal(other History) bool {
	isSameGrant := func(a, b cache.Grant) bool { return a.Boot == b.Boot }

	return h.instance == other.instance && slices.EqualFunc(h.foreign, other.foreign, isSameGrant)
}

// Server returns source.Spec.Server. A copy must have one of its own even with no boot metadata, or
// it would be given its original's saved data.
func (h History) Server() string {
	if h.HasForeign() && (!h.boot.IsSet() || h.IsForeignBoot(h.boot)) {
		return "instance " + h.instance
	}

	return fingerprint.Digest(h.boot)
}

// Files returns those on which the History of a disk that has moved depends, apart from the id and user_data.
func (h History) Files() []string {
	return append([]string{h.store.InstancesFile(), cfnOwnerFile(h.cfg)}, h.cfg.HeatLocal...)
}

// CheckBoot returns an error if the boot metadata is another instance's.
func (h History) CheckBoot() error {
	if !h.IsForeignBoot(h.boot) {
		return nil
	}

	return h.Refuse("the boot metadata and its credentials")
}

// CheckFile returns an error if the file at path, which holds metadata, is another instance's.
func (h History) CheckFile(path string, metadata jsondoc.Value) error {
	if h.IsForeignSettings(metadata.Get(config.MetadataKey)) {
		return h.Refuse("the contents of " + path)
	}

	isCached := IsIn(h.cfg.CFNTools.CacheDir, path)
	isBoot := IsIn(h.cfg.CFNTools.DataDir, path) || path == filepath.Join(h.cfg.CloudDataDir(), bootName)
	if isCached || isBoot && h.isCFNBootForeign() {
		return h.CheckCFNCache()
	}

	return nil
}

// IsIn reports whether path names a file in dir.
func IsIn(dir, path string) bool {
	want, err := os.Stat(dir)
	if err != nil {
		return false
	}
	parent, err := os.Stat(filepath.Dir(path))

	return err == nil && os.SameFile(parent, want)
}

// Refuse returns the error which says that what, a plural, belongs to another instance. HasForeign must be true.
func (h History) Refuse(what string) error {
	original := h.foreign[len(h.foreign)-1].Instance

	var records []string
	if slices.ContainsFunc(h.record.Grants, func(grant cache.Grant) bool { return grant.Instance == original }) {
		records = append(records, h.store.InstancesFile())
	}
	if h.cfnOwner.Instance == original {
		records = append(records, cfnOwnerFile(h.cfg))
	}

	return refusal(what, original, cmp.Or(h.instance, h.cfnOwner.Copy)).
		WithFix("create this server through Heat, or give it settings of its own; "+
			"if it really has taken the other's place, delete %s", strings.Join(records, " and "))
}

func refusal(what, original, instance string) *problem.Error {
	return problem.New(problem.OtherInstance,
		"%s were given to instance %s, and are refused: this is instance %s, as if booted from a snapshot of it",
		what, original, instance)
}

// Record saves that the boot metadata, and live, which Heat has sent since, are this instance's.
// Boot metadata that is not on record is taken to be so, as it is after an upgrade.
func (h History) Record(ctx context.Context, live jsondoc.Value) error {
	if h.instance == "" || !h.boot.IsSet() && len(h.record.Grants) == 0 {
		return nil
	}

	record := h.record
	record.Latest = h.instance
	record.Carried = h.carried
	if h.boot.IsSet() && !h.IsForeignBoot(h.boot) {
		record.Grants = withGrant(record.Grants, cache.Grant{
			Instance:     h.instance,
			Boot:         fingerprint.Digest(h.boot),
			Fingerprints: slices.Concat(fingerprint.Settings(live), fingerprint.Settings(h.boot)),
		})
	}
	if reflect.DeepEqual(record, h.record) {
		return nil
	}

	return h.store.SaveInstances(ctx, record)
}

// withGrant returns grants with next, or with its fingerprints added to the grant of the same boot metadata.
// That grant keeps its first instance: just after the id has changed, the user_data may still be the old one's.
func withGrant(grants []cache.Grant, next cache.Grant) []cache.Grant {
	grants = slices.Clone(grants)

	at := slices.IndexFunc(grants, func(grant cache.Grant) bool { return grant.Boot == next.Boot })
	if at >= 0 {
		grants[at].Fingerprints = fingerprint.Remember(grants[at].Fingerprints, next.Fingerprints)

		return grants
	}

	grants = append(grants, next)

	return grants[max(len(grants)-maxGrants, 0):]
}
