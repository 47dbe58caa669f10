package deployment

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
)

// SecretsOf returns Heat's credentials among the deployments' inputs, and the inputs that their secret_inputs name.
func SecretsOf(deployments ...Deployment) redact.Secrets { return SecretsWith(nil, deployments...) }

// SecretsWith is SecretsOf with further secrets, such as the server's own credentials.
func SecretsWith(further []string, deployments ...Deployment) redact.Secrets {
	values := slices.Clone(further)
	for _, d := range deployments {
		values = append(values, credentialsOf(d)...)

		inputs := InputsByName(d.Value)
		for _, name := range SecretNames(d) {
			values = append(values, textsIn(inputs.Get(name))...)
		}
	}

	return redact.NewSecrets(values, asInJSON, asInASCIIJSON, asInPython, asInStatusReason)
}

func credentialsOf(d Deployment) []string {
	inputs := d.HeatInputs()

	return append(secretsInURL(inputs["deploy_signal_id"]), inputs["deploy_password"])
}

// SecretsInMetadata returns the secrets of the deployments that metadata lists, and the server's own credentials.
func SecretsInMetadata(metadata jsondoc.Value) redact.Secrets {
	var credentials []string
	for _, section := range metadata.Get("os-collect-config").Members() {
		credentials = append(credentials, section.Get("secret_access_key").Text(), section.Get("password").Text())

		if address := section.Get("metadata_url").Text(); strings.Contains(address, "?") {
			credentials = append(credentials, secretsInURL(address)...)
		}
	}

	return SecretsWith(credentials, List(metadata.Get(Key))...)
}

// secretsInURL returns a signed URL, and its signature alone, since the rest can be guessed.
func secretsInURL(signed string) []string {
	_, query, _ := strings.Cut(signed, "?")
	parameters, _ := url.ParseQuery(query) // it keeps those that are well formed

	return []string{signed, parameters.Get("Signature"), parameters.Get("temp_url_sig")}
}

// textsIn returns an input as a script gets it, and each string and number inside it.
func textsIn(value jsondoc.Value) []string {
	if value.Kind() == jsondoc.Bool {
		return nil
	}

	texts := []string{value.Text()}
	for item := range value.Items() {
		texts = append(texts, leavesOf(item)...)
	}
	for _, member := range value.Members() {
		texts = append(texts, leavesOf(member)...)
	}

	return texts
}

func leavesOf(value jsondoc.Value) []string {
	texts := textsIn(value)
	if value.Kind() == jsondoc.Array || value.Kind() == jsondoc.Object {
		return texts[1:]
	}

	return texts
}

func asInJSON(text string) string      { return unquote(strconv.Quote(text)) }
func asInASCIIJSON(text string) string { return unquote(jsondoc.NewString(text).Compact()) }
func asInPython(text string) string    { return unquote(pythonString(text)) }
func unquote(quoted string) string     { return quoted[1 : len(quoted)-1] }

// SecretNames returns the option secret_inputs. It is a list, or text with commas as a parameter gives it.
func SecretNames(d Deployment) []string {
	option := d.Value.Get("options", "secret_inputs")

	names := strings.Split(option.Text(), ",")
	if option.Kind() == jsondoc.Array {
		names = nil
		for item := range option.Items() {
			names = append(names, item.Text())
		}
	}

	for i, name := range names {
		names[i] = strings.TrimSpace(name)
	}

	return slices.DeleteFunc(names, func(name string) bool { return name == "" })
}
