//go:build bench

package bench

import (
	"fmt"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// toolRows returns the commands that explain a guest, or get the agent into one. Python has none of them.
func toolRows() []row {
	rows := []row{
		{name: "`status`", usual: 10, units: "deployments", prepare: showStatus},
		{name: "`doctor`", usual: 10, units: "deployments", prepare: explaining("doctor cfn", "grep -q cfn stdout")},
		{
			name: "`deployments`", usual: 10, units: "deployments",
			prepare: explaining("deployments", `test "$(grep -c step- stdout)" = "$n"`),
		},
		{name: "`config`", usual: 3, units: "files", prepare: showConfig},
		{name: "`trust list`", usual: 15, units: "CAs", prepare: withCAs("trust list", `grep -q "Site CA $n" stdout`)},
		{name: "`trust embed`", usual: 2, units: "CAs", prepare: withCAs("trust embed certs/site.pem", embeddedEach)},
		{
			name: "`bootstrap`", usual: 2, units: "CAs",
			prepare: withCAs("bootstrap --url https://files.example/agent --ca certs/site.pem", embeddedEach),
		},
		{name: "`install`", prepare: install},
		{name: "`check`", usual: 10, units: "phase scripts", prepare: checkImage},
		{name: "`selftest`", prepare: selftest},
	}

	for i := range rows {
		rows[i].beside = startingUp
	}

	return rows
}

// explaining returns a row's work of command, on a guest that has run its deployments.
func explaining(command, check string) func(*scene, int) contest {
	return func(s *scene, n int) contest {
		listScripts(s, n)

		return besideStartup(collectOnce+" --command 'os-collect-config deploy'", "os-collect-config "+command, check)
	}
}

// showStatus allows for the exit code 1, by which status says that no service is running.
func showStatus(s *scene, n int) contest {
	c := explaining("status", "grep -q 'signalled, status 0' stdout")(s, n)
	c.ours += " || test $? = 1"

	return c
}

func showConfig(s *scene, n int) contest {
	s.writeEach(n, "os-collect-config.conf.d/5~.conf", "[DEFAULT]\npolling_interval = 45\n[cfn]\ntimeout = ~\n")

	return besideStartup("", "os-collect-config config", "grep -q 'polling_interval.*45' stdout")
}

const embeddedEach = `test "$(grep -c 'BEGIN CERTIFICATE' stdout)" -ge "$n"`

// withCAs returns a row's work of command, on a guest with a bundle of CAs.
func withCAs(command, check string) func(*scene, int) contest {
	return func(s *scene, n int) contest {
		var bundle strings.Builder
		for i := range n {
			bundle.WriteString(testkit.Issue(s.b, pki.CA(fmt.Sprint("Site CA ", i+1)), nil).PEM())
		}
		s.Write("certs/site.pem", bundle.String())
		s.poll("heat_local", "")

		return besideStartup("", "os-collect-config "+command, check)
	}
}

const (
	makeImage    = "mkdir -p out/etc out/usr/bin out/usr/lib/systemd/system; cp /etc/os-release out/etc\n"
	installAgent = "os-collect-config install --root out"
)

func install(*scene, int) contest {
	const copied = `cmp "$(command -v os-collect-config)" out/usr/*/bin/os-collect-config`

	return besideStartup(makeImage, installAgent, copied)
}

func checkImage(s *scene, n int) contest {
	s.writeEach(n, "image/usr/libexec/os-refresh-config/configure.d/~-step", setupScript)
	before := makeImage + "cp -a image/. out; install -D /bin/sh out/bin/sh\n" + installAgent

	return besideStartup(before, "os-collect-config check --root out", "test -s stdout")
}

func selftest(*scene, int) contest {
	return besideStartup("", "os-collect-config selftest", "test -s stdout")
}
