package plan

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func declaring(ca *pki.Identity) string {
	return fmt.Sprintf("#cloud-config\nca_certs:\n  trusted: [%q]\n", ca.PEM())
}

func TestUserDataIsUnwrappedOnceForEachChange(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")
	client := testkit.Issue(t, pki.Leaf("guest"), heat.CA)
	files := fmt.Sprintf("write_files: [{path: /given/client.pem, content: %q}]", client.PEM()+client.KeyPEM())
	raw := heatsim.UserData(declaring(heat.CA)+files, heat.BootMetadata(heat.URL))

	url := testkit.Serve(t, testkit.Answer(http.StatusOK, raw), nil)
	settings := "debug = true\ncommand = run\n[tls]\ncert_file = /given/client.pem\nuser_data_url = " + url + "\n"
	r := newRig(t, settings)
	r.write("user-data", raw)
	r.write("drive/openstack/latest/user_data", raw)

	planner, plan := r.start(Collect)
	useAll := func() {
		t.Helper()
		testkit.Check(t, fetch(t, plan, "heat_local"))
		testkit.Check(t, fetch(t, plan, "cfn"))

		bundle := process.Env(plan.Environment(t.Context())).Get("OS_CONFIG_CA_BUNDLE")
		testkit.Contains(t, testkit.Read(t, bundle), heat.CA.PEM())

		// deploy has a Wiring and a Planner of its own.
		general, queue := r.Wire(planner.Config()).SignalClients()
		defer general.Close()
		defer queue.Close()
		_, err := general.Get(t.Context(), okServer(t, heat.CA))
		testkit.Check(t, err)
		r.start(Assist)
	}

	useAll()
	testkit.Equal(t, "unwrappings", r.logged("unwrapping"), 1)

	plan = r.reload(planner, settings+"server_name = 127.0.0.1")
	useAll()
	testkit.Equal(t, "after a reload", r.logged("unwrapping"), 1)

	r.write("user-data", raw+"\n")
	useAll()
	testkit.Equal(t, "after a change", r.logged("unwrapping"), 2)
}

func TestTheCollectorsTakeOverWhatThePlannerRead(t *testing.T) {
	// In virtual time the files are long at rest.
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "collectors = heat_local local")
		r.write("cfn-init-data", `{"a": 1}`)
		r.write("local-data/a", "{}")
		planner, _ := r.start(Collect)

		probes := planner.readBootData(t.Context())
		planner.wiring = nil
		plan := planner.makePlan(probes)

		testkit.Equal(t, "probes", len(probes), 2)
		for key, probe := range probes {
			name, _, _ := strings.Cut(key, " ")
			read, _ := probe.Fetch(t.Context())
			given, _ := specOf(t, plan, name).Source.Fetch(t.Context())

			testkit.Equal(t, name+" read again", &read.Documents[0] != &given.Documents[0], false)
		}
	})
}

func okServer(t *testing.T, ca *pki.Identity) string {
	config := testkit.ServerTLS(testkit.Issue(t, pki.Leaf("server"), ca))

	return testkit.Serve(t, testkit.Answer(http.StatusOK, "{}"), config)
}

// withCAs writes the CAs called shared and own, and returns a server of each.
func (r *rig) withCAs() (shared, own string) {
	serve := func(name string) string {
		ca := testkit.Issue(r.t, pki.CA(name), nil)
		r.write(name, ca.PEM())

		return okServer(r.t, ca)
	}

	return serve("shared"), serve("own")
}

func TestTheTrustInUse(t *testing.T) {
	const own = "[cfn]\nca_certificate = @/own\n"
	heat := testkit.Section("https://heat.test")

	for settings, want := range map[string]string{
		"collectors = local\n":                            "shared",
		"collectors = cfn\n" + heat:                       "shared",
		"collectors = cfn local\n" + heat + own:           "own",
		"collectors = cfn request\n" + heat + own + swift: "own shared",
	} {
		r := newRig(t, settings+"[tls]\nca_file = @/shared")
		r.withCAs()
		planner, _ := r.start(Inspect)

		var names []string
		for _, store := range planner.Wiring().TrustInUse() {
			policy, err := store.Current(t.Context())
			testkit.Check(t, err)

			for _, anchor := range policy.Trust.Anchors {
				names = append(names, anchor.Certificate.Subject.CommonName)
			}
		}
		testkit.Equal(t, settings, strings.Join(names, " "), want)
	}
}

