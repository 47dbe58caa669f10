package cfninit

import (
	"context"

	"github.com/oscollectconfig/os-collect-config/internal/base/account"
)

// An Account is a user of this machine.
type Account struct {
	UID  int
	GID  int
	Home string
}

// FindUser looks for the user called name. A number is no name here.
func (r Runner) FindUser(ctx context.Context, name string) (Account, bool) {
	found, err := account.FindOwner(ctx, name, r.Env)

	return Account{UID: int(found.Uid), GID: int(found.Gid), Home: found.Home}, err == nil && found.Name == name
}

// findGroup returns the id of the group called name.
func (r Runner) findGroup(ctx context.Context, name string) (int, bool) {
	found, err := account.FindGroup(ctx, name, r.Env)

	return found.GID, err == nil && found.Name == name
}
