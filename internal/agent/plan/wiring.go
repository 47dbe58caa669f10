package plan

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/source/catalog"
)

// fetchTimeout bounds the fetch of a pinned CA or of user_data, which other requests wait for.
const fetchTimeout = 5 * time.Second

// A timeout that the guest's own settings do not fix grows up to these. Front ends commonly give up
// after a minute.
const (
	longestPoll   = 80 * time.Second
	longestSignal = 120 * time.Second
)

// A timeout is that of a client's requests. It does not grow if longest is 0.
type timeout struct {
	first   time.Duration
	longest time.Duration
}

// timeoutOf returns the timeout of a section, which has the value first.
func (w *Wiring) timeoutOf(section string, first, longest time.Duration) timeout {
	if w.cfg.IsOwn(section + ".timeout") {
		return timeout{first: first}
	}

	return timeout{first: first, longest: longest}
}

// A Wiring is the sources, clients and trust that one Config gives. It reuses the unchanged parts of the previous
// Wiring.
type Wiring struct {
	Program
	cfg      *config.Config
	readOnly bool

	refusals refusals

	// sources are those in force, and candidateSources those of the Candidate, by name. earlier may be taken over.
	sources          map[string]*builtSource
	candidateSources map[string]*builtSource
	earlier          []*builtSource

	stores   map[string]*tlspolicy.Store
	dirs     *tlspolicy.DirCache
	exporter tlspolicy.Exporter
	usage    *tlspolicy.Usage
	// refresher is nil unless [tls] ca_refresh_url is in force.
	refresher *tlspolicy.Refresher
}

// Wire returns the Wiring of a program that makes no plan.
func (p Program) Wire(cfg *config.Config) *Wiring { return p.wire(cfg, false, nil) }

// wire returns a Wiring that reuses what it can of previous, which may be nil.
func (p Program) wire(cfg *config.Config, readOnly bool, previous *Wiring) *Wiring {
	w := &Wiring{
		Program:          p,
		cfg:              cfg,
		readOnly:         readOnly,
		sources:          map[string]*builtSource{},
		candidateSources: map[string]*builtSource{},
		stores:           map[string]*tlspolicy.Store{},
		dirs:             &tlspolicy.DirCache{},
		usage:            &tlspolicy.Usage{},
	}

	if previous != nil {
		w.usage = previous.usage
	}

	isAlike := previous != nil && sharedSettings(previous.cfg) == sharedSettings(cfg)
	if isAlike {
		w.dirs = previous.dirs
		w.stores = previous.stores
		w.refresher = previous.refresher
	} else {
		w.refresher = w.newRefresher()
	}

	exported := w.trustOptions()
	exported.ExtraCAFiles = catalog.OwnCAs(cfg)
	w.exporter = tlspolicy.NewExporter(exported)
	if previous == nil {
		return w
	}

	w.earlier = previous.built()
	if isAlike && slices.Equal(catalog.OwnCAs(previous.cfg), exported.ExtraCAFiles) {
		w.exporter = previous.exporter
	}

	return w
}

// sharedSettings changes whenever every client must be built again.
func sharedSettings(cfg *config.Config) string {
	return fmt.Sprintf("%#v %q %q %d", cfg.TLS, cfg.ConfigDrive, cfg.CacheDir, cfg.MaxMetadataSize)
}

// built returns every source that w has.
func (w *Wiring) built() []*builtSource {
	return slices.AppendSeq(slices.Collect(maps.Values(w.sources)), maps.Values(w.candidateSources))
}

// closeUnused closes what w has not kept of previous, and reports whether any source is different.
func (w *Wiring) closeUnused(previous *Wiring) (changed bool) {
	kept := w.built()
	for _, old := range previous.built() {
		if !slices.Contains(kept, old) && old.client != nil {
			old.client.Close()
		}
	}
	w.earlier = nil

	return !maps.Equal(w.sources, previous.sources)
}

// A route says whether the proxy variables apply.
type route bool

const (
	proxied route = true
	direct  route = false
)

// client returns one for the cloud's endpoints, whose CAs then count as in use. isForPolls says that it is a
// transport's.
func (w *Wiring) client(trust *tlspolicy.Store, limit timeout, by route, isForPolls bool) *transport.Client {
	usage := w.usage
	opts := w.clientOptions(trust, limit, by)
	opts.Observe = func(e transport.Exchange) { usage.Note(e.Origin, e.Policy, e.TLS, isForPolls) }

	return transport.New(opts)
}

func (w *Wiring) clientOptions(trust *tlspolicy.Store, limit timeout, by route) transport.Options {
	opts := transport.Options{
		Trust:      trust,
		Timeout:    limit.first,
		MaxTimeout: limit.longest,
		MaxBody:    w.cfg.MaxMetadataSize,
		UserAgent:  "os-collect-config/" + w.Version,
		Log:        w.Log,
	}
	if by == proxied {
		opts.Getenv = w.Env.Get
	}

	return opts
}

