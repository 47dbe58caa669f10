package tlspolicy

import (
	"context"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/retry"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

const (
	// MaxBundle is the size of the largest bundle that is fetched. All the public CAs together take a fifth of it.
	MaxBundle = 1 << 20

	// A bundle is fetched again after refreshPause and up to refreshJitter more, and so within a day.
	refreshPause  = 20 * time.Hour
	refreshJitter = 4 * time.Hour
	// After failures, the pause doubles from firstRetry to longestRetry.
	firstRetry   = time.Minute
	longestRetry = time.Hour
	// refusedPause takes the place of refreshPause while no CA that we have verifies Heat.
	refusedPause = 10 * time.Minute

	publishedLoader = "ca_refresh_url"
	// The folder is read in this order, and written in the other, so that no reader misses a CA that is being retired.
	bundleFile  = "bundle.crt"
	retiredFile = "retired.crt"
)

// publishedDir loads the CAs that a Refresher has saved in a folder.
type publishedDir string

func (dir publishedDir) Load(ctx context.Context) (trust.Result, error) {
	result, err := trust.Dirs(string(dir)).Load(ctx)
	for i := range result.Anchors {
		result.Anchors[i].Origin.Loader = publishedLoader
	}
	for i := range result.Searched {
		result.Searched[i].Loader = publishedLoader
	}

	return result, err
}

// A Refresher follows the bundle of CAs that the cloud's operator publishes. Each bundle replaces the last, but a CA
// that has left the bundle is only retired: it stays trusted until Heat is known to do without it. Several processes
// may share the files, but a Refresher serves one goroutine.
type Refresher struct {
	URL string
	// Fetch gets the bundle from a server that the present trust verifies, and returns that server's chains too.
	Fetch func(context.Context) ([]byte, Chains, error)
	// Dir is the Store's Options.PublishedDir, and RecordFile says when the next fetch is due.
	Dir        string
	RecordFile string
	Usage      *Usage
	Log        *slog.Logger

	hasFetched bool
	// unsaved is the record while RecordFile cannot be written.
	unsaved *refreshRecord
}

// A refreshRecord describes the latest attempt to fetch the bundle.
type refreshRecord struct {
	Format int `json:"format"`
	// URL is a hash, since its query may be a secret.
	URL       string    `json:"url"`
	Attempted time.Time `json:"attempted"`
	Next      time.Time `json:"next"`
	// HostCAs are the fingerprints of the CAs that verify the bundle's own host.
	HostCAs []string `json:"host_cas,omitempty"`

	Failures int    `json:"failures,omitempty"`
	Error    string `json:"error,omitempty"`
	Fix      string `json:"fix,omitempty"`
}

func (r *Refresher) record() refreshRecord {
	if r.unsaved != nil {
		return *r.unsaved
	}

	record, _ := textfile.ReadJSON[refreshRecord](r.RecordFile, MaxBundle) // without one, a fetch is due

	return record
}

func (r *Refresher) urlHash() string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(r.URL))) }

// Refresh fetches the bundle if that is due. isRefused says that Heat offers a certificate which we do not trust. It
// returns the failure of the latest attempt, whichever process made that.
func (r *Refresher) Refresh(ctx context.Context, isRefused bool) error {
	record := r.record()
	if r.isDue(record, isRefused) {
		record = r.attempt(ctx, record)
	}
	if record.Error == "" {
		return nil
	}

	return problem.New(problem.CARefreshFailed, "%s", record.Error).WithFix("%s", record.Fix)
}

func (r *Refresher) isDue(record refreshRecord, isRefused bool) bool {
	if record.URL != r.urlHash() {
		return true
	}
	if hasCopy, _ := durable.Exists(r.path(bundleFile)); !hasCopy && (!r.hasFetched || record.Error == "") {
		return true
	}

	// The clock may have been set back.
	since := time.Since(record.Attempted)

	return since < 0 || time.Now().After(record.Next) || isRefused && since > refusedPause
}

