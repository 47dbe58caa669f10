package cache

import (
	"context"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
)

const bootFile = "boot.json"

// BootSettings returns what SaveBootSettings recorded, which may be nothing.
func (c Cache) BootSettings() (jsondoc.Value, error) {
	state, err := c.readState(bootFile)

	return state.Get("settings").Clone(), err
}

// SaveBootSettings keeps the os-collect-config object of the boot metadata. cloud-init writes that file once and
// does not sync it, so a power cut can leave it empty for good.
func (c Cache) SaveBootSettings(ctx context.Context, object jsondoc.Value) error {
	return c.lockAndWrite(ctx, bootFile, field("settings", object))
}
