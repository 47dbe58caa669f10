package provision

import (
	"crypto/x509"
	"fmt"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestEachFormatCarriesTheScriptUnchanged(t *testing.T) {
	ca := testkit.Issue(t, pki.CA("Cloud CA"), nil)
	boot := Bootstrap{
		Downloads: []Download{{Arch: "amd64", URL: "https://h/x?a='$(reboot)'", SHA256: "0"}},
		CAs:       []*x509.Certificate{ca.Cert},
	}
	testkit.Contains(t, boot.Script(), ca.PEM())

	var cloudConfig struct {
		Runcmd   [][]string
		MergeHow string `yaml:"merge_how"`
	}
	parse(t, boot, "cloud-config", &cloudConfig)
	testkit.Equal(t, "runcmd", strings.Join(cloudConfig.Runcmd[0], " "), "/bin/sh -c "+boot.Script())
	testkit.Contains(t, cloudConfig.MergeHow, "list(append)", "dict(no_replace,recurse_list)")

	type part struct{ Config string }
	var template struct {
		Resources map[string]struct{ Properties struct{ Parts []part } }
	}
	parse(t, boot, "heat", &template)
	testkit.Equal(t, "the part", template.Resources["install_config_agent"].Properties.Parts[0].Config, boot.Script())
}

func parse[T any](t *testing.T, boot Bootstrap, format string, into *T) {
	text, err := boot.Format(format)
	testkit.Check(t, err)
	testkit.Check(t, yaml.Unmarshal([]byte(text), into))

	if userData, _, _ := strings.Cut(text, upgradeResource); len(userData) > 16<<10 {
		t.Errorf("the %s form has %d bytes of user_data, which is more than a few kilobytes", format, len(userData))
	}
}

func TestAnyTextStaysOneWordOfTheShell(t *testing.T) {
	for _, text := range []string{"", "a b", `'$(echo ran)'`, "`echo ran`\"\\", "''\n*"} {
		testkit.Equal(t, "the word", testkit.Tool(t, "sh", "-c", "printf %s. "+quote(text)), text+".")
	}
}

func TestAnIgnitionConfigIsForOneBinary(t *testing.T) {
	same := Bootstrap{Downloads: []Download{{Arch: "amd64", URL: "https://h/x"}, {Arch: "arm64", URL: "https://h/x"}}}
	_, err := same.Format("ignition")
	testkit.Check(t, err)

	same.Downloads[1].URL = "https://h/y"
	_, err = same.Format("ignition")
	testkit.Contains(t, fmt.Sprint(err), "one architecture")
}

func TestAPrefixNeedsNoQuotes(t *testing.T) {
	for folder, want := range map[string]Prefix{
		"/opt/": "/opt", "/srv/../var/opt/a-1.2": "/var/opt/a-1.2",
		"": "", "/": "", "opt": "", "/a b": "", "/a:b": "", "/%h": "", "/$(x)": "", "/a\nb": "",
	} {
		prefix, err := ParsePrefix(folder)
		testkit.Equal(t, folder, prefix, want)
		testkit.Equal(t, "refusal of "+folder, err != nil, want == "")
	}
}

func TestAURLForCAsIsHTTPSAndKeepsItsDollars(t *testing.T) {
	_, err := ParseCARefreshURL("http://pki.test/ca.pem")
	testkit.Contains(t, fmt.Sprint(err), "must begin with https://")

	address, err := ParseCARefreshURL("https://pki.test/our ca.pem?sig=$x#top")
	testkit.Check(t, err)
	testkit.Equal(t, "the config", Bootstrap{CARefreshURL: address}.caRefreshConfig(),
		"[tls]\nca_refresh_url = https://pki.test/our%20ca.pem?sig=$$x\n")
}
