package trust_test

import (
	"context"
	"errors"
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

// names returns the common names of anchors, sorted.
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

	found, err := loader.Load(t.Context())
	testkit.Check(t, err)

	return found
}

func fromFile(data string) trust.Result {
	return trust.Parse(trust.Origin{Loader: "test", Path: "ca.pem"}, []byte(data))
}

// warns checks that a warning holds want, or that there is none if want is "".
func warns(t *testing.T, found trust.Result, want string) {
	t.Helper()

	if want == "" && len(found.Warnings) > 0 {
		t.Errorf("warnings = %v, want none", found.Warnings)
	}
	testkit.Contains(t, fmt.Sprint(found.Warnings), want)
}

// An outcome is what a sample file should give.
type outcome struct {
	names   string
	warning string
}

func TestCAFileCases(t *testing.T) {
	special := map[string]outcome{
		"second-in-bundle.pem":       {names: root + ", " + other},
		"glued.pem":                  {names: root + ", " + other},
		"one-corrupt-block.pem":      {names: root, warning: "block 1 (line 1)"},
		"newline-only.pem":           {},
		"trusted-block-rejected.pem": {warning: "reject server use"},
	}

	// A copy has known modes, whatever the umask of the checkout.
	dir := t.TempDir()
	defer syscall.Umask(syscall.Umask(0o022))
	testkit.Check(t, os.CopyFS(dir, os.DirFS(testkit.Repo(t, "testdata/cases/ca-files"))))

	paths, _ := filepath.Glob(dir + "/*")
	testkit.Equal(t, "number of cases", len(paths), 14)

	for _, path := range paths {
		t.Run(filepath.Base(path), func(t *testing.T) {
			want, isSpecial := special[filepath.Base(path)]
			if !isSpecial {
				want.names = root
			}

			discovered := load(t, trust.Dirs(path))
			testkit.Equal(t, "discovered", names(discovered.Anchors), want.names)
			warns(t, discovered, want.warning)

			configured, err := trust.Path(path).Load(t.Context())
			testkit.Equal(t, "configured", names(configured.Anchors), want.names)
			if want.names == "" {
				testkit.Contains(t, fmt.Sprint(err), path, "holds no", want.warning)
			}
		})
	}
}

func TestOtherWaysToSaveACA(t *testing.T) {
	pem := testkit.Case(t, "root.pem")
	der := testkit.Case(t, "ca-files/der.crt")

	for name, data := range map[string]string{
		"UTF-16LE":          "\xff\xfe" + widen(pem) + "\x00",
		"UTF-16BE":          "\xfe\xff\x00" + widen(pem),
		"CR":                strings.ReplaceAll(pem, "\n", "\r"),
		"one line":          strings.ReplaceAll(pem, "\n", " "),
		"escaped":           strings.ReplaceAll(pem, "\n", `\n`),
		"DER and a newline": der + "\n",
		"base64 of DER":     b64(der),
		"base64 of PEM":     b64(pem),
	} {
		testkit.Equal(t, name, names(fromFile(data).Anchors), root)
	}
}

// widen puts a zero byte between the characters of ASCII text, as UTF-16 does.
func widen(text string) string {
	return strings.Join(strings.Split(text, ""), "\x00")
}

func TestUTF16WithoutAMarkSaysHowToSaveTheFile(t *testing.T) {
	path := testkit.Write(t, t.TempDir()+"/ca.pem", widen(testkit.Case(t, "root.pem"))+"\x00")

	_, err := trust.Path(path).Load(t.Context())
	testkit.Contains(t, fmt.Sprint(err), path, "save the file as UTF-8")

	warns(t, load(t, trust.Dirs(path)), "save the file as UTF-8")
}

func TestPKCS7(t *testing.T) {
	bundle := testkit.Repo(t, "testdata/cases/ca-files/second-in-bundle.pem")

	for _, form := range []string{"PEM", "DER"} {
		data := testkit.Tool(t, "openssl", "crl2pkcs7", "-nocrl", "-certfile", bundle, "-outform", form)
		testkit.Equal(t, form, names(fromFile(data).Anchors), root+", "+other)
	}
}

func TestDirsSkipsWhatIsUnsafe(t *testing.T) {
	dir := t.TempDir()
	testkit.Write(t, dir+"/sub/folder/ca.crt", testkit.Case(t, "root.pem"))
	testkit.Write(t, dir+"/open.pem", testkit.Case(t, "other.pem"))
	testkit.Write(t, dir+"/shared/ca.pem", testkit.Case(t, "other.pem"))
	testkit.Check(t, os.Chmod(dir+"/open.pem", 0o666))
	testkit.Check(t, os.Chmod(dir+"/shared", 0o777))
	testkit.Check(t, os.Symlink(dir, dir+"/loop"))
	testkit.Check(t, os.Symlink("gone", dir+"/dangling.pem"))
	testkit.Check(t, syscall.Mkfifo(dir+"/pipe.pem", 0o600))

	found := load(t, trust.Dirs(dir+"/absent", dir))

	testkit.Equal(t, "anchors", names(found.Anchors), root)
	testkit.Equal(t, "origin", found.Anchors[0].Origin.String(), "dirs: "+dir+"/sub/folder/ca.crt")

	testkit.Equal(t, "warnings", len(found.Warnings), 4)
	warns(t, found, "open.pem is skipped: it is world-writable")
	warns(t, found, "shared is skipped: it is world-writable")
	warns(t, found, "dangling.pem")
	warns(t, found, "pipe.pem is not a regular file")
}

