package deploy

import (
	"errors"
	"fmt"
	"log/slog"
	"sync"

	"github.com/oscollectconfig/os-collect-config/internal/apply/listing"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// errObsolete says that Heat does not want a deployment now. Its files stay, since a rollback may
// bring it back.
var errObsolete = errors.New("Heat no longer waits for it") //nolint:staticcheck // Heat is a name

// A judge says whether a deployment is current by the newest list. It is safe for concurrent use.
type judge struct {
	metadata Metadata
	store    *store
	log      *slog.Logger

	mu      sync.Mutex
	judged  []deployment.Deployment
	ranking deployment.Ranking
}

// look returns the ranking of the newest list, and whether that list is stale.
func (j *judge) look() (ranking deployment.Ranking, stale bool) {
	// Lists must be observed in the order that they came, so the lock covers the asking too.
	j.mu.Lock()
	defer j.mu.Unlock()

	newest, stale := j.metadata.Newest()
	j.rank(newest)

	return j.ranking, stale
}

// observe notes that list has been seen.
func (j *judge) observe(list listing.Listing) {
	j.mu.Lock()
	defer j.mu.Unlock()

	j.rank(list)
}

func (j *judge) rank(list listing.Listing) {
	if isSameSlice(list.Deployments, j.judged) {
		return
	}
	j.judged = list.Deployments

	ranking, changed := j.store.rank(list.Deployments)
	j.ranking = ranking
	if !changed {
		return
	}

	if err := j.store.changeLedger(func(*ledger) {}); err != nil {
		j.log.Warn("the order in which deployments appeared is not kept: " + problem.Describe(err))
	}
}

// isSameSlice saves ranking one list again before each of its deployments.
func isSameSlice(a, b []deployment.Deployment) bool {
	return len(a) > 0 && len(a) == len(b) && &a[0] == &b[0]
}

// check returns nil if d is current.
func (j *judge) check(d deployment.Deployment) error {
	ranking, _ := j.look()

	return errorFor(ranking.Standing(d))
}

func errorFor(standing deployment.Standing) error {
	switch standing {
	case deployment.Replaced:
		return fmt.Errorf("%w: a newer config has replaced it", errObsolete)
	case deployment.Withdrawn:
		return fmt.Errorf("%w: it has left the metadata", errObsolete)
	case deployment.Tied:
		return tieProblem()
	}

	return nil
}

func tieProblem() error {
	return problem.New(problem.DeploymentTied,
		"another config for the same resource has the same creation_time, so it is not known which Heat waits for").
		WithFix("cancel the stack's update or let it time out, and update the stack again")
}
