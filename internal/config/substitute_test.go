package config

import (
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestReferences(t *testing.T) {
	const others = "\naccess_key_id = key\ntimeout = 3\npath = a.b\npath = c.d\n" +
		"[DEFAULT]\ncachedir = /cache\ndeployment_key = top\ndebug = yes\n[ec2]\ntimeout = 4"
	tests := []struct {
		value, want string
		warns       bool
	}{
		{value: "$access_key_id/${access_key_id}x", want: "key/keyx"},
		{value: "$cachedir $DEFAULT.cachedir $ec2.timeout $timeout", want: "/cache /cache 4.0 3.0"},
		{value: "$deployment_key", want: "['deployments']"}, // its own section comes first
		{value: "$path $debug $force [$command]", want: "['a.b', 'c.d'] True False []"},
		{value: `$$cachedir \$cachedir $$$cachedir`, want: "$cachedir $cachedir $/cache"},
		{value: "$1 $. ${} ${cachedir $", want: "$1 $. ${} ${cachedir $"},
		{value: "$HOME/${_unknown}", want: "$HOME/${_unknown}", warns: true},
	}
	for _, test := range tests {
		c, err := read(t, "[cfn]\nstack_name = "+test.value+others)

		testkit.Check(t, err)
		testkit.Equal(t, test.value, c.CFN.Stack, test.want)
		testkit.Equal(t, test.value+" warns", len(c.Warnings) > 0, test.warns)
	}
}

func TestReferencesCannotFillMemory(t *testing.T) {
	text := "[DEFAULT]\ncachedir = " + strings.Repeat("a", 1024) + "\ncommand = " + strings.Repeat("$cachedir", 1024)
	c, err := read(t, text)
	testkit.Check(t, err)
	testkit.Equal(t, "length", len(c.Command), 1<<20)

	_, err = read(t, text+"$$")
	testkit.Problem(t, err, problem.SettingsInvalid, "conf:3: command", "limit of 1 MiB")
}
