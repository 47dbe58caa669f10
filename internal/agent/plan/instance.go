package plan

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/guest/machine"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
)

// maxGrants is how many generations of snapshots are remembered.
const maxGrants = 8

// lookAtInstance sorts the boot metadata that this disk has had into this instance's and that of others.
func (p *Planner) lookAtInstance() heritage {
	cfg := p.settings.Config
	store := p.CacheOf(cfg)

	h := heritage{file: store.InstancesFile(), boot: digestOf(p.bootObject())}
	h.record, _ = store.Instances() // polls report a cache that cannot be read
	h.instance = instanceOf(cfg, h.record)
	if !h.hasMoved() {
		return h
	}

	// An instance can be given a new id and stay the same server, as long as it has the same user_data.
	// A boot on which the cloud did not answer has none, and changes nothing.
	h.carried = h.record.Carried
	if machine.InstanceID(cfg.InstanceIDFile) != "" {
		h.carried, h.isUncertain = p.carried()
	}

	own := marksOf(p.bootObject())
	var ours []string
	for _, grant := range h.record.Grants {
		if grant.Instance == h.instance || slices.Contains(h.carried, grant.Boot) {
			ours = append(ours, grant.Marks...)
		} else {
			h.foreign = append(h.foreign, grant)
		}
	}

	if !h.isForeign(h.boot) {
		ours = append(ours, own...)
	}
	h.ours = ours

	return h
}

// instanceOf returns the guest's id. While cloud-init has no real one, the guest is what it last was.
func instanceOf(cfg *config.Config, record cache.Instances) string {
	if id := machine.InstanceID(cfg.InstanceIDFile); id != "" {
		return id
	}

	return record.Latest
}

// carried returns the digests of the boot metadata in the present user_data, and whether some of that
// could not be read.
func (p *Planner) carried() (digests []string, isUncertain bool) {
	cfg := p.settings.Config
	reader := p.Wire(cfg).userData()

	copies, skipped := reader.Read()
	skipped = slices.DeleteFunc(skipped, userdata.IsAboutVendorData)
	for _, metadata := range bootMetadataIn(copies) {
		digests = append(digests, digestOf(metadata.Get(config.MetadataKey)))
	}
	if len(digests) > 0 {
		return digests, len(skipped) > 0
	}

	fetched := reader.Fetch(context.Background()) // each request has a time limit of its own
	for _, metadata := range bootMetadataIn(fetched.Copies) {
		confined, _ := cfg.Confine(metadata) // what is refused was never in use
		digests = append(digests, digestOf(metadata.Get(config.MetadataKey)))
		digests = append(digests, digestOf(confined.Get(config.MetadataKey)))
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

// recordGrant remembers that the boot metadata, and all that Heat has sent since, is this instance's.
// Boot metadata that is not on record is taken to be so, as it is after an upgrade.
func (p *Planner) recordGrant() {
	h := p.heritage
	hasNothingToRecord := h.instance == "" || h.boot == "" && len(h.record.Grants) == 0
	if p.isReadOnly() || hasNothingToRecord {
		return
	}

	record := h.record
	record.Latest = h.instance
	record.Carried = h.carried
	if h.boot != "" && !h.isForeign(h.boot) {
		marks := slices.Concat(marksOf(p.heard.Live), marksOf(p.bootObject()))
		record.Grants = withGrant(record.Grants, cache.Grant{Instance: h.instance, Boot: h.boot, Marks: marks})
	}
	if reflect.DeepEqual(record, h.record) {
		return
	}

	ctx, cancel := context.WithTimeout(context.Background(), saveLimit)
	defer cancel()

	if err := p.CacheOf(p.settings.Config).SaveInstances(ctx, record); err != nil {
		logging.WarnOnce(p.Log, "a snapshot of this guest could not be told from it: "+problem.Describe(err))
		p.heritage.isUncertain = true
	}
}

// withGrant returns grants with next, or with its marks added to the grant of the same boot metadata.
// That keeps its first instance: just after the id has changed, the user_data may still be the old one's.
func withGrant(grants []cache.Grant, next cache.Grant) []cache.Grant {
	grants = slices.Clone(grants)

	at := slices.IndexFunc(grants, func(grant cache.Grant) bool { return grant.Boot == next.Boot })
	if at >= 0 {
		grants[at].Marks = remember(grants[at].Marks, next.Marks)

		return grants
	}

	grants = append(grants, next)

	return grants[max(len(grants)-maxGrants, 0):]
}

// Review implements agent.Planner. In a guest that is what it was, it costs one stat.
func (p *Planner) Review(ctx context.Context) (agent.Plan, bool) {
	if p.reviewed.Current() {
		return agent.Plan{}, false
	}

	began := time.Now()
	before := p.heritage
	offered := maps.Clone(p.offered)

	// cloud-init writes the id first, then user_data, and then the boot metadata.
	var probes probes
	if before.hasMoved() || instanceOf(p.cfg, before.record) != before.instance {
		probes = p.readBootData(ctx)
		p.heritage = p.lookAtInstance()
	}

	isSame := p.heritage.isSameAs(before) && maps.EqualFunc(offered, p.offered, jsondoc.Equal)

	var plan agent.Plan
	if !isSame {
		plan = p.makePlan(probes)
	} else if before.isUncertain {
		p.heritage = p.lookAtInstance()
		p.recordGrant()
	}

	p.reviewed = stamp.Stamp{}
	if !p.heritage.isUncertain {
		p.reviewed = stamp.Take(began, p.watched())
	}

	return plan, !isSame
}

// watched returns the files on which it depends whose the boot metadata is.
func (p *Planner) watched() []string {
	paths := []string{p.cfg.InstanceIDFile}
	if !p.heritage.hasMoved() {
		return paths
	}

	return slices.Concat(paths, []string{p.heritage.file}, p.cfg.HeatLocal, p.wiring.userData().Watched())
}
