package process

import (
	"slices"
	"strings"
	"testing"
)

func TestOnlyPagesThatTheFileCanRestoreAreGivenBack(t *testing.T) {
	mapping := func(header, anonymous string) string {
		return header + "\nRss:  400 kB\nAnonymous:  " + anonymous + " kB\nVmFlags: rd ex mr mw me\n"
	}
	smaps := strings.Join([]string{
		mapping("00400000-009bc000 r-xp 00000000 fe:00 99 /usr/bin/a name (deleted)", "0"),
		mapping("009bc000-00fca000 r--p 005bc000 fe:00 99 /usr/bin/relocated", "12"),
		mapping("00fca000-0102b000 rw-p 00bca000 fe:00 99 /usr/bin/writable", "0"),
		mapping("0102b000-0306e000 r--p 00000000 00:00 0", "0"),
		mapping("7f00000-7f02000 r-xp 00000000 00:00 0 [vdso]", "0"),
	}, "")

	want := []pageRange{{start: 0x400000, end: 0x9bc000}}
	if got := unchangedPages(smaps); !slices.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
}