func TestDirsNamesWhatItDependsOn(t *testing.T) {
	pem := testkit.Case(t, "root.pem")
	t.Chdir(t.TempDir())
	testkit.Write(t, "certs/a.pem", pem)
	testkit.Write(t, "certs/copy.pem", pem)
	testkit.Check(t, os.Symlink("a.pem", "certs/hash.0"))

	found := load(t, trust.Dirs("absent", "certs"))

	testkit.Equal(t, "anchors", names(found.Anchors), root)
	testkit.Equal(t, "searched", fmt.Sprint(found.Searched), "[dirs: absent dirs: certs]")
	testkit.Equal(t, "inputs", fmt.Sprint(found.Inputs), "[absent certs certs/a.pem certs/copy.pem]")
}

func TestDirsDoesNotReadTheSystemBundleAgain(t *testing.T) {
	found := load(t, trust.Dirs("/etc/ssl/certs/"))

	testkit.Equal(t, "the first input", found.Inputs[0], "/etc/ssl/certs/")
	for _, path := range found.Inputs[1:] {
		info, err := os.Lstat(path)
		if err != nil || !info.Mode().IsRegular() || filepath.Base(path) == "ca-certificates.crt" {
			t.Errorf("%s was read", path)
		}
	}
}

func TestAConfiguredCAIsUsedWhateverItsMode(t *testing.T) {
	path := testkit.Write(t, t.TempDir()+"/ca.pem", testkit.Case(t, "root.pem"))
	testkit.Check(t, os.Chmod(path, 0o666))

	found := load(t, trust.Path(path))

	testkit.Equal(t, "origin", found.Anchors[0].Origin, trust.Origin{Loader: "configured", Path: path})
	warns(t, found, "")
}

func TestSystemTakesTheFirstVariableThatExists(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, name := range []string{"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE", "SSL_CERT_DIR"} {
		testkit.Write(t, name, testkit.Issue(t, pki.CA(name), nil).PEM())
	}

	// Each variable names the file that is called after it.
	loader := trust.System(func(name string) string { return name })

	for _, want := range []string{"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_DIR, SSL_CERT_FILE"} {
		found := load(t, loader)
		testkit.Equal(t, "anchors", names(found.Anchors), want)
		testkit.Equal(t, "loader", found.Anchors[0].Origin.Loader, "system")
		testkit.Equal(t, "the first input, even when absent", found.Inputs[0], "REQUESTS_CA_BUNDLE")

		testkit.Check(t, os.RemoveAll(want))
	}
}

func TestUnionKeepsAllThatIsFound(t *testing.T) {
	pem := testkit.Case(t, "root.pem")
	loader := func(name string) trust.Loader {
		found := trust.Parse(trust.Origin{Loader: name, Path: "ca.pem"}, []byte(pem))
		found.Ignored = fromFile(pem).Anchors
		found.Inputs = []string{name}
		found.Warnings = []error{errors.New(name)}

		return trust.LoaderFunc(func(context.Context) (trust.Result, error) { return found, nil })
	}

	found := load(t, trust.Union(loader("a"), loader("b")))

	testkit.Equal(t, "anchors", names(found.Anchors), root)
	testkit.Equal(t, "origin", found.Anchors[0].Origin.Loader, "a")
	testkit.Equal(t, "ignored", len(found.Ignored), 2)
	testkit.Equal(t, "searched", fmt.Sprint(found.Searched), "[a: ca.pem b: ca.pem]")
	testkit.Equal(t, "inputs", fmt.Sprint(found.Inputs), "[a b]")
	testkit.Equal(t, "warnings", fmt.Sprint(found.Warnings), "[a b]")
}

func TestUnionFailsClosed(t *testing.T) {
	good := trust.Path(testkit.Repo(t, "testdata/cases/root.pem"))
	testkit.Equal(t, "anchors", names(load(t, trust.Union(good, good)).Anchors), root)

	found, err := trust.Union(good, trust.Path("/nonexistent/ca.pem")).Load(t.Context())

	testkit.Contains(t, fmt.Sprint(err), "cannot read the configured CA", "/nonexistent/ca.pem")
	if found.Pool() == nil || len(found.Anchors) > 0 {
		t.Error("a failed load must give an empty pool, not nil or a part")
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"der.crt", "glued.pem", "trusted-block.pem"} {
		f.Add([]byte(testkit.Case(f, "ca-files/"+name)))
	}

	f.Fuzz(func(t *testing.T, data []byte) {
		for _, anchor := range fromFile(string(data)).Anchors {
			again := fromFile(string(anchor.Certificate.Raw))
			testkit.Equal(t, "certificates in an anchor", len(again.Anchors), 1)
		}
	})
}