// SignalClients returns the clients that send signals: one for Zaqar, and one for the rest. They have
// all of the agent's trust, since a signal may go to any of Heat's endpoints.
func (w *Wiring) SignalClients() (general, queue *transport.Client) {
	limit := w.timeoutOf("deploy", w.cfg.Deploy.Timeout.Duration(), longestSignal)
	generalTrust := w.store(trustChoice{withOwnCAs: true})
	queueTrust := w.store(trustChoice{withOwnCAs: true, insecureBy: catalog.ZaqarInsecureBy(w.cfg)})

	return w.client(generalTrust, limit, proxied, false), w.client(queueTrust, limit, proxied, false)
}

// TrustInUse returns the trust of each source's own CA, and that of [tls] unless no source uses it.
func (w *Wiring) TrustInUse() []*tlspolicy.Store {
	var stores []*tlspolicy.Store
	for _, ca := range catalog.OwnCAs(w.cfg) {
		stores = append(stores, w.store(trustChoice{ownCA: ca}))
	}

	usesShared := slices.ContainsFunc(catalog.Kinds(), func(kind catalog.Kind) bool {
		return kind.Role == catalog.Transport && w.sources[kind.Name] != nil && kind.Describe(w.cfg).CA == ""
	})
	if usesShared || len(stores) == 0 {
		stores = append(stores, w.store(trustChoice{}))
	}

	return stores
}

// A trustChoice says how a client's trust differs from that of [tls].
type trustChoice struct {
	// ownCA replaces it, and withOwnCAs adds those of all the sources to it.
	ownCA      string
	withOwnCAs bool
	insecureBy string
}

func (w *Wiring) store(choice trustChoice) *tlspolicy.Store {
	opts := w.trustOptions()
	if choice.withOwnCAs {
		opts.ExtraCAFiles = catalog.OwnCAs(w.cfg)
	}
	if choice.ownCA != "" {
		opts.CAFile = choice.ownCA
		opts.Pin = tlspolicy.Pin{}
	}
	opts.InsecureBy = choice.insecureBy
	if w.cfg.TLS.Insecure {
		opts.InsecureBy = "[tls] insecure = true"
	}

	key := fmt.Sprintf("%q %q %q", choice.ownCA, opts.ExtraCAFiles, opts.InsecureBy)
	if w.stores[key] == nil {
		w.stores[key] = tlspolicy.New(opts)
	}

	return w.stores[key]
}

func (w *Wiring) trustOptions() tlspolicy.Options {
	settings := w.cfg.TLS

	// These two fetches carry no credentials, and cannot wait for the trust that they supply.
	discovered := tlspolicy.Options{Loaders: settings.Trust, Dirs: settings.CADirs}
	if settings.CAFile != "" {
		discovered.ExtraCAFiles = []string{settings.CAFile}
	}
	userData := bareFetcher{wiring: w, by: direct, trust: discovered}
	pinned := bareFetcher{wiring: w, by: proxied, trust: tlspolicy.Options{InsecureBy: "[tls] ca_fingerprint"}}

	places := userdata.Places{Files: settings.UserData, Drives: w.cfg.ConfigDrive, NoVendorData: !settings.VendorData}

	return tlspolicy.Options{
		CAFile: settings.CAFile,
		Pin: tlspolicy.Pin{
			URL:      settings.CAURL,
			SHA256:   settings.CAFingerprint,
			Fetch:    pinned.fetch,
			Dir:      w.CacheOf(w.cfg).StateDir(),
			ReadOnly: w.readOnly,
		},
		Loaders:         settings.Trust,
		Dirs:            settings.CADirs,
		UserData:        places,
		DirCache:        w.dirs,
		UserDataCache:   w.UserData,
		PublishedDir:    w.publishedDir(),
		UserDataURL:     settings.UserDataURL,
		FetchUserData:   userData.fetch,
		Getenv:          w.Env.Get,
		DeferSystem:     true,
		CertFile:        settings.CertFile,
		KeyFile:         settings.KeyFile,
		ClientDir:       tlspolicy.ConventionalClientDir,
		CRLFile:         settings.CRLFile,
		ServerName:      settings.Name,
		AllowCommonName: settings.AllowCommonName,
		Log:             w.Log,
	}
}

// A bareFetcher gets a URL with a trust of its own.
type bareFetcher struct {
	wiring *Wiring
	trust  tlspolicy.Options
	by     route
}

func (f bareFetcher) fetch(ctx context.Context, url string) ([]byte, error) {
	f.trust.Getenv = f.wiring.Env.Get
	f.trust.Log = slog.New(slog.DiscardHandler)

	client := transport.New(f.wiring.clientOptions(tlspolicy.New(f.trust), timeout{first: fetchTimeout}, f.by))
	defer client.Close()

	outer := retry.From(ctx)
	policy := retry.Policy{Retries: min(outer.Retries, 1), MaxWait: outer.MaxWait}

	return client.Get(retry.With(ctx, policy), url)
}

// userData returns the Reader that trust uses, so that the sources share its work.
func (w *Wiring) userData() userdata.Reader { return w.trustOptions().UserDataReader() }

// userDataOf returns that Reader for a program that has yet to make a plan.
func (p Program) userDataOf(cfg *config.Config) userdata.Reader {
	return p.wire(cfg, true, nil).userData()
}
