package fingerprint_test

import (
	"fmt"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/agent/fingerprint"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestTheStoredFormDoesNotChange(t *testing.T) {
	testkit.Equal(t, "the fingerprint", fingerprint.Of("credential", "secret"), "8bbf92831a486f25")
}

func TestTheOldestAreForgottenFirst(t *testing.T) {
	var known []string
	for i := range 200 {
		known = fingerprint.Remember(known, []string{"in use", fmt.Sprint(i)})
	}

	testkit.Equal(t, "kept", len(known), 128)
	testkit.Equal(t, "has the newest", fingerprint.ContainsAll(known, []string{"in use", "199"}), true)
	testkit.Equal(t, "has the oldest", fingerprint.ContainsAll(known, []string{"0"}), false)
}
