package identity

import (
	"cmp"
	"encoding/json"
	"os"
	"path/filepath"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/agent/cache"
	"github.com/oscollectconfig/os-collect-config/internal/base/durable"
	"github.com/oscollectconfig/os-collect-config/internal/config"
)

const (
	bootName     = "cfn-init-data"
	maxOwnerSize = 64 << 10
)

// A cfnOwner is the instance that the cfn tools' cached metadata, and the keys that came with it, were given to.
type cfnOwner struct {
	Instance string `json:"instance"`
	// BootWritten is when cloud-init saved the boot metadata. It does so again for a snapshot that Heat boots.
	BootWritten int64 `json:"boot_written"`
	// Copy is the other id that the disk last had. It counts while cloud-init has no real id.
	Copy string `json:"copy,omitempty"`
}

func cfnOwnerFile(cfg *config.Config) string {
	return filepath.Join(cfg.CFNTools.CacheDir, "instance.json")
}
func cfnBootFile(cfg *config.Config) string { return filepath.Join(cfg.CFNTools.DataDir, bootName) }

// bootWritten returns 0 if there is no boot metadata.
func (h History) bootWritten() int64 {
	info, err := os.Stat(cfnBootFile(h.cfg))
	if err != nil {
		return 0
	}

	return info.ModTime().Unix()
}

func (h History) cfnHasMoved() bool {
	owner := h.cfnOwner

	return owner.Instance != "" && cmp.Or(h.id, owner.Copy, owner.Instance) != owner.Instance
}

// IsCFNCacheForeign reports whether the cfn tools' cache is another instance's.
func (h History) IsCFNCacheForeign() bool {
	isSameServer := func(grant cache.Grant) bool {
		return grant.Instance == h.cfnOwner.Instance && slices.Contains(h.carried, grant.Boot)
	}

	return h.cfnHasMoved() && !slices.ContainsFunc(h.record.Grants, isSameServer)
}

// HasNewBoot reports whether cloud-init has saved boot metadata since the cfn tools' cache was last its owner's.
func (h History) HasNewBoot() bool { return h.bootWritten() > h.cfnOwner.BootWritten }

func (h History) isCFNBootForeign() bool {
	return h.IsCFNCacheForeign() && h.bootWritten() != 0 && !h.HasNewBoot()
}

// CheckCFNCache returns an error if the cfn tools' cache is another instance's.
func (h History) CheckCFNCache() error {
	if !h.IsCFNCacheForeign() {
		return nil
	}

	return refusal("the metadata and keys on this disk", h.cfnOwner.Instance, cmp.Or(h.id, h.cfnOwner.Copy)).
		WithFix("run cfn-init with this server's own keys; if it really has taken the other's place, delete %s",
			cfnOwnerFile(h.cfg))
}

// RecordCFNCache saves that the cfn tools' cache is this instance's, if it has no owner, or else the id that the
// disk has now. Like a grant, the cache keeps its first instance.
func (h History) RecordCFNCache() error {
	if h.id == "" {
		return nil
	}

	owner := h.cfnOwner
	owner.Instance = cmp.Or(owner.Instance, h.id)
	owner.Copy = ""
	if h.id != owner.Instance {
		owner.Copy = h.id
	}
	if !h.IsCFNCacheForeign() {
		owner.BootWritten = h.bootWritten()
	}

	data, err := json.Marshal(owner)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(h.cfg.CFNTools.CacheDir, 0o700); err != nil {
		return err
	}

	return durable.Update(cfnOwnerFile(h.cfg), data, 0o600)
}

// ForgetCFNOwner leaves the cfn tools' cache with no owner. The caller has emptied it.
func (h History) ForgetCFNOwner() error { return durable.Remove(cfnOwnerFile(h.cfg)) }
