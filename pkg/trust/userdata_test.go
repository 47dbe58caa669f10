package trust_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"net/url"
	"os"
	"strconv"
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

func b64(data string) string {
	return base64.StdEncoding.EncodeToString([]byte(data))
}

func gz(data string) string {
	var out bytes.Buffer
	writer, _ := gzip.NewWriterLevel(&out, gzip.BestSpeed)
	_, _ = writer.Write([]byte(data))
	writer.Close()

	return out.String()
}

// multipart wraps one part. Each level of nesting needs a boundary of its own.
func multipart(level int, headers, body string) string {
	const form = "Content-Type: multipart/mixed; boundary=\"b%[1]d.\"\nMIME-Version: 1.0\n\n" +
		"--b%[1]d.\n%s\n\n%s\n--b%[1]d.--\n"

	return fmt.Sprintf(form, level, headers, body)
}

const caFile = "/etc/pki/trust/anchors/a.pem"

func writeFile(path, encoding, content string) string {
	const form = "#cloud-config\nwrite_files:\n- path: %s\n  encoding: %s\n  content: %s\n"

	return fmt.Sprintf(form, path, encoding, content)
}

// carriers returns every way to put a CA into one part.
func carriers(pem string) map[string]string {
	quoted := strconv.Quote(pem)
	caCerts := "ca_certs: {trusted: [" + quoted + "]}"
	script := "#!/bin/sh\n" + writing(caFile, pem)

	return map[string]string{
		"bare":            pem,
		"ca_certs":        "#cloud-config\n" + caCerts,
		"jinja":           "## template: jinja\n#cloud-config\n" + caCerts,
		"document marker": "---\n#cloud-config\n" + caCerts,
		"alias and merge": "#cloud-config\nx: &x {trusted: [" + quoted + "]}\nca_certs: {<<: *x}",
		"archive":         "#cloud-config-archive\n- content: " + strconv.Quote(caCerts),
		"plain file":      writeFile(caFile, "text/plain", quoted),
		"base64 file":     writeFile(caFile, "base64", b64(pem)),
		"gzip file":       writeFile(caFile, "gzip", "!!binary "+b64(gz(pem))),
		"gz+base64 file":  writeFile(caFile, "gz+base64", b64(gz(pem))),
		"written script":  writeFile("/opt/setup", "b64", b64(script)),
		"base64 script":   "#!/bin/sh\nbase64 -d >" + caFile + " <<EOF\n" + b64(pem) + "\nEOF\n",

		"conditions": "## template: jinja\n#cloud-config\n{# c #}{%- if d %}\ne: {{ a }}\n{% endif %}\n" + caCerts,
		"appended file": writeFile(caFile, "b64", b64(pem[:99])) +
			"- {path: " + caFile + ", append: true, content: " + strconv.Quote(pem[99:]) + "}",
		"runcmd": "#cloud-config\nruncmd:\n" +
			"- [sh, -c, " + strconv.Quote(writing("ca.pem", pem)) + "]\n- trust anchor ca.pem",
		"here-document": "#!/bin/sh\ncat >/usr/local/share/ca-certificates/a.crt <<-EOF\n\t" +
			strings.ReplaceAll(pem, "\n", "\n\t") + "EOF\n",
		"ignition": `{"ignition":{"security":{"tls":{"certificateAuthorities":[` +
			`{"source":"data:,` + url.PathEscape(pem) + `"}]}}}}`,
		"ignition gzip": `{"ignition":{},"storage":{"files":[{"path":"/etc/ssl/certs/a","contents":` +
			`{"compression":"gzip","source":"data:;base64,` + b64(gz(pem)) + `"}}]}}`,
	}
}

func TestUserDataCases(t *testing.T) {
	mid := names(fromFile(testkit.Case(t, "mid.pem")).Anchors)
	special := map[string]outcome{
		"ca-certs-legacy.yaml":       {names: mid + ", " + root},
		"ignition-magnum-no-ca.json": {},
		"ignition-tls-bundle.json": {
			names:   root + ", " + other,
			warning: "https://pki.example.test/ca.pem is not fetched",
		},
	}

	cases, err := os.ReadDir(testkit.Repo(t, "testdata/cases/user-data"))
	testkit.Check(t, err)

	for _, sample := range cases {
		t.Run(sample.Name(), func(t *testing.T) {
			want, isSpecial := special[sample.Name()]
			if !isSpecial {
				want.names = root
			}
			path := testkit.Write(t, t.TempDir()+"/user-data", testkit.Case(t, "user-data/"+sample.Name()))

			found := load(t, trust.UserData{Files: []string{path + ".absent", path}})

			testkit.Equal(t, "anchors", names(found.Anchors), want.names)
			warns(t, found, want.warning)
		})
	}
}

