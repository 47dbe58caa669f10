package heatsim

import (
	"fmt"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

func quote(text string) string { return jsondoc.NewString(text).Compact() }

// BootMetadata returns the cfn-init-data of a server that polls h at url.
func (h *Heat) BootMetadata(url string) string {
	const metadata = `{"deployments": [], "os-collect-config": {"collectors": ["cfn"], "cfn": {"metadata_url": %s, ` +
		`"stack_name": "%s", "path": "%s.Metadata", "access_key_id": "%s", "secret_access_key": %s}}}`

	return fmt.Sprintf(metadata, quote(url+"/v1/"), Stack, Resource, AccessKey, quote(h.SecretKey))
}

const userData = `Content-Type: multipart/mixed; boundary="===============heatsim=="
MIME-Version: 1.0

--===============heatsim==
Content-Type: text/plain
Content-Disposition: attachment; filename="cfn-userdata"

%s
--===============heatsim==
Content-Type: text/x-cfninitdata
Content-Disposition: attachment; filename="cfn-init-data"

%s
--===============heatsim==--
`

// UserData wraps a user's own part and the boot metadata as Heat does.
func UserData(part, bootMetadata string) string { return fmt.Sprintf(userData, part, bootMetadata) }

// Deployment returns a script deployment called id, with the input "who" and the output "result",
// that signals the Heat at url.
func Deployment(url, id, script string) string {
	const deployment = `{"id": %[1]s, "name": %[1]s, "group": "script", "config": %[2]s, ` +
		`"outputs": [{"name": "result"}], "inputs": [{"name": "who", "type": "String", "value": "world"}, ` +
		`{"name": "deploy_signal_id", "type": "String", "value": %[3]s}]}`

	signalURL := url + SignalPath + id + "?Signature=presigned"

	return fmt.Sprintf(deployment, quote(id), quote(script), quote(signalURL))
}

// Settings returns an os-apply-config deployment, whose config is the given JSON, that signals to the
// Heat at url.
func Settings(url, id, config string) string {
	const deployment = `{"id": %[1]s, "name": %[1]s, "group": "os-apply-config", "config": %[2]s, ` +
		`"inputs": [{"name": "deploy_signal_id", "type": "String", "value": %[3]s}]}`

	signalURL := url + SignalPath + id + "?Signature=presigned"

	return fmt.Sprintf(deployment, quote(id), config, quote(signalURL))
}