// attempt fetches and saves the bundle, and returns the record that follows last.
func (r *Refresher) attempt(ctx context.Context, last refreshRecord) refreshRecord {
	cas, host, err := r.Probe(ctx)
	if errors.Is(ctx.Err(), context.Canceled) {
		return last
	}
	if err == nil {
		err = r.adopt(ctx, cas)
	}

	record := refreshRecord{Format: 1, URL: r.urlHash(), Attempted: time.Now(), HostCAs: last.HostCAs}
	pause := refreshPause + rand.N(refreshJitter)
	if len(host) > 0 {
		record.HostCAs = host.fingerprints()
	}
	if err != nil {
		record.Failures = last.Failures + 1
		record.Error = err.Error()
		record.Fix = problem.FixOf(err)

		pause = retry.Backoff(firstRetry, longestRetry, min(last.Failures, 10))
		pause += rand.N(pause / 4)
	}
	record.Next = record.Attempted.Add(pause)

	r.hasFetched = true
	r.unsaved = nil
	data, _ := json.Marshal(record) // it is only numbers, text and times of this machine
	if os.MkdirAll(filepath.Dir(r.RecordFile), 0o700) != nil || durable.Write(r.RecordFile, data, 0o600) != nil {
		r.unsaved = &record
	}

	return record
}

// Probe returns the CAs that are published now, and the chains of their host. It saves nothing.
func (r *Refresher) Probe(ctx context.Context) (cas []*x509.Certificate, host Chains, err error) {
	data, host, err := r.Fetch(ctx)
	if err != nil {
		return nil, host, problem.New(problem.CARefreshFailed, "cannot fetch [tls] ca_refresh_url: %w", err).
			WithFix("check that URL, and that a CA which the guest has verifies its host; the CAs stay as they are")
	}

	certs, damaged := certfile.Parse(data)
	isLeaf := func(cert *x509.Certificate) bool { return !cert.IsCA && !certfile.SelfSigned(cert) }
	cas = slices.DeleteFunc(certs, isLeaf)
	if len(cas) == 0 && len(damaged) == 0 {
		damaged = []error{errors.New("it holds no CA")}
	}
	if len(damaged) > 0 {
		return nil, host, problem.New(problem.CARefreshFailed, "[tls] ca_refresh_url is no bundle: %w", damaged[0]).
			WithFix("publish the CAs there as PEM; the CAs stay as they are")
	}

	return cas, host, nil
}

// adopt makes cas the bundle, and retires the earlier CAs that it lacks.
func (r *Refresher) adopt(ctx context.Context, cas []*x509.Certificate) error {
	return r.change(ctx, func() error {
		before := r.read(bundleFile)
		isPublished := func(ca *x509.Certificate) bool { return slices.ContainsFunc(cas, ca.Equal) }

		retired := slices.DeleteFunc(slices.Concat(before, r.read(retiredFile)), isPublished)
		if err := r.write(retiredFile, retired); err != nil {
			return err
		}

		if !slices.EqualFunc(before, cas, (*x509.Certificate).Equal) {
			r.Log.Info("[tls] ca_refresh_url has a new bundle", "cas", len(cas), "retired", len(retired))
		}

		return r.write(bundleFile, cas)
	})
}

// DropRetired stops trusting the retired CAs that no endpoint uses. Call it only while Heat answers, since Usage
// otherwise lacks the CA that matters.
func (r *Refresher) DropRetired(ctx context.Context) error {
	if len(r.read(retiredFile)) == 0 {
		return nil
	}

	return r.change(ctx, func() error {
		inUse := slices.Concat(r.Usage.fingerprints(), r.record().HostCAs)

		return r.write(retiredFile, slices.DeleteFunc(r.read(retiredFile), func(ca *x509.Certificate) bool {
			return !slices.Contains(inUse, certfile.Fingerprint(ca))
		}))
	})
}

// change does work while no other process changes the folder.
func (r *Refresher) change(ctx context.Context, work func() error) error {
	err := os.MkdirAll(r.Dir, 0o755)

	var unlock func()
	if err == nil {
		unlock, err = durable.Lock(ctx, r.Dir+".lock", func() {})
	}
	if err == nil {
		defer unlock()

		err = work()
	}
	if err != nil {
		return problem.New(problem.CARefreshFailed, "cannot keep the CAs of [tls] ca_refresh_url: %w", err).
			WithFix("make %s writable, or free some space", r.Dir)
	}

	return nil
}

func (r *Refresher) path(name string) string { return filepath.Join(r.Dir, name) }

func (r *Refresher) read(name string) []*x509.Certificate {
	data, _ := textfile.Read(r.path(name), certfile.MaxSize) // the loader reports a file that cannot be read
	certs, _ := certfile.Parse(data)

	return certs
}

func (r *Refresher) write(name string, cas []*x509.Certificate) error {
	if len(cas) == 0 {
		return durable.Remove(r.path(name))
	}

	return durable.Update(r.path(name), certfile.Encode(cas...), 0o644)
}
