package textfile_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAStateFileIsReadWholeOrNotAtAll(t *testing.T) {
	type record struct{ A, B int }

	path := filepath.Join(t.TempDir(), "state.json")
	_, err := textfile.ReadJSON[record](path, 100)
	testkit.Equal(t, "a missing file is absent", textfile.IsAbsent(err), true)

	got, err := textfile.ReadJSON[record](testkit.Write(t, path, `{"A": 1, "B": 2}`), 100)
	testkit.Check(t, err)
	testkit.Equal(t, "the record", got, record{A: 1, B: 2})

	for _, damaged := range []string{"", `{"A": 1, "B"`, `{"A": 1, "B": 3.14159}`} {
		got, err := textfile.ReadJSON[record](testkit.Write(t, path, damaged), 100)

		testkit.Equal(t, damaged, got, record{})
		testkit.Equal(t, "damaged", errors.Is(err, textfile.ErrDamaged), true)
		testkit.Equal(t, "the message", err.Error(), path+" is damaged")
	}
}
