package hook

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"unicode/utf8"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

var (
	errNotText  = errors.New("it is not UTF-8 text, which is all that Heat takes; encode it, as with base64")
	errTooLarge = errors.New("it is larger than Heat's limit of 1 MiB; store it elsewhere, and output where it is")
)

// outputsPath is heat_outputs_path: the output x is the file of that name with ".x" added.
func (j Job) outputsPath() string { return filepath.Join(j.WorkDir, "output") }

func checkOutputNames(d deployment.Deployment) error {
	for output := range d.Value.Get("outputs").Items() {
		name := output.Get("name").Text()
		if !deployment.IsFileName("output." + name) {
			return fmt.Errorf("the output %.100q cannot be part of a file name", name)
		}
	}

	return nil
}

// newResult returns the result of a run, with the outputs that it wrote. One that cannot be sent as it was written
// makes the result a failure.
func (j Job) newResult(stdout, stderr string, status int) jsondoc.Value {
	var outputs []jsondoc.Member
	var reasons []string
	for output := range j.Deployment.Value.Get("outputs").Items() {
		name := output.Get("name").Text()
		path := j.outputsPath() + "." + name
		if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		}

		text, err := j.readOutput(path, deployment.IsErrorOutput(output))
		if err != nil {
			reasons = append(reasons, cannotSend(name, err))
		} else {
			outputs = append(outputs, jsondoc.Member{Key: name, Value: jsondoc.NewString(text)})
		}
	}

	return deployment.WithFailure(deployment.NewResult(stdout, stderr, status, outputs...), reasons...)
}

func cannotSend(name string, cause error) string {
	return fmt.Sprintf("the output %.100q cannot be sent whole: %v", name, cause)
}

// readOutput returns an output exactly as it was written. Of an error output, the start and the end will do.
func (j Job) readOutput(path string, isErrorOutput bool) (string, error) {
	file, err := j.user.open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()

	if isErrorOutput {
		return readHeadTail(file)
	}

	data, err := readRegular(file, deployment.MaxResult+1)
	switch {
	case err != nil:
		return "", err
	case len(data) > deployment.MaxResult:
		return "", errTooLarge
	case !utf8.Valid(data):
		return "", errNotText
	}

	return string(data), nil
}

// readRegular returns at most limit bytes of a regular file.
func readRegular(file *os.File, limit int64) ([]byte, error) {
	if err := checkRegular(file); err != nil {
		return nil, err
	}

	return io.ReadAll(io.LimitReader(file, limit))
}

func checkRegular(file *os.File) error {
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		return errors.New("it is not a regular file")
	}

	return err
}