func TestEachCarrier(t *testing.T) {
	for name, raw := range carriers(testkit.Case(t, "root.pem")) {
		for form, saved := range map[string]string{
			"":            raw,
			" with CRLF":  strings.ReplaceAll(raw, "\n", "\r\n"),
			" with a BOM": "\ufeff" + raw,
			" in UTF-16":  "\xff\xfe" + widen(raw) + "\x00",
		} {
			testkit.Equal(t, name+form, names(fromUserData(saved).Anchors), root)
		}
	}
}

func TestACASurvivesAnyNesting(t *testing.T) {
	const binary = "Content-Type: application/octet-stream\nContent-Transfer-Encoding: base64"

	all := carriers(testkit.Case(t, "root.pem"))
	carrier := rapid.SampledFrom([]string{"bare", "ca_certs", "gzip file", "here-document", "ignition", "archive"})
	wrappings := rapid.SliceOfN(rapid.SampledFrom([]string{"gzip", "base64", "text", "binary", "ignition"}), 0, 7)

	property.Check(t, func(t *rapid.T) {
		raw := all[carrier.Draw(t, "carrier")]
		for level, wrapping := range wrappings.Draw(t, "wrappings") {
			switch wrapping {
			case "gzip":
				raw = gz(raw)
			case "base64":
				raw = b64(raw)
			case "text":
				raw = multipart(level, "Content-Type: text/plain", raw)
			case "binary":
				raw = multipart(level, binary, b64(raw))
			case "ignition":
				raw = `{"ignition":{"config":{"merge":[{"source":"data:;base64,` + b64(raw) + `"}]}}}`
			}
		}

		if found := fromUserData(raw); names(found.Anchors) != root {
			t.Fatalf("found %q, with warnings %v", names(found.Anchors), found.Warnings)
		}
	})
}

func TestWorkloadCertificatesAreNotTrusted(t *testing.T) {
	ca := testkit.Issue(t, pki.CA("app"), nil)
	leaf := testkit.Issue(t, pki.Leaf("app"), ca)
	caBeside := func(part string) string { return multipart(0, "Content-Type: text/plain", ca.PEM()+"--b0.\n\n"+part) }

	for name, raw := range map[string]string{
		"a bare leaf":           leaf.PEM(),
		"a CA with its key":     ca.PEM() + ca.KeyPEM(),
		"key in another part":   caBeside("#!/bin/sh\necho '" + ca.KeyPEM() + "'"),
		"key in base64":         caBeside("#!/bin/sh\necho '" + b64(ca.KeyPEM()) + "'"),
		"key in a CA folder":    caBeside(writeFile(caFile, "b64", b64(ca.KeyPEM()))),
		"key in ca_certs":       caBeside(carriers(ca.KeyPEM())["ca_certs"]),
		"an unrelated script":   "#!/bin/sh\ncat >/etc/app/ca.pem <<E\n" + ca.PEM() + "E\n",
		"a file elsewhere":      writeFile("/etc/pki/trust/anchors/../a.pem", "b64", b64(ca.PEM())),
		"a look-alike folder":   writeFile("/etc/pki/trust/anchors-old/a.pem", "b64", b64(ca.PEM())),
		"an application's YAML": "app:\n  ca: |\n    " + strings.ReplaceAll(ca.PEM(), "\n", "\n    "),
	} {
		found := fromUserData(raw)
		testkit.Equal(t, name+": anchors", names(found.Anchors), "")
		testkit.Equal(t, name+": ignored", names(found.Ignored), "app")
	}
}

func TestWhatCountsBesidesARoot(t *testing.T) {
	ca := testkit.Issue(t, pki.CA("ca"), nil)
	intermediate := testkit.Issue(t, pki.CA("cloud"), ca)
	leaf := testkit.Issue(t, pki.Leaf("cloud"), ca)
	loader := trust.UserData{Dirs: []string{"/opt/certs/"}}

	for name, raw := range map[string]string{
		"a bare intermediate, twice":  intermediate.PEM() + intermediate.PEM(),
		"a bare self-signed leaf":     testkit.Issue(t, pki.Leaf("cloud"), nil).PEM(),
		"a CA beside another's key":   intermediate.PEM() + leaf.KeyPEM(),
		"a declared leaf and its key": carriers(leaf.PEM() + leaf.KeyPEM())["ca_certs"],
		"a file in a folder of ours":  writeFile("/opt/certs/a.pem", "b64", b64(leaf.PEM())),
		"a script that names it":      "#!/bin/sh\n" + writing("/opt/certs/a.pem", intermediate.PEM()),
	} {
		found := loader.Parse("here", []byte(raw))
		testkit.Equal(t, name+": anchors", names(found.Anchors), "cloud")
		testkit.Equal(t, name+": ignored", names(found.Ignored), "")
		testkit.Equal(t, name+": searched", fmt.Sprint(found.Searched), "[user_data: here]")
	}
}

