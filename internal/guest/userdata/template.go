package userdata

import (
	"bytes"
	"slices"
	"strings"
)

const (
	// maxBranches is how many branches of one condition are read.
	maxBranches = 8
	// unknownValue stands for an expression. It is plain text to YAML, and an unknown variable to a shell.
	unknownValue = "$TEMPLATE_VALUE"
)

// cutTemplateHeader returns what follows the line that makes text one of cloud-init's templates.
func cutTemplateHeader(text []byte) (template []byte, isTemplate bool) {
	rest, isComment := bytes.CutPrefix(text, []byte("##"))
	if !isComment || !hasPrefixFold(bytes.TrimLeft(rest, " \t"), "template:") {
		return nil, false
	}

	end := bytes.IndexAny(text, "\r\n")

	return text[max(end, 0):], end >= 0
}

// readTemplate takes in a Jinja template. Its variables are cloud-init's to know, so it is read as it
// would be with the first branch of every condition, then with the second, and so on.
func (p *parser) readTemplate(template []byte, mediaType string, depth int) {
	p.templates++
	defer func() { p.templates-- }()

	source := strings.ReplaceAll(string(template), "\r\n", "\n")
	for branch := range maxBranches {
		r := rendering{branch: branch, values: map[string]string{}, spend: p.spend}
		r.render(source)
		if !p.spend(max(len(source), len(r.out))) {
			return
		}

		p.readPart(r.out, mediaType, depth+1)
		if !r.skippedLater {
			return
		}
	}
}

// A rendering is one pass over a template.
type rendering struct {
	// branch is the one to take of each condition, or its last if it has fewer.
	branch int
	// skippedLater says that some condition has a branch after the one that was taken.
	skippedLater bool
	spend        func(int) bool

	out []byte
	// open holds the blocks that have not ended, the innermost last.
	open []block
	// values holds the variables that the template sets to plain text.
	values map[string]string
}

// A block is the text between a statement and its end.
type block struct {
	// start is where its output begins, and end where that of the branch to take ended, or -1.
	start, end int
	branches   int
	// isCaptured says that its output is no part of the template's, but the value of the variable name.
	isCaptured bool
	name       string
}

func (r *rendering) render(source string) {
	for {
		text, opener, rest := cutAtTag(source)
		r.out = append(r.out, text...)

		closer := strings.Replace(opener[min(1, len(opener)):], "{", "}", 1) + "}"
		tag, rest, isClosed := strings.Cut(rest, closer)
		if opener == "" || !isClosed {
			r.out = append(r.out, opener+tag...)

			return
		}

		// A minus removes the white space on its side, and cloud-init removes the line end after a statement.
		if strings.HasPrefix(tag, "-") {
			floor := r.floor()
			r.out = r.out[:floor+len(bytes.TrimRight(r.out[floor:], " \t\n"))]
		}
		if strings.HasSuffix(tag, "-") {
			rest = strings.TrimLeft(rest, " \t\n")
		} else if opener != "{{" {
			rest = strings.TrimPrefix(rest, "\n")
		}
		tag = strings.Trim(tag, "-+ \t\n")

		switch {
		case opener == "{{":
			r.expression(tag, rest)
		case opener == "{%" && tag == "raw":
			rest = r.raw(rest)
		case opener == "{%":
			r.statement(tag)
		}
		source = rest
	}
}

// cutAtTag cuts source at the first "{{", "{%" or "{#".
func cutAtTag(source string) (text, opener, rest string) {
	for i := 0; i+1 < len(source); i++ {
		if source[i] == '{' && strings.IndexByte("{%#", source[i+1]) >= 0 {
			return source[:i], source[i : i+2], source[i+2:]
		}
	}

	return source, "", ""
}

// floor returns how much of the output belongs to what is outside the current branch.
func (r *rendering) floor() int {
	if len(r.open) == 0 {
		return 0
	}
	inner := r.open[len(r.open)-1]

	return max(inner.start, inner.end)
}

// raw copies the text of a raw block, and returns the source from its closing tag on.
func (r *rendering) raw(source string) string {
	body, _, _ := strings.Cut(source, "endraw")
	end := strings.LastIndex(body, "{%")
	if end < 0 {
		end = len(body)
	}
	r.out = append(r.out, source[:end]...)

	return source[end:]
}

func (r *rendering) expression(text, rest string) {
	name, _, _ := strings.Cut(text, "|")

	// On one line, a value needs none of the filters that would indent it. PEM is read in that form too.
	if value, known := r.values[strings.TrimSpace(name)]; known && r.spend(len(value)) {
		r.out = append(r.out, strings.Join(strings.Fields(value), " ")...)

		return
	}

	// One that has a line to itself may stand for any number of lines.
	before := bytes.TrimRight(r.out, " \t")
	startsLine := len(before) == 0 || before[len(before)-1] == '\n'
	if !startsLine || !strings.HasPrefix(rest, "\n") {
		r.out = append(r.out, unknownValue...)
	}
}

func (r *rendering) statement(text string) {
	keyword := text[:len(text)-len(strings.TrimLeft(text, "abcdefghijklmnopqrstuvwxyz"))]
	name, value, assigns := strings.Cut(text[len(keyword):], "=")
	name = strings.TrimSpace(name)
	value = strings.TrimSpace(value)
	opened := block{start: len(r.out), end: -1, name: name}

	switch {
	case keyword == "set" && assigns:
		delete(r.values, name)
		if len(value) > 1 && strings.ContainsAny(value[:1], `"'`) && strings.Count(value, value[:1]) == 2 {
			r.values[name] = strings.ReplaceAll(strings.Trim(value, value[:1]), `\n`, "\n")
		}
	case keyword == "set", keyword == "macro":
		opened.isCaptured = true
		r.open = append(r.open, opened)
	case keyword == "if", keyword == "for":
		r.open = append(r.open, opened)
	case len(r.open) == 0:
	case keyword == "elif", keyword == "else":
		r.nextBranch(&r.open[len(r.open)-1])
	case slices.Contains([]string{"endif", "endfor", "endset", "endmacro"}, keyword):
		r.endBlock()
	}
}

func (r *rendering) nextBranch(b *block) {
	b.branches++

	switch {
	case b.branches <= r.branch:
		r.out = r.out[:b.start]
	case b.end < 0:
		b.end = len(r.out)
		r.skippedLater = true
	}
}

func (r *rendering) endBlock() {
	b := r.open[len(r.open)-1]
	r.open = r.open[:len(r.open)-1]

	switch {
	case b.isCaptured:
		r.values[b.name] = string(r.out[b.start:])
		r.out = r.out[:b.start]
	case b.end >= 0:
		r.out = r.out[:b.end]
	}
}
