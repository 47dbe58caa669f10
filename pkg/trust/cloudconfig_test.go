package trust_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/jsondoc"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
	"github.com/oscollectconfig/os-collect-config/pkg/trust"
)

func caCerts(pem string) string {
	return "ca_certs:\n  trusted:\n  - |\n    " + strings.ReplaceAll(strings.TrimSpace(pem), "\n", "\n    ") + "\n"
}

// cloud-init 22.4 accepts each of these beside a CA.
func TestNothingUnrelatedInACloudConfigCostsItsCA(t *testing.T) {
	pem := testkit.Case(t, "root.pem")

	for _, unrelated := range []string{
		"a: 1\na: 2",
		"a: !!python/unicode x\nb: !!set {x, y}\nc: !!omap [x: 1]",
		"a: 0o17\nb: 1:30\nc: 2001-01-01\nd: .NaN\non: off\ne: 0644",
		"1: a\n~: b\n1.5: c",
		"runcmd: {a: b}\nbootcmd: 1\nwrite_files: [1, [], {path: [], content: {}}]",
		`motd: "\ud83d\ude00"`,
		"urls: [http://a/b, a:b]\nmap: {? b}",
		"a: &x 1\nb: *x\n'<<': 1",
	} {
		for _, config := range []string{unrelated + "\n" + caCerts(pem), caCerts(pem) + unrelated} {
			testkit.Equal(t, unrelated, names(fromUserData("#cloud-config\n"+config).Anchors), root)
		}
	}

	file := "- {path: " + caFile + ", content: *ca}\n"
	for name, raw := range map[string]string{
		"a directive": "#cloud-config\n%YAML 1.2\n%OTHER x\n---\n" + caCerts(pem),
		"JSON": "#cloud-config\n" + `{"motd": "\ud83d\ude00", "ca_certs": {"trusted": ` +
			strconv.Quote(pem) + `}}`,
		"an alias as a key": "#cloud-config\nname: &key ca_certs\n*key : {trusted: " + strconv.Quote(pem) + "}",
		"another file": "#cloud-config\nca: &ca " + strconv.Quote(pem) +
			"\nwrite_files:\n" + file,
		"a patch": "#cloud-config-jsonp\n" +
			`[{"op": "add", "path": "/ca_certs/trusted/-", "value": ` + strconv.Quote(pem) + `}]`,
		"a part with damaged headers": multipart(0, "Content-Type: text/plain\nno colon",
			"x\n--b0.\nContent-Type: text/cloud-config\n\n"+caCerts(pem)),
	} {
		testkit.Equal(t, name, names(fromUserData(raw).Anchors), root)
	}
}

func TestACAInATemplate(t *testing.T) {
	pem := testkit.Case(t, "root.pem")
	const header = "#cloud-config\n"

	for _, template := range []string{
		header + "admin: {{ v1.local_hostname }}@example\nCA",
		header + "{% if v1.distro == 'debian' %}\na: b\n{% elif x %}\na: [c]\n{% else %}\na: d\n{% endif %}\nCA",
		header + "packages:\n{%- for p in ['a', 'b'] %}\n\n- {{ p }}\n{% endfor -%}\n\nCA",
		header + "{# ca_certs: [ #}\n{{ more | default('') }}\nCA",
		header + "{% if x %}\n{% if y %}a: b{% endif %}\n{% else %}\nCA{% endif %}",
		"{% set a = 1 %}\n" + header + "CA",
		"#!/bin/sh\n{% if x %}\n" + writing("/etc/ssl/certs/{{ name }}.crt", pem) + "{% endif %}",
	} {
		raw := "## template: jinja\n" + template
		if !strings.Contains(template, pem[:10]) {
			raw = strings.Replace(raw, "CA", caCerts(pem), 1)
		}

		for _, saved := range []string{raw, strings.ReplaceAll(raw, "\n", "\r\n")} {
			found := fromUserData(saved)
			testkit.Equal(t, template, names(found.Anchors)+fmt.Sprint(found.Warnings), root+"[]")
		}
	}

	commentedOut := "## template: jinja\n" + header + "{#\n" + caCerts(pem) + "#}"
	testkit.Equal(t, "in a comment", names(fromUserData(commentedOut).Anchors), "")
}

