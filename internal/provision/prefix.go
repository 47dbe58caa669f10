package provision

import (
	"fmt"
	"path"
	"regexp"

	"github.com/oscollectconfig/os-collect-config/internal/agent/plan"
	"github.com/oscollectconfig/os-collect-config/internal/cfntools"
)

// A Prefix is the guest's folder whose bin and libexec hold the binary and its links. Its name needs no quotes in a
// unit, a shell or PATH.
type Prefix string

const (
	// DefaultPrefix is on every PATH.
	DefaultPrefix Prefix = "/usr/local"
	// optPrefix is writable on Fedora CoreOS and Flatcar.
	optPrefix Prefix = "/opt"
)

// ParsePrefix checks the value of --prefix.
func ParsePrefix(folder string) (Prefix, error) {
	clean := path.Clean(folder)
	if !regexp.MustCompile(`^(/[\w.+-]+)+$`).MatchString(clean) {
		return "", fmt.Errorf("--prefix %.200q must be a full path such as /opt, of letters, digits and _.+-", folder)
	}

	return Prefix(clean), nil
}

func (p Prefix) binary() string { return path.Join(string(p), "bin", programName) }

// A link is a symbolic one, with the keys that Ignition reads.
type link struct {
	Path   string `json:"path"`
	Target string `json:"target"`
}

// oldNameLinks are in the folder that plan.LinkDir finds.
func (p Prefix) oldNameLinks() []link {
	return linksIn(path.Join(string(p), "libexec", programName), plan.OldNames(), "../../bin/"+programName)
}

func (p Prefix) cfnLinks() []link {
	return linksIn(path.Dir(p.binary()), cfntools.Names(), programName)
}

func linksIn(dir string, names []string, target string) []link {
	var links []link
	for _, name := range names {
		links = append(links, link{Path: path.Join(dir, name), Target: target})
	}

	return links
}
