package diagnose

import (
	"cmp"
	"os"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

// An Image is a file system, and the settings that its own files give.
type Image struct {
	Root textfile.Root
	// IsLive says that Root is a running server, and not an image.
	IsLive  bool
	Command string
	// Env is the environment of the image's service, as far as that is known.
	Env         process.Env
	ConfigFiles []string
	// Secrets are the secret settings in the config files.
	Secrets []config.FileSecret

	// CAFiles are configured, and CADirs are searched.
	CAFiles  []string
	CADirs   []string
	CRLFile  string
	CertFile string
	KeyFile  string

	// BootFiles are where a server's boot metadata, its user_data and cfn-init's keys are kept.
	BootFiles   []string
	CacheDir    string
	DeployedDir string
}

// Check returns all that is wrong with the image, and a line for each part that is right.
func (im Image) Check() Findings {
	parts := []struct {
		subject string
		passed  string
		check   func(*part)
	}{
		{subject: "command", passed: "it exists", check: im.checkCommand},
		{subject: "phases", passed: "every script that is installed can run", check: im.checkPhases},
		{subject: "trust", passed: "the CA files load", check: im.checkTrust},
		{subject: "modes", passed: "they are safe", check: im.checkModes},
		{subject: "service", passed: "the binary is there and the unit is enabled", check: im.checkService},
		{subject: "leftovers", passed: "nothing is left from another server", check: im.checkLeftovers},
	}

	var findings Findings
	for _, each := range parts {
		checked := &part{subject: each.subject, passed: each.passed}
		each.check(checked)

		findings = append(findings, checked.faults...)
		if len(checked.faults) == 0 {
			findings.pass(each.subject, "image", checked.passed)
		}
	}

	return findings
}

// A part collects what is wrong with one part of an image.
type part struct {
	subject string
	// passed is the message for a part with no fault.
	passed string
	faults Findings
}

func (p *part) warn(err error) { p.faults.Add(p.subject, Warning, err) }
func (p *part) fail(err error) { p.faults.Add(p.subject, Error, err) }

func (im Image) checkModes(p *part) {
	private := []string{cmp.Or(im.KeyFile, im.CertFile, conventionalKey)}
	for _, secret := range im.Secrets {
		private = append(private, secret.File)
	}

	folders := []string{"/etc/os-collect-config.conf.d", im.CacheDir, im.DeployedDir}
	all := slices.Concat(im.ConfigFiles, private, im.CAFiles, folders)
	slices.Sort(all)

	for _, file := range slices.Compact(all) {
		info, err := im.Root.Stat(file)
		if err != nil {
			continue
		}

		switch {
		case textfile.WorldWritable(info):
			p.warn(problem.New(problem.UnsafeMode,
				"%s is world-writable, so any user could have commands run as root", file).
				WithFix("chmod o-w %s", file))

		case slices.Contains(private, file) && info.Mode()&0o044 != 0:
			p.warn(problem.New(problem.UnsafeMode, "%s holds a secret and is readable by others", file).
				WithFix("chmod 600 %s", file))
		}
	}
}

func (im Image) has(file string) bool {
	_, err := im.Root.Stat(file)

	return err == nil
}

func (im Image) namesIn(dir string) []string {
	entries, _ := os.ReadDir(im.Root.Resolve(dir)) // most of the folders need not exist

	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}

	return names
}
