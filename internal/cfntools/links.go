package cfntools

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

// A LinkRequest is cfn-create-aws-symlinks' command line.
type LinkRequest struct {
	// Target is the folder of the links, or "" for the one in the settings.
	Target string
	// Source, if it is not "", is a folder whose cfn-* files are linked in place of the running binary.
	Source string
	// Force replaces what is there.
	Force bool
}

// A link is a symbolic link to create.
type link struct {
	name   string
	target string
}

// CreateLinks puts the programs' names where templates call them, and tells say of each.
func (t *Tools) CreateLinks(request LinkRequest, say func(line string)) error {
	dir, err := filepath.Abs(cmp.Or(request.Target, t.cfg.CFNTools.LinkDir))
	if err != nil {
		return err
	}

	links, err := linksFor(request.Source, dir)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}

	for _, l := range links {
		path := filepath.Join(dir, l.name)

		// A link that leads nowhere is replaced, such as one that was made before heat-cfntools was removed.
		if _, err := os.Stat(path); err == nil && !request.Force {
			say(path + " already exists, and is left as it is")

			continue
		}

		if err := durable.Symlink(l.target, path); err != nil {
			return err
		}
		say(path + " -> " + l.target)
	}

	return nil
}

func linksFor(source, dir string) ([]link, error) {
	if source != "" {
		return linksInto(source, dir)
	}

	self, err := process.Executable()
	if err != nil {
		return nil, fmt.Errorf("cannot find this program's own file; name its folder with --source: %w", err)
	}

	var links []link
	for _, name := range Names() {
		// A copy that was given one of the names must not be replaced by a link to itself.
		if filepath.Join(dir, name) != self {
			links = append(links, link{name: name, target: self})
		}
	}

	return links, nil
}

func linksInto(source, dir string) ([]link, error) {
	source, err := filepath.Abs(source)
	if err != nil {
		return nil, err
	}

	// To SameFile, a folder that cannot be examined is a different one.
	from, _ := os.Stat(source)
	to, _ := os.Stat(dir)
	if source == dir || os.SameFile(from, to) {
		return nil, fmt.Errorf("the source and the target are both %s", dir)
	}

	entries, err := os.ReadDir(source)
	if err != nil {
		return nil, err
	}

	var links []link
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), "cfn-") {
			links = append(links, link{name: entry.Name(), target: filepath.Join(source, entry.Name())})
		}
	}
	if len(links) == 0 {
		return nil, fmt.Errorf("%s has no cfn-* file to link; leave --source out to link this program", source)
	}

	return links, nil
}
