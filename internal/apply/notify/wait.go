package notify

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
)

// A Wait is one signal to a wait condition handle.
type Wait struct {
	URL string
	// Token is a native handle's. Without one, URL must be signed: an AWS or a Swift handle.
	Token        string
	Success      bool
	Reason, Data string
	// ID tells signals apart: Heat counts those with the same one once. If it is empty, an AWS handle
	// gets Host, as from cfn-signal, and any other a new one, as from curl_cli.
	ID, Host string
}

// Wait signals a wait condition handle.
func (s Sender) Wait(ctx context.Context, w Wait) (err error) {
	status, reason := "SUCCESS", "Configuration complete"
	if !w.Success {
		status, reason = "FAILURE", "Configuration failed"
	}
	reason = cmp.Or(w.Reason, reason)
	// The id is chosen here, and not by Heat, so that a retry is not counted twice.
	body := map[string]string{"status": status, "reason": reason, "id": cmp.Or(w.ID, rand.Text()), "data": w.Data}
	req := transport.Request{Method: http.MethodPut, URL: w.URL, Header: http.Header{"Content-Type": {"application/json"}}}
	switch {
	case w.Token != "":
		req.Method, req.Secrets = http.MethodPost, []string{w.Token}
		req.Header.Set("X-Auth-Token", w.Token)
	case !strings.Contains(w.URL, "temp_url_sig="):
		body = map[string]string{"Status": status, "Reason": reason, "UniqueId": cmp.Or(w.ID, w.Host, body["id"]), "Data": w.Data}
	}
	if req.Body, err = json.Marshal(body); err != nil {
		return err
	}
	if _, err = s.Client.Do(ctx, req); IsPermanent(err) && w.Token == "" && !strings.Contains(w.URL, "?") {
		return problem.New(problem.CodeOf(err), "%w", err).WithFix("this URL is not signed, so give the handle's token attribute with --token-file")
	}
	return err
}
