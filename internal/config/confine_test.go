package config

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestConfine(t *testing.T) {
	const safe = `{"collectors":["cfn"],"cfn":{"metadata_url":"HTTPS://heat","stack_name":"s"}}`
	confine := func(t *testing.T, setting, offer string) (string, error) {
		layers, err := (&Loader{
			Args:      []Argument{{Name: ConfigFile, Value: testkit.Write(t, t.TempDir()+"/config", setting)}},
			LookupEnv: func(string) (string, bool) { return "", false },
		}).Read()
		testkit.Check(t, err)
		c, err := layers.Resolve()
		testkit.Check(t, err)

		confined, err := c.Confine(testkit.JSON(t, `{"os-collect-config": `+offer+`}`))

		return confined.Get(MetadataKey).Compact(), err
	}
	const forAll = "[tls]\nca_file = /ca"

	for offer, want := range map[string]string{
		safe: safe,

		`{"command":"x","cfn":{"ca_certificate":"/public"},"zaqar":{"ssl_certificate_validation":false}}`: `{}`,
		`{"request":{"metadata_url":null},"tls":{"insecure":true},"ec2":{"metadata_url":"http://a"}}`:     `{}`,
	} {
		got, err := confine(t, forAll, offer)
		testkit.Check(t, err)
		testkit.Equal(t, offer, got, want)
	}

	for _, offer := range []string{
		`{"cfn":{"fallback_url":["https://a","http://b"]}}`,
		`{"heat":{"auth_url":"http://a"}}`,
		`{"request":{"metadata_url":" http://a/?https://"}}`,
		`{"zaqar":{"auth_url":"a"}}`,
	} {
		_, err := confine(t, forAll, offer)
		testkit.Problem(t, err, problem.SettingsInvalid, "is not https")

		got, err := confine(t, "", offer)
		testkit.Check(t, err)
		testkit.Equal(t, "with no CA configured", got, offer)
	}

	_, err := confine(t, "[cfn]\nca_certificate = /ca", `{"request":{"metadata_url":"https://a"}}`)
	testkit.Problem(t, err, problem.SettingsInvalid, "only for another source", "[tls] ca_file")
}
