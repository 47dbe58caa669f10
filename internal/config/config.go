// Package config turns flags, environment, INI files and metadata into one checked value. Every
// setting and its default is declared once: a collector's in sources.go, and the rest in settings.go.
//
// [Loader.Read] gathers what the guest says into [Layers], and [Layers.Resolve] adds the metadata and
// makes the [Config].
package config

import "time"

// Config is the settings in force. Its fields are documented where they are declared as settings.
type Config struct {
	Command         string
	Collectors      []string
	DeploymentKeys  []string
	MaxMetadataSize int64

	CacheDir       string
	BackupDir      string
	StatusDir      string
	Console        string
	ConfigDrive    []string
	InstanceIDFile string

	PollingInterval    Seconds
	MinPollingInterval Seconds
	Splay              Seconds
	StartupWait        Seconds
	Deadline           Seconds
	CommandTimeout     Seconds

	OneTime       bool
	Force         bool
	Print         bool
	PrintCacheDir bool

	Sources
	Log    Log
	TLS    TLS
	Deploy Deploy

	CFNTools CFNTools

	// Warnings describe what was read as meant rather than as written, or was ignored.
	Warnings []error
	// Files are the config files that were read.
	Files []string
	// Offered is the collector list in the metadata, whether or not it is in force.
	Offered []string

	settings []*Setting
	// withdrawn are the secrets that Restore has taken out of the settings.
	withdrawn []string
}

// Seconds is a length of time as settings give it.
type Seconds float64

// Duration converts s.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// Log is the logging settings.
type Log struct {
	Debug      bool
	JSON       bool
	DateFormat string

	Stderr   bool
	Journal  bool
	Syslog   bool
	Facility string
	File     string
	Dir      string
	Watch    bool
}

// TLS is the [tls] section.
type TLS struct {
	CAFile        string
	CAURL         string
	CAFingerprint string

	Trust       []string
	CADirs      []string
	UserData    []string
	UserDataURL string
	VendorData  bool
	// CARefreshURL is not in force beside a setting that RefreshOverriddenBy names.
	CARefreshURL string

	CertFile     string
	KeyFile      string
	CRLFile      string
	Name         string
	ExportBundle string

	AllowCommonName bool
	Insecure        bool
}

// RefreshOverriddenBy names the setting beside which CARefreshURL is ignored, or returns "".
func (t TLS) RefreshOverriddenBy() string {
	switch {
	case t.Insecure:
		return "[tls] insecure"
	case t.CAFile != "":
		return "[tls] ca_file"
	case t.CAURL != "":
		return "[tls] ca_url"
	}

	return ""
}

// Deploy is the [deploy] section.
type Deploy struct {
	Dir           string
	ScriptDir     string
	RunDir        string
	CompletedDir  string
	CloudInitDir  string
	SystemdDir    string
	HookDirs      []string
	IgnoreGroups  []string
	OnInterrupt   string
	RebootCommand string

	Timeout        Seconds
	RunTimeout     Seconds
	InterruptGrace Seconds
	CloudInitWait  Seconds
	MaxReboots     int64
	KeepResults    int64
	MaxLogSize     int64
}

// Declared returns every setting, with its default.
func Declared() []*Setting { return newConfig().settings }

// Settings returns every setting, with its value and origin.
func (c *Config) Settings() []*Setting { return c.settings }

// Setting returns the setting called name, such as "cfn.path", or nil.
func (c *Config) Setting(name string) *Setting {
	for _, s := range c.settings {
		if s.Name() == name {
			return s
		}
	}

	return nil
}

// IsSet reports whether the named setting was given a value, rather than left at its default.
func (c *Config) IsSet(name string) bool { return c.Setting(name).Origin != Default }

// IsOwn reports whether the named setting was given its value by the guest, and not by the metadata.
func (c *Config) IsOwn(name string) bool { return c.IsSet(name) && c.Setting(name).Origin != Metadata }

// Secrets returns the values that must never be shown.
func (c *Config) Secrets() (secrets []string) {
	for _, s := range c.settings {
		if s.Secret {
			secrets = append(secrets, s.value.get()...)
		}
	}

	return append(secrets, c.withdrawn...)
}

func newConfig() *Config {
	c := &Config{}
	c.settings = c.declare()

	return c
}
