package textfile

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

func TestDecode(t *testing.T) {
	for _, in := range []string{"aé", "\xef\xbb\xbfaé", "\xff\xfea\x00\xe9\x00", "\xfe\xff\x00a\x00\xe9", "a\x00\xe9\x00", "\x00a\x00\xe9"} {
		if got := string(Decode([]byte(in))); got != "aé" {
			t.Errorf("Decode(%q) = %q", in, got)
		}
	}
}

func TestReadRefusesWhatCouldHangOrFillMemory(t *testing.T) {
	pipe, large := filepath.Join(t.TempDir(), "pipe"), filepath.Join(t.TempDir(), "large")
	if err := syscall.Mkfifo(pipe, 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(large, make([]byte, 11), 0o600); err != nil {
		t.Fatal(err)
	}
	for path, want := range map[string]string{pipe: "not a regular file", "/dev/zero": "not a regular file", large: "limit of 10 bytes"} {
		if _, err := Read(path, 10); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("Read(%s) = %v, want %q", path, err, want)
		}
	}
}

func TestRootKeepsLinksInside(t *testing.T) {
	dir := t.TempDir()
	for link, target := range map[string]string{"abs": "/etc", "up": "../../../etc", "loop": "/loop"} {
		if err := os.Symlink(target, filepath.Join(dir, link)); err != nil {
			t.Fatal(err)
		}
	}
	for _, path := range []string{"/abs/passwd", "/up/passwd", "/../../etc/passwd", "etc/passwd"} {
		if got := Root(dir).Resolve(path); got != dir+"/etc/passwd" {
			t.Errorf("Resolve(%s) = %s", path, got)
		}
	}
	if _, err := Root(dir).Stat("/loop"); !IsAbsent(err) {
		t.Errorf("a loop gives %v", err)
	}
}
