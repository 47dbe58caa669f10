package openstack

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAResourceIsLocatedWithItsNamesEscaped(t *testing.T) {
	paths := map[Resource]string{
		{Stack: "name/uuid", Name: "step"}: "/stacks/name/uuid/resources/step/signal",
		{Stack: "uuid", Name: "step"}:      "/stacks/uuid/resources/step/signal",
		{Stack: "a b/c/d", Name: "e/f?g"}:  "/stacks/a%20b/c%2Fd/resources/e%2Ff%3Fg/signal",
	}
	for resource, path := range paths {
		testkit.Equal(t, "URL", resource.Locate("signal")("http://heat.test/v1"), "http://heat.test/v1"+path)
	}
}
