//go:build lab

package lab

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// userData returns a server's user_data as the installed Heat builds it, with our cloud-config in it.
func userData(t *testing.T, s *harness.Stack) string {
	const build = `
import json, sys, warnings
warnings.simplefilter("ignore")
from unittest import mock
from heat.common import config
from heat.engine.clients.os import nova
plugin = mock.MagicMock(is_ignition_format=lambda data: False)
print(nova.NovaClientPlugin.build_userdata(plugin, json.loads(sys.argv[1]), sys.argv[2],
                                           user_data_format="SOFTWARE_CONFIG"))`

	g := guest.New(t, harness.Binary(t), "")
	cloudConfig := g.Run(0, "trust", "embed", harness.LabFile("ca.pem")).Stdout
	out, err := exec.Command("/usr/bin/python3", "-c", build, s.BootMetadata().Compact(), cloudConfig).Output()
	testkit.Check(t, err)

	return string(out)
}

// A root that holds only busybox, our binary, a command and user_data. Its collectors come from the
// boot metadata, where the lab does not list ec2; the variable is a second guard.
func TestMinimalGuest(t *testing.T) {
	t.Parallel()

	transports := []string{"cfn", "heat", "request", "zaqar"}
	for i, transport := range transports {
		t.Run(transport, func(t *testing.T) {
			// Each chain goes through all four signals.
			resources := ""
			text := "x"
			for step := range 4 {
				name := fmt.Sprint("step", step+1)
				resources += harness.Deployment{Name: name, Signal: transports[(i+step)%4], Text: text}.String()
				text = "{get_attr: [" + name + ", result]}"
			}
			s := harness.Create(t, harness.Server(transport, "hello"), resources)

			root := t.TempDir()
			testkit.Write(t, root+"/etc/os-collect-config.conf", "[DEFAULT]\ncommand = os-collect-config deploy\n")
			testkit.Check(t, os.Mkdir(root+"/root", 0o700))
			testkit.Tool(t, "install", "-D", harness.Binary(t), root+"/usr/bin/os-collect-config")
			testkit.Tool(t, "install", "-D", "/bin/busybox", root+"/bin/sh")

			if transport == "heat" {
				tree := t.TempDir()
				testkit.Write(t, tree+"/openstack/latest/user_data", userData(t, s))
				drive := testkit.ISODrive(t, tree, "-J", "-r")
				testkit.Tool(t, "install", "-D", "-m600", drive, root+"/dev/disk/by-label/config-2")
			} else {
				testkit.Write(t, root+"/var/lib/cloud/instance/user-data.txt", userData(t, s))
			}

			cmd := exec.Command("/usr/bin/os-collect-config")
			cmd.Dir = "/"
			cmd.SysProcAttr = &syscall.SysProcAttr{Chroot: root}
			cmd.Env = []string{"PATH=/usr/bin:/bin", "OS_EC2__METADATA_URL=" + guest.New(t, "", "").EC2}
			agent := guest.Launch(t, cmd)
			s.Await("CREATE_COMPLETE")

			testkit.Equal(t, "result", s.Output("step4", "result"), "x++++")
			ran := testkit.Read(t, root+"/root/ran")
			testkit.Equal(t, "runs", ran, "CREATE x\nCREATE x+\nCREATE x++\nCREATE x+++\n")
			testkit.Lacks(t, agent.Log(), "ERROR", "WARNING")
		})
	}
}

func TestUpdateAndDelete(t *testing.T) {
	t.Parallel()

	step := harness.Deployment{Name: "step", Text: "one", Actions: "CREATE, UPDATE, DELETE"}
	s := harness.Create(t, harness.Server("cfn", "hello"), step.String())
	g := s.Boot(guest.Deploy)
	g.Start()
	s.Await("CREATE_COMPLETE")

	step.Text = "two"
	s.Update(harness.Server("cfn", "hello"), step.String())
	s.Await("UPDATE_COMPLETE")
	testkit.Equal(t, "result", s.Output("step", "result"), "two+")

	s.API("DELETE", "", "")
	g.AwaitFile("ran", "DELETE")
	s.Await("DELETE_COMPLETE")
	testkit.Equal(t, "runs", g.Read("ran"), "CREATE one\nUPDATE two\nDELETE two\n")
}

