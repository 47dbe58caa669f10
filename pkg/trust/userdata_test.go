package trust_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/internal/testkit/property"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

func fromUserData(raw string) trust.Result {
	return trust.UserData{}.Parse("user-data.txt", []byte(raw))
}

func b64(data string) string { return base64.StdEncoding.EncodeToString([]byte(data)) }

func gz(data string) string {
	var out bytes.Buffer
	w, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = w.Write([]byte(data))
	w.Close()
	return out.String()
}

func multipart(level int, headers, body string) string {
	return fmt.Sprintf("Content-Type: multipart/mixed; boundary=\"b%d.\"\nMIME-Version: 1.0\n\n--b%[1]d.\n%s\n\n%s\n--b%[1]d.--\n", level, headers, body)
}

func writeFile(encoding, content string) string {
	return "#cloud-config\nwrite_files:\n- path: /etc/pki/trust/anchors/a.pem\n  encoding: " + encoding + "\n  content: " + content + "\n"
}

// carriers returns every way to put a CA into one part.
func carriers(pem string) map[string]string {
	quoted := fmt.Sprintf("%q", pem)
	return map[string]string{
		"bare":            pem,
		"ca_certs":        "#cloud-config\nca_certs: {trusted: [" + quoted + "]}",
		"jinja":           "## template: jinja\n#cloud-config\nca_certs: {trusted: [" + quoted + "]}",
		"document marker": "---\n#cloud-config\nca_certs: {trusted: [" + quoted + "]}",
		"alias and merge": "#cloud-config\nx: &x {trusted: [" + quoted + "]}\nca_certs: {<<: *x}",
		"archive":         "#cloud-config-archive\n- content: " + fmt.Sprintf("%q", "ca_certs: {trusted: ["+quoted+"]}"),
		"plain file":      writeFile("text/plain", quoted),
		"base64 file":     writeFile("base64", b64(pem)),
		"gzip file":       writeFile("gzip", "!!binary "+b64(gz(pem))),
		"gz+base64 file":  writeFile("gz+base64", b64(gz(pem))),
		"appended file":   writeFile("b64", b64(pem[:99])) + "- {path: /etc/pki/trust/anchors/a.pem, append: true, content: " + fmt.Sprintf("%q}", pem[99:]),
		"runcmd":          "#cloud-config\nruncmd:\n- [sh, -c, " + fmt.Sprintf("%q", "echo '"+pem+"' >ca.pem") + "]\n- trust anchor ca.pem",
		"here-document":   "#!/bin/sh\ncat >/usr/local/share/ca-certificates/a.crt <<-EOF\n\t" + strings.ReplaceAll(pem, "\n", "\n\t") + "EOF\n",
		"base64 script":   "#!/bin/sh\nbase64 -d >a.crt <<EOF\n" + b64(pem) + "\nEOF\nupdate-ca-certificates\n",
		"ignition":        `{"ignition":{"security":{"tls":{"certificateAuthorities":[{"source":"data:,` + url.PathEscape(pem) + `"}]}}}}`,
		"ignition gzip":   `{"ignition":{},"storage":{"files":[{"path":"/etc/ssl/certs/a","contents":{"compression":"gzip","source":"data:;base64,` + b64(gz(pem)) + `"}}]}}`,
	}
}

func TestUserDataCases(t *testing.T) {
	type result struct{ names, warning string }
	mid := names(trust.Parse(trust.Origin{}, []byte(testkit.Case(t, "mid.pem"))).Anchors)
	special := map[string]result{
		"ca-certs-legacy.yaml":       {mid + ", " + root, ""},
		"ignition-tls-bundle.json":   {root + ", " + other, "https://pki.example.test/ca.pem is not fetched"},
		"ignition-magnum-no-ca.json": {"", ""},
	}
	cases, err := os.ReadDir(testkit.Repo(t, "testdata/cases/user-data"))
	testkit.Check(t, err)
	for _, c := range cases {
		t.Run(c.Name(), func(t *testing.T) {
			want, ok := special[c.Name()]
			if !ok {
				want.names = root
			}
			path := testkit.Write(t, t.TempDir()+"/user-data", testkit.Case(t, "user-data/"+c.Name()))
			r := load(t, trust.UserData{Files: []string{path + ".absent", path}})
			testkit.Equal(t, "anchors", names(r.Anchors), want.names)
			warns(t, r, want.warning)
		})
	}
}

func TestEachCarrier(t *testing.T) {
	for name, raw := range carriers(testkit.Case(t, "root.pem")) {
		for form, raw := range map[string]string{"": raw, " with CRLF": strings.ReplaceAll(raw, "\n", "\r\n"), " with a BOM": "\ufeff" + raw} {
			testkit.Equal(t, name+form, names(fromUserData(raw).Anchors), root)
		}
	}
}

