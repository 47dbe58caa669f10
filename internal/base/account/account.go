// Package account finds the users of this machine, also those that only a directory such as LDAP knows.
package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/oscollectconfig/os-collect-config/internal/base/child"
	"github.com/oscollectconfig/os-collect-config/internal/base/process"
)

const (
	// directoryTimeout is for getent, which may ask a server.
	directoryTimeout = 30 * time.Second
	// noSuchEntry is getent's status for a key that it does not find.
	noSuchEntry = 2
	// maxName is Linux's limit.
	maxName = 256
)

// An Account is a user, as a program is run by it.
type Account struct {
	Name string
	Home string
	syscall.Credential
}

// Find returns the user with that name, or else with that number. env says where getent is.
func Find(ctx context.Context, name string, env process.Env) (Account, error) {
	found, err := lookUp(ctx, name, env)
	if err != nil {
		return Account{}, err
	}

	uid, uidErr := strconv.ParseUint(found.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(found.Gid, 10, 32)
	if uidErr != nil || gidErr != nil {
		return Account{}, fmt.Errorf("the entry of the user %.100q has no valid ids", name)
	}

	ids := syscall.Credential{Uid: uint32(uid), Gid: uint32(gid), Groups: groupsOf(ctx, found, env)}

	return Account{Name: found.Username, Home: found.HomeDir, Credential: ids}, nil
}

// Introduce returns env with the variables that say who the user is.
func (a Account) Introduce(env process.Env) process.Env {
	return env.With("HOME", a.Home).With("USER", a.Name).With("LOGNAME", a.Name)
}

func lookUp(ctx context.Context, name string, env process.Env) (*user.User, error) {
	unknown := fmt.Errorf("there is no user %.100q", name)
	if !isName(name) {
		return nil, unknown
	}

	if found, err := user.Lookup(name); err == nil {
		return found, nil
	}
	if found, err := user.LookupId(name); err == nil && found.Uid == name {
		return found, nil
	}

	entry, err := askDirectory(ctx, env, "passwd", name)
	if err != nil {
		return nil, fmt.Errorf("%w in /etc/passwd, and getent failed: %w", unknown, err)
	}

	fields := strings.Split(entry, ":")
	if len(fields) < 6 {
		return nil, unknown
	}

	// getent wraps a number that is too large around, perhaps to 0.
	isNumber := strings.Trim(name, "0123456789") == ""
	if isNumber && fields[0] != name && fields[2] != name {
		return nil, unknown
	}

	return &user.User{Username: fields[0], Uid: fields[2], Gid: fields[3], HomeDir: fields[5]}, nil
}

// isName refuses what getent would take for a flag, or for a number such as "+0".
func isName(name string) bool {
	if name == "" || len(name) > maxName || strings.ContainsAny(name[:1], "+- ") {
		return false
	}

	return !strings.ContainsFunc(name, func(r rune) bool { return r == ':' || unicode.IsControl(r) })
}

// groupsOf returns the groups that can be found. Without the rest, the user only has fewer rights.
func groupsOf(ctx context.Context, member *user.User, env process.Env) []uint32 {
	local, _ := member.GroupIds()
	entry, _ := askDirectory(ctx, env, "initgroups", member.Username)
	remote := strings.Fields(strings.TrimPrefix(entry, member.Username))

	var groups []uint32
	for _, group := range slices.Concat([]string{member.Gid}, local, remote) {
		gid, err := strconv.ParseUint(group, 10, 32)
		if err == nil && !slices.Contains(groups, uint32(gid)) {
			groups = append(groups, uint32(gid))
		}
	}

	return groups
}

// askDirectory returns the entry that the system's name service has, or "". A static program cannot load
// its modules.
func askDirectory(ctx context.Context, env process.Env, database, key string) (string, error) {
	getent := child.Find("getent", env)
	if getent == "" {
		return "", nil
	}

	ctx, cancel := context.WithTimeout(ctx, directoryTimeout)
	defer cancel()

	cmd := exec.CommandContext(ctx, getent, database, key)
	cmd.Env = env
	cmd.WaitDelay = time.Second

	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == noSuchEntry {
		return "", nil
	}
	if err != nil {
		return "", cmp.Or(ctx.Err(), err)
	}

	entry, _, _ := strings.Cut(string(output), "\n")

	return entry, nil
}