func TestFailuresFailTheStack(t *testing.T) {
	t.Parallel()

	cases := map[string]struct {
		step         harness.Deployment
		code, reason string
	}{
		"failing script": {
			step:   harness.Deployment{Name: "step", Script: "#!/bin/sh\necho no disk >&2\nexit 7\n"},
			code:   "7",
			reason: "no disk",
		},
		"missing hook": {
			step:   harness.Deployment{Name: "step", Group: "salt"},
			code:   "127",
			reason: `no hook for the group "salt"`,
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			s := harness.Create(t, harness.Server("cfn", "hello"), c.step.String())
			s.Boot(guest.Deploy).Start()

			testkit.Contains(t, s.Await("CREATE_FAILED"), "non-zero status code: "+c.code)
			testkit.Contains(t, s.Output("step", "deploy_stderr"), c.reason)
		})
	}
}

func TestLargeBinaryOutput(t *testing.T) {
	t.Parallel()

	const script = "#!/bin/sh\necho START\nhead -c 5000000 /dev/urandom\necho END\n"
	signals := []string{"cfn", "heat", "request", "zaqar"}
	resources := ""
	for _, signal := range signals {
		resources += harness.Deployment{Name: signal, Signal: signal, Script: script}.String()
	}

	s := harness.Create(t, harness.Server("cfn", "hello"), resources)
	g := s.Boot(guest.Deploy)
	g.Start()
	s.Await("CREATE_COMPLETE")

	for _, signal := range signals {
		out := s.Output(signal, "deploy_stdout")
		if !strings.HasPrefix(out, "START\n") || !strings.HasSuffix(out, "END\n") || !strings.Contains(out, "cut") {
			t.Errorf("%s: %d bytes of output lack their start, end or mark", signal, len(out))
		}
	}
	testkit.Contains(t, testkit.Tool(t, "sh", "-c", "wc -c "+g.Path("deployed/*.stdout.log")), "20000040 total")
}

func TestDaemonThenAnotherDeployment(t *testing.T) {
	t.Parallel()

	const startDaemon = `#!/bin/sh
(for i in $(seq 600); do echo tick; sleep 0.2; done) &
echo $! > $HOME/daemon
printf up > $heat_outputs_path.result
`
	s := harness.Create(t, harness.Server("cfn", "hello"),
		harness.Deployment{Name: "first", Script: startDaemon}.String(),
		harness.Deployment{Name: "second", Text: "{get_attr: [first, result]}"}.String())
	g := s.Boot(guest.Deploy)
	g.Start()
	s.Await("CREATE_COMPLETE")
	testkit.Equal(t, "result", s.Output("second", "result"), "up+")

	pid, err := strconv.Atoi(strings.TrimSpace(g.Read("daemon")))
	testkit.Check(t, err)
	testkit.Lacks(t, testkit.Read(t, fmt.Sprintf("/proc/%d/stat", pid)), ") Z ")
	testkit.Check(t, syscall.Kill(pid, syscall.SIGKILL))
}

func TestSwitchFromCFNToRequest(t *testing.T) {
	t.Parallel()

	s := harness.Create(t, harness.Server("cfn", "hello"), harness.Chain(1))
	g := s.Boot(guest.Deploy)
	agent := g.Start()
	s.Await("CREATE_COMPLETE")

	s.Update(harness.Server("request", "hello"), harness.Chain(2))
	s.Await("UPDATE_COMPLETE")
	agent.Await("now polling heat_local, request")
	agent.Stop(syscall.SIGKILL)

	agent = g.Start()
	s.Update(harness.Server("request", "hello"), harness.Chain(3))
	s.Await("UPDATE_COMPLETE")
	testkit.Contains(t, agent.Log(), "INFO polling heat_local, request")
	testkit.Equal(t, "runs", g.Read("ran"), "CREATE x\nCREATE x+\nCREATE x++\n")
}

func TestKilledBetweenRunningAndSignalling(t *testing.T) {
	t.Parallel()

	// The script makes a file that cuts the guest off from Heat.
	const script = harness.Echo + "echo $PPID > $HOME/deploy.pid\ntouch $HOME/cut-off\n"
	s := harness.Create(t, harness.Server("cfn", "hello"), harness.Deployment{Name: "step", Script: script}.String())
	g := s.Boot("exec os-collect-config deploy")
	g.Env = append(g.Env, "https_proxy="+cuttableProxy(t, g.Path("cut-off")))
	agent := g.Start()
	testkit.Eventually(t, "the result", func() bool {
		return strings.Contains(g.Try("status").Stdout, "step (script): unsent")
	})

	agent.Stop(syscall.SIGKILL)
	pid, _ := strconv.Atoi(strings.TrimSpace(g.Read("deploy.pid")))
	cmdline, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
	if strings.HasSuffix(string(cmdline), "deploy\x00") {
		testkit.Check(t, syscall.Kill(pid, syscall.SIGKILL))
	}

	agent = g.Start()
	agent.Await("step is pending")
	s.AwaitResource("step", "CREATE_IN_PROGRESS")

	testkit.Check(t, os.Remove(g.Path("cut-off")))
	s.Await("CREATE_COMPLETE")
	testkit.Equal(t, "runs", g.Read("ran"), "CREATE x\n")
	testkit.Equal(t, "result", s.Output("step", "result"), "x+")
}

