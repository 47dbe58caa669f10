package config

import (
	"cmp"
	"errors"
	"slices"
	"strings"
)

// This file has all that the settings know of each collector. A new one needs a field in Sources, a
// row in Sources.sections, and a type that declares its settings.

// Sources holds each collector's section.
type Sources struct {
	CFN       CFN
	Heat      Heat
	Request   Endpoint
	Zaqar     Zaqar
	EC2       Endpoint
	HeatLocal []string
	Local     []string
}

// bootCollector reads the boot metadata.
const bootCollector = "heat_local"

// A sourceSection is one collector's.
type sourceSection struct {
	name string
	// place is the collector's in the default order of the sources.
	place int
	// traits are those that all of its settings have.
	traits  trait
	declare func() []*Setting
}

// sections lists the collectors in the order that their settings are shown.
func (s *Sources) sections() []sourceSection {
	return []sourceSection{
		{name: "cfn", place: 3, traits: fromMetadata, declare: s.CFN.declare},
		{name: "heat", place: 4, traits: fromMetadata, declare: s.Heat.declare},
		{name: "request", place: 5, traits: fromMetadata | python, declare: s.declareRequest},
		{name: "zaqar", place: 7, traits: fromMetadata, declare: s.Zaqar.declare},
		{name: "ec2", place: 2, traits: python, declare: s.declareEC2},
		{name: bootCollector, place: 1, traits: python, declare: s.declareHeatLocal},
		{name: "local", place: 6, traits: python, declare: s.declareLocal},
	}
}

// Collectors returns every collector's name, in the default order.
func Collectors() []string {
	sections := new(Sources).sections()
	slices.SortFunc(sections, func(a, b sourceSection) int { return cmp.Compare(a.place, b.place) })

	var names []string
	for _, source := range sections {
		names = append(names, source.name)
	}

	return names
}

func (s *Sources) declareSources() []*Setting {
	var all []*Setting
	for _, source := range s.sections() {
		all = append(all, section(source.name, source.traits, source.declare())...)
	}

	return all
}

// Endpoint is a source that is one URL.
type Endpoint struct {
	URL     string
	Timeout Seconds
}

func requestTimeout(target *Seconds) *Setting {
	return seconds(target, "timeout").is(positive).byDefault("10").
		fromMetadataWithin(1, 300).
		help("The time for one request: connecting, the handshake and the whole reply. " +
			"Unless it is set, a transport's doubles after each timeout, up to 80.")
}

// CFN is the [cfn] section.
type CFN struct {
	Endpoint
	Fallbacks        []string
	Hint             string
	CA               string
	Stack            string
	Paths            []string
	AccessKey        string
	SecretKey        string
	SignatureVersion string
	DeploymentKeys   []string
}

func (c *CFN) declare() []*Setting {
	return []*Setting{
		text(&c.URL, "metadata_url").url().is(python).
			help("Heat's cfn API, usually ending in /v1/."),
		list(&c.Fallbacks, "fallback_url").url().
			help("Another endpoint, tried when metadata_url does not answer."),
		text(&c.Hint, "heat_metadata_hint").is(python | isPath).
			byDefault("/var/lib/heat-cfntools/cfn-metadata-server").
			help("A file that holds the API's address, used when metadata_url is unset."),
		text(&c.CA, "ca_certificate").is(python | inherited | isPath).flag("cfn-ca_certificate").
			help("The only CA that this source trusts: a file or a folder."),
		text(&c.Stack, "stack_name").is(python).
			help("The stack."),
		list(&c.Paths, "path").is(python).checkedBy(cfnPath).
			help("What to read, as RESOURCE.Metadata[.KEY...]. Several are merged."),
		text(&c.AccessKey, "access_key_id").is(python).
			help("The access key."),
		text(&c.SecretKey, "secret_access_key").is(python | secret).
			help("The secret key."),
		text(&c.SignatureVersion, "signature_version").oneOf("auto", "4", "2").byDefault("auto").
			help("How to sign. auto is 4, and 2 behind a front end that drops the Authorization header."),
		list(&c.DeploymentKeys, "deployment_key").is(python).byDefault("deployments").
			help("A list in the metadata whose items become files of their own."),
		requestTimeout(&c.Timeout).is(python),
	}
}

