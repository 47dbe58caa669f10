package agent

import (
	"cmp"
	"os"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/status"
)

// writeLimit is far longer than writing the cache takes on a disk that works.
const writeLimit = 10 * time.Minute

// Report returns the service's state. It may be called from any goroutine.
func (s *Service) Report() status.Report {
	s.mu.Lock()
	w, pollers := s.work, s.pollers
	s.mu.Unlock()
	r := status.Report{Service: status.Running, PID: os.Getpid(), Started: &s.began, Command: w.Command, Sources: []status.Source{}}
	complete, hasData, behind := true, false, w.due || w.news || w.RunningSince != nil
	for _, p := range pollers {
		v := p.look()
		r.Sources = append(r.Sources, v.Source)
		hasData = hasData || len(v.docs) > 0
		behind = behind || w.versions[v.Name] != v.version
		complete = complete && (v.optional || v.LastSuccess != nil && !v.Failing && (len(v.docs) > 0 || !p.spec.Queue))
	}
	if behind && hasData {
		r.Pending = cmp.Or(w.reason, "the metadata has yet to be compared with the cache")
	}
	r.Applied = complete && hasData && !behind
	return r
}

// stuck reports whether something that has no reason to take long has. A long command, a lock that
// another agent holds and a server that is down are all in order.
func (s *Service) stuck() bool {
	if since := s.snapshot().writingSince; !since.IsZero() && time.Since(since) > writeLimit {
		s.Log.Error("stuck writing the cache", "for", time.Since(since).Round(time.Second))
		return true
	}
	for _, p := range s.pollers {
		if since := p.look().busySince; !since.IsZero() && time.Since(since) > p.pollLimit()+time.Minute {
			s.Log.Error(p.spec.Name+": stuck in a poll", "for", time.Since(since).Round(time.Second))
			return true
		}
	}
	return false
}