func TestHAStyleStack(t *testing.T) {
	t.Parallel()

	s := harness.Create(t, `  keys: {type: AWS::IAM::AccessKey, properties: {UserName: {get_resource: user}}}
  user: {type: AWS::IAM::User, properties: {Policies: [{get_resource: policy}]}}
  policy: {type: OS::Heat::AccessPolicy, properties: {AllowedResources: [node]}}
  aws_handle: {type: AWS::CloudFormation::WaitConditionHandle}
  aws: {type: AWS::CloudFormation::WaitCondition, properties: {Handle: {get_resource: aws_handle}, Timeout: 600}}
  native_handle: {type: OS::Heat::WaitConditionHandle}
  native: {type: OS::Heat::WaitCondition, properties: {handle: {get_resource: native_handle}, timeout: 600}}
  node:
    type: OS::Heat::RandomString
    metadata: {aws_url: {get_resource: aws_handle}}
`)
	s.AwaitResource("aws", "CREATE_IN_PROGRESS")
	s.AwaitResource("native", "CREATE_IN_PROGRESS")
	s.AwaitResource("node", "CREATE_COMPLETE")

	const awsURL = `"$$(sed -n 's/.*"aws_url": "\(.*\)".*/\1/p' "$$OS_CONFIG_FILES")"`
	accessKey := s.API("GET", "/resources/keys", "").Get("resource", "physical_resource_id").Text()
	config := fmt.Sprintf(`[DEFAULT]
command = os-collect-config signal --id node --data ready %s
[cfn]
metadata_url = https://127.0.0.1:28000/v1/
stack_name = %s
path = node.Metadata
access_key_id = %s
secret_access_key = %s
`, awsURL, s.Name, accessKey, s.Attribute("keys", "SecretAccessKey"))
	g := guest.New(t, harness.Binary(t), config)
	g.Write("user-data", heatsim.UserData(harness.LabCA(t), "{}"))

	g.Run(0, "collect", "--once", "cfn")
	s.AwaitResource("aws", "CREATE_COMPLETE")
	testkit.Equal(t, "AWS data", s.Attribute("aws", "Data"), `{"node": "ready"}`)

	endpoint := s.Attribute("native_handle", "endpoint")
	endpoint = strings.Replace(endpoint, "http://127.0.0.1:28504", "https://127.0.0.1:28004", 1)
	testkit.Contains(t, g.Run(3, "signal", endpoint).Stderr, "--token-file")

	tokenFile := g.Write("token", s.Attribute("native_handle", "token")+"\n")
	g.Run(0, "signal", "--token-file", tokenFile, "--id=n", "--data=up", "--exit-code=0", endpoint)
	s.Await("CREATE_COMPLETE")
	testkit.Equal(t, "native data", s.Attribute("native", "data"), `{"n": "up"}`)
}

// An image with os-refresh-config keeps its own hooks, which know nothing of the CA.
func TestExistingImageIsCured(t *testing.T) {
	t.Parallel()

	senders := map[string]string{
		"requests": `requests.post(inputs["deploy_signal_id"], json=result).raise_for_status()`,
		"heat-config-notify": `subprocess.run(["heat-config-notify", marker], ` +
			`input=json.dumps(result), text=True, check=True)`,
	}
	for name, send := range senders {
		t.Run(name, func(t *testing.T) {
			s := harness.Create(t, harness.Server("cfn", "hello"), harness.Chain(1))
			g := s.Boot("os-refresh-config")
			withRefreshConfig(t, g, `#!/usr/bin/python3
import json, os, subprocess, requests
listed = subprocess.check_output(["os-apply-config", "--key", "deployments", "--type", "raw", "--key-default", "[]"])
for deployment in json.loads(listed):
    marker, result = deployment["id"] + ".json", {"result": "cured", "deploy_status_code": 0}
    inputs = {i["name"]: i["value"] for i in deployment["inputs"]}
    if not os.path.exists(marker):
        with open(marker, "w") as f:
            json.dump(deployment, f)
        `+send+"\n")

			g.Start()
			s.Await("CREATE_COMPLETE")
			testkit.Equal(t, "result", s.Output("step1", "result"), "cured")
		})
	}
}
