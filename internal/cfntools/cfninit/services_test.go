package cfninit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// onlyUpRuns is a service manager for which the services called "up..." are running.
const onlyUpRuns = `case "$*" in *up*) ;; *is-active*|*status*) exit 3;; esac`

func TestServices(t *testing.T) {
	const config = `{"services": {
		"sysvinit": {"down": {"enabled": "true", "ensureRunning": "true"}, "up": {"ensureRunning": true}, "idle": {}},
		"systemd": {"up.socket": {"enabled": "false", "ensureRunning": "false"}}}}`
	byInitScripts := func(enable, disable string) string {
		return lines(enable, "service down status", "service down start", "service up status",
			disable, "service up.socket status", "service up.socket stop")
	}
	bySystemd := lines(
		"systemctl enable -- down.service", "systemctl is-active -- down.service", "systemctl start -- down.service",
		"systemctl is-active -- up.service",
		"systemctl disable -- up.socket", "systemctl is-active -- up.socket", "systemctl stop -- up.socket")

	for _, test := range []struct {
		programs string
		booted   bool
		want     string
	}{
		{programs: "systemctl service chkconfig", booted: true, want: bySystemd},
		{programs: "systemctl", want: bySystemd},
		{
			programs: "systemctl service",
			want:     byInitScripts("systemctl enable -- down.service", "systemctl disable -- up.socket"),
		},
		{programs: "service chkconfig", want: byInitScripts("chkconfig down on", "chkconfig up.socket off")},
		{
			programs: "service update-rc.d",
			want:     byInitScripts("update-rc.d down enable", "update-rc.d up.socket disable"),
		},
	} {
		r := newRig(t)
		r.Systemd = test.booted
		for name := range strings.FieldsSeq(test.programs) {
			r.program(name, onlyUpRuns)
		}

		r.apply(config)

		testkit.Equal(t, test.programs, r.calls(), test.want)
	}
}

func TestAServiceRestartsWhenWhatItListsHasChanged(t *testing.T) {
	r := newRig(t)
	r.program("systemctl", onlyUpRuns)
	r.program("apt-get", `: > "$HOME/installed"`)
	r.program("dpkg-query", `test -e "$HOME/installed" && echo installed web all 1`)
	r.served["/a.tar"] = tarOf(t, plain("f", ""))
	const config = `{
		"packages": {"apt": {"web": []}},
		"sources": {"@/out": "https://files.test/a.tar"},
		"files": {"@/conf": {"content": "x"}},
		"commands": {"once": {"command": ": > @/ran", "test": "test ! -e @/ran"}},
		"services": {"systemd": {
			"up1": {"packages": {"apt": ["web"]}}, "up2": {"sources": ["@/out"]}, "up3": {"files": ["@/conf"]},
			"up4": {"commands": ["once"]}, "up5": {"files": ["@/other"]}, "down": {"files": ["@/conf"]}}}}`

	r.apply(config)
	calls := r.calls()
	testkit.Contains(t, calls, "restart -- up1", "restart -- up2", "restart -- up3", "restart -- up4")
	testkit.Lacks(t, calls, "up5", "start -- down")

	r.apply(config)
	testkit.Lacks(t, r.calls(), "systemctl")
}

func TestALaterConfigHasTheLastWordOnAService(t *testing.T) {
	block := testkit.JSON(t, `{
		"a": {"services": {"systemd": {"x": {"ensureRunning": "true"}, "y": {"ensureRunning": true}, "z": {}}}},
		"b": {"services": {"sysvinit": {"x": {"ensureRunning": "false"}, "y": {"enabled": false}}}}}`)

	testkit.Equal(t, "a, b", fmt.Sprint(KeptRunning(block, []string{"a", "gone", "b"})), "[y]")
	testkit.Equal(t, "b, a", fmt.Sprint(KeptRunning(block, []string{"b", "a", "a"})), "[x y]")
}
