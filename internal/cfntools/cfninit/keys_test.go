package cfninit

import (
	"archive/tar"
	"context"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestTheErrorOfARunNamesItsFirstFailure(t *testing.T) {
	const failing = `"sources": {"@/a": "https://down.test/a.tar", "@/b": "https://files.test/b.tar"}`
	r := newRig(t)

	_, err := r.try(`{` + failing + `, "files": {"@/after": {"content": "x"}}}`)
	testkit.Contains(t, fmt.Sprint(err), "2 steps failed, and the first was: the source of", "connection refused")
	testkit.Equal(t, "a later file", r.read("after"), "x")

	failure := r.failure(`{` + failing + `, "commands": {"a": {"command": "exit 3"}}}`)
	testkit.Contains(t, failure, "failed with status 3; before that, 2 steps failed")
}

func TestAFilesContextIsFilledIn(t *testing.T) {
	r := newRig(t)
	r.served["/far"] = "{{#hosts}}\r\nhost {{.}}\r\n{{/hosts}}\r\n"

	failure := r.failure(`{"files": {
		"@/out/near":    {"content": "{{web.port}} {{pw}}", "context": {"web": {"port": 80}, "pw": "a&hush"}},
		"@/out/encoded": {"content": "e3thfX0=", "encoding": "base64", "context": {"a": "b"}},
		"@/out/far":     {"source": "https://files.test/far", "content": null, "context": {"hosts": ["a", "b"]}},
		"@/out/plain":   {"content": "{{kept}}"}},
		"commands": {"a": {"command": "echo 'wrong password a&hush'; exit 1"}}}`)

	testkit.Equal(t, "files", r.tree("out"),
		lines("encoded 644 b", "far 644 host a\r\nhost b", "near 644 80 a&hush", "plain 644 {{kept}}"))
	testkit.Lacks(t, failure, "hush")
}

func TestFilesAreWrittenInTheOrderOfTheirNames(t *testing.T) {
	r := newRig(t)

	r.apply(`{"files": {"@/out/link/f": {"content": "x"}, "@/out/link": {"content": "real", "mode": "120755"}}}`)

	testkit.Equal(t, "files", r.tree("out"), lines("link -> real", "real 755", "real/f 644 x"))
}

func TestAPipeInAnArchiveFailsTheStep(t *testing.T) {
	r := newRig(t)
	r.served["/a.tar"] = tarOf(t, member{kind: tar.TypeFifo, name: "pipe"}, plain("f", "x"))

	testkit.Contains(t, r.failedSteps(sourceAt("/a.tar")), `"pipe" is a device or a pipe`)

	testkit.Equal(t, "files", r.tree("top/out"), "f 644 x")
}

func TestAnExistingUserIsBroughtIntoLine(t *testing.T) {
	r := newRig(t)
	r.program("getent", `case $2 in cfn-app) echo cfn-app:x:900:900::/old:/bin/sh;; *in) echo $2:x:1:;;
		*) echo $2:x:2:;; esac`)
	r.program("id", "echo 900 1")
	r.program("usermod", "")

	r.apply(`{"users": {"cfn-app": {"groups": ["cfn-in", "cfn-out"], "homeDir": "/new"}}}`)
	testkit.Contains(t, r.calls(), "usermod --home=/new --append --groups=cfn-out -- cfn-app")

	r.apply(`{"users": {"cfn-app": {"groups": "cfn-in", "homeDir": "/old/", "uid": 900}}}`)
	testkit.Lacks(t, r.calls(), "usermod")
}

func TestDownloadsLogIn(t *testing.T) {
	r := newRig(t)
	r.Authentication = testkit.JSON(t, `{
		"site":  {"type": "basic", "username": "site", "password": "hush:/@", "uris": ["a.test"]},
		"inner": {"type": "Basic", "username": "inner", "password": "p", "uris": "x.test, https://a.test/in/"},
		"s3":    {"type": "S3", "accessKeyId": "id", "secretKey": "hush"}}`)
	r.Download = func(_ context.Context, address string, file *os.File) error {
		parsed, _ := url.Parse(address)
		password, _ := parsed.User.Password()
		_, err := fmt.Fprint(file, parsed.User.Username(), " ", password)

		return err
	}

	for spec, want := range map[string]string{
		`"source": "https://a.test/f"`:                            "site hush:/@",
		`"source": "https://a.test/in/f"`:                         "inner p",
		`"source": "https://a.test/inside"`:                       "site hush:/@",
		`"source": "https://a.test/in/../f"`:                      "site hush:/@",
		`"source": "http://a.test/in/f"`:                          "site hush:/@",
		`"source": "https://me:mine@a.test/f"`:                    "me mine",
		`"source": "https://a.test.example/f"`:                    " ",
		`"source": "https://a.test:8443/f"`:                       " ",
		`"source": "https://b.test/f", "authentication": "inner"`: "inner p",
	} {
		r.apply(`{"files": {"@/f": {` + spec + `}}}`)

		testkit.Equal(t, spec, r.read("f"), want)
	}

	for name, want := range map[string]string{"s3": "only basic is supported", "typo": `has no entry "typo"`} {
		testkit.Contains(t,
			r.failedSteps(`{"files": {"@/f": {"source": "https://a.test/f", "authentication": "`+name+`"}}}`), want)
	}
	testkit.Lacks(t, r.log.String(), "hush")
}

func TestWhatMeansNothingIsNamed(t *testing.T) {
	config := func(section string) string { return `{"config": {` + section + `}}` }
	service := func(spec string) string { return config(`"services": {"systemd": {"s": ` + spec + `}}`) }

	for block, want := range map[string]string{
		`{"config": {}, "configsets": {}}`:                              `"configsets" is never applied`,
		`{"config": {}, "lost": {}, "configSets": {"a": ["config"]}}`:   `"lost" is never applied`,
		config(`"file": {}`):                                            `"file" is not a section`,
		config(`"groups": {"g": {"GID": 1}}`):                           `the key "GID" means nothing`,
		config(`"users": {"u": {"shell": "/bin/sh"}}`):                  `the key "shell" means nothing`,
		config(`"files": {"f": {"permissions": "600"}}`):                `the key "permissions" means nothing`,
		config(`"files": {"f": {"content": "", "source": "x"}}`):        "its source is ignored",
		config(`"files": {"f": {"source": "x", "encoding": "base64"}}`): "its encoding is ignored",
		config(`"commands": {"c": {"waitAfterCompletion": 0}}`):         `the key "waitAfterCompletion" means nothing`,
		service(`{"ensure_running": true}`):                             `the key "ensure_running" means nothing`,
		service(`{"files": ["/typo"]}`):                                 `lists "/typo", which no config has`,
		service(`{"packages": ["nginx"]}`):                              "list them under their manager",
	} {
		warnings := ignoredPartsOf(testkit.JSON(t, block), []string{"config"})

		testkit.Equal(t, "remarks on "+block, len(warnings), 1)
		testkit.Contains(t, lines(warnings...), want)
	}

	clean := testkit.JSON(t, `{"configSets": {"default": [1]}, "1": {"files": {"/a/b": {"content": "x"}},
		"services": {"systemd": {"s": {"files": "/a//b", "enabled": true}}}}}`)
	testkit.Equal(t, "remarks on a clean block", lines(ignoredPartsOf(clean, []string{"1"})...), "")
}

func TestAnArchiveNeedsNoRoomForASpool(t *testing.T) {
	file, err := os.Open(testkit.Write(t, t.TempDir()+"/a.tgz", gzipOf(t, tarOf(t, plain("f", "x")))))
	testkit.Check(t, err)
	defer file.Close()
	readOnly, err := os.Open(file.Name())
	testkit.Check(t, err)
	packed := &archive{format: format{compression: ".gz"}, file: file, spool: spool{file: readOnly}}

	var names []string
	for range 2 {
		testkit.Check(t, packed.walk(t.Context(), func(e entry) error {
			names = append(names, e.name)

			return nil
		}))
	}

	testkit.Equal(t, "entries", fmt.Sprint(names), "[f f]")
}

func TestAFileWithAnACLIsNotOpenedToItsGroup(t *testing.T) {
	// The owner and the user 7 may read and write, and the group and others may not. That shows as the mode 660.
	const acl = "\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x06\x00\x07\x00\x00\x00" +
		"\x04\x00\x00\x00\xff\xff\xff\xff" + "\x10\x00\x06\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	const name = "system.posix_acl_access"
	r := newRig(t)
	r.served["/unpacked.gz"] = gzipOf(t, "new")
	for _, file := range []string{"out/unpacked", "out/written"} {
		testkit.Check(t, unix.Setxattr(testkit.Write(t, r.path(file), "old"), name, []byte(acl), 0))
	}

	r.apply(`{"sources": {"@/out": "https://files.test/unpacked.gz"}, "files": {"@/out/written": {"content": "new"}}}`)

	testkit.Equal(t, "files", r.tree("out"), lines("unpacked 600 new", "written 660 new"))
	_, err := unix.Getxattr(r.path("out/written"), name, nil)
	testkit.Check(t, err)
}

func TestOutputIsLeftOutIfThereIsTooMuchToMask(t *testing.T) {
	r := newRig(t)
	r.Secrets = []string{strings.Repeat("hush\n", maxSecrets/4)}

	failure := r.failure(`{"commands": {"a": {"command": "echo hush; exit 3"}}}`)

	testkit.Contains(t, failure, "failed with status 3; its output is not shown")
	testkit.Lacks(t, failure, "hush")
}
