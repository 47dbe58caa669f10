package config

import (
	"fmt"
	"os"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func commandFile(command string) string { return "[DEFAULT]\ncommand = " + command + "\n" }

func TestWhichFilesAreRead(t *testing.T) {
	files := map[string]string{
		"/etc/os-collect-config.conf":                "",
		"/etc/os-collect-config.conf.d/b.conf":       "",
		"/etc/os-collect-config.conf.d/a.conf":       "",
		"/etc/os-collect-config.conf.d/.hidden.conf": "",
		"/etc/os-collect-config.conf.d/a.conf.bak":   "",
		"/home/os-collect-config.conf":               "",
		"/home/own.conf":                             "",
	}
	const dropIns = "/etc/os-collect-config.conf.d/a.conf /etc/os-collect-config.conf.d/b.conf"
	tests := []struct {
		home string
		args []Argument
		want string
	}{
		{home: "/empty", want: "[/etc/os-collect-config.conf " + dropIns + "]"},
		{home: "/home", want: "[/home/os-collect-config.conf " + dropIns + "]"},
		{
			home: "/home",
			args: []Argument{{Name: ConfigFile, Value: "~/own.conf"}},
			want: "[" + dropIns + " /home/own.conf]",
		},
		{
			home: "/home",
			args: []Argument{{Name: ConfigDir, Value: "~"}},
			want: "[/home/os-collect-config.conf /home/os-collect-config.conf /home/own.conf]",
		},
	}
	for _, test := range tests {
		c, err := load(newLoader(t, files, map[string]string{"HOME": test.home}, test.args...))

		testkit.Check(t, err)
		testkit.Equal(t, "files", fmt.Sprint(c.Files), test.want)
	}
}

func TestRootHasAHomeWithoutTheVariable(t *testing.T) {
	c, err := load(newLoader(t, map[string]string{"/root/os-collect-config.conf": ""}, nil))

	testkit.Check(t, err)
	testkit.Equal(t, "read", len(c.Files) == 1, os.Geteuid() == 0)
}

func TestWhatBeatsWhat(t *testing.T) {
	files := map[string]string{"/file": commandFile("file")}
	file := Argument{Name: ConfigFile, Value: "/file"}
	flag := Argument{Name: "DEFAULT.command", Value: "flag", Flag: "--command"}
	variable := map[string]string{"OS_DEFAULT__COMMAND": "variable"}
	tests := []struct {
		args         []Argument
		env          map[string]string
		want, origin string
	}{
		{args: []Argument{file, flag}, want: "flag", origin: "--command"},
		{args: []Argument{flag, file}, want: "file", origin: "/file:2"},
		{args: []Argument{file}, env: variable, want: "variable", origin: "OS_DEFAULT__COMMAND"},
		{args: []Argument{flag, file}, env: variable, want: "flag", origin: "--command"},
		{args: []Argument{file}, env: map[string]string{"OS_DEFAULT__COMMAND": ""}, origin: Default},
	}
	for _, test := range tests {
		c, err := load(newLoader(t, files, test.env, test.args...))

		testkit.Check(t, err)
		testkit.Equal(t, "command", c.Command, test.want)
		testkit.Equal(t, "origin", c.Setting("DEFAULT.command").Origin, test.origin)
	}
}

func TestListsGatherButNamedCollectorsReplace(t *testing.T) {
	loader := newLoader(t, inEtc("[DEFAULT]\ncollectors = heat\n[local]\npath = /a b\npath = /a b"), nil,
		Argument{Name: Collector, Value: "local"},
		Argument{Name: Collector, Value: "cfn"},
		Argument{Name: "local.path", Value: "/c", Flag: "--local-path"},
	)

	c, err := load(loader)

	testkit.Check(t, err)
	shows(t, c, `DEFAULT.collectors=["local", "cfn"]`, `local.path=["/a b", "/a b", "/c"]`)
	testkit.Equal(t, "origin", c.Setting("DEFAULT.collectors").Origin, "command line")
}

func TestHeatAgentsVariableBeatsAFileAndLosesToOurs(t *testing.T) {
	env := map[string]string{"HEAT_CONFIG_DEPLOYED": "/theirs"}
	loader := newLoader(t, inEtc("[deploy]\ndeployed_dir = /file"), env)
	c, _ := load(loader)
	shows(t, c, "deploy.deployed_dir=/theirs")

	env["OS_DEPLOY__DEPLOYED_DIR"] = "/ours"
	c, _ = load(loader)
	shows(t, c, "deploy.deployed_dir=/ours")
}

func TestEveryBadFileIsReportedAndTheOthersStillCount(t *testing.T) {
	files := map[string]string{"/d/1.conf": "bad", "/d/2.conf": commandFile("good"), "/d/3.conf": "bad"}
	loader := newLoader(t, files, nil,
		Argument{Name: ConfigFile, Value: "~/absent"},
		Argument{Name: ConfigDir, Value: "/absent"},
		Argument{Name: ConfigDir, Value: "/d"},
		Argument{Name: ConfigDir, Value: "/d/2.conf"},
	)

	c, err := load(loader)

	testkit.Problem(t, err, problem.SettingsInvalid,
		"cannot read the config file ~/absent: no such file", "config folder", "/d/1.conf:1", "/d/3.conf:1")
	testkit.Contains(t, fmt.Sprint(c.Warnings), "/d/2.conf is not a folder")
	shows(t, c, "DEFAULT.command=good")
}

func TestAReloadReadsFilesAgainAndRemembersPipes(t *testing.T) {
	pipe, writer, err := os.Pipe()
	testkit.Check(t, err)
	defer pipe.Close()
	fmt.Fprint(writer, commandFile("piped"))
	testkit.Check(t, writer.Close())

	dir := t.TempDir()
	loader := newLoader(t, nil, nil,
		Argument{Name: ConfigFile, Value: fmt.Sprint("/dev/fd/", pipe.Fd())},
		Argument{Name: ConfigDir, Value: dir},
	)
	loader.Root = ""

	for _, stack := range []string{"first", "second"} {
		testkit.Write(t, dir+"/a.conf", "[cfn]\nstack_name = "+stack)

		c, err := load(loader)

		testkit.Check(t, err)
		shows(t, c, "DEFAULT.command=piped", "cfn.stack_name="+stack)
	}
}
