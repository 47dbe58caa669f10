package process

import (
	"os"
	"runtime/debug"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Rest gives back the memory that a burst of work has left unused: the free heap, and the pages of
// the program's own file. Starting touches nearly all of those, and polling few. They stay in the
// kernel's cache while it has room, and are mapped again when they are needed.
func Rest() {
	maps, _ := os.ReadFile("/proc/self/smaps") // without /proc, only the heap is given back
	pages := unchangedPages(string(maps))

	debug.FreeOSMemory()

	for _, p := range pages {
		_, _, _ = unix.Syscall(unix.SYS_MADVISE, p.start, p.end-p.start, unix.MADV_DONTNEED)
	}
}

// A pageRange is one mapping in the address space.
type pageRange struct {
	start uintptr
	end   uintptr
}

// unchangedPages returns the read-only mappings of files in smaps that hold only what the file does.
// One that a loader has relocated, or a debugger has patched, would lose its changes.
func unchangedPages(smaps string) []pageRange {
	var found []pageRange
	var candidate pageRange

	for line := range strings.Lines(smaps) {
		fields := strings.Fields(line)
		switch {
		case len(fields) >= 5 && !strings.HasSuffix(fields[0], ":"):
			candidate = readOnlyFile(fields)
		case len(fields) >= 2 && fields[0] == "Anonymous:" && fields[1] == "0" && candidate != pageRange{}:
			found = append(found, candidate)
		}
	}

	return found
}

// readOnlyFile reads a mapping's first line. It returns the zero pageRange for any other kind.
func readOnlyFile(fields []string) pageRange {
	permissions := fields[1]
	inode := fields[4]
	if strings.Contains(permissions, "w") || inode == "0" {
		return pageRange{}
	}

	from, to, _ := strings.Cut(fields[0], "-")
	start, startErr := strconv.ParseUint(from, 16, 0)
	end, endErr := strconv.ParseUint(to, 16, 0)
	if startErr != nil || endErr != nil {
		return pageRange{}
	}

	return pageRange{start: uintptr(start), end: uintptr(end)}
}
