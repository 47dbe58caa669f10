package stamp

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestStamp(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	later := time.Now().Add(time.Hour)
	for _, contents := range []string{"appears", "and then grows"} {
		s := Take(later, []string{path})
		if !s.Current() {
			t.Fatal("not current although nothing changed")
		}
		if err := os.WriteFile(path, []byte(contents), 0o600); err != nil {
			t.Fatal(err)
		}
		if s.Current() {
			t.Errorf("missed that the file %s", contents)
		}
	}
	if Take(later.Add(-time.Hour), []string{path}).Current() {
		t.Error("trusts a file that changed while it was being read")
	}
}
