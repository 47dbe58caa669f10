package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// onTerminal runs the program on a terminal of its own, types typed, and returns the screen.
func onTerminal(t *testing.T, g *guest.Guest, typed string, args ...string) string {
	user, err := os.OpenFile("/dev/ptmx", os.O_RDWR|syscall.O_NOCTTY, 0)
	testkit.Check(t, err)
	defer user.Close()

	testkit.Check(t, unix.IoctlSetPointerInt(int(user.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(user.Fd()), unix.TIOCGPTN)
	testkit.Check(t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|syscall.O_NOCTTY, 0)
	testkit.Check(t, err)

	cmd := g.Command(args...)
	cmd.Stdin = terminal
	cmd.Stdout = terminal
	cmd.Stderr = terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	testkit.Check(t, cmd.Start())
	terminal.Close()

	fmt.Fprint(user, typed)
	screen, _ := io.ReadAll(user) // it ends with an error when the program has gone
	testkit.Check(t, cmd.Wait())

	return string(screen)
}

func TestOnATerminal(t *testing.T) {
	g := guest.Of(t, program(t), testkit.NewHeat(t, "{}"), "read answer; echo got $$answer")
	testkit.Contains(t, onTerminal(t, g, "yes\n", "--one-time"), "got yes")
	testkit.Contains(t, onTerminal(t, g, "", "doctor"), "\x1b[32mok")

	g.Env = append(g.Env, "NO_COLOR=1")
	testkit.Equal(t, "colour with NO_COLOR", strings.Contains(onTerminal(t, g, "", "doctor"), "\x1b"), false)
}
