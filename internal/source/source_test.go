package source_test

import (
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/source"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/sourcetest"
)

func TestMetadataMustBeAnObject(t *testing.T) {
	value, err := source.ParseObject("the reply", []byte(`{"a": 1}`))
	testkit.Check(t, err)
	testkit.Equal(t, "value", value.Compact(), `{"a":1}`)

	_, err = source.ParseObject("the reply", []byte("[]"))
	testkit.Problem(t, err, problem.Malformed, "the reply holds a list, not a JSON object")

	_, err = source.ParseObject("the reply", []byte("{"))
	testkit.Problem(t, err, problem.Malformed, "the reply: ", "cut short")
}

func TestDownAlwaysFails(t *testing.T) {
	down := source.Down{Err: problem.New(problem.SettingsIncomplete, "no key")}

	sourcetest.Fails(t, down, problem.SettingsIncomplete, "no key")
}
