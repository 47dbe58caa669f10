package cfninit

import (
	"context"
	"fmt"
	"strconv"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

func (r *run) applyGroups(ctx context.Context, groups jsondoc.Value) error {
	for name, spec := range groups.Members() {
		if err := r.continueAfter(ctx, r.addGroup(ctx, name, spec.Get("gid").Text())); err != nil {
			return err
		}
	}

	return nil
}

// addGroup leaves a group that exists as it is.
func (r *run) addGroup(ctx context.Context, name, gid string) error {
	if err := checkName(name); err != nil {
		return fmt.Errorf("a group: %w", err)
	}

	if _, exists := r.findGroup(ctx, name); exists {
		return r.checkGroup(ctx, name, gid)
	}

	if !r.step("add the group %q", name) {
		return nil
	}

	args := []string{"groupadd"}
	if gid != "" {
		args = append(args, "--gid="+gid)
	}

	err := r.call(ctx, append(args, "--", name)...)
	if err := r.unlessDone(ctx, err, func() bool { return r.checkGroup(ctx, name, gid) == nil }); err != nil {
		return fmt.Errorf("the group %q: %w", name, err)
	}

	return nil
}

// checkGroup returns nil if the group exists, and has gid unless that is "".
func (r *run) checkGroup(ctx context.Context, name, gid string) error {
	present, exists := r.findGroup(ctx, name)
	if !exists {
		return fmt.Errorf("there is no group %q", name)
	}
	if gid != "" && gid != strconv.Itoa(present) {
		return fmt.Errorf("the group %q exists with the gid %d, and is not changed to %s", name, present, gid)
	}

	return nil
}
