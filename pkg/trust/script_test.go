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

// writing returns the lines of a script that write text to file.
func writing(file, text string) string { return "cat >" + file + " <<EOF\n" + text + "EOF\n" }

// waysToInstall holds scripts that install A.
func waysToInstall() []string {
	return []string{
		"cat >DIR/a.crt <<EOF\n<A>EOF",
		"cat <<'EOF' | sudo tee DIR/a.crt >/dev/null\n<A>EOF",
		"cat <<A >DIR/a.crt; cat <<B >/etc/b\n<A>A\n<B>B",
		"cat >> '/etc/ssl/certs/ca-certificates.crt' << \\E\n<A>E",
		"base64 -d >DIR/a.crt <<EOF\n<A64>\nEOF",
		"dest=DIR/a.crt\ncat >>\"$dest\" <<END\n<A>END",
		"export D=\"DIR\"\nF=${D}/$name.crt\ntee -a $F <<-EOF\n<A>\tEOF",
		"mkdir -p DIR && cat <<EOF >DIR/a.crt # the cloud's\n<A>EOF",
		"cat >a.crt <<EOF\n<A>EOF\nsudo trust anchor --store ./a.crt",
		"t=/tmp/a\ncat >$t <<EOF\n<B>EOF\ncat >$t <<EOF\n<A>EOF\n/usr/bin/trust anchor \"$t\"",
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

func TestNoCertificateOfAScriptIsTrustedOnAGuess(t *testing.T) {
	fill := inScripts(t)

	for _, script := range []string{
		"#!/usr/bin/python3\na = '''<A>'''\nrun('update-ca-trust')",
		"#!/bin/sh\necho '<A>' >a.crt\nupdate-ca-trust",
		"#!/bin/sh\nadd() { echo \"$1\" >DIR/a.crt; }\nadd '<A>'",
		"#!/bin/sh\ncat >$(anchors)/a.crt <<EOF\n<A>EOF\nupdate-ca-trust",
		"#!/bin/sh\nd=DIR\nd=/etc/app\ncat >$d/a.crt <<EOF\n<A>EOF",
		"#!/bin/sh\ncat >DIR/../a.crt <<EOF\n<A>EOF",
		"#!/bin/sh\n# cat >DIR/a.crt <<EOF\n<A>EOF",
		"#!/bin/sh\ncat >a.crt <<EOF\n<A>EOF\ntrust anchor --remove a.crt",
		"#!/bin/sh\na='<A>'\n" + strings.Repeat("a=$a$a\n", 100) + "echo \"$a\" >DIR/a.crt",
	} {
		found := fromUserData(fill.Replace(script))
		testkit.Equal(t, script, names(found.Anchors)+"but not "+names(found.Ignored), "but not A")
	}
}

func FuzzScript(f *testing.F) {
	pem := testkit.Case(f, "root.pem")
	for _, script := range append(waysToInstall(), waysToContain()...) {
		f.Add(script)
	}

	// Whatever comes after it, a CA that is plainly installed stays trusted.
	f.Fuzz(func(t *testing.T, script string) {
		found := fromUserData("#!/bin/sh\n" + writing(caFile, pem) + script)
		testkit.Contains(t, names(found.Anchors), root)
	})
}
