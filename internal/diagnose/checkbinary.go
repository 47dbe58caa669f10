package diagnose

import (
	"encoding/binary"
	"io"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/base/textfile"
)

// checkArchitecture compares the agent with a program that every image has.
func (im Image) checkArchitecture(p *part, agent string) {
	ours := im.architectureOf(agent)
	if ours == "" {
		return
	}

	for _, reference := range []string{shell, "/usr/bin/env", "/sbin/init"} {
		theirs := im.architectureOf(reference)
		if theirs == "" {
			continue
		}

		// A 32-bit system may have a 64-bit kernel, which is all that a static program needs.
		isRunnable := ours == theirs || ours == "amd64" && theirs == "386" || ours == "arm64" && theirs == "arm"
		if !isRunnable {
			p.fail(problem.New(problem.WrongArchitecture,
				"%s is built for %s, and the image's %s for %s, so the agent cannot start",
				agent, ours, reference, theirs).
				WithFix("install the package or the binary for the image's architecture"))
		}

		return
	}
}

// architectureOf returns "" for a file that is no ELF program. It reads the one field itself, since debug/elf
// would bring DWARF and two decompressors into the binary.
func (im Image) architectureOf(program string) string {
	const (
		byteOrderAt = 5
		bigEndian   = 2
		machineAt   = 18
	)

	file, err := textfile.Open(im.Root.Resolve(program))
	if err != nil {
		return ""
	}
	defer file.Close()

	header := make([]byte, machineAt+2)
	if _, err := io.ReadFull(file, header); err != nil || string(header[:4]) != "\x7fELF" {
		return ""
	}

	machine := binary.LittleEndian.Uint16(header[machineAt:])
	if header[byteOrderAt] == bigEndian {
		machine = binary.BigEndian.Uint16(header[machineAt:])
	}

	names := map[uint16]string{3: "386", 21: "ppc64", 22: "s390x", 40: "arm", 62: "amd64", 183: "arm64", 243: "riscv"}
	if name, known := names[machine]; known {
		return name
	}

	return "another processor"
}
