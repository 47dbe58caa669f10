package provision

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"net/url"
	"runtime"
	"slices"
	"strings"
	"unicode"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

const (
	// archPlaceholder stands for the guest's architecture in a URL.
	archPlaceholder = "{arch}"
	// anyArch is the key of a pin that names no architecture.
	anyArch = ""
)

func architectures() []string { return []string{"amd64", "arm64"} }

// A Download is the binary for the guests of one architecture.
type Download struct {
	Arch   string
	URL    string
	SHA256 string
}

// Self returns the running binary's architecture and SHA-256.
func Self() (Download, error) {
	path, err := process.Executable()
	if err != nil {
		return Download{}, fmt.Errorf("cannot find this program's own file: %w", err)
	}

	hash := sha256.New()
	if err := durable.CopyOf(path)(hash); err != nil {
		return Download{}, fmt.Errorf("cannot read this program's own file: %w", err)
	}

	return Download{Arch: runtime.GOARCH, SHA256: hex.EncodeToString(hash.Sum(nil))}, nil
}

// Downloads returns a Download for each architecture that has a pin. A pin is "ARCH=HASH", or a HASH for every
// architecture without a pin of its own. The running binary self is pinned too, unless the pins already cover its URL.
// No error quotes the URL, which may be a secret.
func Downloads(rawURL string, pins []string, self Download) ([]Download, error) {
	hashes, err := parsePins(pins)
	if err != nil {
		return nil, err
	}

	isOneFile := !strings.Contains(rawURL, archPlaceholder)
	if isOneFile && len(hashes) > 1 {
		return nil, errors.New("--url names one file, and --sha256 pins several; put {arch} into the URL")
	}
	if len(hashes) == 0 || !isOneFile {
		hashes[self.Arch] = cmp.Or(hashes[self.Arch], hashes[anyArch], self.SHA256)
	}

	var downloads []Download
	for _, arch := range architectures() {
		address, err := cleanURL("--url", strings.ReplaceAll(rawURL, archPlaceholder, arch))
		if err != nil {
			return nil, err
		}

		if hash := cmp.Or(hashes[arch], hashes[anyArch]); hash != "" {
			downloads = append(downloads, Download{Arch: arch, URL: address, SHA256: hash})
		}
	}
	if len(downloads) == 0 {
		return nil, fmt.Errorf("this program is for %s, so --sha256 must pin one for amd64 or arm64", self.Arch)
	}

	return downloads, nil
}

// parsePins returns the hashes by architecture.
func parsePins(pins []string) (map[string]string, error) {
	hashes := map[string]string{}
	for _, pin := range pins {
		arch, hash, isNamed := strings.Cut(strings.ToLower(pin), "=")
		if !isNamed {
			hash = arch
			arch = anyArch
		}

		sum, err := hex.DecodeString(hash)
		switch {
		case isNamed && !slices.Contains(architectures(), arch):
			return nil, fmt.Errorf("--sha256: unknown architecture %.20q: choose amd64 or arm64", arch)
		case err != nil || len(sum) != sha256.Size:
			return nil, fmt.Errorf("--sha256: %.80q is not the 64 hexadecimal digits that sha256sum prints", hash)
		case hashes[arch] != "" && hashes[arch] != hash:
			return nil, errors.New("--sha256 gives two hashes for one architecture; write amd64=HASH and arm64=HASH")
		}
		hashes[arch] = hash
	}

	return hashes, nil
}

// ParseCARefreshURL checks the value of --ca-refresh-url.
func ParseCARefreshURL(raw string) (string, error) {
	if !strings.HasPrefix(raw, "https://") {
		return "", errors.New("--ca-refresh-url must begin with https://, since the guest trusts what it finds there")
	}

	return cleanURL("--ca-refresh-url", raw)
}

// cleanURL returns the value of a flag in the form that every download tool sends alike: in ASCII, with no space and no
// fragment. The rest stays byte for byte, since it may be signed.
func cleanURL(flag, raw string) (string, error) {
	if strings.ContainsFunc(raw, unicode.IsControl) {
		return "", errors.New(flag + " holds a line break or another control character")
	}

	raw, _, _ = strings.Cut(raw, "#")
	parsed, err := url.Parse(raw)
	switch {
	case !strings.HasPrefix(raw, "https://") && !strings.HasPrefix(raw, "http://"):
		return "", errors.New(flag + " must begin with https:// or http://, since the guest downloads from it")
	case err != nil || parsed.Hostname() == "":
		return "", errors.New(flag + " is not a valid URL; check its host and port, and write % as %25 and # as %23")
	case escape(parsed.Host) != parsed.Host:
		return "", errors.New(flag + " has a host name that is not ASCII; give its xn-- form")
	}

	return escape(raw), nil
}

// escape percent-encodes spaces and all that is not ASCII.
func escape(text string) string {
	var escaped strings.Builder
	for _, c := range []byte(text) {
		if c == ' ' || c > unicode.MaxASCII {
			fmt.Fprintf(&escaped, "%%%02X", c)
		} else {
			escaped.WriteByte(c)
		}
	}

	return escaped.String()
}
