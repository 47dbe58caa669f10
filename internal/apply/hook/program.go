package hook

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// maxResponse is the most that a hook may print. Its response holds the whole output of what it ran.
const maxResponse = 64 << 20

// A program is an installed hook. It reads the deployment as JSON, and prints the result as JSON.
type program struct{ path string }

func (p program) Run(ctx context.Context, job Job) (jsondoc.Value, error) {
	input, err := p.openInput(job)
	if err != nil {
		return jsondoc.Value{}, deployment.Fail(deployment.StatusFailed,
			"cannot write the input of the hook %s: %v", p.path, err)
	}
	defer input.Close()

	printed := &HeadTail{limit: maxResponse}
	hook := child.Program{Args: []string{p.path}, Env: job.Env, Stdin: input}
	ended, err := job.run(ctx, "the hook "+p.path, hook, printed)
	if err != nil {
		return jsondoc.Value{}, err
	}

	response, err := parseResponse(job.Deployment, printed)
	// After a nonzero exit status, the hook's output is used only if it reports a failure too.
	if err == nil && (ended.Status == 0 || deployment.HasFailed(job.Deployment, response)) {
		return response, nil
	}

	reason := fmt.Sprintf("the hook %s failed with status %d", p.path, ended.Status)
	if ended.Status == 0 {
		reason = fmt.Sprintf("the answer of the hook %s is unreadable: %v", p.path, err)
	}

	return jsondoc.Value{}, &deployment.Failure{
		Status: cmp.Or(ended.Status, deployment.StatusFailed),
		Reason: reason,
		Stdout: ended.stdout.String(),
		Stderr: ended.stderr.String() + ended.signalRemark("the hook"),
	}
}

// openInput returns a file that holds the deployment. Unlike a pipe, it cannot block on a hook that
// does not read.
func (p program) openInput(job Job) (*os.File, error) {
	asText := deployment.InputText
	if isHeatAgentsGroup(filepath.Base(p.path)) {
		asText = deployment.PythonLiteral
	}
	input := deployment.ConvertStringInputs(job.Deployment.Value, asText)

	path := filepath.Join(job.WorkDir, "input")
	if err := durable.Contents(input.WriteIndented).WriteVolatile(path, fileMode); err != nil {
		return nil, err
	}

	return os.Open(path)
}

// parseResponse reads what a hook printed, and overwrites it. Nothing at all is a success with no outputs,
// as in heat-agents.
func parseResponse(d deployment.Deployment, stdout *HeadTail) (jsondoc.Value, error) {
	if stdout.isCut() {
		return jsondoc.Value{}, fmt.Errorf("it is larger than the limit of %d MiB", maxResponse>>20)
	}

	text := bytes.TrimSpace(stdout.kept)
	isText := utf8.Valid(text)
	if !isText {
		text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	}
	if len(text) == 0 {
		return deployment.NewResult("", "", 0), nil
	}

	response, err := jsondoc.Take(text)
	if err != nil {
		return jsondoc.Value{}, err
	}
	if response.Kind() != jsondoc.Object {
		return jsondoc.Value{}, errors.New("it is not a JSON object")
	}
	if !isText {
		response = withoutDamagedOutputs(d, response)
	}

	return response, nil
}

// withoutDamagedOutputs fails a response for each output in which bytes have been replaced.
func withoutDamagedOutputs(d deployment.Deployment, response jsondoc.Value) jsondoc.Value {
	var reasons []string
	for output := range d.Value.Get("outputs").Items() {
		name := output.Get("name").Text()
		if !deployment.IsErrorOutput(output) && strings.Contains(response.Get(name).Compact(), `\ufffd`) {
			response = response.With(name, jsondoc.NewString(""))
			reasons = append(reasons, cannotSend(name, errNotText))
		}
	}

	return deployment.WithFailure(response, reasons...)
}

// isHeatAgentsGroup reports whether heat-agents has a hook called name. Such a hook may parse its
// inputs as Python literals, as docker-compose does.
func isHeatAgentsGroup(name string) bool {
	return slices.Contains([]string{
		"ansible", "apply-config", "cfn-init", "chef", "docker-cmd", "docker-compose",
		"hiera", "json-file", "kubelet", "puppet", "salt", "script",
	}, name)
}
