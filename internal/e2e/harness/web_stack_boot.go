package harness

import (
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// deliver saves the parts of the server's user_data as cloud-init would.
func (w WebStack) deliver(root string) {
	const save = `
import email, pathlib, sys
folder = pathlib.Path(sys.argv[1], "var/lib/heat-cfntools")
folder.mkdir(mode=0o700, parents=True)
for part in email.message_from_string(sys.argv[2]).get_payload():
    if part.get_content_subtype() in ("x-cfninitdata", "cloud-boothook"):
        (folder / part.get_filename()).write_bytes(part.get_payload(decode=True))`

	testkit.Tool(w.t, "/usr/bin/python3", "-c", save, root, w.UserData())
}

// provision stands for cloud-init, which runs Heat's boothook and then the user script.
const provision = `[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=bash /var/lib/heat-cfntools/boothook.sh
ExecStart=bash /var/lib/heat-cfntools/cfn-userdata
[Install]
WantedBy=multi-user.target
`

// Boot starts the server from an image with our two packages, no Python, and an apt whose lists are empty.
func (w WebStack) Boot(t *testing.T) (Booted, string) {
	return w.BootWithRepository(t, testkit.Repo(t, ".tools/repository"))
}

// BootWithRepository is Boot with the apt repository in the folder packages.
func (w WebStack) BootWithRepository(t *testing.T, packages string) (Booted, string) {
	root := Debian(t)
	testkit.Tool(t, "cp", Dist(t, "*ARCH.deb"), Dist(t, "*all.deb"), root+"/tmp")
	testkit.Write(t, root+"/etc/systemd/system/provision.service", provision)
	Chroot(t, root, "dpkg -i /tmp/*.deb; systemctl enable provision; rm -r /var/lib/apt/lists/*; ! command -v python3")

	repository := testkit.Serve(t, http.FileServer(http.Dir(packages)), nil)
	testkit.Write(t, root+"/etc/apt/sources.list", "deb [trusted=yes] "+repository+" ./\n")
	// Otherwise the packages would start their services themselves.
	testkit.Write(t, root+"/usr/sbin/policy-rc.d", "#!/bin/sh\nexit 101\n")
	guard := "[ec2]\nmetadata_url = " + guest.New(t, "", "").EC2 + "\n"
	testkit.Write(t, root+"/etc/os-collect-config.conf.d/guard.conf", guard)

	w.deliver(root)
	machine := BootSystemd(t, root)
	t.Cleanup(func() {
		for _, name := range []string{"cfn-init", "cfn-signal", "cfn-hup"} {
			if log, _ := os.ReadFile(root + "/var/log/" + name + ".log"); t.Failed() {
				t.Logf("%s.log:\n%s", name, log)
			}
		}
	})
	testkit.Eventually(t, "the user script", func() bool {
		_, err := os.Stat(root + "/var/log/cfn-signal.log")

		return err == nil
	})

	return Enter(t, machine), root
}

// HupUntil makes passes until done, since one gives way to a pass that cron has started.
func (m Booted) HupUntil(what string, done func() bool) {
	m.t.Helper()
	testkit.Eventually(m.t, what, func() bool {
		return !strings.Contains(m.Run("env -i /opt/aws/bin/cfn-hup -f"), "left to the next") && done()
	})
}
