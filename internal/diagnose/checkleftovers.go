package diagnose

import (
	"os"
	"path"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// cloudDir is where cloud-init keeps what each instance was given.
const cloudDir = "/var/lib/cloud"

// checkLeftovers finds what the server that an image was made from has left in it.
func (im Image) checkLeftovers(p *part) {
	if im.IsLive {
		p.passed = "this is a running server, and its credentials and cache are its own; " +
			"to judge it as an image, before a snapshot, add --root /"
		im.checkEarlierInstances(p)

		return
	}

	for _, secret := range im.Secrets {
		p.warn(problem.New(problem.LeftoverCredentials,
			"%s sets %s, so every server would poll as the one it came from", secret.File, secret.Setting).
			WithFix("remove that section: each server finds its own in its boot metadata"))
	}

	files := []string{path.Join(cloudDir, "data/cfn-init-data"), path.Join(cloudDir, "data/cfn-userdata")}
	for _, instance := range im.namesIn(path.Join(cloudDir, "instances")) {
		files = append(files, copiesOfUserData(instance)...)
	}
	im.warnOfCredentials(p, slices.Concat(files, im.BootFiles))

	if im.hasDocuments(im.CacheDir) || im.hasDocuments(path.Join(im.CacheDir, ".state")) {
		p.warn(problem.New(problem.LeftoverCache,
			"%s holds the metadata of the server that the image was made from, with its credentials", im.CacheDir).
			WithFix("rm -rf %[1]s/*.json* %[1]s/.state", im.CacheDir))
	}
	if im.hasDocuments(im.DeployedDir) {
		p.warn(problem.New(problem.LeftoverMarkers,
			"%s holds the deployment markers of the server that the image was made from, with their inputs",
			im.DeployedDir).
			WithFix("rm -rf %s", im.DeployedDir))
	}
}

// checkEarlierInstances finds what a running server has from the one that its image was made from.
func (im Image) checkEarlierInstances(p *part) {
	own, err := im.Root.Stat(path.Join(cloudDir, "instance"))
	if err != nil {
		return // cloud-init makes that link afresh in each boot
	}

	for _, instance := range im.namesIn(path.Join(cloudDir, "instances")) {
		other, err := im.Root.Stat(path.Join(cloudDir, "instances", instance))
		if err == nil && !os.SameFile(other, own) {
			im.warnOfCredentials(p, copiesOfUserData(instance))
		}
	}
}

// copiesOfUserData returns the files in which cloud-init keeps an instance's user_data: raw, processed, and pickled
// with the other metadata.
func copiesOfUserData(instance string) []string {
	dir := path.Join(cloudDir, "instances", instance)

	return []string{path.Join(dir, "user-data.txt"), path.Join(dir, "user-data.txt.i"), path.Join(dir, "obj.pkl")}
}

func (im Image) warnOfCredentials(p *part, files []string) {
	named := map[string]bool{}
	for _, file := range files {
		info, err := im.Root.Stat(file)
		if err != nil || named[textfile.Identity(info)] {
			continue
		}
		named[textfile.Identity(info)] = true

		exposure := ""
		if info.Mode()&0o004 != 0 {
			exposure = "; it is world-readable"
		}

		p.warn(problem.New(problem.LeftoverCredentials,
			"%s is left from the server that the image was made from, and may hold its credentials%s", file, exposure).
			WithFix("rm %s", file))
	}
}

func (im Image) hasDocuments(dir string) bool {
	return slices.ContainsFunc(im.namesIn(dir), cache.IsDocumentFile)
}
