package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/apply/notify"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/transport"
	"github.com/oscollectconfig/os-collect-config/internal/config"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/source"
)

// fetchTimeout bounds the fetch of a pinned CA or of user_data, which other requests wait for.
const fetchTimeout = 5 * time.Second

// A wiring is the sources, clients and trust that one Config gives. It takes over whatever is
// unchanged from the one before, with its connections and what it has learned.
type wiring struct {
	*app
	cfg      *config.Config
	readOnly bool
	previous *wiring
	sources  map[string]*wired
	stores   map[string]*tlspolicy.Store
	exporter tlspolicy.Exporter
}

type wired struct {
	settings string
	source   source.Source
	client   *transport.Client
}

func (a *app) wire(cfg *config.Config, readOnly bool, previous *wiring) *wiring {
	w := &wiring{app: a, cfg: cfg, readOnly: readOnly, previous: previous, sources: map[string]*wired{}, stores: map[string]*tlspolicy.Store{}}
	opts := w.trustOptions()
	opts.ExtraCAFiles = w.sourceCAs()
	w.exporter = tlspolicy.NewExporter(opts)
	if previous != nil && sharedSettings(previous.cfg) == sharedSettings(cfg) {
		if w.stores = previous.stores; slices.Equal(previous.sourceCAs(), w.sourceCAs()) {
			w.exporter = previous.exporter
		}
	}
	return w
}

func sharedSettings(c *config.Config) string {
	return fmt.Sprintf("%#v %q %q %d", c.TLS, c.ConfigDrive, c.CacheDir, c.MaxMetadataSize)
}

// reuse returns the named source, building it only if its settings are new.
func (w *wiring) reuse(name, identity string, build func() source.Source) source.Source {
	settings := identity + settingsOf(name, w.cfg)
	if w.sources[name] == nil && w.previous != nil {
		if old := w.previous.sources[name]; old != nil && old.settings == settings {
			w.sources[name] = old
		}
	}
	if w.sources[name] == nil {
		w.sources[name] = &wired{settings: settings}
		w.sources[name].source = build()
	}
	return w.sources[name].source
}

// finish lets go of the wiring before, and reports whether any source is different.
func (w *wiring) finish() (changed bool) {
	if w.previous == nil {
		return true
	}
	for name, old := range w.previous.sources {
		if w.sources[name] != old && old.client != nil {
			old.client.Close()
		}
	}
	changed, w.previous = !maps.Equal(w.sources, w.previous.sources), nil
	return changed
}

func (w *wiring) client(trust *tlspolicy.Store, timeout time.Duration, proxied bool) *transport.Client {
	opts := transport.Options{Trust: trust, Timeout: timeout, MaxBody: w.cfg.MaxMetadataSize, UserAgent: "os-collect-config/" + w.Version, Log: w.log}
	if proxied {
		opts.Getenv = w.getenv
	}
	return transport.New(opts)
}

func (w *wiring) sourceClient(name string, timeout config.Seconds) *transport.Client {
	own, insecureBy := "", ""
	switch name {
	case "cfn":
		own = w.cfg.CFN.CA
	case "zaqar":
		own, insecureBy = w.cfg.Zaqar.CA, w.zaqarInsecureBy()
	}
	w.sources[name].client = w.client(w.store(own, nil, insecureBy), timeout.Duration(), name != "ec2")
	return w.sources[name].client
}

func (w *wiring) zaqarInsecureBy() string {
	if w.cfg.Zaqar.Validate {
		return ""
	}
	return "[zaqar] ssl_certificate_validation = false"
}

// sourceCAs returns the CAs that single sources are configured with.
func (w *wiring) sourceCAs() []string {
	return slices.DeleteFunc([]string{w.cfg.CFN.CA, w.cfg.Zaqar.CA}, func(path string) bool { return path == "" })
}

// sender signals with all of the agent's trust, since a signal may go to any of Heat's endpoints.
func (w *wiring) sender() notify.Sender {
	timeout := w.cfg.Deploy.Timeout.Duration()
	return notify.Sender{
		Client:        w.client(w.store("", w.sourceCAs(), ""), timeout, true),
		QueueClient:   w.client(w.store("", w.sourceCAs(), w.zaqarInsecureBy()), timeout, true),
		HeatInterface: w.cfg.Heat.Interface, ZaqarInterface: w.cfg.Zaqar.Interface,
	}
}

