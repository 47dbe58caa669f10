package transport

import (
	"net"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestAConnectionThatIsNotAcknowledgedIsGivenUp(t *testing.T) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	testkit.Check(t, err)
	defer listener.Close()

	conn, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	testkit.Check(t, err)
	defer conn.Close()

	limitUnacknowledged(conn)

	raw, err := conn.SyscallConn()
	testkit.Check(t, err)
	testkit.Check(t, raw.Control(func(fd uintptr) {
		limit, err := unix.GetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT)
		testkit.Check(t, err)
		testkit.Equal(t, "limit in milliseconds", limit, 20_000)
	}))
}