func TestVendorData(t *testing.T) {
	config := jsondoc.NewString("#cloud-config\n" + caCerts(testkit.Case(t, "root.pem"))).Compact()
	script := jsondoc.NewString("#!/bin/sh\n" + writing(caFile, testkit.Case(t, "other.pem"))).Compact()
	both := "[" + config + ", " + script + "]"

	for name, c := range map[string]struct {
		served, userData string
		want             outcome
	}{
		"the sample":         {served: testkit.Case(t, "vendor_data.json"), want: outcome{names: root}},
		"a string":           {served: config, want: outcome{names: root}},
		"a list":             {served: both, want: outcome{names: root + ", " + other}},
		"a list in a member": {served: `{"cloud-init": ` + both + `}`, want: outcome{names: root + ", " + other}},
		"none":               {served: "{}"},
		"another program's":  {served: `{"other": ` + config + `}`},
		"an object":          {served: `{"cloud-init": {}}`, want: outcome{warning: "make it a string"}},
		"damaged":            {served: `{"cloud-init"`, want: outcome{warning: "vendor data in drive"}},

		"declined":           {served: config, userData: "vendor_data: {enabled: no}"},
		"declined oddly":     {served: config, userData: "vendor_data: false"},
		"accepted":           {served: config, userData: "vendor_data: {enabled: 'True'}", want: outcome{names: root}},
		"only adjusted":      {served: config, userData: "vendor_data: {prefix: a}", want: outcome{names: root}},
		"the other declined": {served: config, userData: "vendor_data2: {enabled: no}", want: outcome{names: root}},
		"scripts declined": {
			served:   both,
			userData: "vendor_data: {disabled_handlers: [text/x-shellscript]}",
			want:     outcome{names: root},
		},
		"configs declined": {
			served:   both,
			userData: "vendor_data: {disabled_handlers: [text/cloud-config]}",
			want:     outcome{names: other},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			testkit.Write(t, "drive/openstack/latest/vendor_data.json", c.served)
			testkit.Write(t, "drive/openstack/latest/user_data", "#cloud-config\n"+c.userData)

			found := load(t, trust.UserData{ConfigDrives: []string{"drive"}})

			testkit.Equal(t, "anchors", names(found.Anchors), c.want.names)
			warns(t, found, c.want.warning)
		})
	}

	kept := t.TempDir()
	testkit.Write(t, kept+"/vendor-data.txt", both)
	testkit.Write(t, kept+"/vendor-data2.txt", "")
	found := load(t, trust.UserData{Files: []string{kept + "/user-data.txt"}})
	testkit.Equal(t, "a list as cloud-init keeps it", names(found.Anchors), root+", "+other)
}

func TestVendorDataOnARealDrive(t *testing.T) {
	tree := t.TempDir()
	testkit.Write(t, tree+"/openstack/latest/vendor_data.json", "{}")
	testkit.Write(t, tree+"/openstack/latest/vendor_data2.json", testkit.Case(t, "vendor_data.json"))

	for _, drive := range []string{testkit.ISODrive(t, tree, "-J", "-r"), testkit.FATDrive(t, tree, "12", "1024")} {
		found := load(t, trust.UserData{ConfigDrives: []string{drive}})
		testkit.Equal(t, "anchors", names(found.Anchors), root)
	}

	damaged := load(t, trust.UserData{ConfigDrives: []string{testkit.Write(t, tree+"/image", "x")}})
	testkit.Equal(t, "warnings about a damaged drive", len(damaged.Warnings), 1)
}
