//go:build compat

package compat

import (
	"fmt"
	"math/rand/v2"
	"strings"
)

// A renderCase is a folder, and one run of os-apply-config in it.
type renderCase struct {
	Args []string `json:"args"`
	Env  []string `json:"env"`

	// files has their contents by name. A link's is linkTo and its target.
	files map[string]string
	// mayLackAnEnd says that a section may be left open, which only we refuse.
	mayLackAnEnd bool
}

const linkTo = "-> "

// A renderGenerator makes cases. Its data and its templates share a few keys, so that most names are found.
type renderGenerator struct {
	*rand.Rand
}

func (g renderGenerator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g renderGenerator) several(most int, separator string, one func() string) string {
	parts := make([]string, g.IntN(most+1))
	for i := range parts {
		parts[i] = one()
	}

	return strings.Join(parts, separator)
}

func (g renderGenerator) key() string { return g.oneOf("a", "a", "b", "b", "os-c", "é", "0") }

func (g renderGenerator) value(depth int) string {
	kind := g.IntN(6)
	switch {
	case kind < 2 && depth > 0:
		return g.object(depth)
	case kind == 2 && depth > 0:
		return "[" + g.several(3, ",", func() string { return g.value(depth - 1) }) + "]"
	case kind == 3:
		return generateLiteral(g.Rand)
	}

	return g.oneOf(`""`, `" "`, `"word_1"`, `"12\n"`, `"<&'\">"`, `"{{a}}"`, `"é😀\u0000"`, `"x\r\ny"`, `"a-b"`, `"0"`,
		`"fe80::1/64"`, "NaN", "true", "false")
}

func (g renderGenerator) object(depth int) string {
	return "{" + g.several(7, ",", func() string { return `"` + g.key() + `":` + g.value(depth-1) }) + "}"
}

func (g renderGenerator) name() string {
	return g.oneOf(".", "missing", g.key(), g.key(), g.key(), g.key()+"."+g.key(), g.key()+"."+g.key()+"."+g.key())
}

func (g renderGenerator) tag(sigil, name string) string {
	gap := func() string { return g.oneOf("", "", "", " ", "\n", "\u00a0") }
	text := "{{" + gap() + sigil + gap() + name + gap() + "}}"

	return g.oneOf("", "", "\n", "\n \t") + text + g.oneOf("", "", "\n", "\r\n", " \n")
}

func (g renderGenerator) template(depth int) string {
	piece := func() string {
		name := g.name()

		switch kind := g.IntN(10); {
		case kind < 3 && depth > 0:
			return g.tag(g.oneOf("#", "#", "^"), name) + g.template(depth-1) + g.tag("/", name)
		case kind < 7:
			return g.oneOf(g.tag("", name), g.tag("&", name), "{{{"+name+"}}}")
		case kind == 7:
			return g.oneOf(g.tag("!", "a\nnote"), g.tag(">", "nothing"), "\n{{=<% %>=}}\n{{a}}<%a%><%={{ }}=%>")
		}

		return g.oneOf("text", " ", "\n", "\r", "é", "} }}", "{ ", "\ufeff", "$x %s")
	}

	return g.several(6, "", piece)
}

// start returns a case with three layers of data, given in one of the ways that there are.
func (g renderGenerator) start() renderCase {
	c := renderCase{
		Args: []string{"--fallback-metadata", "boot", "absent"},
		Env:  []string{"OS_CONFIG_APPLIER_TEMPLATES=t"},
		files: map[string]string{
			"boot": g.object(3), "one": g.object(4), "two": g.oneOf(g.object(4), g.object(4), g.value(1)),
			"list": `["one", "two"]`,
		},
	}

	switch g.IntN(4) {
	case 0:
		c.Args = append(c.Args, "-m", "one", "two")
		c.Env = append(c.Env, "OS_CONFIG_FILES=absent")
	case 1:
		c.Args = append(c.Args, "--os-config-files", "list")
	case 2:
		c.Env = append(c.Env, "OS_CONFIG_FILES_PATH=list")
	default:
		c.Env = append(c.Env, "OS_CONFIG_FILES=one::two")
	}
	c.Args = append(c.Args, "-o", "out")

	return c
}

func (g renderGenerator) control() string {
	line := func() string {
		return g.oneOf("mode: 0600", "mode: 0755", "mode: 400", "mode: 0x1a0", "mode: 0_640", "# note",
			"allow_empty: false", "allow_empty: No", "allow_empty: on", "owner: daemon", "owner: 2", "group: 'sys'",
			"group: 0")
	}

	return g.several(4, g.oneOf("\n", "\r\n"), line)
}

