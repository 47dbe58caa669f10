package config

import (
	"errors"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestValuesGivenAsFlags(t *testing.T) {
	tests := []struct {
		name string
		// good maps what is given to what it means.
		good map[string]string
		bad  []string
		// isUsage says that a bad one is a mistake of usage, as it is to the Python agent.
		isUsage bool
	}{
		{
			name:    "DEFAULT.debug",
			good:    map[string]string{"Yes": "true", "on": "true", "1": "true", "NO": "false", "off": "false"},
			bad:     []string{"y", "2"},
			isUsage: true,
		},
		{
			name:    "DEFAULT.splay",
			good:    map[string]string{"0": "0.0", ".5": "0.5", "010": "10.0", "315_360_000": "315360000.0"},
			bad:     []string{"0x10", "-0.1", "315360001", "inf", "1s"},
			isUsage: true,
		},
		{
			name:    "DEFAULT.max_metadata_size",
			good:    map[string]string{"10": "10", "2KiB": "2048", "1 MiB": "1048576", "3 GiB": "3221225472"},
			bad:     []string{"0", "0 KiB", "-1", "1.5", "1 TiB", "4294967296 GiB"},
			isUsage: true,
		},
		{
			name:    "deploy.keep_results",
			good:    map[string]string{"0": "0"},
			bad:     []string{"-1"},
			isUsage: true,
		},
		{
			name: "heat.interface",
			good: map[string]string{"internalURL": "internal", "Admin": "admin"},
			bad:  []string{"private"},
		},
		{
			name: "request.metadata_url",
			good: map[string]string{"http://a": "http://a", "https://[::1]:1/?a": "https://[::1]:1/?a"},
			bad:  []string{"ftp://a", "http://:1", "http://a/b c", "%"},
		},
		{
			name: "cfn.path",
			good: map[string]string{"a.b": `["a.b"]`, "a.b.c": `["a.b.c"]`},
			bad:  []string{"a", "a..b", "[a.b]"},
		},
	}
	for _, test := range tests {
		give := func(value string) (*Config, error) {
			return load(newLoader(t, nil, nil, Argument{Name: test.name, Value: value, Flag: "--flag"}))
		}

		for value, want := range test.good {
			c, err := give(value)
			testkit.Check(t, err)
			shows(t, c, test.name+"="+want)
		}

		defaults, _ := give("")
		for _, value := range test.bad {
			c, err := give(value)
			testkit.Problem(t, err, problem.SettingsInvalid, "--flag: ")
			testkit.Equal(t, value+" is bad usage", errors.Is(err, ErrFlag), test.isUsage)
			shows(t, c, test.name+"="+defaults.Shown(defaults.Setting(test.name), true).Text())
		}
	}
}

func TestABadNumberIsRefusedEvenInASectionThatIsNotInUse(t *testing.T) {
	_, err := read(t, "[DEFAULT]\ncollectors = local\n[cfn]\ntimeout = soon")

	testkit.Problem(t, err, problem.SettingsInvalid, `[cfn] timeout: "soon" is not a number`)
	testkit.Equal(t, "bad usage", errors.Is(err, ErrFlag), false)
}

func TestFingerprintForms(t *testing.T) {
	plain := strings.Repeat("ab", 32)
	colons := strings.Repeat("AB:", 31) + "AB"
	spaced := strings.Repeat("AB ", 32)
	for _, form := range []string{plain, colons, "sha256 Fingerprint=" + colons, "SHA256:" + plain, spaced} {
		got, err := fingerprint(form)

		testkit.Check(t, err)
		testkit.Equal(t, form, got, plain)
	}

	for _, form := range []string{plain + "a", plain[:30] + "g" + plain[31:]} {
		_, err := fingerprint(form)

		testkit.Problem(t, err, problem.Other, "not a SHA-256 fingerprint")
	}
}
