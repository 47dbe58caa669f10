package plan

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/agent/identity"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/logging"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/stamp"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
)

// readHistory divides the credentials on the disk into this instance's and other instances'.
func (p *Planner) readHistory() identity.History {
	cfg := p.settings.Config
	userData := func() userdata.Reader { return p.userDataOf(cfg) }

	return identity.Read(cfg, p.CacheOf(cfg)).Compare(p.bootObject(), userData)
}

// recordInstance remembers that the boot metadata, and all that Heat has sent since, is this instance's.
func (p *Planner) recordInstance() {
	if p.isReadOnly() {
		return
	}

	ctx, cancel := context.WithTimeout(context.Background(), saveLimit)
	defer cancel()

	if err := p.history.Record(ctx, p.saved.Live); err != nil {
		logging.WarnOnce(p.Log, "a snapshot of this guest could not be told from it: "+problem.Describe(err))
		p.history.IsUncertain = true
	}
}

// Review implements agent.Planner. While the instance id is unchanged, it costs one stat.
func (p *Planner) Review(ctx context.Context) (agent.Plan, bool) {
	if p.reviewed.Current() {
		return agent.Plan{}, false
	}

	began := time.Now()
	before := p.history
	offered := maps.Clone(p.offered)

	// cloud-init writes the id first, then user_data, and then the boot metadata.
	var probes probes
	if before.HasMoved() || identity.Read(p.cfg, p.CacheOf(p.cfg)).Instance() != before.Instance() {
		probes = p.readBootData(ctx)
		p.history = p.readHistory()
	}

	isSame := p.history.Equal(before) && maps.EqualFunc(offered, p.offered, jsondoc.Equal)

	var plan agent.Plan
	if !isSame {
		plan = p.makePlan(probes)
	} else if before.IsUncertain {
		p.history = p.readHistory()
		p.recordInstance()
	}

	p.reviewed = stamp.Stamp{}
	if !p.history.IsUncertain {
		p.reviewed = stamp.Take(began, p.watched())
	}

	return plan, !isSame
}

// watched returns the files that decide whose the boot metadata is.
func (p *Planner) watched() []string {
	paths := []string{p.cfg.InstanceIDFile}
	if !p.history.HasMoved() {
		return paths
	}

	return slices.Concat(paths, p.history.Files(), p.wiring.userData().Watched())
}
