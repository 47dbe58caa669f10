//go:build vm

package vm

import (
	"bufio"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// vmPatience bounds each wait for a virtual machine. It only ends a failing test.
const vmPatience = 12 * time.Minute

// Of vmKernelArgs, those after the console only save time.
const vmKernelArgs = "root=/dev/vda rootfstype=ext4 rootwait rw console=ttyS0 " +
	"loglevel=4 mitigations=off cryptomgr.notests module_blacklist=kvm,kvm_amd,powernow_k8"

// eventMark is what the guest's lab-event puts before an event.
const eventMark = "lab-event: "

// A vm is Debian 12 under QEMU, with a kernel, systemd and cloud-init of its own, and a config drive as Nova makes
// it. It reaches only this test's network namespace, which TestMain has found to have nothing but loopback.
type vm struct {
	dir, disk, drive, uuid string
	withoutCloudInit       bool

	qemu *os.Process
	// exited is closed when QEMU has ended.
	exited chan struct{}
	// boots counts those that the test has waited for.
	boots int
}

// stockDisk returns a disk that has no agent.
func stockDisk(t *testing.T) string { return vmDisk(t) }

// agentDisk returns a disk that has our two packages.
func agentDisk(t *testing.T) string {
	amd64, _ := filepath.Glob(testkit.Repo(t, "dist/*_amd64.deb"))
	all, _ := filepath.Glob(testkit.Repo(t, "dist/*_all.deb"))
	if len(amd64) != 1 || len(all) != 1 {
		t.Fatal("dist does not have our two packages; run `make package`")
	}

	return vmDisk(t, amd64[0], all[0])
}

func vmDisk(t *testing.T, debs ...string) string {
	disk := filepath.Join(t.TempDir(), "disk")
	testkit.Tool(t, testkit.Repo(t, "testdata/lab/vm-disk"), append([]string{disk}, debs...)...)

	return disk
}

// newVM returns a new instance, which is not yet running. It is ended with the test.
func newVM(t *testing.T, disk, userData string) *vm {
	id := make([]byte, 16)
	_, _ = rand.Read(id)
	uuid := fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])

	tree := t.TempDir()
	testkit.Write(t, tree+"/openstack/latest/user_data", userData)
	testkit.Write(t, tree+"/openstack/latest/meta_data.json",
		fmt.Sprintf(`{"uuid": %q, "name": "server", "hostname": "server", "launch_index": 0}`, uuid))
	testkit.Write(t, tree+"/ec2/latest/meta-data.json",
		fmt.Sprintf(`{"instance-id": "i-%.8s", "hostname": "server", "local-ipv4": "10.0.2.15"}`, uuid))

	// The name of a test's own folder is too long for a socket's path.
	dir, err := os.MkdirTemp("", "vm")
	testkit.Check(t, err)
	t.Cleanup(func() { os.RemoveAll(dir) })

	m := &vm{dir: dir, disk: disk, drive: testkit.ISODrive(t, tree, "-J", "-r"), uuid: uuid}
	testkit.Write(t, dir+"/console", "")
	t.Cleanup(func() {
		if t.Failed() {
			m.report(t)
		}
		m.cutPower()
	})

	return m
}

func (m *vm) qemuArgs(t *testing.T) []string {
	kernels, _ := filepath.Glob(testkit.Repo(t, ".tools/vm/boot/vmlinuz-*"))
	if len(kernels) != 1 {
		t.Fatal("there is no kernel in .tools/vm; run testdata/lab/prepare-vm")
	}

	kernelArgs := vmKernelArgs
	if m.withoutCloudInit {
		kernelArgs += " cloud-init=disabled"
	}

	return []string{
		// Software emulation works on every machine, and on some /dev/kvm opens and then hangs.
		"-accel", "tcg",
		"-m", "1024", "-nodefaults", "-display", "none",
		"-uuid", m.uuid, "-smbios", "type=1,manufacturer=OpenStack Foundation,product=OpenStack Nova",
		"-kernel", kernels[0], "-initrd", testkit.Repo(t, ".tools/vm/boot/initramfs"), "-append", kernelArgs,
		// What the guest has written outlives QEMU, so a flush need not wait for this machine's disk.
		"-drive", "if=virtio,format=raw,cache=unsafe,file=" + m.disk,
		"-drive", "if=ide,media=cdrom,file=" + m.drive,
		"-nic", "user,model=virtio-net-pci,ipv6=off", "-device", "virtio-rng-pci",
		"-chardev", "file,id=console,append=on,path=" + m.dir + "/console", "-serial", "chardev:console",
		"-serial", "unix:" + m.dir + "/shell,server=on,wait=off",
	}
}

// powerOn starts the machine, and returns when it takes commands, which is early in its boot.
func (m *vm) powerOn(t *testing.T) {
	t.Helper()
	log, err := os.Create(m.dir + "/qemu.log")
	testkit.Check(t, err)
	defer log.Close()

	cmd := exec.Command("qemu-system-x86_64", m.qemuArgs(t)...)
	cmd.Stderr = log
	// A test that passes its time limit runs no cleanup.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	testkit.Check(t, cmd.Start())

	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	m.qemu = cmd.Process
	m.exited = exited

	m.awaitBoot(t)
}

// cutPower ends QEMU at once, so that the guest loses all that it has not flushed to its disk.
func (m *vm) cutPower() {
	if m.qemu != nil {
		_ = m.qemu.Kill()
		<-m.exited
	}
}

