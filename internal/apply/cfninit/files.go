package cfninit

import (
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

func (r *run) applyFiles(ctx context.Context, files jsondoc.Value) error {
	for path, spec := range files.Members() {
		if err := r.applyFile(ctx, path, spec); err != nil {
			return err
		}
	}

	return nil
}

func (r *run) applyFile(ctx context.Context, path string, spec jsondoc.Value) error {
	named := func(err error) error { return fmt.Errorf("the file %q: %w", path, err) }

	for _, key := range []string{"context", "authentication"} {
		if spec.Get(key).IsSet() {
			r.Log.Warn(fmt.Sprintf("the file %q: its %s is not supported, and is ignored", path, key))
		}
	}

	hasContent := spec.Get("content").Kind() != jsondoc.Absent
	if !hasContent && !spec.Get("source").IsSet() {
		return r.tolerate(ctx, named(errors.New("it has neither content nor source")))
	}

	if strings.HasSuffix(path, "/") {
		return named(errors.New("its name ends in a slash"))
	}

	wanted, err := r.attributesOf(ctx, path, spec)
	if err != nil {
		return named(err)
	}

	if !hasContent {
		return r.downloadFile(ctx, path, spec.Get("source").Text(), wanted)
	}

	content, err := contentOf(spec)
	if err != nil {
		return named(err)
	}

	if wanted.isLink {
		err = r.writeLink(path, string(content), wanted)
	} else {
		err = r.writeFile(path, bytes.NewReader(content), wanted)
	}
	if err != nil {
		return named(err)
	}

	return nil
}

// contentOf returns what a file is to hold: text, what base64 stands for, or anything else as JSON.
func contentOf(spec jsondoc.Value) ([]byte, error) {
	content := spec.Get("content")
	if content.Kind() == jsondoc.Absent {
		return nil, nil
	}
	if content.Kind() != jsondoc.String {
		return indentByFour(content.Indented()), nil
	}

	if !strings.EqualFold(spec.Get("encoding").Text(), "base64") {
		return []byte(content.Text()), nil
	}

	packed := strings.Join(strings.Fields(content.Text()), "")
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(packed, "="))
	if err != nil {
		return nil, fmt.Errorf("its content is not base64: %w", err)
	}

	return decoded, nil
}

// indentByFour widens JSON that is indented by one space a level.
func indentByFour(text []byte) []byte {
	var wide []byte
	for line := range bytes.Lines(text) {
		depth := len(line) - len(bytes.TrimLeft(line, " "))
		wide = append(wide, strings.Repeat(" ", 3*depth)...)
		wide = append(wide, line...)
	}

	return wide
}

func (r *run) attributesOf(ctx context.Context, path string, spec jsondoc.Value) (attributes, error) {
	wanted := attributes{uid: unchanged, gid: unchanged, mode: unchanged}

	if mode := spec.Get("mode"); mode.IsSet() {
		// YAML reads 0644 as a number in octal and 644 as one in decimal, so what was meant is lost.
		bits, err := strconv.ParseUint(strings.TrimSpace(mode.Text()), 8, 16)
		if err != nil || mode.Kind() != jsondoc.String {
			return wanted, errors.New(`its mode must be octal digits in quotes, such as "000644"`)
		}

		wanted.mode = int(bits & 0o7777)
		wanted.isLink = bits&unix.S_IFMT == unix.S_IFLNK
	}

	var unknown []string
	if name := spec.Get("owner").Text(); name != "" {
		if account, found := r.FindUser(ctx, name); found {
			wanted.uid = account.UID
		} else {
			unknown = append(unknown, fmt.Sprintf("no user %q", name))
			wanted = wanted.without(unix.S_ISUID) // it would run as root
		}
	}
	if name := spec.Get("group").Text(); name != "" {
		if gid, found := r.findGroup(ctx, name); found {
			wanted.gid = gid
		} else {
			unknown = append(unknown, fmt.Sprintf("no group %q", name))
			wanted = wanted.without(unix.S_ISGID)
		}
	}

	// In a dry run, they may be among those that would have been added.
	if len(unknown) == 0 || r.DryRun != nil {
		return wanted, nil
	}

	err := fmt.Errorf("%q cannot be given to its owner: there is %s", path, strings.Join(unknown, " and "))

	return wanted, r.tolerate(ctx, err)
}

func (r *run) downloadFile(ctx context.Context, path, address string, wanted attributes) error {
	if !r.step("download %s for the file %q", shown(address), path) {
		r.changed[item{section: "files", name: path}] = true

		return nil
	}

	body, err := r.fetch(ctx, address)
	if err != nil {
		err = fmt.Errorf("the file %q: %w", path, err)

		// The Python program ends only if it is left with no file at all, and it saves even an error page.
		_, statErr := os.Stat(path)
		if statErr != nil && !serverAnswered(err) {
			return err
		}

		return r.tolerate(ctx, err)
	}
	defer body.Close()

	if err := r.writeFile(path, body, wanted); err != nil {
		return fmt.Errorf("the file %q: %w", path, err)
	}

	return nil
}

func serverAnswered(err error) bool {
	code := problem.CodeOf(err)

	return code != problem.Other && code.Step() == problem.Other.Step() || code == problem.CredentialsRefused
}

// writeFile makes path hold content, and leaves it alone if it does. A link is followed, and not replaced.
func (r *run) writeFile(path string, content io.ReadSeeker, wanted attributes) error {
	target, err := followLinks(path)
	if err != nil {
		return err
	}

	present, err := os.Lstat(target)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if present != nil && present.IsDir() {
		return errors.New("it is a folder")
	}

	// Whoever got there first must not come to own the contents, nor choose who can read them.
	model := present
	if present != nil && isPlanted(target, present) {
		model = nil
		wanted = wanted.orOurs()
	}
	if model == nil && wanted.mode == unchanged {
		wanted.mode = usualMode &^ r.Umask
	}

	wanted = wanted.orThoseOf(model)
	if wanted.match(present) && holds(target, content) {
		return nil
	}

	r.changed[item{section: "files", name: path}] = true
	if !r.step("write the file %q", path) {
		return nil
	}

	if err := os.MkdirAll(filepath.Dir(target), 0o775); err != nil {
		return err
	}

	return replaceFile(target, model, content, wanted)
}

func (r *run) writeLink(path, target string, wanted attributes) error {
	target = strings.TrimRight(target, "\r\n") // which YAML's block style adds

	present, _ := os.Lstat(path) // one that cannot be examined cannot be replaced either, which says why
	wanted.mode = unchanged
	if now, _ := os.Readlink(path); now == target && wanted.match(present) {
		return nil
	}

	r.changed[item{section: "files", name: path}] = true
	if !r.step("make the link %q", path) {
		return nil
	}

	if err := os.MkdirAll(filepath.Dir(path), 0o775); err != nil {
		return err
	}

	return replaceLink(path, target, wanted)
}
