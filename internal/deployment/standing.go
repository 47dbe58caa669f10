package deployment

import "cmp"

// A Standing says whether Heat wants a deployment's result.
//
// A signal by CFN or by Heat's API names the resource and not the config, and Heat takes the first
// that comes. So the result of any config but the current one would settle the wrong deployment.
type Standing int

const (
	// Withdrawn is not listed, and neither is a successor.
	Withdrawn Standing = iota
	// Current may run and be signalled.
	Current
	// Replaced has a newer config listed for its resource.
	Replaced
	// Tied is one of several for a resource, with no telling which is the newest.
	Tied
)

// Sightings numbers the listed deployments, by id, in the order that they were first seen. Those
// that were first seen together have the same number. It settles a tie in creation_time, which Heat
// gives in whole seconds.
type Sightings map[string]int

// Observe returns the sightings once list has been seen. It forgets what list lacks, so that a
// config which a rollback brings back counts as the newest. wasSeen tells those that were listed before now, even if
// s does not have them.
func (s Sightings) Observe(list []Deployment, wasSeen func(Deployment) bool) Sightings {
	next := 1
	for _, number := range s {
		next = max(next, number+1)
	}

	observed := make(Sightings, len(list))
	for _, d := range list {
		switch {
		case !d.competes():
		case wasSeen(d):
			observed[d.ID] = cmp.Or(s[d.ID], next)
		default:
			observed[d.ID] = next + 1
		}
	}

	return observed
}

// A Ranking gives the standing of deployments against one list.
type Ranking struct {
	sightings Sightings
	listed    map[string]bool
	// newest holds the newest deployment of each resource, or all that tie for it.
	newest map[string][]*Deployment
	// deletes holds the DELETE configs, by resource.
	deletes map[string][]Deployment
}

// Rank judges list. sightings may be nil, and every tie is then left open.
func Rank(list []Deployment, sightings Sightings) Ranking {
	r := Ranking{
		sightings: sightings,
		listed:    make(map[string]bool, len(list)),
		newest:    make(map[string][]*Deployment, len(list)),
		deletes:   map[string][]Deployment{},
	}
	for _, d := range list {
		if d.resource != "" && d.IsDelete() {
			r.deletes[d.resource] = append(r.deletes[d.resource], d)
		}
	}

	for i, d := range list {
		repeated := r.listed[d.ID]
		r.listed[d.ID] = true
		if _, isDeleted := r.deleteOf(d); repeated || isDeleted || !d.competes() {
			continue
		}

		leaders := r.newest[d.resource]
		switch {
		case len(leaders) == 0 || r.compare(d, *leaders[0]) > 0:
			r.newest[d.resource] = []*Deployment{&list[i]}
		case r.compare(d, *leaders[0]) == 0:
			r.newest[d.resource] = append(leaders, &list[i])
		}
	}

	return r
}

// compare is positive if a is newer than b.
func (r Ranking) compare(a, b Deployment) int {
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(r.sightings[a.ID], r.sightings[b.ID]))
}

// Lists reports whether the list has the config called id, in whatever standing.
func (r Ranking) Lists(id string) bool { return r.listed[id] }

// deleteOf returns the DELETE config that has taken d's place in the same resource.
func (r Ranking) deleteOf(d Deployment) (Deployment, bool) {
	for _, other := range r.deletes[d.resource] {
		if d.competes() && d.address != "" && other.address == d.address && !other.Created.Before(d.Created) {
			return other, true
		}
	}

	return Deployment{}, false
}

// Successor returns the config that has replaced d. For a DELETE, it is the config of the resource that has taken
// over d's name.
func (r Ranking) Successor(d Deployment) (Deployment, bool) {
	if successor, isDeleted := r.deleteOf(d); isDeleted {
		return successor, true
	}

	for _, leader := range r.newest[d.resource] {
		if leader.ID != d.ID {
			return *leader, true
		}
	}

	// The resource that has taken over the name may itself be on its way out.
	for _, other := range r.deletes[d.resource] {
		if d.IsDelete() && other.Created.After(d.Created) {
			return other, true
		}
	}

	return Deployment{}, false
}

// Standing returns that of d, which need not be in the list.
func (r Ranking) Standing(d Deployment) Standing {
	if _, isDeleted := r.deleteOf(d); isDeleted {
		return Replaced
	}

	var leaders []*Deployment
	if d.competes() {
		leaders = r.newest[d.resource]
	}

	if !r.listed[d.ID] {
		if len(leaders) > 0 && !leaders[0].Created.Before(d.Created) {
			return Replaced
		}

		return Withdrawn
	}

	switch {
	case len(leaders) == 0:
		return Current
	case r.compare(d, *leaders[0]) < 0:
		return Replaced
	case len(leaders) > 1:
		return Tied
	}

	return Current
}