func TestACASurvivesAnyNesting(t *testing.T) {
	all := carriers(testkit.Case(t, "root.pem"))
	property.Check(t, func(t *rapid.T) {
		raw := all[rapid.SampledFrom([]string{"bare", "ca_certs", "gzip file", "here-document", "ignition", "archive"}).Draw(t, "carrier")]
		for level, wrapping := range rapid.SliceOfN(rapid.IntRange(0, 4), 0, 7).Draw(t, "wrappings") {
			raw = []string{
				gz(raw), b64(raw), multipart(level, "Content-Type: text/plain", raw),
				multipart(level, "Content-Type: application/octet-stream\nContent-Transfer-Encoding: base64", b64(raw)),
				`{"ignition":{"config":{"merge":[{"source":"data:;base64,` + b64(raw) + `"}]}}}`,
			}[wrapping]
		}
		if r := fromUserData(raw); names(r.Anchors) != root {
			t.Fatalf("found %q, with warnings %v", names(r.Anchors), r.Warnings)
		}
	})
}

func TestWorkloadCertificatesAreNotTrusted(t *testing.T) {
	ca := testkit.Issue(t, pki.CA("app"), nil)
	leaf := testkit.Issue(t, pki.Leaf("app"), ca)
	for name, raw := range map[string]string{
		"a bare leaf":           leaf.PEM(),
		"a CA with its key":     ca.PEM() + ca.KeyPEM(),
		"key in another part":   multipart(0, "Content-Type: text/plain", ca.PEM()+"--b0.\n\n#!/bin/sh\necho '"+ca.KeyPEM()+"'"),
		"an unrelated script":   "#!/bin/sh\ncat >/etc/app/ca.pem <<E\n" + ca.PEM() + "E\n",
		"a file elsewhere":      strings.Replace(writeFile("b64", b64(ca.PEM())), "anchors/", "anchors/../", 1),
		"a look-alike folder":   strings.Replace(writeFile("b64", b64(ca.PEM())), "anchors/", "anchors-old/", 1),
		"an application's YAML": "app:\n  ca: |\n    " + strings.ReplaceAll(ca.PEM(), "\n", "\n    "),
	} {
		r := fromUserData(raw)
		testkit.Equal(t, name+": anchors", names(r.Anchors), "")
		testkit.Equal(t, name+": ignored", names(r.Ignored), "app")
	}
}

func TestUserDataLimits(t *testing.T) {
	deep := testkit.Case(t, "root.pem")
	for level := range 16 {
		deep = multipart(level, "Content-Type: text/plain", deep)
	}
	testkit.Equal(t, "at the limit", names(fromUserData(deep).Anchors), root)
	aliases := "#cloud-config\na: &a " + strings.Repeat("x", 1000) + "\nb: &b [" + strings.Repeat("*a,", 1000) + "]\nruncmd: [" + strings.Repeat("*b,", 1000) + "]"
	for raw, want := range map[string]string{
		multipart(16, "Content-Type: text/plain", deep):           "limit of 16",
		gz(strings.Repeat("\x00", 17<<20)):                        "limit of 16 MiB",
		aliases:                                                   "limit of 16 MiB",
		"#cloud-config\nca_certs: &a {<<: *a}":                    "limit of 16",
		"#cloud-config\nx: [" + strings.Repeat("0,", 1<<20) + "]": "limit of 200000",
		"#cloud-config\nca_certs:\n\ttrusted: []":                 "at line 3; it is indented with tabs",
		"// note\n{\"ignition\": {}}":                             "JSON has no comments",
		gz("#cloud-config")[:15]:                                  "damaged",
		"#cloud-config\npassword: *hunter2":                       "not valid YAML",
		"#cloud-config\nca_certs: {trusted: [hunter2]}":           "holds no certificate",
	} {
		r := fromUserData(raw)
		warns(t, r, want)
		testkit.Lacks(t, fmt.Sprint(r.Warnings), "hunter2")
	}
}

func TestUserDataOnAConfigDrive(t *testing.T) {
	tree := t.TempDir()
	testkit.Write(t, tree+"/openstack/latest/user_data", testkit.Case(t, "user-data/heat-nonascii.mime"))
	drive := testkit.ISODrive(t, tree, "-J", "-r")
	r := load(t, trust.UserData{ConfigDrives: []string{drive}})
	testkit.Equal(t, "anchors", names(r.Anchors), root)
	testkit.Equal(t, "origin", r.Anchors[0].Origin, trust.Origin{Loader: "user_data", Path: drive})
}

func FuzzUserData(f *testing.F) {
	for _, raw := range carriers(testkit.Case(f, "root.pem")) {
		f.Add(multipart(0, "Content-Type: text/plain", raw))
	}
	f.Fuzz(func(t *testing.T, raw string) {
		testkit.Equal(t, "a second reading", names(fromUserData(raw).Anchors), names(fromUserData(raw).Anchors))
	})
}
