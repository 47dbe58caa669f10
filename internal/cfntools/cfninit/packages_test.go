package cfninit

import (
	"cmp"
	"regexp"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const aptGet = "apt-get -y -o Dpkg::Options::=--force-confold -o APT::Cmd::Pattern-Only=true"

// changes leaves out the calls that only ask.
func changes(calls string) string {
	asks := regexp.MustCompile(`(?m)^(dpkg-query|rpm -q|gem list|pip3? list).*\n?`)

	return strings.ReplaceAll(strings.TrimSpace(asks.ReplaceAllString(calls, "")), " "+failOnLock, "")
}

// rpmWith returns an rpm that has the packages whose names match pattern, and all once the file "all" exists.
func rpmWith(pattern string) string {
	return `format="package %s is not installed"; [ $2 != --whatprovides ] || format="no package provides %s"
		flag=$2; status=0; while [ "$1" != -- ]; do shift; done; shift; [ ! -e "$HOME/all" ] || exit 0
		for name; do case $flag$name in ` + pattern + `) ;; *) printf "$format\n" "$name"; status=$((status+1));; esac
		done; exit $status`
}

func TestEachManagersCommandLine(t *testing.T) {
	const wanted = `{"here": [], "new": "", "pinned": ["1.9", "1.10"]}`
	rpm := rpmWith("*here")

	for _, test := range []struct {
		kind     string
		programs map[string]string
		want     string
	}{{
		kind: "apt",
		programs: map[string]string{
			"apt-get":    `test $DEBIAN_FRONTEND = noninteractive`,
			"dpkg-query": `echo config-files new all 1; echo installed here all 1; echo installed pinned all 1.9`,
		},
		want: aptGet + " --allow-downgrades install -- new pinned=1.10",
	}, {
		kind:     "yum",
		programs: map[string]string{"rpm": rpm, "yum": `: > "$HOME/all"`, "dnf": ""},
		want:     "yum -y install new pinned-1.10",
	}, {
		kind:     "yum",
		programs: map[string]string{"rpm": rpm, "dnf": ""},
		want:     "dnf -y --best install new pinned-1.10",
	}, {
		kind:     "dnf",
		programs: map[string]string{"rpm": rpm, "yum": "", "dnf": ""},
		want:     "dnf -y --best install new pinned-1.10",
	}, {
		kind:     "zypper",
		programs: map[string]string{"rpm": rpm, "zypper": ""},
		want:     "zypper -n install --oldpackage -- new pinned=1.10",
	}, {
		kind: "rubygems",
		programs: map[string]string{"gem": `case "$*" in *--installed*) exit 1;; esac
			echo "here (2, default: 1)"; echo "pinned (2)"`},
		want: "gem install --no-document new pinned:1.9 pinned:1.10",
	}, {
		kind: "python",
		programs: map[string]string{
			"pip":  "",
			"pip3": `echo Here==1; echo pinned==1.9`,
		},
		want: "pip3 install -- new pinned==1.10",
	}, {
		kind:     "python",
		programs: map[string]string{"pip": `echo here==1; echo pinned==1.10`},
		want:     "pip install -- new",
	}} {
		r := newRig(t)
		for name, script := range test.programs {
			r.program(name, script)
		}

		r.apply(`{"packages": {"` + test.kind + `": ` + wanted + `}}`)

		testkit.Equal(t, test.kind, changes(r.calls()), test.want)
	}
}

func TestTheSystemsManagersComeFirst(t *testing.T) {
	r := newRig(t)
	for _, name := range []string{"gem", "pip", "dnf", "apt-get", "dpkg-query", "rpm", "zypper"} {
		r.program(name, `case "$*" in *" install "*|install*) ;; *) exit 1;; esac`)
	}

	r.apply(`{"packages": {"rubygems": ["a"], "python": ["a"], "zypper": ["a"], "yum": ["a"], "apt": ["a"]}}`)

	names := regexp.MustCompile(` .*`).ReplaceAllString(changes(r.calls()), "")
	testkit.Equal(t, "order", names, lines("apt-get", "dnf", "zypper", "pip", "gem"))
}

func TestAPackageThatIsNotAvailableKeepsOutNoOther(t *testing.T) {
	r := newRig(t)
	r.program("dpkg-query", "exit 1")
	r.program("apt-get", `case "$*" in *gone*) echo "E: Unable to locate package gone"; exit 100;; esac`)

	failures := r.failedSteps(`{"packages": {"apt": {"gone": [], "good": []}}}`)

	testkit.Equal(t, "failures", failures,
		"cannot install gone: apt-get failed with status 100: E: Unable to locate package gone")
	testkit.Equal(t, "calls", strings.ReplaceAll(changes(r.calls()), aptGet+" ", ""),
		lines("install -- gone good", "apt-get update", "install -- gone good", "install -- gone", "install -- good"))
}

func TestTheOldYumIsNotTakenAtItsWord(t *testing.T) {
	r := newRig(t)
	r.program("yum", `case "$*" in *downgrade*older*) : > "$HOME/all";; esac`)
	r.program("rpm", rpmWith("--whatprovidesmysql"))

	testkit.Contains(t, r.failedSteps(`{"packages": {"yum": {"gone": []}}}`), "yum has skipped gone")
	testkit.Contains(t, r.failedSteps(`{"packages": {"yum": {"gone": "2"}}}`), "yum has skipped gone 2")
	r.calls()

	r.apply(`{"packages": {"yum": {"mysql": [], "@Development Tools": [], "older": "1.0"}}}`)
	testkit.Equal(t, "calls", changes(r.calls()),
		lines("yum -y install @Development Tools older-1.0", "yum -y downgrade older-1.0"))
}

func TestRPMFiles(t *testing.T) {
	r := newRig(t)
	r.served["/new.rpm"] = "new-1"
	r.served["/here.rpm"] = "here-1"
	testkit.Write(t, r.path("local.rpm"), "local-1")
	r.program("rpm",
		`case $1 in -qp) /bin/cat "$4";; -q) test "$3" = here-1;; -U) /bin/cat "$4" "$5" > "$HOME/got";; esac`)

	r.apply(`{"packages": {"rpm":
		{"a": "https://files.test/new.rpm?sig=hush", "b": "https://files.test/here.rpm", "c": ["@/local.rpm"]}}}`)

	testkit.Equal(t, "installed", r.read("got"), "new-1local-1")
	testkit.Contains(t, r.calls(), "rpm -U --oldpackage -- ")
	testkit.Lacks(t, r.log.String(), "hush")
}

func TestCompareVersions(t *testing.T) {
	ascending := []string{"", "1", "1.2", "1.2-1.fc16", "1.2.1", "1.9", "1.10", "02", "10", "99999999999999999999"}
	for i, a := range ascending {
		for j, b := range ascending {
			testkit.Equal(t, a+" against "+b, compareVersions(a, b), cmp.Compare(i, j))
		}
	}
}
