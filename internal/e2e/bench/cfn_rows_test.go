//go:build bench

package bench

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

const pythonInit = "cfn-init"

func cfnRows() []row {
	return []row{
		{name: "`cfn init`, files", usual: 20, units: "files", beside: pythonInit, prepare: initFiles},
		{name: "`cfn init`, commands", usual: 10, units: "commands", beside: pythonInit, prepare: initCommands},
		{name: "`cfn init`, sources", usual: 2000, units: "files", beside: pythonInit, prepare: initSources},
		{name: "`cfn init`, sources", usual: 2000, units: "files", beside: "Floor: `tar`", prepare: sourcesBesideTar},
		{name: "`cfn init`, packages", usual: 6, units: "installed", beside: pythonInit, prepare: initPackages},
		{
			name: "`cfn init`, packages", usual: 6, units: "installed", beside: "Floor: `dpkg-query`",
			prepare: packagesBesideQuery,
		},
		{name: "`cfn hup`", usual: 8, units: "hooks", beside: "cfn-hup", prepare: hup},
		{name: "`cfn signal`", usual: 10, units: "lines", beside: "cfn-signal", prepare: cfnSignal},
		{name: "`cfn get-metadata`", usual: 200, units: "hosts", beside: "cfn-get-metadata", prepare: getMetadata},
	}
}

// installPythonTools unpacks heat-cfntools in the guest, and leads its fixed paths to the folders that ours use.
const installPythonTools = `dpkg-deb -x %s python
/usr/bin/python3 -m compileall -q python/usr/lib
mkdir -p heat-cfntools cfn-cache cfn
rm -rf /var/lib/heat-cfntools /var/cache/heat-cfntools /etc/cfn
ln -s "$HOME/heat-cfntools" /var/lib/heat-cfntools
ln -s "$HOME/cfn-cache" /var/cache/heat-cfntools
ln -s "$HOME/cfn" /etc/cfn`

// cfnTool returns a contest between the two programs called tool, on a guest that booted with metadata.
func cfnTool(s *scene, metadata, tool, flags, check string) contest {
	s.shell(fmt.Sprintf(installPythonTools, testkit.Repo(s.b, ".tools/heat-cfntools.deb")))
	s.Write("heat-cfntools/cfn-init-data", metadata)
	s.Env = append(s.Env, "PYTHONPATH="+s.Path("python/usr/lib/python3/dist-packages"))

	return contest{
		ours:   "os-collect-config cfn " + tool + " " + flags,
		theirs: "python/usr/bin/cfn-" + tool + " " + flags,
		check:  check,
	}
}

func initOf(s *scene, section, check string) contest {
	return cfnTool(s, `{"AWS::CloudFormation::Init": {"config": {`+section+`}}}`, "init", "", check)
}

func filesSection(s *scene, n int) string {
	const file = `{"content": "[app~]\nhost = db.example\n", "mode": "000640", "owner": "root", "group": "adm"}`

	return `"files": {` + repeat(n, `"`+s.Path("out/etc/~.conf")+`": `+file, ",") + `}`
}

func initFiles(s *scene, n int) contest { return initOf(s, filesSection(s, n), wroteEach) }

func initCommands(s *scene, n int) contest {
	command := `"step~": {"command": "echo ~ >>ran", "test": "test ! -e done", "cwd": "` + s.Path("out") + `"}`

	return initOf(s, `"commands": {`+repeat(n, command, ",")+`}`, ranEach)
}

// initSources serves an application's tree, with 20 files in each folder.
func initSources(s *scene, n int) contest {
	code := "# db.example\n" + repeat(30, "def handler_~(request): return render(request, 'page-~.html')\n", "")

	var packed bytes.Buffer
	compressor := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressor)
	for i := range n {
		name := fmt.Sprintf("app/lib/package%d/module%d/view%d.py", i/200, i/20, i)
		testkit.Check(s.b, archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(code))}))

		_, err := io.WriteString(archive, code)
		testkit.Check(s.b, err)
	}
	testkit.Check(s.b, archive.Close())
	testkit.Check(s.b, compressor.Close())
	testkit.Write(s.b, s.Path("files/app.tar.gz"), packed.String())

	return initOf(s, fmt.Sprintf(`"sources": {%q: "%s/files/app.tar.gz"}`, s.Path("out"), s.plainURL), wroteEach)
}

