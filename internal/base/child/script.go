package child

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

const (
	// maxHeader is how much of a script's start is searched for its #! line.
	maxHeader = 16 << 10
	// maxScript is the largest script of which a copy with other line ends is made.
	maxScript = 64 << 20

	byteOrderMark = "\ufeff"
)

// Normalize returns a script without its byte-order mark, and with LF for CRLF if its first line ends in CRLF.
func Normalize(script string) string {
	script = strings.TrimPrefix(script, byteOrderMark)
	if first, _, _ := strings.Cut(script, "\n"); strings.HasSuffix(first, "\r") {
		return strings.ReplaceAll(script, "\r\n", "\n")
	}

	return script
}

// Interpreter returns the program of a script's #! line and its one argument, if it has one, or nil. Unlike
// the kernel, it looks past a byte-order mark, white space and comments.
func Interpreter(script string) []string {
	isFirst := true
	for line := range strings.Lines(strings.TrimPrefix(script, byteOrderMark)) {
		line = strings.TrimSpace(line)
		command, hasMark := strings.CutPrefix(line, "#!")
		command = strings.TrimSpace(command)

		switch {
		case line == "":
			continue
		case line[0] != '#':
			return nil
		// Among comments, a line such as "#!!! Do not edit" is one more.
		case hasMark && command != "" && (isFirst || command[0] == '/'):
			if end := strings.IndexAny(command, " \t"); end >= 0 {
				return []string{command[:end], strings.TrimSpace(command[end:])}
			}

			return []string{command}
		}
		isFirst = false
	}

	return nil
}

// Shell returns the arguments that run text as a shell command: by the shell and the flags of its #! line, or
// by /bin/sh.
func Shell(text string) []string {
	text = Normalize(text)

	shell := Interpreter(text)
	if !IsShell(shell) {
		shell = []string{"/bin/sh"}
	}

	return append(withoutEndOfFlags(shell), "-c", text)
}

// IsShell reports whether what Interpreter returned starts a Bourne shell.
func IsShell(interpreter []string) bool {
	isShell := func(word string) bool {
		return slices.Contains([]string{"sh", "ash", "bash", "dash", "ksh", "zsh"}, filepath.Base(word))
	}

	return slices.ContainsFunc(strings.Fields(strings.Join(interpreter, " ")), isShell)
}

// withoutEndOfFlags returns a shell's #! line in a form that -c may follow.
func withoutEndOfFlags(shell []string) []string {
	return slices.DeleteFunc(shell, func(arg string) bool { return arg == "-" || arg == "--" })
}

// readHeader returns the start of a text file. It returns false for any other file, and for one that cannot be read.
func readHeader(path string) (header string, isText bool) {
	file, err := textfile.Open(path)
	if err != nil {
		return "", false
	}
	defer file.Close()

	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() {
		return "", false
	}

	start := make([]byte, maxHeader)
	size, _ := io.ReadFull(file, start) // most scripts are shorter
	first, _, _ := bytes.Cut(start[:size], []byte("\n"))
	if bytes.IndexByte(first, 0) >= 0 {
		return "", false
	}

	return string(start[:size]), true
}

// NormalizedCopy returns a file in memory with the script at path as Normalize makes it, and that text. It returns
// a nil file if the script needs no change.
func NormalizedCopy(path string) (*os.File, string, error) {
	if header, _ := readHeader(path); Normalize(header) == header {
		return nil, "", nil
	}

	data, err := textfile.Read(path, maxScript)
	if err != nil {
		return nil, "", err
	}

	text := Normalize(string(data))
	file, err := MemoryFile([]byte(text))

	return file, text, err
}

// MemoryFile returns a file that holds data, and that needs neither a folder nor room on a disk.
func MemoryFile(data []byte) (*os.File, error) {
	fd, err := unix.MemfdCreate("os-collect-config", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}

	file := os.NewFile(uintptr(fd), "memory")
	if _, err := file.WriteAt(data, 0); err != nil {
		file.Close()

		return nil, err
	}

	return file, nil
}
