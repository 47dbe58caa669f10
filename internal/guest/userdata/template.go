package userdata

import (
	"bytes"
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

// readTemplate parses a Jinja template with its tags blanked, since only cloud-init knows its variables.
func (p *parser) readTemplate(template []byte, mediaType string, depth int) {
	p.templates++
	defer func() { p.templates-- }()

	if p.spend(len(template)) {
		p.readPart(blankTags(template), mediaType, depth+1)
	}
}

// blankTags leaves out each statement and comment, and so keeps every branch of a condition. An expression within
// a line becomes a word, so that the line stays valid YAML.
func blankTags(template []byte) []byte {
	closers := map[byte]string{'{': "}}", '%': "%}", '#': "#}"}

	var out []byte
	for {
		text, tag, found := bytes.Cut(template, []byte("{"))
		out = append(out, text...)
		if !found {
			return out
		}

		if len(tag) == 0 || closers[tag[0]] == "" {
			out = append(out, '{')
			template = tag

			continue
		}

		_, template, _ = bytes.Cut(tag[1:], []byte(closers[tag[0]]))

		indent := bytes.TrimRight(text, " \t")
		isOwnLine := bytes.HasSuffix(indent, []byte("\n")) && (len(template) == 0 || template[0] < ' ')
		if tag[0] == '{' && !isOwnLine {
			out = append(out, "value"...)
		}
	}
}
