package cfninit

import (
	"context"
	"os/user"
	"strconv"
	"strings"
)

// An Account is a user of this machine.
type Account struct {
	UID  int
	GID  int
	Home string
}

// FindUser looks for the user called name.
func (r Runner) FindUser(ctx context.Context, name string) (Account, bool) {
	found, err := user.Lookup(name)
	if err != nil {
		fields := r.askDirectory(ctx, "passwd", name)
		if len(fields) < 6 {
			return Account{}, false
		}
		found = &user.User{Uid: fields[2], Gid: fields[3], HomeDir: fields[5]}
	}

	uid, uidErr := strconv.Atoi(found.Uid)
	gid, gidErr := strconv.Atoi(found.Gid)

	return Account{UID: uid, GID: gid, Home: found.HomeDir}, uidErr == nil && gidErr == nil
}

// findGroup returns the id of the group called name.
func (r Runner) findGroup(ctx context.Context, name string) (int, bool) {
	found, err := user.LookupGroup(name)
	if err != nil {
		fields := r.askDirectory(ctx, "group", name)
		if len(fields) < 3 {
			return 0, false
		}
		found = &user.Group{Gid: fields[2]}
	}

	gid, err := strconv.Atoi(found.Gid)

	return gid, err == nil
}

// askDirectory returns the fields of an entry that is not in /etc, such as one from LDAP, or nil. A static
// program cannot load the system's modules for those.
func (r Runner) askDirectory(ctx context.Context, database, name string) []string {
	answer, found, _ := r.ask(ctx, "getent", database, "--", name) // without getent, there are none

	// getent also answers to a number.
	if !found || !strings.HasPrefix(answer, name+":") {
		return nil
	}

	return strings.Split(strings.TrimSpace(answer), ":")
}
