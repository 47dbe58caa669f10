package cfninit

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

func (r *run) applyFiles(ctx context.Context, files jsondoc.Value) error {
	for _, file := range sortedMembers(files) {
		if err := r.applyFile(ctx, file.Key, file.Value); err != nil {
			return cmp.Or(err, r.staged.Commit())
		}
	}

	return r.staged.Commit()
}

// applyFile ends the run if the file's contents are known and cannot be written.
func (r *run) applyFile(ctx context.Context, path string, spec jsondoc.Value) error {
	named := func(err error) error {
		if err == nil {
			return nil
		}

		return fmt.Errorf("the file %q: %w", path, err)
	}

	if err := checkFile(spec); err != nil {
		return r.continueAfter(ctx, named(err))
	}
	if strings.HasSuffix(path, "/") {
		return named(errors.New("its name ends in a slash"))
	}

	// A download may need an earlier file, such as a CA.
	if !spec.Get("content").IsSet() {
		if err := r.staged.Commit(); err != nil {
			return err
		}
	}

	wanted, err := r.attributesOf(ctx, path, spec)
	if err != nil {
		return named(err)
	}

	if spec.Get("content").IsSet() {
		return named(r.writeContent(path, spec, wanted))
	}
	if wanted.isLink {
		return r.continueAfter(ctx, named(errors.New("its mode makes it a link, whose target must be its content")))
	}

	address := spec.Get("source").Text()
	if !r.step("download %s for the file %q", shown(address), path) {
		r.restarts.markFor(fileItem(path))

		return nil
	}

	body, err := r.fetch(ctx, address, spec.Get("authentication").Text())
	if err != nil {
		return r.continueAfter(ctx, named(err))
	}
	defer body.Close()

	return named(r.writeDownload(path, body, spec.Get("context"), wanted))
}

// checkFile finds the mistakes that leave a file's contents unknown.
func checkFile(spec jsondoc.Value) error {
	content := spec.Get("content")
	if !content.IsSet() && !spec.Get("source").IsSet() {
		return errors.New("it has neither content nor source")
	}
	if keys := keysOf(content); len(keys) == 1 && strings.HasPrefix(keys[0], "Fn::") {
		return fmt.Errorf("its content is a call of %.40q, which Heat has not evaluated", keys[0])
	}
	if values := spec.Get("context"); !isMap(values) {
		return fmt.Errorf("its context must be a map, and is %s", values.Kind())
	}

	encoding := strings.ToLower(spec.Get("encoding").Text())
	if content.Kind() == jsondoc.String && !slices.Contains([]string{"", "plain", "base64"}, encoding) {
		return fmt.Errorf("its encoding must be plain or base64, and is %.40q", encoding)
	}

	return nil
}

func (r *run) writeContent(path string, spec jsondoc.Value, wanted attributes) error {
	content, err := contentOf(spec)
	if err != nil {
		return err
	}
	if wanted.isLink {
		return r.writeLink(path, string(content), wanted)
	}

	return r.writeFile(path, bytes.NewReader(content), wanted)
}

func (r *run) writeDownload(path string, body io.ReadSeeker, values jsondoc.Value, wanted attributes) error {
	if !values.IsSet() {
		return r.writeFile(path, body, wanted)
	}

	template, err := textfile.ReadAll(body, maxTemplate)
	if err != nil {
		return fmt.Errorf("its template: %w", err)
	}
	content, err := fill(template, values)
	if err != nil {
		return err
	}

	return r.writeFile(path, bytes.NewReader(content), wanted)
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
		if user, found := r.findUser(ctx, name); found {
			wanted.uid = int(user.Uid)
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

	// In a dry run, the user or group may be one that an earlier step would add.
	if len(unknown) == 0 || r.DryRun != nil {
		return wanted, nil
	}

	err := fmt.Errorf("%q cannot be given to its owner: there is %s", path, strings.Join(unknown, " and "))

	return wanted, r.continueAfter(ctx, err)
}

// writeFile makes path hold content, and leaves it alone if it does. A link is followed, and not replaced.
func (r *run) writeFile(path string, content io.ReadSeeker, wanted attributes) error {
	target, err := followLinks(path)
	if err != nil {
		return err
	}

	// An earlier file may have this very place, by a link, or that of one of its folders.
	if err := r.staged.CommitIfBefore(target); err != nil {
		return err
	}

	present, err := os.Lstat(target)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if present != nil && present.IsDir() {
		return errors.New("it is a folder")
	}

	// Another user who has created the file first must not own the new contents, or choose who can read them.
	model := present
	if present != nil && isAnotherUsersTempFile(target, present) {
		model = nil
		wanted = wanted.withCurrentOwner()
	}
	if model == nil && wanted.mode == unchanged {
		wanted.mode = usualMode &^ r.Umask
	}

	wanted = wanted.withDefaultsFrom(model)
	if wanted.match(present) && holds(target, content) {
		return nil
	}

	r.restarts.markFor(fileItem(path))
	if !r.step("write the file %q", path) {
		return nil
	}

	if err := os.MkdirAll(filepath.Dir(target), 0o775); err != nil {
		return err
	}

	if err := r.replaceFile(target, model, content, wanted); err != nil || filepath.Dir(target) != "/etc" {
		return err
	}

	// The next file's owner may be one that /etc/passwd or /etc/group has only now.
	return r.staged.Commit()
}

func (r *run) writeLink(path, target string, wanted attributes) error {
	target = strings.TrimRight(target, "\r\n") // which YAML's block style adds

	// The link may lead to an earlier file, or take its place.
	if err := r.staged.Commit(); err != nil {
		return err
	}

	// AWS's program gives the mode to the target, where the usual 120644 or 120777 would do harm.
	reached := target
	if !filepath.IsAbs(target) {
		reached = filepath.Dir(path) + "/" + target
	}
	if info, err := os.Stat(reached); err == nil && attributesIn(info).mode != wanted.mode {
		r.Log.Warn(fmt.Sprintf("the link %q: a link has no mode of its own, and its target keeps the mode %o",
			path, attributesIn(info).mode))
	}

	present, _ := os.Lstat(path) // one that cannot be examined cannot be replaced either, which says why
	wanted.mode = unchanged
	if now, _ := os.Readlink(path); now == target && wanted.match(present) {
		return nil
	}

	r.restarts.markFor(fileItem(path))
	if !r.step("make the link %q", path) {
		return nil
	}

	if err := os.MkdirAll(filepath.Dir(path), 0o775); err != nil {
		return err
	}

	return replaceLink(path, target, wanted)
}
