package signal

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
)

// A Wait is one signal to a wait condition handle.
type Wait struct {
	URL string
	// Token is a native handle's. Without one, URL must be signed.
	Token   string
	Success bool
	Reason  string
	Data    string
	// ID tells signals apart: Heat counts those with the same one once. If it is empty, a handle with
	// an AWS-style URL gets Server, as from cfn-signal, and any other a new one, as from curl_cli.
	ID     string
	Server string
	// Key, if not nil, returns one to renew the URL with. It comes before the sender's own.
	Key func(context.Context) Key
}

// nativeBody is what OS::Heat::WaitConditionHandle and a Swift handle take.
type nativeBody struct {
	Data   string `json:"data"`
	ID     string `json:"id"`
	Reason string `json:"reason"`
	Status string `json:"status"`
}

// awsBody is what AWS::CloudFormation::WaitConditionHandle takes.
type awsBody struct {
	Data     string
	Reason   string
	Status   string
	UniqueID string `json:"UniqueId"`
}

// Wait signals a wait condition handle.
func (s Sender) Wait(ctx context.Context, w Wait) error {
	s.waitKey = w.Key

	// The id is chosen here, and not by Heat, so that a retry is not counted twice.
	body := nativeBody{Data: w.Data, ID: cmp.Or(w.ID, rand.Text())}
	if w.Success {
		body.Status = "SUCCESS"
		body.Reason = cmp.Or(w.Reason, "Configuration complete")
	} else {
		body.Status = "FAILURE"
		body.Reason = cmp.Or(w.Reason, "Configuration failed")
	}

	request := transport.Request{Method: http.MethodPut, URL: w.URL, Header: jsonHeader()}
	if w.Token != "" {
		request.Method = http.MethodPost
		request.Header.Set("X-Auth-Token", w.Token)
		request.Secrets = []string{w.Token}
	}
	if w.Token != "" || strings.Contains(w.URL, "temp_url_sig=") {
		return sendJSON(ctx, s, request, body)
	}

	body.ID = cmp.Or(w.ID, w.Server, body.ID)
	err := s.waitAtAWSURL(ctx, request, body)
	if IsRefusal(err) && !strings.Contains(w.URL, "?") {
		return problem.New(problem.CodeOf(err), "%w", err).
			WithFix("this URL is not signed, so give the handle's token attribute with --token-file")
	}

	return err
}

// waitAtAWSURL signals an AWS handle, or a native one whose transport is CFN_SIGNAL. Their URLs look
// alike, and only Heat's answer to the wrong body tells them apart.
func (s Sender) waitAtAWSURL(ctx context.Context, request transport.Request, body nativeBody) error {
	aws := awsBody{Data: body.Data, Reason: body.Reason, Status: body.Status, UniqueID: body.ID}

	// That answer is a 500, which must not be retried as if Heat were down. So each round tries both.
	policy := retry.From(ctx)
	once := retry.With(ctx, retry.Policy{})
	for round := 0; ; round++ {
		err := sendJSON(once, s, request, aws)
		if isWrongBody(err) {
			err = sendJSON(once, s, request, body)
		}

		if policy.RetryWithLongerTimeout(err) && ctx.Err() == nil {
			continue
		}

		asked, passing := retry.IsRetryable(err)
		pause, again := policy.Wait(round, asked)
		if !passing || !again || !retry.Sleep(ctx, pause) {
			return err
		}
	}
}

func isWrongBody(err error) bool {
	reply := transport.Failure(err)

	return reply != nil && strings.Contains(string(reply.Body), "Metadata format invalid")
}

func sendJSON[Body nativeBody | awsBody](ctx context.Context, s Sender, request transport.Request, body Body) error {
	encoded, err := json.Marshal(body)
	if err != nil {
		return err
	}
	request.Body = encoded

	return s.sendToURL(ctx, request)
}
