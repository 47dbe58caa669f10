package cfninit

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/redact"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// A rig is a Machine in a scratch folder. Its PATH has only the programs that the test gives it.
type rig struct {
	Machine
	t   *testing.T
	dir string
	log *testkit.Buffer
	// served holds what can be downloaded from https://files.test, by path.
	served map[string]string
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, dir: t.TempDir(), served: map[string]string{}}
	r.Machine = Machine{
		Env:         process.Env{"PATH=" + r.path("bin"), "HOME=" + r.dir},
		Download:    r.download,
		TempDir:     t.TempDir(),
		RestartsDir: t.TempDir() + "/restarts",
		MaxSize:     1 << 20,
	}
	r.Log, r.log = testkit.Log()

	return r
}

func (r *rig) download(_ context.Context, address string, file *os.File) error {
	parsed, _ := url.Parse(address)
	if parsed.Host != "files.test" {
		return problem.New(problem.ConnectionRefused, "%s: connection refused", redact.URL(address))
	}

	body, found := r.served[parsed.Path]
	if !found {
		return problem.New(problem.NotFound, "%s: the server answered 404", redact.URL(address))
	}
	_, err := file.WriteString(body)

	return err
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

// read returns a file in the folder, or "" if there is none.
func (r *rig) read(name string) string {
	data, _ := os.ReadFile(r.path(name))

	return string(data)
}

// program installs one that notes its arguments in the file "calls", and then runs script.
func (r *rig) program(name, script string) {
	testkit.Write(r.t, r.path("bin/"+name), fmt.Sprintf("#!/bin/sh\nprintf '%%s\\n' \"%s $*\" >> %s\n%s\n",
		name, r.path("calls"), script))
}

// calls returns the programs that were run since it was last called, a line each.
func (r *rig) calls() string {
	defer os.Remove(r.path("calls"))

	return strings.TrimSpace(r.read("calls"))
}

// runBlock applies an Init block, in which "@/" stands for the folder.
func (r *rig) runBlock(block, sets string) (Summary, error) {
	return r.Run(r.t.Context(), testkit.JSON(r.t, strings.ReplaceAll(block, "@/", r.dir+"/")), sets)
}

func (r *rig) try(config string) (Summary, error) { return r.runBlock(`{"config": `+config+`}`, "") }

// apply wants a config to be applied without a failure of any kind.
func (r *rig) apply(config string) {
	r.t.Helper()
	summary, err := r.try(config)
	testkit.Check(r.t, err)
	testkit.Equal(r.t, "failures", strings.Join(summary.Failed, "\n"), "")
}

// failedSteps wants the run to go on to its end and then fail, and returns its failures.
func (r *rig) failedSteps(config string) string {
	r.t.Helper()
	summary, err := r.try(config)
	if err == nil || !summary.Finished {
		r.t.Fatalf("finished = %v, with the error %v", summary.Finished, err)
	}

	return strings.Join(summary.Failed, "\n")
}

// failure wants the run to end, and returns why.
func (r *rig) failure(config string) string {
	r.t.Helper()
	summary, err := r.try(config)
	if err == nil || summary.Finished {
		r.t.Fatalf("finished = %v, with the error %v", summary.Finished, err)
	}

	return problem.Describe(err)
}

// tree describes each file below a folder: its name, mode and contents or target.
func (r *rig) tree(name string) string {
	return r.describe(name, func(path string, info fs.FileInfo) string {
		contents, _ := os.ReadFile(path)
		if target, err := os.Readlink(path); err == nil {
			return "-> " + target
		}

		return strings.TrimSpace(fmt.Sprintf("%o %s", attributesIn(info).mode, contents))
	})
}

// identities differs once anything below a folder has been written.
func (r *rig) identities(name string) string {
	return r.describe(name, func(_ string, info fs.FileInfo) string {
		return fmt.Sprint(textfile.Identity(info), info.ModTime(), info.Mode())
	})
}

func (r *rig) describe(name string, line func(path string, info fs.FileInfo) string) string {
	var lines []string
	err := filepath.Walk(r.path(name), func(path string, info fs.FileInfo, err error) error {
		if relative, isBelow := strings.CutPrefix(path, r.path(name)+"/"); isBelow && err == nil {
			lines = append(lines, relative+" "+line(path, info))
		}

		return err
	})
	if !errors.Is(err, fs.ErrNotExist) {
		testkit.Check(r.t, err)
	}

	return strings.Join(lines, "\n")
}

func lines(all ...string) string { return strings.Join(all, "\n") }
