//go:build bench

package bench

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/e2e/harness"
	"github.com/oscollectconfig/os-collect-config/internal/selftest/heatsim"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/guest"
)

// confine gives this goroutine's children system folders whose changes are thrown away. The Python programs,
// Ansible and Puppet insist on writing there.
func confine(b *testing.B) {
	hideSystemLogs(b)
	testkit.Check(b, syscall.Mount("scratch", "/run", "tmpfs", 0, ""))

	for _, dir := range []string{"/etc", "/var/lib", "/var/cache", "/root"} {
		layer := "/run/layers" + dir
		testkit.Check(b, os.MkdirAll(layer+"/upper", 0o755))
		testkit.Check(b, os.MkdirAll(layer+"/work", 0o755))

		options := fmt.Sprintf("lowerdir=%s,upperdir=%s/upper,workdir=%[2]s/work", dir, layer)
		testkit.Check(b, syscall.Mount("scratch", dir, "overlay", 0, options))
	}
}

// A scene is a guest, and a cloud on loopback that both our programs and Python's can use.
type scene struct {
	*guest.Guest
	b    *testing.B
	heat *testkit.Heat
	// plainURL serves without TLS what heat.URL serves with it.
	plainURL string
	mux      *http.ServeMux
}

func newScene(b *testing.B, size int) *scene {
	s := &scene{b: b, heat: testkit.NewHeat(b, "{}"), mux: http.NewServeMux()}
	s.plainURL = testkit.Serve(b, s.mux, nil)
	s.heat.Intercept(s.mux.ServeHTTP)

	s.Guest = guest.New(b, harness.Binary(b), "")
	s.Env = append(s.Env, fmt.Sprint("n=", size), "LANG=C.UTF-8")
	s.Write("certs/ca.pem", s.heat.CA.PEM())
	s.poll("cfn", testkit.Section(s.heat.URL)+"ca_certificate = @/certs/ca.pem\n")

	s.mux.Handle("/", s.heat.Heat)
	s.mux.HandleFunc(heatsim.SignalPath, s.noteSignal)
	s.mux.Handle("/files/", http.FileServer(http.Dir(s.Dir)))

	return s
}

// poll makes collector, with the settings in section, the guest's only one.
func (s *scene) poll(collector, section string) {
	s.Configure("[DEFAULT]\ncommand = true\ncollectors = " + collector + "\n" + section)
}

// noteSignal adds the signal's body to the guest's file signals, as one line.
func (s *scene) noteSignal(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)

	file, err := os.OpenFile(s.Path("signals"), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer file.Close()

	fmt.Fprintln(file, strings.ReplaceAll(string(body), "\n", " "))
}

// repeat joins n copies of format, in each of which ~ stands for the copy's number, from 1.
func repeat(n int, format, separator string) string {
	copies := make([]string, n)
	for i := range copies {
		copies[i] = strings.ReplaceAll(format, "~", fmt.Sprint(i+1))
	}

	return strings.Join(copies, separator)
}

// writeEach writes n files. In name and contents, ~ stands for the file's number, from 1.
func (s *scene) writeEach(n int, name, contents string) {
	for i := range n {
		number := strings.NewReplacer("~", fmt.Sprint(i+1))
		s.Write(number.Replace(name), number.Replace(contents))
	}
}
