package deploy

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// maxAnswer is the most that a hook may print. Its answer holds the whole output of what it ran.
const maxAnswer = 64 << 20

// findHook returns the installed hook for group, or "". As in heat-agents, the file's name is the
// group's letters, digits, dashes and underscores.
func (r *Runner) findHook(group string) string {
	name := strings.Map(func(c rune) rune {
		if c == '-' || c == '_' || unicode.IsLetter(c) || unicode.IsDigit(c) {
			return c
		}
		return -1
	}, group)
	for _, dir := range r.HookDirs {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

// runHook gives a hook the deployment and returns its answer, which is absent if ctx ended first.
func (r *Runner) runHook(ctx context.Context, hook string, d Deployment, f files, started func(int)) jsondoc.Value {
	// The marker holds the deployment, and unlike a pipe it cannot block on a hook that does not read.
	input, err := os.Open(f.marker())
	if err != nil {
		return r.failure(d, 1, err.Error())
	}
	defer input.Close()
	ended, err := child{argv: []string{hook}, env: r.Env, stdin: input, files: f, keep: maxAnswer, started: started}.run(ctx)
	if ctx.Err() != nil && err != nil {
		return jsondoc.Value{}
	} else if err != nil {
		return r.failure(d, 126, fmt.Sprintf("cannot start the hook %s: %v", hook, err))
	}
	answer, err := ended.answer()
	switch {
	case err == nil && (ended.code == 0 || statusCode(answer) != "0"):
		return answer
	case ended.code != 0:
		err = fmt.Errorf("the hook %s failed with status %d", hook, ended.code)
	default:
		err = fmt.Errorf("the answer of the hook %s is unreadable: %w", hook, err)
	}
	r.Log.Error(fmt.Sprintf("deployment %s: %v", d.Name, err))
	reason := ended.stderr.String() + ended.note("the hook") + "os-collect-config deploy: " + err.Error() + "\n"
	return result(ended.stdout.String(), reason, cmp.Or(ended.code, 1))
}

// answer parses what a hook printed. Nothing at all is a success with no outputs, as in heat-agents.
func (e *ending) answer() (jsondoc.Value, error) {
	if e.stdout.isCut() {
		return jsondoc.Value{}, fmt.Errorf("it is larger than the limit of %d MiB", maxAnswer>>20)
	}
	text := bytes.TrimSpace(bytes.ToValidUTF8([]byte(e.stdout.String()), []byte("\uFFFD")))
	if len(text) == 0 {
		return result("", "", 0), nil
	}
	value, err := jsondoc.Parse(text)
	if err == nil && value.Kind() != jsondoc.Object {
		err = errors.New("it is not a JSON object")
	}
	return value, err
}
