package testkit

import (
	"crypto/tls"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
)

// Secret is the secret key of a test's Heat. Like a real one, it has awkward characters.
const Secret = "s3cr3t!@#%^&*/+key"

// Serve serves handler on loopback until the test ends, over TLS unless config is nil.
func Serve(t testing.TB, handler http.Handler, config *tls.Config) string {
	t.Helper()
	url, stop, err := heatsim.Serve(handler, config)
	Check(t, err)
	t.Cleanup(stop)

	return url
}

// ServerTLS returns the settings of a server that offers leaf and chain.
func ServerTLS(leaf *pki.Identity, chain ...*pki.Identity) *tls.Config {
	return &tls.Config{Certificates: []tls.Certificate{leaf.TLS(chain...)}}
}

// A Heat is a stand-in for Heat behind a CA of its own.
type Heat struct {
	*heatsim.Heat
	URL string
	CA  *pki.Identity

	fault atomic.Pointer[http.HandlerFunc]
}

// NewHeat starts a Heat that serves metadata.
func NewHeat(t testing.TB, metadata string) *Heat {
	t.Helper()
	ca := Issue(t, pki.CA("Test CA"), nil)
	leaf := Issue(t, pki.Leaf("heat"), ca)

	h := &Heat{Heat: &heatsim.Heat{SecretKey: Secret}, CA: ca}
	h.SetMetadata(metadata)
	h.URL = Serve(t, h, ServerTLS(leaf))

	return h
}

// Intercept makes handler answer in Heat's place, until it is called with nil.
func (h *Heat) Intercept(handler http.HandlerFunc) { h.fault.Store(&handler) }

func (h *Heat) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	fault := h.fault.Load()
	if fault != nil && *fault != nil {
		(*fault)(w, r)
		return
	}

	h.Heat.ServeHTTP(w, r)
}

// Section returns the [cfn] section that polls the Heat at url.
func Section(url string) string {
	return "[cfn]\n" +
		"metadata_url = " + url + "/v1/\n" +
		"stack_name = " + heatsim.Stack + "\n" +
		"path = " + heatsim.Resource + ".Metadata\n" +
		"access_key_id = " + heatsim.AccessKey + "\n" +
		"secret_access_key = " + Secret + "\n"
}

// Answer returns a handler that always gives the same reply.
func Answer(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = w.Write([]byte(body))
	}
}

// Hang is a handler that never answers.
func Hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

// ClosedURL returns the URL of a loopback port that nothing listens on.
func ClosedURL(t testing.TB) string {
	t.Helper()
	url, stop, err := heatsim.Serve(http.NotFoundHandler(), &tls.Config{})
	Check(t, err)
	stop()

	return url
}