// snapshot returns a copy of the disk of the running machine.
func (m *vm) snapshot(t *testing.T) string {
	t.Helper()
	m.run(t, "sync")
	testkit.Check(t, m.qemu.Signal(syscall.SIGSTOP))
	defer func() { _ = m.qemu.Signal(syscall.SIGCONT) }()

	disk := filepath.Join(t.TempDir(), "disk")
	testkit.Tool(t, "cp", "--sparse=always", m.disk, disk)

	return disk
}

// await waits for something that the running machine brings about.
func (m *vm) await(t *testing.T, what string, done func() bool) {
	t.Helper()
	start := time.Now()
	for !done() {
		if time.Since(start) > vmPatience {
			t.Fatalf("gave up waiting for %s", what)
		}

		if strings.Contains(m.console(t), "Kernel panic") {
			t.Fatalf("the kernel has panicked, so there is no use in waiting for %s", what)
		}

		select {
		case <-m.exited:
			t.Fatalf("the machine is off, so there is no use in waiting for %s", what)
		case <-time.After(2 * time.Second):
		}
	}

	t.Logf("waited %.0f s for %s", time.Since(start).Seconds(), what)
}

// awaitBoot waits for the next boot.
func (m *vm) awaitBoot(t *testing.T) {
	t.Helper()
	m.boots++
	m.await(t, fmt.Sprint("boot ", m.boots), func() bool {
		return strings.Count(m.console(t), eventMark+"boot\n") >= m.boots
	})
}

// run runs script as root, wants it to succeed, and returns its output.
func (m *vm) run(t *testing.T, script string) string {
	t.Helper()
	output, err := m.try(script, vmPatience)
	if err != nil {
		t.Fatalf("`%s`: %v\n%s", script, err, output)
	}

	return output
}

// write makes a file in the machine, in pieces that its terminal takes as one line each.
func (m *vm) write(t *testing.T, path, contents string) {
	t.Helper()
	for piece := range slices.Chunk([]byte(contents), 1500) {
		m.run(t, "echo "+base64.StdEncoding.EncodeToString(piece)+" | base64 -d >>"+path)
	}
}

// try hands script to testdata/lab/vm/usr/local/sbin/lab-shell.
func (m *vm) try(script string, patience time.Duration) (string, error) {
	shell, err := net.Dial("unix", m.dir+"/shell")
	if err != nil {
		return "", fmt.Errorf("the machine is off: %w", err)
	}
	defer shell.Close()

	_ = shell.SetDeadline(time.Now().Add(patience))
	fmt.Fprintln(shell, base64.StdEncoding.EncodeToString([]byte(script)))
	answer, err := bufio.NewReader(shell).ReadString('\n')
	if err != nil {
		return "", fmt.Errorf("no answer: %w", err)
	}

	status, encoded, _ := strings.Cut(answer, " ")
	output, err := base64.StdEncoding.DecodeString(encoded)
	if status != "0" {
		err = fmt.Errorf("status %s", status)
	}

	return strings.TrimSpace(string(output)), err
}

// console returns all that `openstack console log show` would.
func (m *vm) console(t *testing.T) string {
	return strings.ReplaceAll(testkit.Read(t, m.dir+"/console"), "\r", "")
}

// faults returns the console without the lines about the service's start and stop.
func (m *vm) faults(t *testing.T) string {
	return strings.ReplaceAll(m.console(t), "os-collect-config: version ", "")
}

// awaitLine waits for the agent to write a line with text to the console, and returns that line.
func (m *vm) awaitLine(t *testing.T, text string) string {
	t.Helper()
	var found string
	m.await(t, fmt.Sprintf("%q on the console", text), func() bool {
		for line := range strings.Lines(m.console(t)) {
			// The login prompt, or another program's unfinished line, may come first.
			_, said, _ := strings.Cut(line, "os-collect-config: ")
			if strings.Contains(said, text) && strings.HasSuffix(said, "\n") {
				found = strings.TrimSpace(said)
				return true
			}
		}

		return false
	})
	t.Log("the console says:", found)

	return found
}

// events returns the boots, and the words that scripts have given to lab-event, in order and with spaces between.
// They are kept on the console, where a power cut loses none.
func (m *vm) events(t *testing.T) string {
	var events []string
	for line := range strings.Lines(m.console(t)) {
		if _, event, found := strings.Cut(line, eventMark); found {
			events = append(events, strings.TrimSpace(event))
		}
	}

	return strings.Join(events, " ")
}

func (m *vm) awaitEvent(t *testing.T, event string) {
	t.Helper()
	m.await(t, "the event "+event, func() bool { return slices.Contains(strings.Fields(m.events(t)), event) })
}

// awaitStack is s.await at the pace of an emulated machine.
func (m *vm) awaitStack(t *testing.T, s *harness.Stack, status string) string {
	t.Helper()
	m.await(t, "the stack to be "+status, func() bool { return !strings.HasSuffix(s.Status(), "IN_PROGRESS") })

	return s.Await(status)
}

// report logs what may explain a failure.
func (m *vm) report(t *testing.T) {
	console := m.console(t)
	t.Logf("the console ends with:\n%s", console[max(len(console)-16000, 0):])

	journal, err := m.try("journalctl -u os-collect-config -n 200; tail -n 30 /var/log/cfn-*.log || true", time.Minute)
	if err != nil {
		t.Logf("cannot read the agent's journal: %v", err)
	}
	t.Logf("the agent's journal and the logs of cfn-init:\n%s", journal)

	if log, _ := os.ReadFile(m.dir + "/qemu.log"); len(log) > 0 {
		t.Logf("QEMU said:\n%s", log)
	}
}
