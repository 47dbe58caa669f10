package trust_test

import (
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"

	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// vault stands for any place of your own that holds a CA.
type vault struct {
	secrets map[string][]byte
}

func (v vault) Load(context.Context) (trust.Result, error) {
	origin := trust.Origin{Loader: "vault", Path: "pki/ca"}

	return trust.Parse(origin, v.secrets[origin.Path]), nil
}

// A loader of your own combines with the built-in ones.
func Example() {
	server := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})

	own := vault{secrets: map[string][]byte{"pki/ca": ca}}
	loader := trust.Union(own, trust.Dirs("/etc/example/certs"))
	found, err := loader.Load(context.Background())
	if err != nil {
		panic(err)
	}

	config := &tls.Config{RootCAs: found.Pool()}
	client := &http.Client{Transport: &http.Transport{TLSClientConfig: config}}
	reply, err := client.Get(server.URL)
	if err != nil {
		panic(err)
	}
	defer reply.Body.Close()

	fmt.Println(reply.Status, "with the CA from", found.Anchors[0].Origin)
	// Output: 200 OK with the CA from vault: pki/ca
}

// These are the places where a guest keeps its user_data.
func ExampleGuestUserData() {
	loader := trust.GuestUserData()
	fmt.Println(loader.Files[0], loader.ConfigDrives[0])
	// Output: /var/lib/cloud/instance/user-data.txt /dev/disk/by-label/config-2
}
