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
	"unicode/utf8"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

// maxAnswer is the most that a hook may print. Its answer holds the whole output of what it ran.
const maxAnswer = 64 << 20

// A program is an installed hook. It reads the deployment as JSON, and prints the result as JSON.
type program struct{ path string }

func (p program) Run(ctx context.Context, job Job) (jsondoc.Value, error) {
	input, err := p.openInput(job)
	if err != nil {
		return jsondoc.Value{}, deployment.Fail(deployment.StatusFailed,
			"cannot write the input of the hook %s: %v", p.path, err)
	}
	defer input.Close()

	hook := invocation{job: job, argv: []string{p.path}, env: job.Env, stdin: input, keep: maxAnswer}
	ended, err := hook.run(ctx)
	switch {
	case err != nil && ctx.Err() != nil:
		return jsondoc.Value{}, err
	case err != nil:
		return jsondoc.Value{}, deployment.Fail(deployment.StatusCannotStart, "cannot start the hook %s: %v", p.path, err)
	case ended.cutShort != nil:
		return jsondoc.Value{}, ended.failure()
	}

	printed := ended.stdout.forHeat()
	answer, err := parseAnswer(ended.stdout)
	// A hook that fails is believed only if its answer is a failure too.
	if err == nil && (ended.status == 0 || deployment.StatusOf(answer) != "0") {
		return answer, nil
	}

	reason := fmt.Sprintf("the hook %s failed with status %d", p.path, ended.status)
	if ended.status == 0 {
		reason = fmt.Sprintf("the answer of the hook %s is unreadable: %v", p.path, err)
	}

	return jsondoc.Value{}, &deployment.Failure{
		Status: cmp.Or(ended.status, deployment.StatusFailed),
		Reason: reason,
		Stdout: printed,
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

// parseAnswer reads what a hook printed, and overwrites it. Nothing at all is a success with no outputs,
// as in heat-agents.
func parseAnswer(stdout *ends) (jsondoc.Value, error) {
	if stdout.isCut() {
		return jsondoc.Value{}, fmt.Errorf("it is larger than the limit of %d MiB", maxAnswer>>20)
	}

	text := bytes.TrimSpace(stdout.kept)
	if !utf8.Valid(text) {
		text = bytes.ToValidUTF8(text, []byte("\uFFFD"))
	}
	if len(text) == 0 {
		return deployment.NewResult("", "", 0), nil
	}

	answer, err := jsondoc.Take(text)
	if err != nil {
		return jsondoc.Value{}, err
	}
	if answer.Kind() != jsondoc.Object {
		return jsondoc.Value{}, errors.New("it is not a JSON object")
	}

	return answer, nil
}

// isHeatAgentsGroup reports whether heat-agents has a hook called name. Such a hook may parse its
// inputs as Python literals, as docker-compose does.
func isHeatAgentsGroup(name string) bool {
	return slices.Contains([]string{
		"ansible", "apply-config", "cfn-init", "chef", "docker-cmd", "docker-compose",
		"hiera", "json-file", "kubelet", "puppet", "salt", "script",
	}, name)
}
