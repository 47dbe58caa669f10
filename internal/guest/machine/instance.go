package machine

import (
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// InstanceIDFile is where cloud-init writes the id that the cloud gave this instance.
const InstanceIDFile = "/var/lib/cloud/data/instance-id"

const maxInstanceID = 1024

// InstanceID returns the id in the file at path. It returns "" if there is none, or only one that
// cloud-init made up because the cloud did not answer.
func InstanceID(path string) string {
	data, _ := textfile.Read(path, maxInstanceID) // many guests have no cloud-init
	id := strings.TrimSpace(string(textfile.Decode(data)))

	switch id {
	case "iid-datasource-none", "iid-datasource", "iid-dsopenstack", "iid-dsconfigdrive", "iid-dsovf", "nocloud":
		return ""
	}

	return id
}
