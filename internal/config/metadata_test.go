package config

import (
	"fmt"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestMetadataFillsOnlyWhatItMay(t *testing.T) {
	boot := testkit.JSON(t, `{
		"collectors": ["cfn"], "command": "evil", "cachedir": "/evil", "splay": 3, "polling_interval": "soon",
		"tls": {"insecure": true}, "ec2": {"timeout": 1}, "local": {"path": "/evil"}, "deploy": {"hooks_dir": "/evil"},
		"zaqar": {"ssl_certificate_validation": false, "use_websockets": true},
		"cfn": {"stack_name": "theirs", "path": "a.b", "secret_access_key": "$cachedir", "access_key_id": "old",
			"ca_certificate": "/ca"}}`)
	live := testkit.JSON(t, `{"cfn": {"access_key_id": null}}`)

	c, err := read(t, "[cfn]\nstack_name = ours\npath =\n", boot, live)

	testkit.Check(t, err)
	shows(t, c,
		`DEFAULT.collectors=["heat_local", "cfn"]`,
		"DEFAULT.splay=3.0",
		"DEFAULT.polling_interval=30.0",
		"zaqar.use_websockets=true",
		"cfn.stack_name=ours",
		`cfn.path=["a.b"]`,
		"cfn.secret_access_key=$cachedir",
		"cfn.access_key_id=",
		"cfn.ca_certificate=/ca",
	)
	for _, name := range []string{
		"DEFAULT.command", "DEFAULT.cachedir", "tls.insecure", "ec2.timeout", "local.path", "deploy.hooks_dir",
		"zaqar.ssl_certificate_validation",
	} {
		testkit.Equal(t, name, c.Setting(name).Origin, Default)
	}
	testkit.Equal(t, "origin", c.Setting("DEFAULT.collectors").Origin, "metadata")
	testkit.Contains(t, fmt.Sprint(c.Warnings), "polling_interval", "ssl_certificate_validation is ignored")
}

func TestTheCollectorsThatTheMetadataOffers(t *testing.T) {
	tests := []struct{ file, offer, want, offered string }{
		{offer: `["cfn", "local"]`, want: "[heat_local cfn local]", offered: "[cfn local]"},
		{offer: `["cfn", "heat_local"]`, want: "[cfn heat_local]", offered: "[cfn heat_local]"},
		{offer: `[]`, want: fmt.Sprint(Collectors()), offered: "[]"},
		{file: "collectors = local", offer: `["cfn"]`, want: "[local]", offered: "[cfn]"},
	}
	for _, test := range tests {
		c, err := read(t, "[DEFAULT]\n"+test.file, testkit.JSON(t, `{"collectors": `+test.offer+`}`))

		testkit.Check(t, err)
		testkit.Equal(t, "collectors", fmt.Sprint(c.Collectors), test.want)
		testkit.Equal(t, "offered", fmt.Sprint(c.Offered), test.offered)
	}
}

func TestMetadataOfTheWrongShapeIsIgnored(t *testing.T) {
	layers, err := newLoader(t, nil, nil).Read()
	testkit.Check(t, err)

	c, err := layers.Resolve(testkit.JSON(t, `{"cfn": {"stack_name": ["a"], "path": ["a.b", {}]}}`))
	testkit.Check(t, err)
	shows(t, c, "cfn.stack_name=", "cfn.path=")
	testkit.Contains(t, fmt.Sprint(c.Warnings), "[cfn] stack_name is a list", "[cfn] path is an object")

	for _, harmless := range []string{"true", "null"} {
		c, _ = layers.Resolve(testkit.JSON(t, `{"zaqar": {"ssl_certificate_validation": `+harmless+`}}`))
		testkit.Equal(t, "warnings, with none left from before", len(c.Warnings), 0)
	}
}
