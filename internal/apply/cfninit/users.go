package cfninit

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

func (r *run) applyUsers(ctx context.Context, users jsondoc.Value) error {
	for name, spec := range users.Members() {
		if err := r.tolerate(ctx, r.addUser(ctx, name, spec)); err != nil {
			return err
		}
	}

	return nil
}

// addUser leaves a user who exists as they are. A new one cannot log in.
func (r *run) addUser(ctx context.Context, name string, spec jsondoc.Value) error {
	if err := checkName(name); err != nil {
		return fmt.Errorf("a user: %w", err)
	}

	uid := spec.Get("uid").Text()
	if present, exists := r.FindUser(ctx, name); exists {
		if uid != "" && uid != strconv.Itoa(present.UID) {
			return fmt.Errorf("the user %q exists with the uid %d, and is not changed to %s", name, present.UID, uid)
		}

		return nil
	}

	if !r.step("add the user %q", name) {
		return nil
	}

	args := []string{"useradd", "--shell=/sbin/nologin"}
	if uid != "" {
		args = append(args, "--uid="+uid)
	}
	// Otherwise useradd would make a group of that name, and fail.
	if _, exists := r.findGroup(ctx, name); exists {
		args = append(args, "--gid="+name)
	}
	if home := spec.Get("homeDir").Text(); home != "" {
		args = append(args, "--home-dir="+home)
	}
	if groups := textsOf(spec.Get("groups")); len(groups) > 0 {
		args = append(args, "--groups="+strings.Join(groups, ","))
	}

	if err := r.call(ctx, append(args, "--", name)...); err != nil {
		return fmt.Errorf("the user %q: %w", name, err)
	}

	return nil
}
