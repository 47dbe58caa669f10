package harness

import (
	"crypto/tls"
	"net/http"
	"net/http/httptest"
	"runtime"
	"sync/atomic"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// HostBinary serves the binary behind the lab's CA, and returns its URL. The first request fails.
func HostBinary(t *testing.T, server *httptest.Server) string {
	var requests atomic.Int32
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path != "/"+runtime.GOARCH+"/agent":
			http.NotFound(w, r)
		case requests.Add(1) == 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			http.ServeFile(w, r, Binary(t))
		}
	})

	identity, err := tls.LoadX509KeyPair(LabFile("server.crt"), LabFile("server.key"))
	testkit.Check(t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{identity}}
	server.StartTLS()
	t.Cleanup(server.Close)

	return server.URL + "/{arch}/agent"
}

// BootstrapFor returns what `bootstrap` prints for url and the lab's CA.
func BootstrapFor(t *testing.T, url string, flags ...string) string {
	args := append([]string{"bootstrap", "--url", url, "--ca", LabFile("ca.pem")}, flags...)

	return guest.New(t, Binary(t), "").Run(0, args...).Stdout
}
