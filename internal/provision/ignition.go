package provision

import (
	"cmp"
	"encoding/base64"
	"errors"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
	"github.com/oscollectconfig/os-collect-config/packaging"
)

// ignitionVersion is the first that takes a SHA-256.
const ignitionVersion = "3.1.0"

type object = map[string]any

// ignition returns a config with which Ignition writes what Install would. Heat adds the boot metadata to its files.
func (b Bootstrap) ignition() (string, error) {
	download := b.Downloads[0]
	for _, other := range b.Downloads {
		if other.URL != download.URL {
			return "", errors.New("an Ignition config is for one architecture; " +
				"give that binary's --url with no {arch}, and its --sha256")
		}
	}

	prefix := cmp.Or(b.Prefix, optPrefix)
	binary := object{"source": download.URL, "verification": object{"hash": "sha256-" + download.SHA256}}
	files := []object{
		ignitionFile(prefix.binary(), 0o755, binary),
		ignitionFile(configFile, 0o644, inline([]byte(packaging.Config()))),
	}

	settings := object{"version": ignitionVersion}
	if len(b.CAs) > 0 {
		bundle := inline(certfile.Encode(b.CAs...))
		settings["security"] = object{"tls": object{"certificateAuthorities": []object{bundle}}}
	}
	for _, ca := range b.CAs {
		files = append(files, ignitionFile(certsDir+"/"+certfile.FileName(ca), 0o644, inline(certfile.Encode(ca))))
	}
	if b.CARefreshURL != "" {
		files = append(files, ignitionFile(caRefreshFile, 0o644, inline([]byte(b.caRefreshConfig()))))
	}

	unit := object{"name": unitName, "enabled": true, "contents": unitFor(prefix.binary())}

	return asJSON(object{
		"ignition": settings,
		"storage":  object{"files": files, "links": append(prefix.oldNameLinks(), prefix.cfnLinks()...)},
		"systemd":  object{"units": []object{unit}},
	})
}

func ignitionFile(path string, mode int, contents object) object {
	return object{"path": path, "mode": mode, "overwrite": true, "contents": contents}
}

func inline(data []byte) object {
	return object{"source": "data:;base64," + base64.StdEncoding.EncodeToString(data)}
}
