package agent

import (
	"context"
	"flag"
	"log/slog"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

var guests = flag.Int("guests", 2000, "the size of the simulated fleet")

const (
	outageFrom = 5 * time.Minute
	outageTo   = 15 * time.Minute
	simulated  = 20 * time.Minute
)

// A fleetHeat counts requests by the second, and is down for ten minutes.
type fleetHeat struct {
	began    time.Time
	requests []atomic.Int32
}

func (h *fleetHeat) RoundTrip(*http.Request) (*http.Response, error) {
	now := time.Since(h.began)
	h.requests[now/time.Second].Add(1)

	status := http.StatusOK
	if now >= outageFrom && now < outageTo {
		status = http.StatusServiceUnavailable
	}

	return &http.Response{StatusCode: status, Body: http.NoBody}, nil
}

type fleetSource struct{ client *transport.Client }

func (s fleetSource) Fetch(ctx context.Context) (source.Result, error) {
	_, err := s.client.Get(ctx, "http://heat.test/")
	return source.One("cfn", jsondoc.NewObject()), err
}

// pollForEver is a service with no cache, which never gets to the end of its first attempt.
func pollForEver(ctx context.Context, plan Plan) {
	s := state{jitter: jitter}
	s.handle(time.Now(), planned{plan: plan})

	for retry.Sleep(ctx, s.untilTick(time.Now())) {
		for _, next := range s.handle(time.Now(), tick{}).polls {
			_, err := next.spec.Source.Fetch(retry.With(ctx, next.policy))
			isFirst := !s.sources[0].answered
			s.handle(time.Now(), polled{name: next.spec.Name, changed: isFirst, err: err})
		}
	}
}

// peak returns the most requests in any ten seconds.
func peak(perSecond []int) int {
	most := 0
	for i := range len(perSecond) - 9 {
		sum := 0
		for _, n := range perSecond[i : i+10] {
			sum += n
		}
		most = max(most, sum)
	}

	return most
}

// The real scheduler and retry code, in guests that all boot at once. The outage starts at the
// worst time: as soon as the bound applies.
func TestFleet(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		heat := &fleetHeat{began: time.Now(), requests: make([]atomic.Int32, simulated/time.Second+1)}
		quiet := slog.New(slog.DiscardHandler)
		options := transport.Options{Timeout: 10 * time.Second, MaxBody: 1, Log: quiet, Network: heat}
		from := fleetSource{client: transport.New(options)}
		plan := Plan{
			Sources:     []source.Spec{{Name: "cfn", Source: from}},
			MinInterval: time.Second,
			Interval:    30 * time.Second,
		}
		for range *guests {
			go pollForEver(t.Context(), plan)
		}
		time.Sleep(simulated)

		ours := make([]int, len(heat.requests))
		for i := range ours {
			ours[i] = int(heat.requests[i].Load())
		}

		// The Python agent sleeps 1, 2, 4, 8, 16 and then 30 seconds, with no jitter.
		python := make([]int, len(heat.requests))
		for at, pause := 0, 1; at < len(python); at, pause = at+pause, min(2*pause, 30) {
			python[at] = *guests
		}

		resting := float64(*guests) * 10 / 30
		settled := int(outageFrom / time.Second)
		ratio := float64(peak(ours[settled:])) / resting
		t.Logf("%d guests, requests in ten seconds: at boot %d (Python's schedule %d); "+
			"from five minutes on %d, %.2f times the resting rate (Python's %d, %.2f times)",
			*guests, peak(ours), peak(python),
			peak(ours[settled:]), ratio, peak(python[settled:]), float64(peak(python[settled:]))/resting)
		if ratio > 1.5 || slices.Max(ours[len(ours)-60:]) == 0 {
			t.Errorf("the peak is %.2f times the resting rate, want at most 1.5, and polling to go on", ratio)
		}
	})
}
