package heatsim

import (
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"time"
)

// Serve serves handler on a loopback port, over TLS unless config is nil, until stop is called.
func Serve(handler http.Handler, config *tls.Config) (url string, stop func(), err error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}

	scheme := "http"
	if config != nil {
		scheme = "https"
		listener = tls.NewListener(listener, config)
	}

	// A handshake that fails is often the point, and no cause for a log line.
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)}

	var serving sync.WaitGroup
	serving.Go(func() { _ = server.Serve(listener) })

	stop = func() {
		server.Close()
		serving.Wait()
	}

	return scheme + "://" + listener.Addr().String(), stop, nil
}
