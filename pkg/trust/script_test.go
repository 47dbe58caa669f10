package trust_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/selftest/pki"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

// inScripts fills in a script. <A> and <B> are two CAs, <A64> and <B64> the same in base64, and DIR a CA folder.
func inScripts(t *testing.T) *strings.Replacer {
	a := testkit.Issue(t, pki.CA("A"), nil).PEM()
	b := testkit.Issue(t, pki.CA("B"), nil).PEM()

	return strings.NewReplacer(
		"<A>", a, "<B>", b, "<A64>", b64(a), "<B64>", b64(b), "DIR", "/usr/local/share/ca-certificates")
}

// waysToInstall holds scripts that install A.
func waysToInstall() []string {
	return []string{
		"cat >DIR/a.crt <<EOF\n<A>EOF",
		"cat <<'EOF' | sudo tee DIR/a.crt >/dev/null\n<A>EOF",
		"cat <<A >DIR/a.crt; cat <<B >/etc/b\n<A>A\n<B>B",
		"echo <A64> |\n  base64 -d > DIR/a.crt",
		"base64 -d <<<<A64> >>/etc/ssl/certs/ca-certificates.crt",
		"printf '%s' \"<A>\" >\"DIR/a b.crt\" 2>&1",
		"D=DIR\nCA='<A>'\necho \"$CA\" >${D}/a.crt",
		"CA=$(cat <<EOF\n<A>EOF\n)\ncat >\"${D:-DIR}/$(hostname).crt\" <<EOF\n$CA\nEOF",
		"read -r -d '' CA <<EOF\n<A>EOF\necho \"$CA\" >DIR/a.crt",
		"cd DIR && echo '<A>' >a.crt\ncd /",
		"echo '<A>' >a.crt\ninstall -m 644 a.crt DIR",
		"echo '<A>' >/tmp/a.crt\ncp -t DIR /tmp/*.crt",
		"echo '<A>' >/tmp/ca/a\ncp -r /tmp/ca/. DIR/",
		"echo '<B>' >/tmp/a\necho '<A>' >/tmp/a\nmv /tmp/a /opt/\nln -s /opt/a DIR/a.crt",
		"t=`mktemp`\nu=$(mktemp)\necho '<A>' >$t\necho '<B>' >$u\ntrust anchor --store $t",
		"echo '<A>' | openssl x509 -out DIR/a.crt",
		"echo '<A>' >/usr/share/ca-certificates/a.crt",
		"if [ -d DIR ]; then d=DIR; else d=/opt; fi\necho '<A>' >$d/a.crt",
		"sudo -E bash -c 'echo \"<A>\" >DIR/a.crt'",
		"cat >/opt/setup <<'END'\n#!/bin/sh\necho '<A>' >DIR/a.crt\nEND",

		// In these, what is installed cannot be followed all the way.
		"add() { echo \"$1\" >DIR/a.crt; }\nadd '<A>'",
		"{ echo '<A>'; } >DIR/a.crt",
		"(cat <<EOF\n<A>EOF\n) | tee DIR/a.crt",
		"echo '<A>' >/tmp/a.crt\nfor f in /tmp/*.crt; do cp \"$f\" DIR; done",
		"echo '<A>' >/tmp/a.crt\nfind /tmp -name '*.crt' -exec cp {} DIR \\;",
		"all=('<A>')\nfor ca in \"${all[@]}\"; do echo \"$ca\" >>DIR/a.crt; done",
		"echo '<A>' >$(anchors)/a.crt",
		"python3 <<EOF\nopen('DIR/a.crt', 'w').write('''<A>''')\nEOF",
	}
}

// waysToContain holds scripts that hold B for some other use.
func waysToContain() []string {
	return []string{
		"cat >/etc/app/ca.pem <<EOF\n<B>EOF\nchmod 644 /etc/app/ca.pem",
		"echo <B64> | base64 -d >/etc/app/$name.pem",
		"UNUSED='<B>'",
		"# it's not in use: <B64>",
		": <<'OLD'\n<B>OLD",
		"cat >~/pod.yaml <<EOF\nmount: /etc/ssl/certs\nca: <B64>\nEOF",
		"echo '<B>' >/etc/app/ca.pem\ncat /etc/ssl/certs/ca-certificates.crt /etc/app/ca.pem >/etc/app/all.pem",
		"echo '<B>' >/etc/app/ca.pem\ncurl --cacert /etc/app/ca.pem https://pki.test/ca >DIR/fetched.crt",
	}
}

func TestAScriptGivesOnlyTheCAThatItInstalls(t *testing.T) {
	fill := inScripts(t)

	for _, installs := range waysToInstall() {
		for _, contains := range waysToContain() {
			for _, commands := range []string{installs + "\n" + contains, contains + "\n" + installs} {
				body := fill.Replace(commands) + "\nupdate-ca-certificates\n"

				for _, raw := range []string{
					"#!/usr/bin/env bash\n" + body,
					"#cloud-config\nruncmd: [" + strconv.Quote(body) + "]",
					"#cloud-config\nbootcmd: [[sh, -c, " + strconv.Quote(body) + "]]",
				} {
					found := fromUserData(raw)
					got := names(found.Anchors) + " but not " + names(found.Ignored)
					testkit.Equal(t, raw[:17]+"\n"+commands, got, "A but not B")
				}
			}
		}
	}
}

func TestAScriptThatCannotBeToldGivesAllThatItMayInstall(t *testing.T) {
	fill := inScripts(t)

	for script, want := range map[string]string{
		"#!/usr/bin/python3\na = '''<A>'''\nb = '''<B>'''\nrun('update-ca-trust')":          "A, B",
		"#!/bin/sh\nif x; then c='<A>'; else c='<B>'; fi\necho \"$c\" >DIR/a.crt":           "A, B",
		"#!/bin/sh\nif x; then echo '<A>' >/t; else echo '<B>' >/t; fi\ncp /t DIR":          "A, B",
		"#!/bin/sh\necho '<A>' >a.crt\necho '<B>' >/b.crt\nupdate-ca-trust":                 "A",
		"#!/bin/sh\necho '<A>' >DIR/a.crt\necho '<B>' >b.crt":                               "A",
		"#!/bin/sh\necho '<A>' >/etc/app/a.crt\nupdate-ca-trust":                            "",
		"#!/bin/sh\necho '<A>' >DIR/a.crt\n" + strings.Repeat("$(", 1000):                   "A",
		"#!/bin/sh\na='<A>'\n" + strings.Repeat("a=$a$a\n", 100) + "echo \"$a\" >DIR/a.crt": "A",
	} {
		testkit.Equal(t, script[:min(len(script), 80)], names(fromUserData(fill.Replace(script)).Anchors), want)
	}
}

func FuzzScript(f *testing.F) {
	pem := testkit.Case(f, "root.pem")
	for _, script := range append(waysToInstall(), waysToContain()...) {
		f.Add(script)
	}

	// Whatever comes after it, a CA that is plainly installed stays trusted.
	f.Fuzz(func(t *testing.T, script string) {
		found := fromUserData("#!/bin/sh\necho '" + pem + "' >" + caFile + "\n" + script)
		testkit.Contains(t, names(found.Anchors), root)
	})
}
