// Package trust finds the certificate authorities that a program in an OpenStack guest should trust.
//
// Start with [Union] of [System], [Dirs] and [UserData], or with [Path] for a CA that was
// configured. Call Load, and give [Result.Pool] to a tls.Config. To add a place of your own,
// implement [Loader].
//
// Loaders keep no state and read afresh on each call, so a CA that arrives late is found by the
// next one. They read CA files as people save them: PEM bundles, DER, PKCS#7, in UTF-8 or UTF-16,
// with any line ends, indented, or with text around them.
//
// Everything exported here stays compatible. Structs may gain fields.
package trust

import (
	"context"
	"crypto/x509"
	"fmt"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// A Loader finds trusted certificates.
type Loader interface {
	// Load returns what it finds now. Finding nothing is not an error. An error means that the
	// caller must not connect, because trust that was asked for is not available.
	Load(ctx context.Context) (Result, error)
}

// LoaderFunc makes a function a [Loader].
type LoaderFunc func(ctx context.Context) (Result, error)

// Load calls f.
func (f LoaderFunc) Load(ctx context.Context) (Result, error) { return f(ctx) }

// An Origin is a place where a loader looked.
type Origin struct {
	// Loader is a short name, such as "system".
	Loader string
	// Path is a file, folder, device or URL.
	Path string
}

func (o Origin) String() string { return o.Loader + ": " + o.Path }

// An Anchor is a certificate and where it came from.
type Anchor struct {
	Certificate *x509.Certificate
	Origin      Origin
}

// SHA256 returns the certificate's fingerprint in lower-case hexadecimal.
func (a Anchor) SHA256() string { return certfile.Fingerprint(a.Certificate) }

// A Result is what a [Loader] found.
type Result struct {
	// Anchors are the certificates to trust.
	Anchors []Anchor
	// Ignored are certificates that were seen but are not to be trusted, such as a workload's own
	// in user_data. They help to explain a refusal.
	Ignored []Anchor
	// Searched are the places to name when a certificate is refused.
	Searched []Origin
	// Inputs are the files and folders, existing or not, that the result depends on. While none of
	// them changes there is no need to load again.
	Inputs []string
	// Warnings describe what was skipped.
	Warnings []error
}

// Pool returns the anchors as a pool. It is never nil, which crypto/tls would take to mean the
// system's roots.
func (r Result) Pool() *x509.CertPool {
	pool := x509.NewCertPool()
	for _, anchor := range r.Anchors {
		pool.AddCert(anchor.Certificate)
	}

	return pool
}

// Parse returns the certificates in the contents of a CA file. A damaged block becomes a warning.
func Parse(origin Origin, data []byte) Result {
	result := Result{Searched: []Origin{origin}}
	result.addFile(origin, data)

	return result
}

// addFile trusts every certificate in the contents of a CA file.
func (r *Result) addFile(origin Origin, data []byte) {
	certs, skipped := certfile.Parse(data)
	for _, cert := range certs {
		r.Anchors = append(r.Anchors, Anchor{Certificate: cert, Origin: origin})
	}
	for _, err := range skipped {
		r.warn("%s: %w", origin.Path, err)
	}
}

func (r *Result) warn(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Errorf(format, args...))
}

func (r *Result) merge(other Result) {
	r.Anchors = append(r.Anchors, other.Anchors...)
	r.Ignored = append(r.Ignored, other.Ignored...)
	r.Searched = append(r.Searched, other.Searched...)
	r.Inputs = append(r.Inputs, other.Inputs...)
	r.Warnings = append(r.Warnings, other.Warnings...)
}

// dropRepeats keeps the first anchor of each certificate.
func (r *Result) dropRepeats() {
	seen := map[string]bool{}
	unique := r.Anchors[:0]
	for _, anchor := range r.Anchors {
		sum := anchor.SHA256()
		if !seen[sum] {
			seen[sum] = true
			unique = append(unique, anchor)
		}
	}

	r.Anchors = unique
}

// Union returns a loader of all that loaders find. A certificate that several find keeps the first
// origin. If one of them fails, the union fails.
func Union(loaders ...Loader) Loader {
	return LoaderFunc(func(ctx context.Context) (Result, error) {
		var all Result
		for _, loader := range loaders {
			found, err := loader.Load(ctx)
			if err != nil {
				return Result{}, err
			}

			all.merge(found)
		}
		all.dropRepeats()

		return all, nil
	})
}