func sourcesBesideTar(s *scene, n int) contest {
	c := initSources(s, n)
	c.theirs = "tar -xzf files/app.tar.gz -C out"

	return c
}

// initPackages asks for packages that this machine has. Python's `apt-get install` is told to upgrade none.
func initPackages(s *scene, _ int) contest {
	s.shell(`echo 'APT::Get::Upgrade "false";' >/etc/apt/apt.conf.d/no-upgrade`)
	s.shell(`dpkg-query -Wf '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sed -n "1,${n}p" >names`)
	packages := `"` + strings.Join(strings.Fields(s.Read("names")), `": [], "`) + `": []`

	section := `"packages": {"apt": {` + packages + `}}`

	return initOf(s, section, `! grep -Ei 'error|fail' stderr /var/log/cfn-init.log cfn-init.log`)
}

func packagesBesideQuery(s *scene, n int) contest {
	c := initPackages(s, n)
	c.theirs = "dpkg-query -W " + strings.Join(strings.Fields(s.Read("names")), " ")
	c.checkTheirs = `test "$(wc -l <stdout)" -ge "$n"`

	return c
}

// checkBotoIsConfined fails unless Python's cfn-hup would ask loopback, in place of boto's default host.
const checkBotoIsConfined = `/usr/bin/python3 -c 'from heat_cfntools.cfntools.cfn_helper import cloudformation
assert cloudformation.CloudFormationConnection.DefaultRegionEndpoint == "127.0.0.1"'`

// hup has every hook find that the metadata is no longer what the guest booted with.
func hup(s *scene, n int) contest {
	const (
		metadata = `{"AWS::CloudFormation::Init": {"config": {}}, "inventory": %s}`
		reply    = `{"DescribeStackResourceResponse": {"DescribeStackResourceResult": {"StackResourceDetail":
			{"Metadata": %s}}}}`
		main = "[main]\nstack = %s\nurl = %s/v1/\ncredential-file = @/cfn/credentials\n"
		hook = "[hook~]\ntriggers = post.update\npath = Resources.server.Metadata\nrunas = root\n" +
			"action = echo ~ >> @/out/ran\n"
	)

	changed := fmt.Sprintf(metadata, inventory(51))
	s.heat.SetMetadata(changed)
	s.mux.HandleFunc("/v1/", func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.UserAgent(), "Boto") {
			answerJSON(http.StatusOK, fmt.Sprintf(reply, changed))(w, r)
			return
		}

		s.heat.Heat.ServeHTTP(w, r)
	})

	s.Write("heat-cfntools/cfn-boto-cfg", "[Boto]\ncfn_region_name = heat\ncfn_region_endpoint = 127.0.0.1\n")
	s.Write("heat-cfntools/cfn-metadata-server", s.plainURL) // Python finds the port only if no path follows
	s.Write("cfn/credentials", "AWSAccessKeyId="+heatsim.AccessKey+"\nAWSSecretKey="+s.heat.SecretKey+"\n")
	s.Write("cfn/cfn-hup.conf", fmt.Sprintf(main, heatsim.Stack, s.plainURL))
	s.Write("cfn/hooks.conf", repeat(n, hook, ""))

	c := cfnTool(s, fmt.Sprintf(metadata, inventory(50)), "hup", "--no-daemon", ranEach)
	s.shell(checkBotoIsConfined)

	return c
}

// cfnSignal gives --id, without which Python's program asks the metadata service.
func cfnSignal(s *scene, n int) contest {
	flags := "--id me --data '" + repeat(n, "step ~ is done", "; ") + "' " + s.plainURL + heatsim.SignalPath + "handle"

	return cfnTool(s, "{}", "signal", flags, `grep -q "step $n is done" signals`)
}

func getMetadata(s *scene, n int) contest {
	return cfnTool(s, inventory(n), "get-metadata", "-s demo -r server", `grep -q "node-$n\.example" stdout`)
}
