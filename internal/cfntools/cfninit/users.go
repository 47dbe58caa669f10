package cfninit

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

// A wantedUser is one that a config names. What is empty is not asked for.
type wantedUser struct {
	name   string
	uid    string
	home   string
	groups []string
}

func (r *run) applyUsers(ctx context.Context, users jsondoc.Value) error {
	for name, spec := range users.Members() {
		wanted := wantedUser{
			name:   name,
			uid:    spec.Get("uid").Text(),
			home:   spec.Get("homeDir").Text(),
			groups: namesOf(spec.Get("groups")),
		}
		if err := r.continueAfter(ctx, r.applyUser(ctx, wanted)); err != nil {
			return err
		}
	}

	return nil
}

func (r *run) applyUser(ctx context.Context, wanted wantedUser) error {
	if err := checkName(wanted.name); err != nil {
		return fmt.Errorf("a user: %w", err)
	}

	args, err := r.commandForUser(ctx, wanted)
	if len(args) == 0 {
		return err
	}

	verb := "add"
	if args[0] == "usermod" {
		verb = "change"
	}
	if !r.step("%s the user %q", verb, wanted.name) {
		return nil
	}

	isDone := func() bool {
		left, err := r.commandForUser(ctx, wanted)

		return len(left) == 0 && err == nil
	}
	if err := r.unlessDone(ctx, r.call(ctx, append(args, "--", wanted.name)...), isDone); err != nil {
		return fmt.Errorf("the user %q: %w", wanted.name, err)
	}

	return nil
}

// commandForUser returns the program and the flags that make the user as wanted, or nil if the user already is.
func (r *run) commandForUser(ctx context.Context, wanted wantedUser) ([]string, error) {
	present, exists := r.findUser(ctx, wanted.name)
	if !exists {
		return r.commandForNewUser(ctx, wanted), nil
	}
	if wanted.uid != "" && wanted.uid != strconv.Itoa(int(present.Uid)) {
		return nil, fmt.Errorf("the user %q exists with the uid %d, and is not changed to %s",
			wanted.name, int(present.Uid), wanted.uid)
	}

	var flags []string
	if wanted.home != "" && filepath.Clean(wanted.home) != filepath.Clean(present.Home) {
		flags = append(flags, "--home="+wanted.home)
	}
	if groups := r.groupsToJoin(ctx, wanted); len(groups) > 0 {
		flags = append(flags, "--append", "--groups="+strings.Join(groups, ","))
	}
	if len(flags) == 0 {
		return nil, nil
	}

	return append([]string{"usermod"}, flags...), nil
}

func (r *run) commandForNewUser(ctx context.Context, wanted wantedUser) []string {
	args := []string{"useradd", "--shell=/sbin/nologin"}
	if wanted.uid != "" {
		args = append(args, "--uid="+wanted.uid)
	}
	// Otherwise useradd would make a group of that name, and fail.
	if _, exists := r.findGroup(ctx, wanted.name); exists {
		args = append(args, "--gid="+wanted.name)
	}
	if wanted.home != "" {
		args = append(args, "--home-dir="+wanted.home)
	}
	if len(wanted.groups) > 0 {
		args = append(args, "--groups="+strings.Join(wanted.groups, ","))
	}

	return args
}

// groupsToJoin returns the wanted groups that an existing user is not in.
func (r *run) groupsToJoin(ctx context.Context, wanted wantedUser) []string {
	if len(wanted.groups) == 0 {
		return nil
	}

	answer, _, _ := r.ask(ctx, "id", "-G", "--", wanted.name) // without an answer, every group is joined again
	joined := strings.Fields(answer)

	return slices.DeleteFunc(slices.Clone(wanted.groups), func(name string) bool {
		gid, exists := r.findGroup(ctx, name)

		return exists && slices.Contains(joined, strconv.Itoa(gid))
	})
}
