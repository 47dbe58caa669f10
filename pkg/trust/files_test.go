package trust_test

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

const (
	root  = "Sample Cloud Root"
	other = "Unrelated Sample Root"
)

func names(anchors []trust.Anchor) string {
	var list []string
	for _, anchor := range anchors {
		list = append(list, anchor.Certificate.Subject.CommonName)
	}
	slices.Sort(list)
	return strings.Join(list, ", ")
}

func load(t *testing.T, loader trust.Loader) trust.Result {
	t.Helper()
	r, err := loader.Load(t.Context())
	testkit.Check(t, err)
	return r
}

func warns(t *testing.T, r trust.Result, want string) {
	t.Helper()
	if got := fmt.Sprint(r.Warnings); (want == "") != (len(r.Warnings) == 0) || !strings.Contains(got, want) {
		t.Errorf("warnings = %s, want %q", got, want)
	}
}

func TestCAFileCases(t *testing.T) {
	type result struct{ names, warning string }
	special := map[string]result{
		"second-in-bundle.pem":       {root + ", " + other, ""},
		"glued.pem":                  {root + ", " + other, ""},
		"one-corrupt-block.pem":      {root, "block 1 (line 1)"},
		"newline-only.pem":           {"", ""},
		"trusted-block-rejected.pem": {"", "reject server use"},
	}
	// A copy has known modes, whatever the umask of the checkout.
	dir := t.TempDir()
	defer syscall.Umask(syscall.Umask(0o022))
	testkit.Check(t, os.CopyFS(dir, os.DirFS(testkit.Repo(t, "testdata/cases/ca-files"))))
	paths, _ := filepath.Glob(dir + "/*")
	testkit.Equal(t, "number of cases", len(paths), 14)
	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, ok := special[filepath.Base(path)]
			if !ok {
				want.names = root
			}
			discovered := load(t, trust.Dirs(path))
			testkit.Equal(t, "discovered", names(discovered.Anchors), want.names)
			warns(t, discovered, want.warning)
			configured, err := trust.Path(path).Load(t.Context())
			testkit.Equal(t, "configured", names(configured.Anchors), want.names)
			if want.names == "" {
				testkit.Contains(t, fmt.Sprint(err), path, "holds no")
			}
		})
	}
}

func TestOtherWaysToSaveACA(t *testing.T) {
	pem, der := testkit.Case(t, "root.pem"), testkit.Case(t, "ca-files/der.crt")
	wide := strings.Join(strings.Split(pem, ""), "\x00")
	for name, data := range map[string]string{
		"UTF-16LE": "\xff\xfe" + wide + "\x00", "UTF-16BE": "\xfe\xff\x00" + wide,
		"CR": strings.ReplaceAll(pem, "\n", "\r"), "one line": strings.ReplaceAll(pem, "\n", " "),
		"escaped": strings.ReplaceAll(pem, "\n", `\n`), "DER and a newline": der + "\n",
		"base64 of DER": base64.StdEncoding.EncodeToString([]byte(der)),
		"base64 of PEM": base64.StdEncoding.EncodeToString([]byte(pem)),
	} {
		testkit.Equal(t, name, names(trust.Parse(trust.Origin{}, []byte(data)).Anchors), root)
	}
}

func TestPKCS7(t *testing.T) {
	bundle := testkit.Repo(t, "testdata/cases/ca-files/second-in-bundle.pem")
	for _, form := range []string{"PEM", "DER"} {
		data := testkit.Tool(t, "openssl", "crl2pkcs7", "-nocrl", "-certfile", bundle, "-outform", form)
		testkit.Equal(t, form, names(trust.Parse(trust.Origin{}, []byte(data)).Anchors), root+", "+other)
	}
}

func TestDirsSkipsWhatIsUnsafe(t *testing.T) {
	dir := t.TempDir()
	testkit.Write(t, dir+"/sub/folder/ca.crt", testkit.Case(t, "root.pem"))
	testkit.Check(t, os.Chmod(testkit.Write(t, dir+"/open.pem", testkit.Case(t, "other.pem")), 0o666))
	testkit.Check(t, os.Symlink(dir, dir+"/loop"))
	testkit.Check(t, os.Symlink("gone", dir+"/dangling.pem"))
	testkit.Check(t, syscall.Mkfifo(dir+"/pipe.pem", 0o600))
	r := load(t, trust.Dirs(dir+"/absent", dir))
	testkit.Equal(t, "anchors", names(r.Anchors), root)
	testkit.Equal(t, "origin", r.Anchors[0].Origin.String(), "dirs: "+dir+"/sub/folder/ca.crt")
	testkit.Contains(t, fmt.Sprint(r.Warnings), "open.pem is skipped: it is world-writable", "dangling.pem", "pipe.pem is not a regular file")
}

func TestSystemTakesTheFirstVariableThatExists(t *testing.T) {
	dir := t.TempDir()
	env := map[string]string{}
	for _, name := range []string{"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"} {
		env[name] = testkit.Write(t, filepath.Join(dir, name), testkit.Issue(t, pki.CA(name), nil).PEM())
	}
	loader := trust.System(func(name string) string { return env[name] })
	for _, want := range []string{"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_DIR, SSL_CERT_FILE"} {
		testkit.Equal(t, "anchors", names(load(t, loader).Anchors), want)
		_ = os.Remove(env[want])
	}
}

func TestUnionFailsClosed(t *testing.T) {
	good := trust.Path(testkit.Repo(t, "testdata/cases/root.pem"))
	testkit.Equal(t, "anchors", names(load(t, trust.Union(good, good)).Anchors), root)
	r, err := trust.Union(good, trust.Path("/nonexistent/ca.pem")).Load(t.Context())
	testkit.Contains(t, fmt.Sprint(err), "/nonexistent/ca.pem")
	if r.Pool() == nil || len(r.Anchors) > 0 {
		t.Error("a failed load must give an empty pool, not nil or a part")
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"der.crt", "glued.pem", "trusted-block.pem"} {
		f.Add([]byte(testkit.Case(f, "ca-files/"+name)))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, anchor := range trust.Parse(trust.Origin{}, data).Anchors {
			testkit.Equal(t, "certificates in an anchor", len(trust.Parse(trust.Origin{}, anchor.Certificate.Raw).Anchors), 1)
		}
	})
}
