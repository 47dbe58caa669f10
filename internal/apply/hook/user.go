package hook

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/account"
	"github.com/oscollectconfig/os-collect-config/internal/base/cabundle"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/deployment"
)

const (
	// userDirPrefix starts the name of the temporary folder in which another user works. That user cannot enter the
	// agent's own folders.
	userDirPrefix = "os-collect-config-user."
	// userDirLink is the link in a work folder that leads to that folder, so that the two are removed together.
	userDirLink = "user"
)

var errLink = errors.New("it is a link, which is not followed under the option user; copy the file instead")

// An otherUser is the one that a deployment's user option names.
type otherUser struct {
	account.Account
	// dir holds all the files of the run. The agent owns it until the files have been written.
	dir string
}

// asConfiguredUser prepares j to run as the user in its option user. If that is not possible, the deployment fails.
func (j Job) asConfiguredUser(ctx context.Context, found Hook) (Job, error) {
	if installed, ok := unwrap(found).(program); ok && !isHeatAgentsGroup(filepath.Base(installed.path)) {
		return j, nil // the option may be that hook's own
	}

	options := newOptionReader(j)
	name := options.text("user")
	if name == "" {
		return j, options.err
	}

	switch unwrap(found).(type) {
	case Failing, idleComponent:
		return j, nil
	}

	user, err := account.Find(ctx, name, j.Env)
	switch {
	case ctx.Err() != nil:
		return j, context.Cause(ctx)
	case err != nil:
		return j, deployment.Fail(deployment.StatusCannotStart,
			"its option user cannot be met: %v; create the user first", err)
	case int(user.Uid) == os.Geteuid():
		return j, nil
	}

	switch found := unwrap(found).(type) {
	case script, ansible, puppet:
		return j.withUserDir(user)
	case program:
		return j, deployment.Fail(deployment.StatusCannotStart, "the installed hook %s would ignore its option user; "+
			"remove that hook, or the option", found.path)
	}

	return j, deployment.Fail(deployment.StatusCannotStart,
		"the group %s needs the agent's own rights; remove its option user",
		j.Deployment.Group)
}

// withUserDir returns j with its files in a folder that user will be able to reach.
func (j Job) withUserDir(user account.Account) (Job, error) {
	dir, err := makeUserDir(j.WorkDir)
	if err == nil {
		j.Env, err = cabundle.ForAnyUser(user.Environment(j.Env), dir)
	}
	if err != nil {
		return j, deployment.Fail(deployment.StatusFailed, "cannot make a folder for the user %s: %v", user.Name, err)
	}

	j.user = &otherUser{Account: user, dir: dir}
	j.ScriptDir = dir
	j.WorkDir = dir
	j.GroupsDir = dir
	j.TrackFile = func(string) error { return nil }

	return j, nil
}

// makeUserDir returns a new folder whose parent the agent owns, so that the user cannot replace the folder with a link.
func makeUserDir(workDir string) (string, error) {
	outer, err := os.MkdirTemp("", userDirPrefix)
	if err != nil {
		return "", err
	}

	if err := os.Symlink(outer, filepath.Join(workDir, userDirLink)); err != nil {
		return "", err
	}
	if err := os.Chmod(outer, 0o711); err != nil {
		return "", err
	}

	dir := filepath.Join(outer, "work")

	return dir, os.Mkdir(dir, 0o700)
}

// startDir returns the user's home, if it has one of its own.
func (u *otherUser) startDir() string {
	if info, err := os.Stat(u.Home); err == nil && info.IsDir() && u.owns(info) {
		return u.Home
	}

	return u.dir
}

// hasWritableHome reports whether the user can keep files in its home, as a system account often cannot.
func (u *otherUser) hasWritableHome() bool {
	info, err := os.Stat(u.Home)
	if err != nil || !info.IsDir() || !u.owns(info) {
		return false
	}

	// For root, access fails only on a read-only file system.
	return info.Mode()&0o200 != 0 && unix.Access(u.Home, unix.W_OK) == nil
}

func (u *otherUser) owns(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)

	return ok && stat.Uid == u.Uid
}

// chownTree gives dir and its contents to the user. dir comes last, so that the user cannot enter it early.
func (u *otherUser) chownTree(dir string) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name())
		if entry.IsDir() {
			err = errors.Join(err, u.chownTree(path))
		} else {
			err = errors.Join(err, os.Lchown(path, int(u.Uid), int(u.Gid)))
		}
	}

	return errors.Join(err, os.Lchown(dir, int(u.Uid), int(u.Gid)))
}

// open opens an output file. With another user, the file must not be a link, through which the agent would read what
// that user may not. The file may have any owner, as when sudo wrote it. u may be nil.
func (u *otherUser) open(path string) (*os.File, error) {
	if u == nil {
		return textfile.Open(path)
	}

	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if errors.Is(err, syscall.ELOOP) {
		return nil, errLink
	}
	if err != nil {
		return nil, err
	}

	if info, err := file.Stat(); err != nil || !u.owns(info) && info.Sys().(*syscall.Stat_t).Nlink > 1 {
		file.Close()

		return nil, cmp.Or(err, errLink)
	}

	return file, nil
}

// RemoveWorkDir removes a Job's WorkDir and all that goes with it. What it cannot remove is left for a later call.
func RemoveWorkDir(dir string) {
	userDir, _ := os.Readlink(filepath.Join(dir, userDirLink))
	if strings.HasPrefix(filepath.Base(userDir), userDirPrefix) && os.RemoveAll(userDir) != nil {
		return
	}

	_ = os.RemoveAll(dir)
}
