// Package cabundle writes the CA bundle that children are given, and keeps it as current as the system's own. A
// bundle's Sources are stored beside it, so that any process which starts a child can update it without the settings.
package cabundle

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// Variable always names the bundle.
const Variable = "OS_CONFIG_CA_BUNDLE"

const (
	// sourcesSuffix turns a bundle's path into that of its Sources.
	sourcesSuffix = ".sources"
	fileMode      = 0o644
	maxFile       = 16 << 20
)

// toolVariables returns the variables by which Python's requests and curl find a bundle.
func toolVariables() []string { return []string{"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"} }

// Sources are what a bundle is made of.
type Sources struct {
	// Files are the system's, in PEM, and are copied as they are at the time. They need not exist.
	Files []string `json:"files"`
	// Converted is PEM for those of the system's CAs that are kept in another form.
	Converted string `json:"converted"`
	// Added are the agent's own CAs in PEM, one to an item. Each is added unless the system has it.
	Added []string `json:"added"`
}

// Build returns the bundle, and whether it has a certificate that the system lacks.
func (s Sources) Build() (bundle []byte, adds bool) {
	bundle = []byte(s.Converted)
	for _, path := range s.Files {
		data, _ := ReadFile(path) // the agent itself does not trust a file that fails here
		bundle = append(bundle, data...)
		if len(data) > 0 && !bytes.HasSuffix(data, []byte("\n")) {
			bundle = append(bundle, '\n')
		}
	}

	added := Lacking(bundle, s.Added)

	return append(bundle, added...), len(added) > 0
}

// Lacking returns those of the certificates that bundle does not have. It reads bundle once.
func Lacking(bundle []byte, certificates []string) []byte {
	lacked := map[string]bool{}
	for _, text := range certificates {
		lacked[text] = true
	}

	for piece := range bytes.SplitAfterSeq(bundle, []byte("-----END CERTIFICATE-----\n")) {
		if start := bytes.Index(piece, []byte("-----BEGIN CERTIFICATE-----")); start >= 0 {
			delete(lacked, string(piece[start:]))
		}
	}

	var added []byte
	for _, text := range certificates {
		if lacked[text] {
			added = append(added, text...)
		}
		delete(lacked, text)
	}

	return added
}

// ReadFile returns the contents of a regular file, unless any user may change it.
func ReadFile(path string) ([]byte, error) {
	data, _, err := readFile(path)

	return data, err
}

func readFile(path string) ([]byte, fs.FileInfo, error) {
	file, err := textfile.Open(path)
	if err != nil {
		return nil, nil, err
	}
	defer file.Close()

	info, err := file.Stat()
	if err != nil {
		return nil, nil, err
	}
	if !info.Mode().IsRegular() || textfile.WorldWritable(info) {
		return nil, nil, errors.New(path + " is not a regular file, or any user may change it")
	}

	data, err := textfile.ReadSized(file, maxFile, info.Size())

	return data, info, err
}

// Write writes the bundle and its sources, if they differ, where every user may read them. It reports whether the
// bundle has a certificate that the system lacks.
func (s Sources) Write(path string) (adds bool, err error) {
	if err := makeFolder(filepath.Dir(path)); err != nil {
		return false, err
	}

	bundle, adds := s.Build()
	encoded, _ := json.Marshal(s) // strings cannot fail

	if err := update(path, bundle); err != nil {
		return false, err
	}

	return adds, update(path+sourcesSuffix, encoded)
}

// update syncs nothing, since the file is checked again before each child starts.
func update(path string, data []byte) error {
	if durable.Holds(path, data) {
		return nil
	}

	return durable.WriteVolatile(path, data, fileMode)
}

// makeFolder makes dir open to all whatever the umask, unless it exists.
func makeFolder(dir string) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}

	return os.Chmod(dir, 0o755)
}

// readSources returns the sources of the bundle at path, if they are this user's own.
func readSources(path string) (Sources, error) {
	data, info, err := readFile(path + sourcesSuffix)
	if err != nil {
		return Sources{}, err
	}
	if !isOurs(info) {
		return Sources{}, fs.ErrPermission
	}

	var sources Sources
	err = json.Unmarshal(data, &sources)

	return sources, err
}

func isOurs(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)

	return ok && int(stat.Uid) == os.Geteuid()
}

// IsSafeFolder makes dir if it can, and reports whether no other user can put a file there.
func IsSafeFolder(dir string) bool {
	if makeFolder(dir) != nil {
		return false
	}

	info, err := os.Lstat(dir)

	return err == nil && info.IsDir() && isOurs(info) && !textfile.WorldWritable(info)
}

// rebuild brings the bundle at path up to date with the system's CAs, and returns the bundle's sources.
func rebuild(path string) (Sources, error) {
	sources, err := readSources(path)
	if err != nil || sources.areOlderThan(path) {
		return sources, err
	}

	bundle, _ := sources.Build()

	return sources, update(path, bundle)
}

// areOlderThan reports whether the files are sure not to have changed since the bundle at path was built.
func (s Sources) areOlderThan(path string) bool {
	// It covers the time between reading them and writing the bundle, and the steps of a file system's clock.
	const margin = 5 * time.Second

	bundle, err := os.Stat(path)
	if err != nil || bundle.Size() == 0 || bundle.ModTime().After(time.Now()) {
		return false
	}

	for _, file := range s.Files {
		// A link may have been pointed at an old file.
		for _, stat := range []func(string, *syscall.Stat_t) error{syscall.Stat, syscall.Lstat} {
			var found syscall.Stat_t
			if stat(file, &found) != nil || time.Unix(found.Ctim.Unix()).Add(margin).After(bundle.ModTime()) {
				return false
			}
		}
	}

	return true
}

// Name returns env with the variables that name the bundle at path. Other tools are left with the system's CAs
// unless the bundle adds to them.
func Name(env process.Env, path string, adds bool) process.Env {
	env = env.With(Variable, path)
	if !adds {
		return env
	}

	for _, name := range toolVariables() {
		env = env.With(name, path)
	}

	return env
}

// Inherit returns env with the variables by which parent names its bundle, unless env sets them itself.
func Inherit(env, parent process.Env) process.Env {
	path := parent.Get(Variable)
	for _, name := range append(toolVariables(), Variable) {
		if _, isSet := env.Lookup(name); !isSet && path != "" && parent.Get(name) != "" {
			env = env.With(name, parent.Get(name))
		}
	}

	return env
}

// ForAnyUser returns env with a bundle that every user can read. If the settings have put the bundle in a private
// folder, that is a copy in dir.
func ForAnyUser(env process.Env, dir string) (process.Env, error) {
	path := env.Get(Variable)
	if path == "" || isReachableByAll(path) {
		return env, nil
	}

	copied := filepath.Join(dir, filepath.Base(path))
	if err := durable.CopyOf(path).WriteVolatile(copied, fileMode); err != nil {
		return nil, err
	}

	namesBundle := func(name string) bool { return env.Get(name) == path }

	return Name(env, copied, slices.ContainsFunc(toolVariables(), namesBundle)), nil
}

func isReachableByAll(path string) bool {
	for dir := filepath.Dir(path); ; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err != nil || info.Mode()&0o001 == 0 {
			return false
		}
		if dir == filepath.Dir(dir) {
			return true
		}
	}
}
