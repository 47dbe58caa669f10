package userdata_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/guest/userdata"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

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

// wide returns ASCII text as UTF-16LE, without a mark.
func wide(text string) string {
	return strings.Join(strings.Split(text, ""), "\x00") + "\x00"
}

// multipart joins parts, each of which has its own headers.
func multipart(parts ...string) string {
	return "Content-Type: multipart/mixed; boundary=b\n\n--b\n" + strings.Join(parts, "\n--b\n") + "\n--b--\n"
}

// describe parses raw, and returns all that it holds in one line.
func describe(t *testing.T, raw string) string {
	t.Helper()

	content, err := userdata.Parse([]byte(raw))
	testkit.Check(t, err)

	var items []string
	add := func(kind string, pieces ...[]byte) {
		for _, piece := range pieces {
			items = append(items, kind+"="+string(piece))
		}
	}

	add("trusted", content.Trusted...)
	for _, file := range content.Files {
		add(file.Path, content.File(file.Path))
	}
	add("script", content.Scripts...)
	add("bare", content.Bare...)
	add("other", content.Other...)
	if content.InitData != nil {
		add("init", content.InitData)
	}
	for _, warning := range content.Warnings {
		add("warning", []byte(warning.Error()))
	}

	return strings.Join(items, "|")
}

func TestAPartIsKnownByItsContents(t *testing.T) {
	const config = "#cloud-config\nca_certs: {trusted: [A]}"
	const noMark = "warning=a part is skipped: it looks like UTF-16 without a byte-order mark; save the file as UTF-8"

	for raw, want := range map[string]string{
		" \n":                  "",
		"\n#!/bin/sh":          "script=#!/bin/sh",
		"#cloud-boothook":      "script=#cloud-boothook",
		"#include\nhttp://a/b": "warning=an #include part is not fetched",
		"a few words":          "other=a few words",
		`{"app": 1}`:           `other={"app": 1}`,
		"\x30\x82\xff\xfe":     "bare=\x30\x82\xff\xfe",
		"a:\n-----BEGIN X":     "bare=a:\n-----BEGIN X",
		"a:\n -----BEGIN X":    "other=a:\n -----BEGIN X",

		"```": "other=```|warning=a part starts with a Markdown code fence, so cloud-init ignores it too",

		strings.ToUpper(config[:13]) + config[13:]: "trusted=A",
		"## template: jinja\n\n" + config:          "trusted=A",
		"# a comment\n---\n" + config:              "trusted=A",
		"a: b\n" + config:                          "other=a: b\n" + config,
		config + " # caf\xe9":                      "trusted=A",
		"\xff\xfe" + wide(config):                  "trusted=A",
		wide(config):                               noMark,

		b64(gz(config)):                        "trusted=A",
		gz(config[:9]) + gz(config[9:]) + "\n": "trusted=A",
		gz(config)[:15]:                        "warning=a gzip part is damaged: unexpected EOF",
		b64("#!sixteen bytes!"):                "script=#!sixteen bytes!",
		b64("#!fifteen bytes"):                 "other=" + b64("#!fifteen bytes"),
	} {
		testkit.Equal(t, fmt.Sprintf("%q", raw), describe(t, raw), want)
	}
}

func TestCloudConfig(t *testing.T) {
	for config, want := range map[string]string{
		"": "",

		"ca-certs: {trusted: A}\nca_certs: {trusted: [B, C]}":        "trusted=B|trusted=C|trusted=A",
		"ca_certs: {trusted: A}\nca_certs: {trusted: B}":             "trusted=B",
		"x: &x {trusted: A}\nca_certs: {trusted: B, <<: *x}":         "trusted=B",
		"x: &x {trusted: A}\nca_certs: {<<: [{}, *x, {trusted: B}]}": "trusted=A",

		"runcmd: [[a, b], c d]\nbootcmd: [e]": "script=e \na b \nc d \n",

		"write_files: [{path: a/../b, content: A}, {path: /b, content: B}]":          "/b=B",
		"write_files: [{path: /a, content: A}, {path: /a, content: B, append: Yes}]": "/a=AB",
		"write_files: [{path: /a, content: null}]":                                   "/a=",
		"write_files: [{path: /a, content: !!binary QQ==}]":                          "/a=A",

		"write_files: [{path: /a, encoding: GZ+B64, content: " + b64(gz("A")) + "}]": "/a=A",

		"write_files: [{path: /a, encoding: b64, content: '!'}]": `warning=write_files: "/a" is not valid base64`,

		"write_files: [{path: /a, source: {}}]": `/a=|warning=write_files: the source of "/a" is not fetched`,

		"a:\n\tb: c":    "warning=cannot read a cloud-config's YAML at line 3; it is indented with tabs",
		"a: *b #\u00a0": "warning=cannot read a cloud-config's YAML; it holds a no-break space",
	} {
		testkit.Equal(t, config, describe(t, "#cloud-config\n"+config), want)
	}
}

func TestAnArchiveIsAListOfParts(t *testing.T) {
	const archive = "#cloud-config-archive\n- 'ca_certs: {trusted: A}'\n- {type: text/x-shellscript, content: ls}"

	testkit.Equal(t, "content", describe(t, archive), "trusted=A|script=ls")
}