// tree has many good templates, with control files and with things in their way.
func (g renderGenerator) tree() renderCase {
	c := g.start()
	for i := range 40 {
		name := g.oneOf("", "etc/", "etc/deep/er é/", ".hidden/") + fmt.Sprint(i)

		c.files["t/"+name] = g.template(3)
		switch g.IntN(20) {
		case 0:
			c.files["t/"+name] = "#!/bin/sh\necho \"$OS_CONFIG_APPLIER_TEMPLATES\r\"; echo noise >&2; cat"
		case 1:
			c.files["t/"+name] = linkTo + g.oneOf("/etc/passwd", "/etc")
		}

		if g.IntN(2) == 0 {
			c.files["t/"+name+".oac"] = g.control()
		}
		if g.IntN(2) == 0 {
			c.files["out/"+name] = g.oneOf("old", "#!old", linkTo+"nowhere", linkTo+"../list")
		}
	}

	return c
}

// junk has one template of tags that are cut and mixed.
func (g renderGenerator) junk() renderCase {
	piece := func() string {
		return g.oneOf("{{", "{{", "}}", "}}", "{", "}", "a", "a", ".", " ", "\n", "#", "/", "^", "!", "&", "=",
			"{{#a}}", "{{/a}}", "{{=a b=}}", "b")
	}

	c := g.start()
	c.files["t/junk"] = g.several(14, "", piece)
	c.mayLackAnEnd = true

	return c
}

func (g renderGenerator) query() renderCase {
	key := g.key() + g.oneOf("", "", "", "."+g.key(), "."+g.key(), ".-1", ".1."+g.key())
	typeName := g.oneOf("raw", "raw", "default", "int", "netdevice", "nonesuch")

	c := g.start()
	c.Args = append(c.Args, strings.Fields(g.oneOf(
		"--key "+key,
		"--key "+key+" --type "+typeName,
		"--key="+key+" --ty "+typeName+" --key-d="+g.oneOf("", "x!"),
		"--boolean-key "+key,
	))...)

	return c
}

// typed returns queries for values that are of one type, and nearly of others.
func (g renderGenerator) typed() []renderCase {
	var cases []renderCase
	for _, typeName := range strings.Fields("default int netaddress dsn swiftdevices username") {
		for _, value := range strings.Fields(`"" "12\n" -1 "a_b" "é" "fe80::1/64" "my://u:p!#@db/nova?a=b" "my://a@" ` +
			`"r1z2-h.x:%PORT%/d,r1z3-[h]:%PORT%/e" "r1z2-h-x:%PORT%/d"`) {
			c := g.start()
			c.files["boot"] = `{"typed": ` + value + `}`
			c.Args = append(c.Args, "--key", "typed", "--type", typeName)
			cases = append(cases, c)
		}
	}

	return cases
}

// oddities are cases with one thing wrong or unusual: a file, or else the command line.
func (g renderGenerator) oddities() []renderCase {
	var cases []renderCase
	add := func(name, contents, args string) {
		c := g.start()
		c.files["t/good"] = "{{.}}"
		c.files["boot"] = `{"part": {"x": {"y": 1}}, "yes": true}`
		c.files[name] = contents
		c.Args = append(c.Args, strings.Fields(args)...)
		cases = append(cases, c)
	}

	for _, control := range []string{
		"mode: 644", "mode: '0644'", "mode: 0o644", "mode: 04755", "mode: -1", "mode:", "mode: true", "mode: 0689",
		"allow_empty: 1", "allow_empty: 'no'", "allow_empty: n", "owner: nobody-here", "owner: 54321",
		"group: [a]", "group:", "user: root", "- a", "text", "[]", "{}", "~", "a: [", "---\n", "a: 1\n---\nb: 2",
		"\ufeffmode: 0600", "owner: &x daemon\ngroup: *x",
	} {
		add("t/good.oac", control, "")
	}
	for _, template := range []string{
		"{{/a}}", "{{#a}}{{/b}}", "{{=a=}}", "caf\xe9", "#!/bin/sh\nexit 1", "#!/no/shell\n", linkTo + "nowhere",
	} {
		add("t/bad", template, "")
	}
	for _, data := range []string{"", "{", "{'a': 1}", "{\"a\": \"\xe9\"}", "[1]", "null", linkTo + "/"} {
		add("one", data, "")
		add("one", data, "-t nowhere")
	}
	for _, args := range []string{
		"-s part.x", "--sub part", "-s yes", "-s missing", "-v", "-vt t", "-tt/", "--templates=./t", "-t nowhere",
		"-t list", "--print-templates", "--p -t there", "-m", "-m one -m two", "-mone", "-vm one two", "--meta=one",
		"--metadata=one two", "--fallback-metadata", "--key", "--key=", "--ke a", "--v", "--t t", "--nonesuch", "-x",
		"stray", "--key yes --boolean-key a", "--key missing --key-default -1", "--bool yes", "--o x",
	} {
		add("unused", "", args)
	}

	return cases
}
