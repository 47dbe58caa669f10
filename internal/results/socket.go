package results

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// errHostGone says that a call must be made again, of whichever process is the host by then.
var errHostGone = errors.New("the process that keeps the markers of deployments has stopped")

// A reply is the body of the answer to a call.
type reply[T any] struct {
	Value T
	// Error, if not "", is the message of the call's error, which has Code and Fix.
	Error string
	Code  problem.Code
	Fix   string
}

// newServer serves m's calls as JSON over HTTP. Both ends are this program, though perhaps of two versions.
func (m *Manager) newServer() *http.Server {
	mux := http.NewServeMux()
	mux.Handle("/open", serve(m, m.openSession))
	mux.Handle("/pending", serve(m, m.pending))
	mux.Handle("/begin", serve(m, m.begin))
	mux.Handle("/progress", serve(m, m.progress))
	mux.Handle("/stop", serve(m, m.awaitStop))
	mux.Handle("/finish", serve(m, m.finish))
	mux.Handle("/excuse", serve(m, m.excuse))
	mux.Handle("/close", serve(m, m.closeSession))
	mux.Handle("/notify", serve(m, m.notify))
	mux.Handle("/ready", serve(m, m.readyForOneShot))
	mux.Handle("/flush", serve(m, m.flush))
	mux.Handle("/signalled", serve(m, m.noteSignal))

	return &http.Server{Handler: mux, ErrorLog: slog.NewLogLogger(m.Log.Handler(), slog.LevelError)}
}

func serve[Arg, Value any](m *Manager, method func(context.Context, Arg) (Value, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var arg Arg
		if err := json.NewDecoder(r.Body).Decode(&arg); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)

			return
		}

		if !m.admit() {
			w.WriteHeader(http.StatusServiceUnavailable)

			return
		}
		defer m.tasks.Done()

		value, err := method(r.Context(), arg)
		if errors.Is(err, errHostGone) {
			w.WriteHeader(http.StatusServiceUnavailable)

			return
		}

		answer := reply[Value]{Value: value}
		if err != nil {
			answer.Error = err.Error()
			answer.Code = problem.CodeOf(err)
			answer.Fix = problem.FixOf(err)
		}
		_ = json.NewEncoder(w).Encode(answer) // a caller that misses it calls again
	}
}

// admit reports whether a call may be made, and if so makes Stop wait for it.
func (m *Manager) admit() bool {
	m.mu.Lock()
	defer m.mu.Unlock()

	if !m.isOpen || m.ctx.Err() != nil {
		return false
	}
	m.tasks.Add(1)

	return true
}
