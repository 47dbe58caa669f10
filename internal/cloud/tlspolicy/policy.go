package tlspolicy

import (
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

// A Policy is the trust, client certificate and revocation lists in force at one time.
type Policy struct {
	Trust trust.Result
	// Warnings describe what was skipped, and each choice that weakens verification.
	Warnings []error

	opts *Options
	// exclusive says that the CAs were configured, and so none was discovered.
	exclusive bool
	// defersSystem says that the system's CAs have been left out for now.
	defersSystem bool
	crls         []crl
	client       tls.Certificate
	// clientFrom says where client came from, or why there is none.
	clientFrom string

	// inputs are the paths whose change could change the policy.
	inputs []string
	// partial says that something that is not a file could not be read.
	partial bool
	digest  [sha256.Size]byte
}

func (p *Policy) warn(err error) { p.Warnings = append(p.Warnings, err) }

// followsFromInputs reports whether p will hold until one of its inputs changes. Failing to open a
// file for want of descriptors changes no file, so it must not be remembered.
func (p *Policy) followsFromInputs() bool {
	return !p.partial && !slices.ContainsFunc(p.Warnings, isTemporary)
}

func isTemporary(err error) bool {
	var temporary interface{ Temporary() bool }
	return errors.As(err, &temporary) && temporary.Temporary()
}

// hash sums all that a connection or an explanation depends on.
func (p *Policy) hash() [sha256.Size]byte {
	hash := sha256.New()

	writeAnchors(hash, p.Trust.Anchors)
	fmt.Fprintln(hash, "ignored:")
	writeAnchors(hash, p.Trust.Ignored)

	for _, list := range p.crls {
		hash.Write(list.der)
	}
	for _, der := range p.client.Certificate {
		hash.Write(der)
	}
	fmt.Fprintln(hash, p.Warnings, p.Trust.Searched, p.defersSystem)

	return [sha256.Size]byte(hash.Sum(nil))
}

func writeAnchors(hash io.Writer, anchors []trust.Anchor) {
	for _, anchor := range anchors {
		fmt.Fprintln(hash, anchor.Origin)
		_, _ = hash.Write(anchor.Certificate.Raw) // writing to a hash never fails
	}
}
