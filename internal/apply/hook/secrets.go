package hook

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/apply/notify"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/source/deployment"
)

// ForHeat returns result as it is kept and sent: no larger than Heat takes, and without the secrets of the given
// deployments in what was printed. Its other members are outputs that the template has asked for, and stay true.
func ForHeat(result jsondoc.Value, deployments ...deployment.Deployment) jsondoc.Value {
	result = notify.Fit(result, notify.MaxResult)
	secrets := SecretsOf(deployments...)

	for _, key := range []string{"deploy_stdout", "deploy_stderr"} {
		printed := result.Get(key).Text()
		if masked := secrets.MaskCut(printed, notify.Cut); masked != printed {
			result = result.With(key, jsondoc.NewString(masked))
		}
	}

	return result
}

// SecretsOf returns Heat's credentials among the deployments' inputs, and the inputs that their secret_inputs name.
func SecretsOf(deployments ...deployment.Deployment) redact.Secrets {
	var values []string
	for _, d := range deployments {
		values = append(values, credentialsOf(d)...)

		inputs := inputsByName(d.Value)
		for _, name := range secretNames(d) {
			values = append(values, textsIn(inputs.Get(name))...)
		}
	}

	return redact.NewSecrets(values, asInJSON, asInASCIIJSON, asInPython)
}

func credentialsOf(d deployment.Deployment) []string {
	inputs := d.HeatInputs()
	signalURL := inputs["deploy_signal_id"]

	// The rest of a signed URL can be guessed.
	_, query, _ := strings.Cut(signalURL, "?")
	parameters, _ := url.ParseQuery(query) // it keeps those that are well formed

	return []string{inputs["deploy_password"], signalURL, parameters.Get("Signature"), parameters.Get("temp_url_sig")}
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

// secretNames returns the option secret_inputs. It is a list, or text with commas as a parameter gives it.
func secretNames(d deployment.Deployment) []string {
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

// checkSecretInputs keeps a deployment from running if a mistyped name would let its secret out.
func checkSecretInputs(job Job) error {
	names := secretNames(job.Deployment)
	if len(names) == 0 {
		return nil
	}

	inputs := inputsByName(job.Deployment.Value)
	for i, name := range names {
		value := inputs.Get(name)

		switch {
		// The name is not quoted, since the likeliest mistake is to give the value.
		case value.Kind() == jsondoc.Absent:
			return malformed(fmt.Sprintf("item %d of its option secret_inputs names none of its inputs", i+1))

		case value.Text() != "" && !redact.IsMaskable(value.Text()):
			job.Log.Warn(fmt.Sprintf("deployment %s: the input %.100q is too short to be masked",
				job.Deployment.Name, name))
		}
	}

	return nil
}
