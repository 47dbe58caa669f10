package refresh

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

const (
	environmentDir = "environment.d"
	// maxEnvironment is above what Linux lets a program be started with.
	maxEnvironment = 8 << 20
	// unchanged means that a phase keeps the process's umask.
	unchanged = -1
)

// A phaseEnv is the variables, working folder and umask of one phase's steps.
type phaseEnv struct {
	env process.Env
	// dir is the working folder, or "" for ours.
	dir   string
	umask int
}

func (e phaseEnv) program(argv ...string) child.Program {
	return child.Program{Args: argv, Env: e.env, Dir: e.dir}
}

// setUmask sets the umask of the whole process, since Go cannot set it for a child alone.
func (e phaseEnv) setUmask() (restore func()) {
	if e.umask == unchanged {
		return func() {}
	}

	previous := syscall.Umask(e.umask)

	return func() { syscall.Umask(previous) }
}

// sourcing takes the path of env, since PATH may change, and then the files. It reads them as dib-run-parts
// does, strictly and in a function, and then writes the umask, the folder and the variables to descriptor 9.
const sourcing = `set -eu
if [ "${BASH_VERSION-}" ]; then set -o pipefail; fi
env_program=$1
shift
source_all() { for env_file do . "$env_file"; done; }
source_all "$@" 9>&-
set +x
printf '%s\0%s\0' "$(umask)" "$(pwd)" >&9
exec "$env_program" -0 >&9`

var errExited = errors.New("a file in " + environmentDir + " has called exit")

// source sources the files in environment.d, starting from before, and returns the resulting environment.
func (r *PhaseRunner) source(ctx context.Context, before phaseEnv) (phaseEnv, error) {
	files, err := r.environmentFiles()
	if err != nil {
		return before, deployment.Fail(deployment.StatusFailed, "%s cannot be read: %v", environmentDir, err)
	}
	if len(files) == 0 {
		return before, nil
	}

	// A file in memory needs no reader while the shell runs.
	dump, err := child.MemoryFile(nil)
	if err != nil {
		return before, deployment.Fail(deployment.StatusCannotStart, "%s cannot be sourced: %v", environmentDir, err)
	}
	defer dump.Close()

	env := cmp.Or(r.Folder.lookUp("env"), "env")
	shell := before.program(r.shell(), "-c", sourcing, environmentDir, env)
	shell.Files = []*os.File{9 - 3: dump}

	for _, path := range files {
		normalized, _, err := child.NormalizedCopy(path)
		if err != nil {
			return before, deployment.Fail(deployment.StatusFailed, "%s cannot be read: %v", environmentDir, err)
		}
		if normalized != nil {
			defer normalized.Close()

			path = child.FilePath(len(shell.Files))
			shell.Files = append(shell.Files, normalized)
		}
		shell.Args = append(shell.Args, path)
	}

	r.Starting(Step{Name: environmentDir})
	err = r.runChild(ctx, "sourcing "+environmentDir, shell)
	if errors.Is(err, errCannotStart) {
		return before, deployment.Fail(deployment.StatusCannotStart,
			"%s needs the shell %s, which %v", environmentDir, shell.Args[0], err)
	}
	if err != nil {
		return before, err
	}

	return readPhaseEnv(dump)
}

func (r *PhaseRunner) environmentFiles() ([]string, error) {
	dir, err := filepath.Abs(filepath.Join(r.Folder.Base, environmentDir))
	if err != nil || !r.Folder.isDir(dir) {
		return nil, err
	}

	names, err := r.Folder.filesIn(dir, 0)

	const allowed = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_.-"

	var files []string
	for _, name := range names {
		if strings.Trim(name, allowed) == "" {
			files = append(files, filepath.Join(dir, name))
		}
	}

	return files, err
}

// readPhaseEnv reads what sourcing wrote.
func readPhaseEnv(dump *os.File) (phaseEnv, error) {
	data, err := io.ReadAll(io.NewSectionReader(dump, 0, maxEnvironment))
	if err != nil {
		return phaseEnv{}, deployment.Fail(deployment.StatusFailed, "%s cannot be sourced: %v", environmentDir, err)
	}

	fields := strings.Split(strings.TrimSuffix(string(data), "\x00"), "\x00")
	if len(fields) < 2 {
		return phaseEnv{}, errExited
	}

	after := phaseEnv{env: fields[2:], dir: fields[1], umask: unchanged}
	if umask, err := strconv.ParseUint(fields[0], 8, 9); err == nil {
		after.umask = int(umask)
	}

	return after, nil
}

// shell returns bash, for which the files were written, or the shell that the image has.
func (r *PhaseRunner) shell() string { return cmp.Or(r.Folder.lookUp("bash"), "/bin/sh") }
