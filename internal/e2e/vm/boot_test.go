//go:build vm

package vm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// createForVM creates a stack that gives a slow machine time, and waits until Heat lists all its deployments.
func createForVM(t *testing.T, deployments ...harness.Deployment) *harness.Stack {
	t.Helper()
	s := harness.CreateWithin(t, 60, resourcesOf(deployments...)...)
	s.AwaitListed(len(deployments))

	return s
}

func resourcesOf(deployments ...harness.Deployment) []string {
	resources := []string{harness.Server("cfn", "hello")}
	for _, d := range deployments {
		resources = append(resources, d.String())
	}

	return resources
}

// step returns a deployment that makes its name an event, and then runs commands.
func step(name, commands string) harness.Deployment {
	return harness.Deployment{Name: name, Script: fmt.Sprintf("#!/bin/sh -e\nlab-event %s\n%s\n", name, commands)}
}

// cloudConfigWithCA returns the output of `trust embed` for the lab's CA.
func cloudConfigWithCA(t *testing.T) string {
	return guest.New(t, harness.Binary(t), "").Run(0, "trust", "embed", harness.LabFile("ca.pem")).Stdout
}

// This is the case that .ci/run has, so it saves the time that cloud-init takes. The agent reads the drive itself.
func TestTheConsoleNamesAMissingCA(t *testing.T) {
	t.Parallel()
	s := createForVM(t, step("install", `echo private output; printf done >"$heat_outputs_path.result"`))
	m := newVM(t, agentDisk(t), s.UserData(""))
	m.withoutCloudInit = true
	m.powerOn(t)

	line := m.awaitLine(t, "cfn is down")
	testkit.Contains(t, line, "[tls.unknown-ca]", "Lab Root CA", "/etc/os-collect-config/certs")
	testkit.Equal(t, "the stack", s.Status(), "CREATE_IN_PROGRESS")

	m.run(
		t,
		"mkdir -p /etc/os-collect-config/certs; echo '"+harness.LabCA(t)+"' >/etc/os-collect-config/certs/cloud.pem",
	)
	m.awaitLine(t, "cfn is back")
	m.awaitStack(t, s, "CREATE_COMPLETE")
	testkit.Equal(t, "the result", s.Output("install", "result"), "done")
	testkit.Equal(t, "events", m.events(t), "boot install")

	secret := s.BootMetadata().Get("os-collect-config", "cfn", "secret_access_key").Text()
	testkit.Lacks(t, m.console(t), secret, "Signature=", "private output")
	testkit.Equal(t, "lines about the fault", strings.Count(m.console(t), "cfn is down"), 1)
}

func TestDeploymentsWaitForCloudInit(t *testing.T) {
	t.Parallel()
	const slowCommand = `runcmd:
  - until [ -e /run/go-on ]; do sleep 2; done
  - lab-event runcmd
`
	s := createForVM(t, step("install", ""))
	m := newVM(t, agentDisk(t), s.UserData(cloudConfigWithCA(t)+slowCommand))
	m.powerOn(t)

	// Asking the agent early would only slow the boot.
	m.await(t, "the agent", func() bool { return strings.Contains(m.console(t), "running 'modules:final'") })
	m.await(t, "the deployment to be held", func() bool {
		return strings.Contains(m.run(t, "os-collect-config status || true"), "held until cloud-init has finished")
	})
	testkit.Equal(t, "events while cloud-init runs", m.events(t), "boot")

	m.run(t, "touch /run/go-on")
	m.awaitStack(t, s, "CREATE_COMPLETE")
	testkit.Equal(t, "events", m.events(t), "boot runcmd install")
	testkit.Lacks(t, m.faults(t), "os-collect-config: ")
}

// This test has two machines, so no other runs beside it.
func TestASnapshotLeavesItsOriginalsStackAlone(t *testing.T) {
	first := step("first", "")
	s := createForVM(t, first)
	original := newVM(t, agentDisk(t), s.UserData(cloudConfigWithCA(t)))
	original.powerOn(t)
	original.awaitStack(t, s, "CREATE_COMPLETE")

	// The original is kept from the next deployment, so that the snapshot has every chance to take it.
	snapshot := newVM(t, original.snapshot(t), "#cloud-config\n{}\n")
	original.run(t, "systemctl stop os-collect-config")
	s.Update(resourcesOf(first, step("second", ""))...)
	s.AwaitListed(2)

	snapshot.powerOn(t)
	snapshot.awaitLine(t, "[settings.other-instance]")
	snapshot.run(t, "until [ -e /run/cloud-init/result.json ]; do sleep 2; done")
	testkit.Contains(t, snapshot.run(t, "! os-collect-config collect --once"), "as if booted from a snapshot")
	testkit.Equal(t, "the snapshot's events", snapshot.events(t), "boot")
	testkit.Equal(t, "the stack", s.Status(), "UPDATE_IN_PROGRESS")

	original.run(t, "systemctl start os-collect-config")
	original.awaitStack(t, s, "UPDATE_COMPLETE")
	testkit.Equal(t, "the original's events", original.events(t), "boot first second")
	testkit.Equal(t, "the snapshot's events at the end", snapshot.events(t), "boot")
}

func TestACloudFormationTemplateUnderCloudInit(t *testing.T) {
	t.Parallel()
	const getPage = "curl -sS http://127.0.0.1/"
	disk := agentDisk(t)
	w := harness.CreateWebStack(t, "hello")
	m := newVM(t, disk, w.UserData())
	m.powerOn(t)

	m.awaitStack(t, w.Stack, "CREATE_COMPLETE")
	testkit.Equal(t, "the page", m.run(t, getPage), "hello")
	testkit.Contains(t, m.run(t, "cat /var/log/cfn-init.log"), `the service "nginx"`, " done")
	testkit.Contains(t, w.Attribute("Ready", "Data"), m.uuid, "Application has completed configuration.")

	w.Greet("again", "UPDATE_COMPLETE")
	m.await(t, "cron's cfn-hup to change the page", func() bool { return m.run(t, getPage) == "again" })

	m.await(t, "cfn-init to end", func() bool {
		return strings.Contains(m.run(t, "os-collect-config doctor"), "its last run went to the end")
	})
	testkit.Lacks(t, m.console(t), w.Attribute("Keys", "SecretAccessKey"), "Signature=")
	testkit.Lacks(t, m.faults(t), "os-collect-config: ")
}