func cfnPath(text string) (string, error) {
	parts := strings.Split(text, ".")
	isJSONList := strings.HasPrefix(text, "[")
	if len(parts) < 2 || slices.Contains(parts, "") || isJSONList {
		return "", errors.New("is not of the form RESOURCE.FIELD[.KEY...], such as server.Metadata; " +
			"repeat the key for several")
	}

	return text, nil
}

// Login is the keys that [heat] and [zaqar] share.
type Login struct {
	AuthURL   string
	UserID    string
	Password  string
	ProjectID string
	Region    string
	Interface string
	Timeout   Seconds
}

func (l *Login) declare() []*Setting {
	return []*Setting{
		text(&l.AuthURL, "auth_url").url().is(python).
			help("Keystone's URL, with or without a version."),
		text(&l.UserID, "user_id").is(python).
			help("The user."),
		text(&l.Password, "password").is(python | secret).
			help("The user's password."),
		text(&l.ProjectID, "project_id").is(python).
			help("The project that the token is scoped to."),
		text(&l.Region, "region_name").is(python).
			help("The endpoint's region. Unset, it is the first in the catalog."),
		text(&l.Interface, "interface").is(inherited).checkedBy(catalogInterface).byDefault("public").
			help("The endpoint's interface, for signals too."),
		requestTimeout(&l.Timeout),
	}
}

// catalogInterface also accepts the older spellings, such as publicURL.
func catalogInterface(text string) (string, error) {
	return choose(strings.TrimSuffix(text, "URL"), []string{"public", "internal", "admin"})
}

// Heat is the [heat] section.
type Heat struct {
	Login
	StackID  string
	Resource string
}

func (h *Heat) declare() []*Setting {
	return append(h.Login.declare(),
		text(&h.StackID, "stack_id").is(python).
			help("The stack, as NAME/UUID."),
		text(&h.Resource, "resource_name").is(python).
			help("The resource whose metadata is read."),
	)
}

// Zaqar is the [zaqar] section.
type Zaqar struct {
	Login
	Queue      string
	CA         string
	Websockets bool
	Validate   bool
}

func (z *Zaqar) declare() []*Setting {
	return append(z.Login.declare(),
		text(&z.Queue, "queue_id").is(python).
			help("The queue that Heat posts the metadata to."),
		text(&z.CA, "ca_file").is(python|inherited|isPath).
			help("The only CA that this source trusts: a file or a folder."),
		boolean(&z.Websockets, "use_websockets").is(python).
			help("Also listen on a websocket, and fetch as soon as a message is posted."),
		boolean(&z.Validate, "ssl_certificate_validation").is(python|inherited|neverFromMetadata).
			byDefault("true").
			help("Verify Keystone and Zaqar. Metadata cannot turn this off."),
	)
}

func (s *Sources) declareRequest() []*Setting {
	return []*Setting{
		text(&s.Request.URL, "metadata_url").url().
			help("A URL that answers with the metadata, usually a Swift temporary URL."),
		requestTimeout(&s.Request.Timeout),
	}
}

func (s *Sources) declareEC2() []*Setting {
	return []*Setting{
		text(&s.EC2.URL, "metadata_url").url().byDefault("http://169.254.169.254/latest/meta-data").
			help("The metadata service, used when there is no config drive."),
		requestTimeout(&s.EC2.Timeout),
	}
}

func (s *Sources) declareHeatLocal() []*Setting {
	return []*Setting{
		list(&s.HeatLocal, "path").byDefault("/var/lib/heat-cfntools/cfn-init-data").
			help("A file of boot metadata. If none exists, it is taken from user_data."),
	}
}

func (s *Sources) declareLocal() []*Setting {
	return []*Setting{
		list(&s.Local, "path").byDefault("/var/lib/os-collect-config/local-data").
			help("A folder whose files are each a JSON document."),
	}
}