func TestTrustIsKeptUntilItsSettingsChange(t *testing.T) {
	const settings = "collectors = local\n[tls]\nca_file = @/shared\n"
	r := newRig(t, settings)
	planner, _ := r.start(Collect)
	first := planner.Wiring()
	store := first.TrustInUse()[0]

	steps := []struct{ change, kept string }{
		{change: "", kept: "true true"},
		{change: "[cfn]\nca_certificate = @/own", kept: "true false"},
		{change: "server_name = new", kept: "false false"},
	}
	for _, step := range steps {
		r.reload(planner, settings+step.change)
		next := planner.Wiring()

		kept := fmt.Sprint(next.store(trustChoice{}) == store, next.exporter == first.exporter)
		testkit.Equal(t, "store and exporter after "+step.change, kept, step.kept)
	}
}

func TestSignalsHaveAllTheTrust(t *testing.T) {
	for settings, want := range map[string]string{
		"":                "true false, true false",
		"insecure = true": "true true, true true",
		"[zaqar]\nssl_certificate_validation = false": "true false, true true",
	} {
		r := newRig(t, "collectors = local\n[cfn]\nca_certificate = @/own\n[tls]\nca_file = @/shared\n"+settings)
		shared, own := r.withCAs()
		stranger := okServer(t, testkit.Issue(t, pki.CA("Stranger"), nil))
		planner, _ := r.start(Assist)
		general, queue := planner.Wiring().SignalClients()

		accepts := func(_ []byte, err error) bool { return err == nil }
		ctx := t.Context()
		got := fmt.Sprintf("%t %t, %t %t",
			accepts(general.Get(ctx, shared)) && accepts(general.Get(ctx, own)), accepts(general.Get(ctx, stranger)),
			accepts(queue.Get(ctx, shared)) && accepts(queue.Get(ctx, own)), accepts(queue.Get(ctx, stranger)))
		testkit.Equal(t, "ours and a stranger with "+settings, got, want)
	}
}

func TestAPinnedCAIsKeptOnlyByTheAgentAndYieldsToASourcesOwn(t *testing.T) {
	heat := testkit.NewHeat(t, "{}")
	// The fingerprint vouches for the CA, so its host need not be trusted.
	untrusted := testkit.ServerTLS(testkit.Issue(t, pki.Leaf("host"), nil))
	host := testkit.Serve(t, testkit.Answer(http.StatusOK, heat.CA.PEM()), untrusted)
	settings := "collectors = cfn\n" + testkit.Section(heat.URL) +
		"[tls]\nca_url = " + host + "\nca_fingerprint = " + certfile.Fingerprint(heat.CA.Cert)

	for purpose, keeps := range map[Purpose]bool{Collect: true, Preview: false} {
		r := newRig(t, settings)
		_, plan := r.start(purpose)
		testkit.Check(t, fetch(t, plan, "cfn"))

		kept, _ := os.ReadDir(plan.Cache.StateDir())
		testkit.Equal(t, "keeps it", len(kept) > 0, keeps)
	}

	r := newRig(t, settings+"\n[cfn]\nca_certificate = @/own")
	r.withCAs()
	_, plan := r.start(Preview)
	testkit.Problem(t, fetch(t, plan, "cfn"), problem.UnknownCA)
}

func TestAFetchThatOthersWaitForIsRetriedAtMostOnce(t *testing.T) {
	var requests atomic.Int32
	url := testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requests.Add(1)
		w.WriteHeader(http.StatusServiceUnavailable)
	}), nil)

	r := newRig(t, "collectors = local")
	r.Env = r.Env.With("http_proxy", testkit.ClosedURL(t)) // which user_data must not go through
	planner, _ := r.start(Preview)

	for retries, want := range map[int]int32{0: 1, 5: 2} {
		ctx := retry.With(t.Context(), retry.Policy{Retries: retries, MaxWait: time.Millisecond})
		_, err := planner.Wiring().trustOptions().FetchUserData(ctx, url)

		testkit.Contains(t, fmt.Sprint(err), "503")
		testkit.Equal(t, "requests", requests.Swap(0), want)
	}
}
