package openstack

import (
	"net/http"
	"regexp"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestMessagesAreUnderTheCatalogsEndpoint(t *testing.T) {
	for _, endpoint := range []string{"http://cloud.test/zaqar", "http://cloud.test/zaqar/v2/"} {
		cloud := newCloud()
		cloud.catalog = entry(ZaqarService, endpoint)
		queue := NewQueue(cloud.session(), "a/b")

		_, err := queue.Messages(t.Context(), http.MethodDelete, "/7", nil)
		testkit.Check(t, err)

		request := cloud.requests[0]
		testkit.Equal(t, "request", request.line, "DELETE http://cloud.test/zaqar/v2/queues/a%2Fb/messages/7")
		testkit.Equal(t, "Client-ID", request.header.Get("Client-Id"), queue.ClientID)
	}
}

func TestAPostHasALifetime(t *testing.T) {
	cloud := newCloud()
	queue := NewQueue(cloud.session(), "q")
	message := testkit.JSON(t, `{"a": 1}`)
	testkit.Check(t, queue.Post(t.Context(), message, time.Hour))

	request := cloud.requests[0]
	testkit.Equal(t, "request", request.line, "POST http://zaqar.test/v2/queues/q/messages")
	testkit.Equal(t, "body", request.body, `{"messages":[{"ttl":3600,"body":`+message.Compact()+`}]}`)

	cloud.service = testkit.Answer(400, "")
	testkit.Problem(t, queue.Post(t.Context(), message, time.Hour), problem.Rejected)
}

func TestEachQueueHasItsOwnUUID(t *testing.T) {
	version4 := regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$`)
	seen := map[string]bool{}
	for range 100 {
		id := NewQueue(nil, "q").ClientID
		if !version4.MatchString(id) || seen[id] {
			t.Fatalf("%s is not a new version 4 UUID", id)
		}
		seen[id] = true
	}
}
