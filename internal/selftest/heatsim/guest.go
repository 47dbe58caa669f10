package heatsim

import "github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"

func quote(text string) string { return jsondoc.NewString(text).Compact() }

// BootMetadata returns the cfn-init-data of a server that polls h at url.
func (h *Heat) BootMetadata(url string) string {
	return `{"deployments": [], "os-collect-config": {"collectors": ["cfn"], "cfn": {"metadata_url": ` + quote(url+"/v1/") +
		`, "stack_name": "` + Stack + `", "path": "` + Resource + `.Metadata", "access_key_id": "` + AccessKey +
		`", "secret_access_key": ` + quote(h.SecretKey) + `}}}`
}

// UserData wraps a user's own part and the boot metadata as Heat does.
func UserData(part, bootMetadata string) string {
	const boundary = "===============heatsim=="
	return "Content-Type: multipart/mixed; boundary=\"" + boundary + "\"\nMIME-Version: 1.0\n\n--" + boundary +
		"\nContent-Type: text/plain\nContent-Disposition: attachment; filename=\"cfn-userdata\"\n\n" + part + "\n--" + boundary +
		"\nContent-Type: text/x-cfninitdata\nContent-Disposition: attachment; filename=\"cfn-init-data\"\n\n" + bootMetadata +
		"\n--" + boundary + "--\n"
}

// Deployment returns a script deployment called id, with the input "who" and the output "result",
// that signals the Heat at url.
func Deployment(url, id, script string) string {
	return `{"id": ` + quote(id) + `, "name": ` + quote(id) + `, "group": "script", "config": ` + quote(script) +
		`, "outputs": [{"name": "result"}], "inputs": [{"name": "who", "type": "String", "value": "world"},` +
		` {"name": "deploy_signal_id", "type": "String", "value": ` + quote(url+SignalPath+id+"?Signature=presigned") + `}]}`
}