func TestADeclaredCAGetsOneWarningForItsFault(t *testing.T) {
	const damaged = "-----BEGIN CERTIFICATE-----\n!\n-----END CERTIFICATE-----"

	for entry, want := range map[string]string{
		" ":     "[]",
		"x":     "[user-data.txt: an entry that is declared as a CA holds no certificate]",
		damaged: "[user-data.txt: PEM block 1 (line 1) is skipped: it is not valid base64]",

		b64(testkit.Case(t, "root.pem")): "[]",
	} {
		found := fromUserData("#cloud-config\nca_certs: {trusted: " + strconv.Quote(entry) + "}")
		testkit.Equal(t, "warnings", fmt.Sprint(found.Warnings), want)
	}
}

func TestUserDataLimits(t *testing.T) {
	deep := testkit.Case(t, "root.pem")
	for level := range 16 {
		deep = multipart(level, "Content-Type: text/plain", deep)
	}
	testkit.Equal(t, "at the limit", names(fromUserData(deep).Anchors), root)

	aliases := "#cloud-config\n" +
		"a: &a " + strings.Repeat("x", 1000) + "\n" +
		"b: &b [" + strings.Repeat("*a,", 1000) + "]\n" +
		"runcmd: [" + strings.Repeat("*b,", 1000) + "]"

	for raw, want := range map[string]string{
		multipart(16, "Content-Type: text/plain", deep):           "limit of 16",
		gz(strings.Repeat("\x00", 17<<20)):                        "limit of 16 MiB",
		aliases:                                                   "limit of 16 MiB",
		"#cloud-config\nca_certs: &a {<<: *a}":                    "limit of 16",
		"#cloud-config\nx: [" + strings.Repeat("0,", 1<<20) + "]": "limit of 200000",
		"#cloud-config\nca_certs:\n\ttrusted: []":                 "at line 3; it is indented with tabs",
		"// note\n{\"ignition\": {}}":                             "JSON has no comments",
		gz("#cloud-config")[:15]:                                  "damaged",
		"#cloud-config\npassword: *hunter2":                       "cannot read a cloud-config",
		"#cloud-config\nca_certs: {trusted: [hunter2]}":           "holds no certificate",
	} {
		found := fromUserData(raw)
		warns(t, found, want)
		testkit.Lacks(t, fmt.Sprint(found.Warnings), "hunter2")
	}
}

func TestUserDataNamesEveryPlace(t *testing.T) {
	pem := testkit.Case(t, "root.pem")
	t.Chdir(t.TempDir())
	testkit.Write(t, "a", pem)
	testkit.Write(t, "b", pem)
	testkit.Check(t, os.Chmod(testkit.Write(t, "open", pem), 0o666))

	found := load(t, trust.UserData{Files: []string{"open", "a", "b"}, ConfigDrives: []string{"absent"}})

	testkit.Equal(t, "anchors", names(found.Anchors), root)
	testkit.Equal(t, "origin", found.Anchors[0].Origin.Path, "a")
	testkit.Equal(t, "inputs", fmt.Sprint(found.Inputs), "[open a b absent]")
	testkit.Equal(t, "searched", len(found.Searched), 4)
	warns(t, found, "user_data in open is skipped: it is world-writable")
}

func TestUserDataOnAConfigDrive(t *testing.T) {
	tree := t.TempDir()
	testkit.Write(t, tree+"/openstack/latest/user_data", testkit.Case(t, "user-data/heat-nonascii.mime"))
	drive := testkit.ISODrive(t, tree, "-J", "-r")

	found := load(t, trust.UserData{ConfigDrives: []string{drive}})

	testkit.Equal(t, "anchors", names(found.Anchors), root)
	testkit.Equal(t, "origin", found.Anchors[0].Origin, trust.Origin{Loader: "user_data", Path: drive})
}

func FuzzUserData(f *testing.F) {
	for _, raw := range carriers(testkit.Case(f, "root.pem")) {
		f.Add(multipart(0, "Content-Type: text/plain", raw))
	}

	f.Fuzz(func(t *testing.T, raw string) {
		testkit.Equal(t, "a second reading", names(fromUserData(raw).Anchors), names(fromUserData(raw).Anchors))
	})
}
