package zaqar

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/sourcetest"
)

// watch listens to cloud until the test ends, and returns the rings and the log.
func watch(t *testing.T, cloud *testkit.Cloud, ttl time.Duration) (<-chan struct{}, *testkit.Buffer) {
	polled, logged := newSource(t, cloud)
	pushed := WithPush(polled, PushOptions{
		Client:     sourcetest.Client(t),
		Timeout:    time.Minute,
		Interval:   20 * time.Millisecond,
		TTL:        ttl,
		MaxMessage: 1 << 20,
	})

	ctx, cancel := context.WithCancel(t.Context())
	var watching sync.WaitGroup
	t.Cleanup(func() {
		cancel()
		watching.Wait()
	})

	rings := make(chan struct{}, 1000)
	wake := func() { rings <- struct{}{} }
	watching.Go(func() { pushed.Watch(ctx, wake) })

	return rings, logged
}

func TestAPushRingsAndALostSocketComesBack(t *testing.T) {
	cloud := testkit.NewCloud(t)
	rings, logged := watch(t, cloud, time.Hour)
	<-rings

	cloud.Post(t, "{}")
	<-rings
	testkit.Equal(t, "log", logged.String(), "")

	cloud.DropSockets()
	<-rings
	state, _ := cloud.State()
	testkit.Equal(t, "subscriptions", state.Subscriptions, 2)
	testkit.Contains(t, logged.String(), "changes arrive by polling: the connection", "the websocket is back")
}

func TestTheSubscriptionIsRenewedQuietly(t *testing.T) {
	cloud := testkit.NewCloud(t)
	rings, logged := watch(t, cloud, 100*time.Millisecond)

	<-rings
	<-rings

	if state, _ := cloud.State(); state.Subscriptions < 2 {
		t.Errorf("%d subscriptions, want a second", state.Subscriptions)
	}
	testkit.Equal(t, "log", logged.String(), "")
}

func TestARefusedTokenIsRenewedAndLoggedOnce(t *testing.T) {
	cloud := testkit.NewCloud(t)
	cloud.With(func(s *testkit.CloudState) { s.SocketStatus = http.StatusUnauthorized })
	rings, logged := watch(t, cloud, time.Hour)

	testkit.Eventually(t, "more logins", func() bool {
		state, _ := cloud.State()
		return state.Logins >= 3
	})
	testkit.Equal(t, "rings", len(rings), 0)
	testkit.Equal(t, "warnings", strings.Count(logged.String(), "authenticate: refused with status 401"), 1)

	cloud.With(func(s *testkit.CloudState) { s.SocketStatus = 0 })
	<-rings
	testkit.Contains(t, logged.String(), "the websocket is back")
}

func TestAnotherRefusalKeepsTheToken(t *testing.T) {
	cloud := testkit.NewCloud(t)
	cloud.With(func(s *testkit.CloudState) { s.SocketStatus = http.StatusBadRequest })
	rings, logged := watch(t, cloud, time.Hour)

	testkit.Eventually(t, "the warning", func() bool { return strings.Contains(logged.String(), "status 400") })
	cloud.With(func(s *testkit.CloudState) { s.SocketStatus = 0 })
	<-rings

	state, _ := cloud.State()
	testkit.Equal(t, "logins", state.Logins, 1)
}
