package plan

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/agent"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const swift = "[request]\nmetadata_url = https://swift.test/object?temp_url_sig=x\n"

func TestWhichCollectorsArePolled(t *testing.T) {
	const always = "heat_local, ec2, "

	tests := map[string]struct {
		settings string
		boot     string
		want     string
	}{
		"by default, none without settings": {want: always + "local"},
		"one with all its settings":         {settings: swift, want: always + "request, local"},
		"one with some":                     {settings: "[heat]\nuser_id = u", want: always + "heat, local"},
		"one with only a URL":               {settings: "[cfn]\nmetadata_url = http://h", want: always + "cfn, local"},
		"all that are named":                {settings: "collectors = zaqar cfn zaqar", want: "zaqar, cfn"},
		"those that the metadata names":     {boot: `["cfn", "local"]`, want: "heat_local, cfn, local"},
		"the metadata's choice of them":     {settings: "collectors = cfn heat", boot: `["heat"]`, want: "heat"},
		"it chose none of them":             {settings: "collectors = cfn", boot: `["heat"]`, want: "cfn"},
		"it chose no transport": {
			settings: "collectors = cfn local",
			boot:     `["local"]`,
			want:     "cfn, local",
		},
	}
	for name, test := range tests {
		r := newRig(t, test.settings)
		if test.boot != "" {
			r.write("cfn-init-data", offering(`{"collectors": `+test.boot+`}`))
		}
		_, plan := r.start(Collect)

		testkit.Equal(t, name, SourceNames(plan), test.want)
	}

	testkit.Equal(t, "no sources", SourceNames(agent.Plan{}), "nothing")
}

func TestASourceIsOptionalUnlessTheGuestNamesIt(t *testing.T) {
	isOptional := func(r *rig, description catalog.Description) bool {
		planner, _ := r.start(Collect)

		return planner.Wiring().spec(catalog.Kind{}, description, "").Optional
	}
	optional := catalog.Description{Optional: true}

	r := newRig(t, "")
	testkit.Equal(t, "by default", isOptional(r, optional), true)
	testkit.Equal(t, "one that never is", isOptional(r, catalog.Description{}), false)

	r.write("cfn-init-data", offering(`{"collectors": ["ec2"]}`))
	testkit.Equal(t, "named by the metadata", isOptional(r, optional), true)

	r.configure("collectors = ec2")
	testkit.Equal(t, "named by the guest", isOptional(r, optional), false)
}

func TestIncompleteSettingsAreNamed(t *testing.T) {
	_, plan := newRig(t, "collectors = cfn request\n[cfn]\nstack_name = s\naccess_key_id = k").start(Collect)

	testkit.Problem(t, fetch(t, plan, "cfn"), problem.SettingsIncomplete, "[cfn] has no path, secret_access_key")
	testkit.Problem(t, fetch(t, plan, "request"), problem.SettingsIncomplete, "[request] has no metadata_url")
}

func TestWhatTheAgentIsToldOfEachSource(t *testing.T) {
	_, plan := newRig(t, "collectors = request zaqar local ec2\n"+swift+"timeout = 3").start(Collect)

	for name, want := range map[string]string{
		"request": "true false false false [deployments] 3s",
		"zaqar":   "true false false true [deployments] 10s",
		"local":   "false true true false [] 10s",
		"ec2":     "false false false false [] 10s",
	} {
		s := specOf(t, plan, name)
		got := fmt.Sprint(s.Transport, s.Boot, s.NamesDocuments, s.Queue, s.DeploymentKeys, s.Timeout)
		testkit.Equal(t, name, got, want)
	}

	// This is the one in testdata/transcripts/format-1.txtar.
	request := specOf(t, plan, "request")
	testkit.Equal(t, "identity", request.Identity, "84b67464c0aba141bdb2e7daaf7e01e4c25f1d21e52a1d0ca9f3a3339028fcb3")
	testkit.Contains(t, request.ResourceSettings["metadata_url"], "swift.test")
}

func TestASourceIsBuiltAgainOnlyIfItsSettingsChange(t *testing.T) {
	const collectors = "collectors = cfn\ncollectors = request\ncollectors = cfn\n"
	settings := collectors + "command = run\n" + swift + testkit.Section("https://heat.test")

	for change, want := range map[string]string{
		"[DEFAULT]\ncommand = other":          "",
		"[cfn]\nsecret_access_key = new":      "cfn cfn",
		"[request]\ntimeout = 1":              "request",
		"[tls]\nserver_name = heat":           "cfn request cfn",
		"[DEFAULT]\nmax_metadata_size = 1000": "cfn request cfn",
		"[DEFAULT]\ncachedir = @/other":       "cfn request cfn",
		"[DEFAULT]\nconfig_drive = @/other":   "cfn request cfn",
	} {
		r := newRig(t, settings)
		planner, before := r.start(Collect)
		after := r.reload(planner, settings+change)

		var rebuilt []string
		for i, spec := range after.Sources {
			if spec.Source != before.Sources[i].Source {
				rebuilt = append(rebuilt, spec.Name)
			}
		}

		testkit.Equal(t, change, strings.Join(rebuilt, " "), want)
		testkit.Equal(t, "a repeated name is one source", after.Sources[0].Source, after.Sources[2].Source)
		testkit.Equal(t, "says so", r.logged("the settings changed; now polling cfn, request") == 1, want != "")
	}
}

func TestOnlyASourceThatIsReplacedLosesItsConnection(t *testing.T) {
	peers := make(chan string, 1)
	url := testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		peers <- r.RemoteAddr
		fmt.Fprint(w, "{}")
	}), nil)

	// A source that is down has no client to close.
	settings := "collectors = request cfn\n[request]\nmetadata_url = " + url + "/\n"
	r := newRig(t, settings)
	planner, first := r.start(Collect)
	connection := func() string {
		testkit.Check(t, fetch(t, first, "request"))

		return <-peers
	}

	opened := connection()
	r.reload(planner, settings)
	testkit.Equal(t, "kept", connection(), opened)

	r.reload(planner, settings+"[tls]\nserver_name = new")
	testkit.Equal(t, "closed", connection() != opened, true)
}

func TestEC2NeverUsesTheProxyAndIsAskedOnceInABoot(t *testing.T) {
	service := testkit.Serve(t, testkit.Answer(http.StatusOK, ""), nil)
	proxy := testkit.Serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "", http.StatusProxyAuthRequired)
		testkit.Equal(t, "request", r.URL.Path+" "+r.UserAgent(), "/object os-collect-config/1.2.3")
	}), nil)

	r := newRig(t, "collectors = ec2 request\n[ec2]\nmetadata_url = "+service+"/latest/meta-data\n"+
		"[request]\nmetadata_url = "+service+"/object")
	r.Env = r.Env.With("http_proxy", proxy)
	_, plan := r.start(Collect)
	testkit.Problem(t, fetch(t, plan, "request"), problem.ProxyRefused)

	fetchEC2 := func() source.Result {
		_, plan := r.start(Collect)
		result, err := specOf(t, plan, "ec2").Source.Fetch(t.Context())
		testkit.Check(t, err)

		return result
	}

	first := fetchEC2()
	testkit.Equal(t, "documents", len(first.Documents), 1)
	testkit.Check(t, plan.Cache.Save(t.Context(), specOf(t, plan, "ec2"), first.Documents))
	testkit.Equal(t, "what is saved stands", fetchEC2().NoNews, true)
}
