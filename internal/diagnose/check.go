package diagnose

import (
	"cmp"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/cloud/tlspolicy"
)

const (
	program  = "os-collect-config"
	unitName = program + ".service"
)

// An Image is a file system, and the settings that its own files give.
type Image struct {
	Root        textfile.Root
	Command     string
	ConfigFiles []string
	// Secrets are where the config files hold one.
	Secrets []Secret
	// CAFiles are configured, and CADirs are searched.
	CAFiles, CADirs            []string
	CRLFile, CertFile, KeyFile string
	// BootFiles are where a server's boot metadata and user_data are kept.
	BootFiles             []string
	CacheDir, DeployedDir string
}

// A Secret is the place of a credential in a config file.
type Secret struct{ Setting, File string }

// Check returns all that is wrong with the image, and a line for each part that is right.
func (im Image) Check() (fs Findings) {
	for _, part := range []struct {
		subject, passed string
		check           func(*Findings, string)
	}{
		{"command", "it exists", im.checkCommand},
		{"trust", "the CA files load", im.checkTrust},
		{"modes", "they are safe", im.checkModes},
		{"service", "the binary is there and the unit is enabled", im.checkService},
		{"leftovers", "nothing is left from another server", im.checkLeftovers},
	} {
		before := len(fs)
		if part.check(&fs, part.subject); len(fs) == before {
			fs.pass(part.subject, "image", part.passed)
		}
	}
	return fs
}

func (im Image) checkCommand(fs *Findings, subject string) {
	words := strings.FieldsFunc(im.Command, func(r rune) bool { return strings.ContainsRune(" \t\n;&|<>", r) })
	words = slices.DeleteFunc(words, func(word string) bool { return word == "exec" || strings.Contains(word, "=") })
	if im.Command == "" {
		fs.Add(subject, Error, problem.New(problem.CommandUnset, "no command is set, so the agent would print the metadata and exit").
			WithFix("put `command = os-collect-config deploy` under [DEFAULT] in /etc/os-collect-config.conf"))
	}
	if len(words) == 0 {
		return
	}
	name := words[0]
	for _, quote := range []string{`"`, `'`} {
		if _, quoted, ok := strings.Cut(im.Command, quote); ok && strings.HasPrefix(name, quote) {
			name, _, _ = strings.Cut(quoted, quote)
		}
	}
	builtins := strings.Fields(": . [ ! { true false echo printf test cd set export exit if for while until case eval umask ulimit trap")
	// Our own binary has a finding of its own, and what only a shell can work out is let be.
	if path.Base(name) == program || slices.Contains(builtins, name) || strings.ContainsAny(name, "$`(~\\") {
		return
	}
	if !im.hasProgram(name) {
		fs.Add(subject, Error, problem.New(problem.CommandMissing, "the command %s is not in the image, or is not executable", name).
			WithFix("install it, or set `command = os-collect-config deploy`"))
	}
}

func (im Image) hasProgram(name string) bool {
	dirs := []string{"/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"}
	if strings.Contains(name, "/") {
		dirs = []string{"/"}
	}
	return slices.ContainsFunc(dirs, func(dir string) bool {
		info, err := im.Root.Stat(path.Join(dir, name))
		return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
	})
}

func (im Image) checkModes(fs *Findings, subject string) {
	private := []string{cmp.Or(im.KeyFile, im.CertFile, tlspolicy.ConventionalClientDir+"/client.key")}
	for _, secret := range im.Secrets {
		private = append(private, secret.File)
	}
	all := slices.Concat(im.ConfigFiles, private, im.CAFiles, []string{"/etc/os-collect-config.conf.d", im.CacheDir, im.DeployedDir})
	slices.Sort(all)
	for _, file := range slices.Compact(all) {
		switch info, err := im.Root.Stat(file); {
		case err != nil:
		case textfile.WorldWritable(info):
			fs.Add(subject, Warning, problem.New(problem.UnsafeMode, "%s is world-writable, so any user could have commands run as root", file).
				WithFix("chmod o-w %s", file))
		case slices.Contains(private, file) && info.Mode()&0o044 != 0:
			fs.Add(subject, Warning, problem.New(problem.UnsafeMode, "%s holds a secret and is readable by others", file).WithFix("chmod 600 %s", file))
		}
	}
}

func (im Image) checkService(fs *Findings, subject string) {
	if !im.hasProgram(program) {
		fs.Add(subject, Warning, problem.New(problem.BinaryMissing, "%s is not on the image's PATH", program).WithFix("install the package"))
	}
	dirs := []string{"/etc/systemd/system", "/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system"}
	installed, enabled := false, false
	for _, dir := range dirs {
		if info, err := im.Root.Stat(path.Join(dir, unitName)); err == nil && info.Mode().IsRegular() {
			installed = true
		}
		for _, name := range im.list(dir) {
			if strings.HasSuffix(name, ".wants") || strings.HasSuffix(name, ".requires") {
				enabled = enabled || slices.Contains(im.list(path.Join(dir, name)), unitName)
			}
		}
	}
	target, _ := os.Readlink(path.Join(im.Root.Resolve(dirs[0]), unitName))
	switch {
	case !installed:
		fs.Add(subject, Warning, problem.New(problem.UnitMissing, "there is no %s, so nothing starts the agent", unitName).WithFix("install the package"))
	case target == "/dev/null":
		fs.Add(subject, Warning, problem.New(problem.UnitDisabled, "%s is masked", unitName).WithFix("systemctl unmask %s", unitName))
	case !enabled:
		fs.Add(subject, Warning, problem.New(problem.UnitDisabled, "%s is not enabled", unitName).WithFix("systemctl enable %s", unitName))
	}
}

func (im Image) checkLeftovers(fs *Findings, subject string) {
	for _, secret := range im.Secrets {
		fs.Add(subject, Warning, problem.New(problem.LeftoverCredentials, "%s sets %s, so every server would poll as the one it came from", secret.File, secret.Setting).
			WithFix("remove that section: each server finds its own in its boot metadata"))
	}
	for _, file := range im.BootFiles {
		if _, err := im.Root.Stat(file); err == nil {
			fs.Add(subject, Warning, problem.New(problem.LeftoverCredentials, "%s is another server's, and may hold its credentials", file).WithFix("rm %s", file))
		}
	}
	for _, dir := range []string{im.CacheDir, path.Join(im.CacheDir, ".state")} {
		if slices.ContainsFunc(im.list(dir), cache.IsDocumentFile) {
			fs.Add(subject, Warning, problem.New(problem.LeftoverCache, "%s holds another server's metadata, with its credentials", im.CacheDir).
				WithFix("rm -rf %[1]s/*.json* %[1]s/.state", im.CacheDir))
			break
		}
	}
	if slices.ContainsFunc(im.list(im.DeployedDir), cache.IsDocumentFile) {
		fs.Add(subject, Warning, problem.New(problem.LeftoverMarkers, "%s holds another server's deployment markers, with their inputs", im.DeployedDir).
			WithFix("rm -rf %s", im.DeployedDir))
	}
}

func (im Image) list(dir string) (names []string) {
	entries, _ := os.ReadDir(im.Root.Resolve(dir)) // most of the folders need not exist
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