func TestMIME(t *testing.T) {
	const initData = "Content-Disposition: attachment; filename=\"cfn-init-data\"\n"
	unclosed := strings.TrimSuffix(multipart("\n#!a"), "\n--b--\n")

	for raw, want := range map[string]string{
		"From nobody\nMIME-Version: 1.0\nContent-Type: text/cloud-boothook\n\nls": "script=ls",

		multipart(initData+"\n{}", "Content-Type: text/plain\n\n#!a"):        "script=#!a|init={}",
		multipart(initData + "Content-Transfer-Encoding: BASE64\n\ne30="):    "init={}",
		multipart("Content-Transfer-Encoding: quoted-printable\n\n#!=\n=41"): "script=#!A",
		multipart("Content-Type: text/cloud-config\n\nruncmd: [a]"):          "script=a \n",

		multipart("Content-Transfer-Encoding: base64\n\n!"): "warning=a MIME part does not match its transfer encoding",

		unclosed: "script=#!a|warning=a MIME multipart is cut short or damaged",

		"Content-Type: text/plain\n#!no blank line": "script=#!no blank line",

		strings.ReplaceAll(multipart("\n#!a"), "\n", "\r"): "script=#!a",

		multipart("no colon", "Content-Type: text/plain\n\n#!a"): "script=#!a|other=no colon",

		"Subject: a\n b\nContent-Type: multipart/mixed;\n boundary===b=\n\n--==b= \n\n#!a\n--==b=--": "script=#!a",
	} {
		testkit.Equal(t, raw, describe(t, raw), want)
	}
}

func TestIgnition(t *testing.T) {
	authority := func(resource string) string {
		return `{"ignition": {"security": {"tls": {"certificateAuthorities": [` + resource + `]}}}}`
	}
	files := func(second string) string {
		const first = `{"path": "/a", "contents": {"source": "data:,A"}}`

		return `{"ignition": {}, "storage": {"files": [` + first + ", " + second + `]}}`
	}

	for raw, want := range map[string]string{
		authority(`{"source": "data:,a%20b"}`):      "trusted=a b",
		authority(`{"source": "data:,100%"}`):       "trusted=100%",
		authority(`{"source": "data:;base64,!"}`):   "warning=an Ignition data URL is not valid base64",
		authority(`{"source": "https://h/ca?k=v"}`): "warning=the Ignition source https://h/ca?*** is not fetched",

		authority(`{"compression": "gzip", "source": "data:;base64,` + b64(gz("A")) + `"}`): "trusted=A",

		files(`{"path": "/a", "contents": {"source": "data:,B"}}`):                 "/a=B",
		files(`{"path": "/a", "contents": {"source": "data:,B"}, "append": true}`): "/a=AB",
		files(`{"path": "/a", "append": [{"source": "data:,B"}]}`):                 "/a=AB",

		files(`{"path": "/b/cfn-init-data", "contents": {"source": "data:,B"}}`): "/a=A|/b/cfn-init-data=B|init=B",

		`{"ignition": {"config": {"append": [{"source": "data:,#!a"}]}}}`: "script=#!a",
		`{"ignition": {"config": {"merge": [{"source": "data:,#!a"}]}}}`:  "script=#!a",
		`{"ignition": {"config": {"replace": {"source": "data:,#!a"}}}}`:  "script=#!a",
	} {
		testkit.Equal(t, raw, describe(t, raw), want)
	}
}

func TestNestingIsLimited(t *testing.T) {
	for name, wrap := range map[string]func(string) string{
		"gzip":       gz,
		"base64":     b64,
		"a message":  func(raw string) string { return "Content-Type: text/plain\n\n" + raw },
		"an archive": func(raw string) string { return "#cloud-config-archive\n- !!binary " + b64(raw) },
		"Ignition": func(raw string) string {
			return `{"ignition": {"config": {"replace": {"source": "data:;base64,` + b64(raw) + `"}}}}`
		},
	} {
		raw := "#!/bin/sh -o errexit"
		for range userdata.MaxDepth {
			raw = wrap(raw)
		}
		testkit.Equal(t, name+" at the limit", describe(t, raw), "script=#!/bin/sh -o errexit")

		_, err := userdata.Parse([]byte(wrap(raw)))
		testkit.Problem(t, err, problem.TooLarge, "limit of 16")
	}
}

func TestSizeIsLimited(t *testing.T) {
	largest := "#!" + strings.Repeat("x", userdata.MaxSize-2)

	for _, raw := range []string{largest, gz(largest)} {
		_, err := userdata.Parse([]byte(raw))
		testkit.Check(t, err)
	}

	for _, raw := range []string{largest + "x", gz(largest) + gz("x")} {
		_, err := userdata.Parse([]byte(raw))
		testkit.Problem(t, err, problem.TooLarge, "limit of 16 MiB")
	}
}

func TestWarningsAreLimited(t *testing.T) {
	got := describe(t, "#cloud-config-archive\n"+strings.Repeat("- '#include'\n", 30))

	testkit.Equal(t, "warnings", strings.Count(got, "warning="), 20)
}
