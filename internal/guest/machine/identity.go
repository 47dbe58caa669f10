package machine

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
)

// IdentityFiles returns the files that may tell this server from others. No guest is sure to have one,
// and a snapshot may carry another server's, so they count together.
func IdentityFiles() []string {
	return []string{
		"/sys/class/dmi/id/product_uuid", // Nova sets it to the instance's UUID
		"/var/lib/cloud/data/instance-id",
		"/var/lib/heat-cfntools/nova_meta.json",
		"/etc/machine-id",
	}
}

// Identity returns a short hash of those of files that can be read, or "" if none can.
func Identity(files []string) string {
	var known []string
	for _, path := range files {
		data, _ := os.ReadFile(path) // most guests lack one or another
		if text := strings.TrimSpace(string(data)); text != "" {
			known = append(known, text)
		}
	}
	if len(known) == 0 {
		return ""
	}

	sum := sha256.Sum256([]byte(strings.Join(known, "\n")))

	return fmt.Sprintf("%x", sum[:6])
}

// InLoginSession reports whether someone who logged in started this process, rather than the boot.
func InLoginSession(getenv func(string) string) bool {
	if getenv("SSH_CONNECTION") != "" {
		return true
	}

	const nobody = "4294967295"
	user, err := os.ReadFile("/proc/self/loginuid")

	return err == nil && string(user) != nobody
}
