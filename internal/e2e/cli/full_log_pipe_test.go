package cli

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// fullPipe returns a pipe that takes not one byte more.
func fullPipe(t *testing.T) (reader, writer *os.File) {
	reader, writer, err := os.Pipe()
	testkit.Check(t, err)
	t.Cleanup(func() { reader.Close() })
	t.Cleanup(func() { writer.Close() })

	size, err := unix.FcntlInt(writer.Fd(), unix.F_GETPIPE_SZ, 0)
	testkit.Check(t, err)
	_, err = writer.WriteString(strings.Repeat("\n", size))
	testkit.Check(t, err)

	return reader, writer
}

func TestAFullLogPipeStopsNeitherTheServiceNorDeploy(t *testing.T) {
	s := newSite(t)
	reader, writer := fullPipe(t)

	cmd := s.Command("--debug")
	cmd.Stdout = writer
	cmd.Stderr = writer
	testkit.Check(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGKILL)
		_ = cmd.Wait()
	})

	first := s.config("first", "first", 0, "echo said >&2")
	s.list(first)
	s.awaitHeard("first=0")

	// This one runs only if the first deploy has exited.
	s.list(first, s.config("second", "second", 1, "true"))
	s.awaitHeard("first=0 second=0")

	var log testkit.Buffer
	go func() { _, _ = io.Copy(&log, reader) }()
	testkit.Eventually(t, "the lines that waited", func() bool { return strings.Contains(log.String(), " INFO ") })
}

func TestAFullLogPipeDoesNotKeepARunFromEnding(t *testing.T) {
	g := guest.Of(t, program(t), testkit.NewHeat(t, "{}"), "false")
	testkit.Equal(t, "collect", endWithAFullPipe(t, g.Command("collect", "--once")), "exit status 4")

	testkit.Check(t, os.Chmod(g.Write("templates/fails", "#!/bin/sh\necho why >&2\nexit 1\n"), 0o700))
	render := g.Command("render", "--output=out", "--fallback-metadata", "--metadata", "cache/cfn.json")
	testkit.Equal(t, "render", endWithAFullPipe(t, render), "exit status 1")
}

func endWithAFullPipe(t *testing.T, cmd *exec.Cmd) string {
	_, writer := fullPipe(t)
	cmd.Stderr = writer
	testkit.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Process.Signal(syscall.SIGKILL) })

	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	testkit.Eventually(t, "the end", func() bool { return len(ended) > 0 })

	return fmt.Sprint(<-ended)
}
