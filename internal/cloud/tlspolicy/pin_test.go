package tlspolicy_test

import (
	"context"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAPinnedCAIsFetchedCheckedAndKept(t *testing.T) {
	ca := newCA(t, "Root")
	other := newCA(t, "Other")
	host, stop, err := heatsim.Serve(testkit.Answer(200, other.PEM()+ca.PEM()), nil)
	testkit.Check(t, err)
	defer stop()

	pin := tlspolicy.Pin{
		URL:    host,
		SHA256: certfile.Fingerprint(ca.Cert),
		Fetch:  newClient(t, nil).Get,
		Dir:    t.TempDir() + "/state",
	}
	pinned := tlspolicy.Options{Pin: pin}
	wrong := pinned
	wrong.Pin.SHA256 = strings.Repeat("0", 64)

	testkit.Problem(t, get(t, wrong, serverOf(t, ca)), problem.PinFailed, "matches [tls] ca_fingerprint", pin.SHA256)
	testkit.Problem(t, get(t, pinned, serverOf(t, other)), problem.UnknownCA, "pinned: "+host, "exclusive")

	stop()
	testkit.Check(t, get(t, pinned, serverOf(t, ca)))

	testkit.Write(t, pin.Dir+"/pinned-"+pin.SHA256+".pem", other.PEM())
	testkit.Problem(t, get(t, pinned, serverOf(t, other)), problem.PinFailed, "cannot fetch")
}

// pinOf returns a pin of ca whose URL offers these contents, and counts its fetches.
func pinOf(ca *pki.Identity, contents string, fetches *int) tlspolicy.Pin {
	return tlspolicy.Pin{
		URL:    "http://ca.test/ca.pem",
		SHA256: certfile.Fingerprint(ca.Cert),
		Fetch: func(context.Context, string) ([]byte, error) {
			*fetches++
			return []byte(contents), nil
		},
	}
}

func TestAReadOnlyPinIsKeptInMemory(t *testing.T) {
	ca := newCA(t, "Root")
	fetches := 0
	pin := pinOf(ca, ca.PEM(), &fetches)
	pin.Dir = t.TempDir()
	pin.ReadOnly = true
	extra := file(t, newCA(t, "first").PEM())
	store := newStore(tlspolicy.Options{Pin: pin, ExtraCAFiles: []string{extra}})

	testkit.Equal(t, "trusted", trusted(t, store), "[Root first]")
	testkit.Write(t, extra, newCA(t, "second").PEM())
	testkit.Equal(t, "trusted", trusted(t, store), "[Root second]")
	testkit.Equal(t, "fetches", fetches, 1)
	testkit.Check(t, errors.Join(current(t, store).Warnings...))

	written, err := os.ReadDir(pin.Dir)
	testkit.Check(t, err)
	testkit.Equal(t, "files", len(written), 0)
}

func TestAPinThatCannotBeKeptStillWorks(t *testing.T) {
	ca := newCA(t, "Root")
	pin := pinOf(ca, ca.PEM(), new(0))
	pin.Dir = file(t, "not a folder") + "/state"
	store := newStore(tlspolicy.Options{Pin: pin})

	testkit.Equal(t, "trusted", trusted(t, store), "[Root]")
	testkit.Problem(t, errors.Join(current(t, store).Warnings...), problem.CASkipped, "cannot keep the pinned CA")
}

func TestOnlyAFewWrongFingerprintsAreShown(t *testing.T) {
	var bundle string
	var fingerprints []string
	for range 6 {
		other := newCA(t, "Other")
		bundle += other.PEM()
		fingerprints = append(fingerprints, certfile.Fingerprint(other.Cert))
	}
	pin := pinOf(newCA(t, "Root"), bundle, new(0))
	pin.Dir = t.TempDir()

	_, err := newStore(tlspolicy.Options{Pin: pin}).Current(t.Context())
	testkit.Problem(t, err, problem.PinFailed, "it offers ["+strings.Join(fingerprints[:5], " ")+"]")
}
