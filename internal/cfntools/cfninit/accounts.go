package cfninit

import (
	"context"

	"github.com/oscollectconfig/os-collect-config/internal/base/account"
)

// findUser looks for the user called name. A number is no name here.
func (m Machine) findUser(ctx context.Context, name string) (account.Account, bool) {
	found, err := account.FindOwner(ctx, name, m.Env)

	return found, err == nil && found.Name == name
}

// findGroup returns the id of the group called name.
func (m Machine) findGroup(ctx context.Context, name string) (int, bool) {
	found, err := account.FindGroup(ctx, name, m.Env)

	return found.GID, err == nil && found.Name == name
}
