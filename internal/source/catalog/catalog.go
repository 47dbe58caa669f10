// Package catalog has one entry for each collector. Other packages ask it what a collector is, and
// never compare its name.
package catalog

import (
	"log/slog"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// Kinds returns every collector.
func Kinds() []Kind {
	return []Kind{
		heatLocalKind(),
		ec2Kind(),
		cfnKind(),
		heatKind(),
		requestKind(),
		localKind(),
		zaqarKind(),
	}
}

// A Role is what a collector is for.
type Role int

const (
	// Facts are only passed on to the command. They may come over plain HTTP, so they supply no settings.
	Facts Role = iota
	// Boot data is in the guest's own files, and supplies the settings of the first poll.
	Boot
	// Transport is one of Heat's ways to reach a server. It supplies settings and deployments.
	Transport
)

// A Kind is one collector. Its name is also that of its section in the settings.
type Kind struct {
	Name string
	Role Role
	// Queue says that a fetch is followed by consuming what it gave.
	Queue bool
	// Lags says that a poll may give an older list than Heat has.
	Lags bool
	// Unverified says that a server which is not Heat may well give an answer that it accepts.
	Unverified bool
	// NamesDocuments says that it has no document of its own name.
	NamesDocuments bool
	// NamesServer says that its settings tell this server from the one that an image was made from.
	NamesServer bool
	// Original says that the first release had it. That release's hash of a server covers all its
	// transports, configured or not, and must stay as it is.
	Original bool

	Describe func(*config.Config) Description
	New      func(Parts) source.Source
}

// A Description is what the settings say about one collector.
type Description struct {
	// Needs are the keys of its section without which it cannot work.
	Needs []string
	// Mentioned says that its section has some settings, although none of Needs.
	Mentioned bool
	// Optional says that its absence is no failure, unless it was named.
	Optional bool

	// Identity names the endpoint and the resource. Saved data is tied to its hash, so its form must
	// not change. ResourceSettings are the settings that name the resource alone.
	Identity         string
	ResourceSettings map[string]string
	// Names are the values that tell this server from another, whichever way Heat is reached, and
	// Credential is what lets its holder pass for the server. Any of them may be "".
	Names      []string
	Credential string
	// Settings changes whenever the source must be built again.
	Settings string

	DeploymentKeys []string
	Timeout        time.Duration

	// CA, if not "", replaces the trust of [tls]. InsecureBy names a setting that turns verification off.
	CA         string
	InsecureBy string
	// Direct says never to use a proxy.
	Direct bool
}

// Parts are what a source is built from.
type Parts struct {
	Config *config.Config
	// Client follows the source's Description.
	Client   *transport.Client
	UserData userdata.Reader
	// BootCanWait says that the guest reaches Heat without more boot metadata, or is not meant to reach it.
	BootCanWait bool
	// Earlier, if not nil, is a source of boot data with the same settings, whose work can be taken over.
	Earlier source.Source
	// SavedThisBoot reports whether the source's data has been saved since the machine booted.
	SavedThisBoot func() bool
	Log           *slog.Logger
}

// Lookup returns the collector called name, and whether there is one.
func Lookup(name string) (Kind, bool) {
	kinds := Kinds()
	i := slices.IndexFunc(kinds, func(kind Kind) bool { return kind.Name == name })
	if i < 0 {
		return Kind{}, false
	}

	return kinds[i], true
}

// IsTransport reports whether name is that of one of Heat's ways to reach a server.
func IsTransport(name string) bool {
	kind, _ := Lookup(name)

	return kind.Role == Transport
}

// OwnCAs returns the CAs that single sources are configured with.
func OwnCAs(cfg *config.Config) []string {
	var paths []string
	for _, kind := range Kinds() {
		if kind.Role != Transport {
			continue
		}
		if ca := kind.Describe(cfg).CA; ca != "" {
			paths = append(paths, ca)
		}
	}

	return paths
}
