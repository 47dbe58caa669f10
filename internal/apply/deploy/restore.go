package deploy

import (
	"context"
	"errors"
	"os"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
)

// restore puts back what the run of id has deleted, and reports whether it had to.
func (s *store) restore(ctx context.Context, id string) (restored bool, err error) {
	locked, _ := durable.Exists(s.lockPath())
	if locked && s.isMarked(id) {
		return false, nil
	}

	s.mu.Lock()
	errs := []error{os.MkdirAll(stateDir(s.dir), dirMode), s.ledger.write(s.dir)}
	for _, e := range s.known {
		errs = append(errs, s.putBack(e))
	}
	s.mu.Unlock()

	// The lock that we hold is on a file that is gone.
	if !locked && ctx.Err() == nil {
		errs = append(errs, s.lock(ctx, func() {}))
	}

	return true, unusable(s.dir, errors.Join(errs...))
}

// putBack writes the files of e. The marker comes first, since without one the deployment would run again.
func (s *store) putBack(e entry) error {
	f := s.files(e.deployment.ID)
	if !s.isMarked(f.id) {
		if err := writeMarker(f, e.deployment); err != nil {
			return err
		}
	}
	if e.result.IsSet() {
		if err := durable.Update(f.result(), e.result.Indented(), fileMode); err != nil {
			return err
		}
	}
	if e.record.State == Foreign {
		return nil
	}

	return f.writeRecord(onDisk(e.record))
}
