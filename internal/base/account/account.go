// Package account finds the users and groups of this machine, also those that only a directory such as LDAP knows.
package account

import (
	"context"
	"errors"
	"fmt"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
	"unicode"

	"github.com/oscollectconfig/os-collect-config/internal/base/cabundle"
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

// A Group is a group of users.
type Group struct {
	Name string
	GID  int
}

// Find returns the user with that name, or else with that number, ready to run a program. env says where getent is.
func Find(ctx context.Context, name string, env process.Env) (Account, error) {
	found, err := FindOwner(ctx, name, env)
	if err != nil {
		return Account{}, err
	}
	found.Groups = groupsOf(ctx, found, env)

	return found, nil
}

// FindOwner is Find without the user's groups, which a file's owner does not need.
func FindOwner(ctx context.Context, name string, env process.Env) (Account, error) {
	found, err := lookUp(ctx, name, env)
	if err != nil {
		return Account{}, err
	}

	uid, uidErr := strconv.ParseUint(found.Uid, 10, 32)
	gid, gidErr := strconv.ParseUint(found.Gid, 10, 32)
	if uidErr != nil || gidErr != nil {
		return Account{}, fmt.Errorf("the entry of the user %.100q has no valid ids", name)
	}

	ids := syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}

	return Account{Name: found.Username, Home: found.HomeDir, Credential: ids}, nil
}

// FindGroup returns the name and the id of the group with that name, or else with that number.
func FindGroup(ctx context.Context, name string, env process.Env) (Group, error) {
	unknown := fmt.Errorf("there is no group %.100q", name)
	if !isName(name) {
		return Group{}, unknown
	}

	found, err := user.LookupGroup(name)
	if err != nil {
		found, err = user.LookupGroupId(name)
	}
	if err != nil {
		fields, err := findEntry(ctx, env, "group", name)
		if err != nil {
			return Group{}, fmt.Errorf("%w in /etc/group, and getent failed: %w", unknown, err)
		}
		if fields == nil {
			return Group{}, unknown
		}
		found = &user.Group{Name: fields[0], Gid: fields[2]}
	}

	gid, err := strconv.ParseUint(found.Gid, 10, 32)
	if err != nil {
		return Group{}, fmt.Errorf("the entry of the group %.100q has no valid id", name)
	}

	return Group{Name: found.Name, GID: int(gid)}, nil
}

// Environment returns env as the user's program gets it: with the variables that say who the user is, and without
// those of ours that may hold a credential or name a place that only we can use.
func (a Account) Environment(env process.Env) process.Env {
	isOurs := func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		switch name {
		case cabundle.Variable, "OS_CONFIG_REBOOTS":
			return false
		case "HEAT_CONFIG_NOTIFY", "HEAT_ANSIBLE_WORKING", "HEAT_PUPPET_WORKING":
			return true
		}

		return strings.HasPrefix(name, "OS_") || strings.HasPrefix(name, "XDG_")
	}
	env = slices.DeleteFunc(slices.Clone(env), isOurs)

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

	fields, err := findEntry(ctx, env, "passwd", name)
	if err != nil {
		return nil, fmt.Errorf("%w in /etc/passwd, and getent failed: %w", unknown, err)
	}
	if len(fields) < 6 {
		return nil, unknown
	}

	return &user.User{Username: fields[0], Uid: fields[2], Gid: fields[3], HomeDir: fields[5]}, nil
}

// findEntry returns at least three fields of the directory's entry for a name or a number, or nil.
func findEntry(ctx context.Context, env process.Env, database, name string) ([]string, error) {
	entry, err := askDirectory(ctx, env, database, name)
	fields := strings.Split(entry, ":")
	if len(fields) < 3 {
		return nil, err
	}

	// getent wraps a number that is too large around, perhaps to 0.
	isNumber := strings.Trim(name, "0123456789") == ""
	if isNumber && fields[0] != name && fields[2] != name {
		return nil, nil
	}

	return fields, nil
}

// isName refuses what getent would take for a flag, or for a number such as "+0".
func isName(name string) bool {
	if name == "" || len(name) > maxName || strings.ContainsAny(name[:1], "+- ") {
		return false
	}

	return !strings.ContainsFunc(name, func(r rune) bool { return r == ':' || unicode.IsControl(r) })
}

// groupsOf returns the groups that can be found. Without the rest, the user only has fewer rights.
func groupsOf(ctx context.Context, owner Account, env process.Env) []uint32 {
	member := user.User{Username: owner.Name, Gid: strconv.FormatUint(uint64(owner.Gid), 10)}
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
	ctx, cancel := context.WithTimeout(ctx, directoryTimeout)
	defer cancel()

	output, exit, err := child.Program{Args: []string{"getent", database, key}, Env: env}.Output(ctx)
	switch {
	case errors.Is(err, child.ErrNotInstalled), exit.Status == noSuchEntry:
		return "", nil
	case err != nil:
		return "", err
	case exit.Status != 0:
		return "", fmt.Errorf("it %s", exit)
	}

	entry, _, _ := strings.Cut(output, "\n")

	return entry, nil
}