// store returns the trust of [tls], replaced by a source's own CA if it has one, and with extra CAs added.
func (w *wiring) store(own string, extra []string, insecureBy string) *tlspolicy.Store {
	if w.cfg.TLS.Insecure {
		insecureBy = "[tls] insecure = true"
	}
	key := fmt.Sprintf("%q %q %q", own, extra, insecureBy)
	if w.stores[key] == nil {
		opts := w.trustOptions()
		if opts.ExtraCAFiles, opts.InsecureBy = extra, insecureBy; own != "" {
			opts.CAFile, opts.Pin = own, tlspolicy.Pin{}
		}
		w.stores[key] = tlspolicy.New(opts)
	}
	return w.stores[key]
}

func (w *wiring) trustOptions() tlspolicy.Options {
	t, quiet := w.cfg.TLS, slog.New(slog.DiscardHandler)
	opts := tlspolicy.Options{
		CAFile: t.CAFile, Loaders: t.Trust, Dirs: t.CADirs, UserData: userDataPlaces(w.cfg), UserDataURL: t.UserDataURL, Getenv: w.getenv,
		CertFile: t.CertFile, KeyFile: t.KeyFile, ClientDir: tlspolicy.ConventionalClientDir, CRLFile: t.CRLFile,
		ServerName: t.Name, AllowCommonName: t.AllowCommonName, Log: w.log,
	}
	// These two fetches carry no credentials, and cannot wait for the trust that they supply.
	fetch := func(bare tlspolicy.Options, proxied bool) tlspolicy.Fetcher {
		bare.Getenv, bare.Log = w.getenv, quiet
		return func(ctx context.Context, url string) ([]byte, error) {
			client := w.client(tlspolicy.New(bare), fetchTimeout, proxied)
			defer client.Close()
			return client.Get(retry.With(ctx, retry.Policy{Retries: min(retry.From(ctx).Retries, 1), MaxWait: retry.From(ctx).MaxWait}), url)
		}
	}
	opts.FetchUserData = fetch(tlspolicy.Options{Loaders: t.Trust, Dirs: t.CADirs}, false)
	opts.Pin = tlspolicy.Pin{
		URL: t.CAURL, SHA256: t.CAFingerprint, Fetch: fetch(tlspolicy.Options{InsecureBy: "[tls] ca_fingerprint"}, true),
		Dir: cache.Cache{Dir: w.cfg.CacheDir}.StateDir(), ReadOnly: w.readOnly,
	}
	return opts
}

func userDataPlaces(c *config.Config) userdata.Places {
	return userdata.Places{Files: c.TLS.UserData, Drives: c.ConfigDrive}
}

// environment returns the command's: ours, with our settings and our trust.
func (w *wiring) environment(ctx context.Context) []string {
	// These are systemd's words to us alone.
	env := slices.DeleteFunc(slices.Clone(w.Env), func(v string) bool {
		return strings.HasPrefix(v, "NOTIFY_SOCKET=") || strings.HasPrefix(v, "WATCHDOG_")
	})
	env = append(env, config.HandoverVariable+"="+w.cfg.Handover())
	path, write := w.cfg.TLS.ExportBundle, durable.Write
	if export, isBool := config.ParseBool(path); isBool && !export {
		return env
	} else if isBool || path == "" {
		// Only the command reads this one, and it is checked before each run.
		path, write = filepath.Join(cache.Cache{Dir: w.cfg.CacheDir}.StateDir(), "ca-bundle.pem"), durable.WriteVolatile
	}
	path, err := filepath.Abs(path)
	bundle, adds, trustErr := w.exporter.Bundle(ctx)
	if trustErr != nil {
		w.log.Warn("the command gets only the system's CAs: " + problem.Describe(trustErr))
	}
	if err = cmp.Or(err, os.MkdirAll(filepath.Dir(path), 0o777)); err == nil && !durable.Holds(path, bundle) {
		err = write(path, bundle, 0o644)
	}
	if err != nil {
		w.log.Warn("the command gets no CA bundle: " + err.Error())
		return env
	}
	if env = append(env, "OS_CONFIG_CA_BUNDLE="+path); adds {
		env = append(env, "REQUESTS_CA_BUNDLE="+path)
	}
	return env
}
