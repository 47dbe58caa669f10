package config

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/property"
)

func TestARewriteKeepsTrust(t *testing.T) {
	const (
		pinned   = "[tls]\nca_file = /a\n"
		rendered = "[DEFAULT]\ncommand = x\n[cfn]\nstack_name = s\nca_certificate =\n"
	)

	tests := []struct{ name, kept, before, after, want string }{
		{name: "nothing to keep", before: rendered, after: rendered},
		{name: "moved", before: "[TLS]\nca-file: /a\ninsecure = true\n" + rendered, after: rendered, want: pinned},
		{name: "stays", kept: pinned, before: rendered, after: rendered, want: pinned},
		{name: "set anew", kept: "[tls]\nca_file = /old\n", before: pinned, after: rendered, want: pinned},
		{name: "added to", kept: pinned, before: "[tls]\ncrl_file = /c", after: "", want: pinned + "crl_file = /c\n"},
		{name: "the template takes over", kept: pinned, before: pinned, after: "[tls]\ntrust = system\n"},
		{
			name:   "a source's own",
			before: "[cfn]\nca_certificate = /b\n[zaqar]\nca_file = /z\npassword = p\n",
			after:  "[cfn]\nca_certificate = /new\n",
			want:   "[zaqar]\nca_file = /z\n",
		},
	}

	for _, test := range tests {
		got := KeepTrust([]byte(test.kept), []byte(test.before), []byte(test.after))
		testkit.Equal(t, test.name, strings.TrimPrefix(string(got), keptHeader), test.want)
	}
}

func TestARenderedDollarIsReadBack(t *testing.T) {
	property.Check(t, func(rt *rapid.T) {
		password := rapid.StringMatching(`([$\\{}!@#%^&*]|debug|password|x){1,8}`).Draw(rt, "password")
		metadata := testkit.JSON(t, `{"os-collect-config": {"command": "echo $$", "heat": {"password": `+
			jsondoc.NewString(password).Compact()+`}}}`)

		seen := EscapeDollars(metadata).Get(MetadataKey)
		c, err := read(t, "[heat]\npassword = "+seen.Get("heat", "password").Text())

		if err != nil || c.Heat.Password != password || seen.Get("command").Text() != "echo $$" {
			rt.Fatalf("%s was read as %q: %v", seen.Compact(), c.Heat.Password, err)
		}
	})
}
