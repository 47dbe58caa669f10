// Package config turns flags, environment, INI files and metadata into one checked value. Every
// setting and its default is declared once, in settings.go.
package config

import (
	"time"
)

// Config is the settings in force. Its fields are documented where they are declared as settings.
type Config struct {
	Command, CacheDir, BackupDir, StatusDir string
	Collectors, DeploymentKeys, ConfigDrive []string

	PollingInterval, MinPollingInterval, Splay Seconds
	StartupWait, Deadline, CommandTimeout      Seconds
	MaxMetadataSize                            int64

	OneTime, Force, Print, PrintCacheDir bool

	Log       Log
	TLS       TLS
	CFN       CFN
	Heat      Heat
	Zaqar     Zaqar
	Request   Endpoint
	EC2       Endpoint
	HeatLocal []string
	Local     []string
	Deploy    Deploy

	// Warnings describe what was read as meant rather than as written, or was ignored.
	Warnings []error
	// Files are the config files that were read.
	Files []string
	// Offered is the collector list in the metadata, whether or not it is in force.
	Offered []string

	settings []*Setting
}

// Seconds is a length of time as settings give it.
type Seconds float64

// Duration converts s.
func (s Seconds) Duration() time.Duration { return time.Duration(float64(s) * float64(time.Second)) }

// Log is the logging settings.
type Log struct {
	Debug, Stderr, Syslog, Journal, JSON, Watch bool
	File, Dir, DateFormat, Facility             string
}

// TLS is the [tls] section.
type TLS struct {
	CAFile, CAURL, CAFingerprint     string
	Trust, CADirs, UserData          []string
	UserDataURL, ExportBundle        string
	CertFile, KeyFile, CRLFile, Name string
	Insecure, AllowCommonName        bool
}

// CFN is the [cfn] section.
type CFN struct {
	Endpoint
	Hint, CA, Stack                  string
	AccessKey, SecretKey             string
	SignatureVersion                 string
	Paths, Fallbacks, DeploymentKeys []string
}

// Endpoint is a source that is one URL.
type Endpoint struct {
	URL     string
	Timeout Seconds
}

// Login is the keys that [heat] and [zaqar] share.
type Login struct {
	AuthURL, UserID, Password, ProjectID, Region, Interface string
	Timeout                                                 Seconds
}

// Heat is the [heat] section.
type Heat struct {
	Login
	StackID, Resource string
}

// Zaqar is the [zaqar] section.
type Zaqar struct {
	Login
	Queue, CA            string
	Websockets, Validate bool
}

// Deploy is the [deploy] section.
type Deploy struct {
	Dir          string
	ScriptDir    string
	RunDir       string
	CloudInitDir string
	SystemdDir   string
	HookDirs     []string
	IgnoreGroups []string
	OnInterrupt  string

	Timeout        Seconds
	RunTimeout     Seconds
	InterruptGrace Seconds
	CloudInitWait  Seconds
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

// Secrets returns the values that must never be shown.
func (c *Config) Secrets() (secrets []string) {
	for _, s := range c.settings {
		if s.Secret {
			secrets = append(secrets, s.value.get()...)
		}
	}
	return secrets
}

func newConfig() *Config {
	c := &Config{}
	c.settings = c.declare()
	return c
}
