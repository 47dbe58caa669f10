package catalog_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/sourcetest"
)

const everySource = `[DEFAULT]
collectors = cfn
deployment_key = others
[cfn]
metadata_url = https://heat.test/v1/
stack_name = demo
path = server.Metadata
path = other.Metadata
access_key_id = key
secret_access_key = secret
timeout = 1
[heat]
auth_url = https://id.test/v3
user_id = user
password = password
project_id = project
stack_id = name/uuid
resource_name = server
timeout = 2
[request]
metadata_url = https://swift.test/object?temp_url_sig=x
timeout = 3
[zaqar]
auth_url = https://id.test/v3
user_id = user
password = password
project_id = project
queue_id = q
timeout = 4
[ec2]
metadata_url = http://127.0.0.1:1/latest
timeout = 5
[heat_local]
path = /a
path = /b
[local]
path = /c
`

func settings(t *testing.T, text string) *config.Config {
	t.Helper()
	dir := t.TempDir()
	args := []config.Argument{
		{Name: config.ConfigFile, Value: testkit.Write(t, dir+"/file", text)},
		{Name: config.ConfigDir, Value: dir},
	}

	layers, err := (&config.Loader{Args: args, LookupEnv: process.Env{}.Lookup}).Read()
	testkit.Check(t, err)
	cfg, err := layers.Resolve()
	testkit.Check(t, err)

	return cfg
}

func kindOf(t *testing.T, name string) catalog.Kind {
	t.Helper()
	kind, found := catalog.Lookup(name)
	if !found {
		t.Fatalf("there is no collector %s", name)
	}

	return kind
}

func namesWhere(holds func(catalog.Kind) bool) string {
	var names []string
	for _, kind := range catalog.Kinds() {
		if holds(kind) {
			names = append(names, kind.Name)
		}
	}

	return strings.Join(names, " ")
}

func TestTheSettingsAndTheCatalogKnowTheSameCollectors(t *testing.T) {
	all := namesWhere(func(catalog.Kind) bool { return true })
	testkit.Equal(t, "collectors", all, strings.Join(config.Collectors(), " "))

	declared := config.Declared()
	for _, kind := range catalog.Kinds() {
		for _, key := range kind.Describe(settings(t, everySource)).Needs {
			name := kind.Name + "." + key
			exists := slices.ContainsFunc(declared, func(s *config.Setting) bool { return s.Name() == name })
			testkit.Equal(t, name+" is a setting", exists, true)
		}
	}

	_, found := catalog.Lookup("nova")
	testkit.Equal(t, "an unknown one is found", found || catalog.IsTransport("nova"), false)
}

func TestWhatEachCollectorIs(t *testing.T) {
	cfg := settings(t, everySource)

	// The order of the transports is part of a server's hash.
	for want, holds := range map[string]func(catalog.Kind) bool{
		"transports: cfn heat request zaqar": func(k catalog.Kind) bool { return catalog.IsTransport(k.Name) },
		"original: cfn heat request zaqar":   func(k catalog.Kind) bool { return k.Original },
		"boot data: heat_local local":        func(k catalog.Kind) bool { return k.Role == catalog.Boot },
		"queues: zaqar":                      func(k catalog.Kind) bool { return k.Queue },
		"naming documents: local":            func(k catalog.Kind) bool { return k.NamesDocuments },
		"naming the server: heat_local":      func(k catalog.Kind) bool { return k.NamesServer },
		"never by proxy: ec2":                func(k catalog.Kind) bool { return k.Describe(cfg).Direct },
	} {
		what, names, _ := strings.Cut(want, ": ")
		testkit.Equal(t, what, namesWhere(holds), names)
	}
}

// Saved data is tied to these forms, so they must never change.
func TestIdentities(t *testing.T) {
	machine, _ := os.ReadFile("/sys/class/dmi/id/product_uuid")
	cfg := settings(t, everySource)

	for name, want := range map[string]string{
		"cfn":        "https://heat.test/v1/ demo[server.Metadata other.Metadata]",
		"heat":       "https://id.test/v3 name/uuid server\n",
		"request":    "https://swift.test/object?",
		"zaqar":      "https://id.test/v3 project q\n",
		"ec2":        "http://127.0.0.1:1/latest " + string(machine),
		"heat_local": "[/a /b]",
		"local":      "[/c]",
	} {
		testkit.Equal(t, name, kindOf(t, name).Describe(cfg).Identity, want)
	}
}

