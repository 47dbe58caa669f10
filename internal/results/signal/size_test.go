package signal

import (
	"net/http"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAnOutputFailsOnlyIfItIsRefusedForItsSize(t *testing.T) {
	d := deployment.New(testkit.JSON(t, `{"id": "id", "outputs": [{"name": "list"}]}`))
	result := deployment.Success("").With("list", jsondoc.NewString(strings.Repeat("x", 400_000)))

	for refusal, isTooLarge := range map[string]bool{
		"Message collection size is too large. Max size 262144": true,
		"Request was denied due to request throttling":          false,
	} {
		heat := &network{answer: func(r received) (int, string) {
			if len(r.body) < deployment.SmallResult {
				return http.StatusOK, ""
			}

			return http.StatusBadRequest, refusal
		}}
		signal := Signal{Target: target("signal_id=http://heat.test"), Deployment: d, Result: result}

		sent, err := newSender(t, heat).Deliver(t.Context(), signal)

		testkit.Equal(t, "delivered", err == nil, isTooLarge)
		testkit.Equal(t, "failed", deployment.HasFailed(d, sent), isTooLarge)
		testkit.Equal(t, "named", strings.Contains(sent.Get("deploy_stderr").Text(), `"list"`), isTooLarge)
		testkit.Equal(t, "it is what was sent", heat.requests[len(heat.requests)-1].body == sent.Compact(), true)
	}
}