func TestResourceSettingsKeysAndTimeouts(t *testing.T) {
	cfg := settings(t, everySource)

	for name, want := range map[string]string{
		"cfn":        "map[access_key_id:key stack_name:demo] [deployments] 1s",
		"heat":       "map[resource_name:server stack_id:name/uuid] [others] 2s",
		"request":    "map[metadata_url:https://swift.test/object?temp_url_sig=x] [others] 3s",
		"zaqar":      "map[queue_id:q] [others] 4s",
		"ec2":        "map[] [] 5s",
		"heat_local": "map[] [] 10s",
		"local":      "map[] [] 10s",
	} {
		described := kindOf(t, name).Describe(cfg)
		got := fmt.Sprint(described.ResourceSettings, described.DeploymentKeys, described.Timeout)
		testkit.Equal(t, name, got, want)
	}
}

func TestANewSecretRebuildsASourceAndKeepsItsData(t *testing.T) {
	before := settings(t, everySource)

	for change, name := range map[string]string{
		"[cfn]\nsecret_access_key = new":                                     "cfn",
		"[heat]\npassword = new":                                             "heat",
		"[request]\nmetadata_url = https://swift.test/object?temp_url_sig=y": "request",
		"[zaqar]\npassword = new":                                            "zaqar",
		"[DEFAULT]\npolling_interval = 7":                                    "zaqar",
		"[ec2]\ntimeout = 7":                                                 "ec2",
	} {
		after := settings(t, everySource+change)
		rebuilt := func(k catalog.Kind) bool { return k.Describe(before).Settings != k.Describe(after).Settings }
		another := func(k catalog.Kind) bool { return k.Describe(before).Identity != k.Describe(after).Identity }

		testkit.Equal(t, "rebuilt by "+change, namesWhere(rebuilt), name)
		testkit.Equal(t, "another resource by "+change, namesWhere(another), "")
	}
}

func TestWhatIsSaidOfCollectorsWithFewSettings(t *testing.T) {
	bare := settings(t, "[DEFAULT]\ncollectors = cfn")
	full := settings(t, everySource)

	testkit.Equal(t, "optional", namesWhere(func(k catalog.Kind) bool { return k.Describe(bare).Optional }), "ec2")
	testkit.Equal(t, "optional", namesWhere(func(k catalog.Kind) bool { return k.Describe(full).Optional }), "")
	testkit.Equal(t, "mentioned", namesWhere(func(k catalog.Kind) bool { return k.Describe(bare).Mentioned }), "")
	testkit.Equal(t, "mentioned", namesWhere(func(k catalog.Kind) bool { return k.Describe(full).Mentioned }), "cfn")
}

func TestTheTrustOfSingleSources(t *testing.T) {
	shared := settings(t, everySource)
	testkit.Equal(t, "CAs", len(catalog.OwnCAs(shared)), 0)
	testkit.Equal(t, "insecure by", catalog.ZaqarInsecureBy(shared), "")

	own := settings(t, everySource+
		"[cfn]\nca_certificate = /cfn\n[zaqar]\nca_file = /zaqar\nssl_certificate_validation = false")
	testkit.Equal(t, "CAs", fmt.Sprint(catalog.OwnCAs(own)), "[/cfn /zaqar]")
	testkit.Contains(t, kindOf(t, "zaqar").Describe(own).InsecureBy, "ssl_certificate_validation")
}

func TestCFNEndpoints(t *testing.T) {
	endpoints := catalog.CFNEndpoints(settings(t, everySource+"[cfn]\nfallback_url = https://other.test/v1/"))

	testkit.Equal(t, "endpoints", fmt.Sprint(endpoints), "[https://heat.test/v1/ https://other.test/v1/]")
}

func TestOnlyZaqarWithWebsocketsIsWatched(t *testing.T) {
	for change, want := range map[string]string{"": "", "[zaqar]\nuse_websockets = true": "zaqar"} {
		parts := catalog.Parts{Config: settings(t, everySource+change), Log: sourcetest.Quiet()}
		watched := namesWhere(func(kind catalog.Kind) bool {
			_, watches := kind.New(parts).(source.Watcher)

			return watches
		})

		testkit.Equal(t, "watched", watched, want)
	}
}
