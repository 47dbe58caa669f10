package userdata

import (
	"strings"
)

// unknown stands in a word for what only running the script could tell.
const unknown = "\x00"

// A simpleCommand is one command of a shell script, with its words expanded.
type simpleCommand struct {
	words []string
	// given are its here-documents and here-strings.
	given []string
	// reads, writes and appends are the files of its redirections.
	reads, writes, appends []string
	// pipes says that its output goes to the next command.
	pipes bool
}

// A shellLexer divides a shell script into commands. It knows enough of the grammar to follow text
// into files, and makes what it can of the rest.
type shellLexer struct {
	text string
	at   int
	// resume is where the text goes on after this line's here-documents, or 0.
	resume int
	flow   *flow
}

func (l *shellLexer) skip(prefix string) bool {
	found := strings.HasPrefix(l.text[l.at:], prefix)
	if found {
		l.at += len(prefix)
	}

	return found
}

// until returns the text up to end, and moves past that.
func (l *shellLexer) until(end string) string {
	text, rest, _ := strings.Cut(l.text[l.at:], end)
	l.at = len(l.text) - len(rest)

	return text
}

func (l *shellLexer) isAtEnd() bool { return l.at >= len(l.text) || l.flow.isLost }

// command returns the next command, and the character that ended it.
func (l *shellLexer) command() (c simpleCommand, end byte) {
	for !l.isAtEnd() {
		next := l.text[l.at]

		switch {
		case l.skip(" "), l.skip("\t"), l.skip("\\\n"):
		case next == '#':
			comment, _, _ := strings.Cut(l.text[l.at:], "\n")
			l.at += len(comment)
		case l.skip("\n"):
			l.at = max(l.at, l.resume)
			l.resume = 0

			return c, next
		case l.redirection(&c):
		case l.skip("||"), l.skip("&&"), l.skip(";"), l.skip("&"), l.skip("("), l.skip(")"):
			return c, next
		case l.skip("|"):
			c.pipes = true

			return c, next
		default:
			c.words = append(c.words, l.word())
		}
	}

	return c, 0
}

// redirection reads one into c, if one is next.
func (l *shellLexer) redirection(c *simpleCommand) bool {
	switch {
	case l.skip("<<<"):
		c.given = append(c.given, l.word())
	case l.skip("<<-"), l.skip("<<"):
		c.given = append(c.given, l.hereDocument())
	case l.skip("<("):
		c.given = append(c.given, l.flow.substitute(l))
	case l.skip("<"):
		c.reads = append(c.reads, l.word())
	case l.skip("2>&"), l.skip("1>&"), l.skip(">&"), l.skip("2>>"), l.skip("2>"):
		l.word()
	case l.skip(">>"), l.skip("1>>"), l.skip("&>>"):
		c.appends = append(c.appends, l.word())
	case l.skip(">|"), l.skip(">"), l.skip("1>"), l.skip("&>"):
		c.writes = append(c.writes, l.word())
	default:
		return false
	}

	return true
}

// hereDocument reads a delimiter, and returns the text that it ends, which starts on a later line.
func (l *shellLexer) hereDocument() string {
	from := l.at
	delimiter := l.word()
	isLiteral := strings.ContainsAny(l.text[from:l.at], `'"\`)

	if l.resume <= l.at {
		_, rest, _ := strings.Cut(l.text[l.at:], "\n")
		l.resume = len(l.text) - len(rest)
	}

	body := l.text[l.resume:]
	size := 0
	for line := range strings.Lines(body) {
		l.resume += len(line)
		if strings.TrimSpace(line) == delimiter {
			break
		}
		size += len(line)
	}

	if isLiteral {
		return body[:size]
	}
	inner := shellLexer{text: body[:size], flow: l.flow}

	return inner.expandUntil("")
}

func (l *shellLexer) word() string {
	l.at = len(l.text) - len(strings.TrimLeft(l.text[l.at:], " \t"))

	var word strings.Builder
	if l.skip("~/") {
		word.WriteString(l.flow.variables["HOME"] + "/")
	}

	for !l.isAtEnd() && !strings.ContainsRune(" \t\n;&|<>()", rune(l.text[l.at])) {
		switch {
		case l.skip("'"), l.skip("$'"):
			word.WriteString(l.until("'"))
		case l.skip(`"`):
			word.WriteString(l.expandUntil(`"`))
		case l.skip("\\\n"):
		case l.skip(`\`):
			word.WriteString(l.character())
		default:
			word.WriteString(l.expansion())
		}
	}

	return word.String()
}

// expandUntil reads text as within double quotes, up to end or, if that is "", to the very end.
func (l *shellLexer) expandUntil(end string) string {
	var text strings.Builder
	for !l.isAtEnd() && (end == "" || !l.skip(end)) {
		switch {
		case l.skip("\\\n"):
		case l.skip(`\$`), l.skip(`\"`), l.skip(`\\`), l.skip("\\`"):
			text.WriteByte(l.text[l.at-1])
		default:
			text.WriteString(l.expansion())
		}
	}

	return text.String()
}

// expansion returns the value of a variable or substitution, or else just the next character.
func (l *shellLexer) expansion() string {
	const nameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

	switch {
	case l.skip("$(("):
		l.until("))")

		return "0"
	case l.skip("$("):
		return l.flow.substitute(l)
	case l.skip("`"):
		return l.flow.substitute(&shellLexer{text: l.until("`"), flow: l.flow})
	case l.skip("${"):
		expression := l.until("}")
		operation := strings.TrimLeft(expression, nameCharacters)

		return l.flow.lookUp(strings.TrimSuffix(expression, operation), operation)
	case l.skip("$"):
		from := l.at
		l.at = len(l.text) - len(strings.TrimLeft(l.text[l.at:], nameCharacters))

		return l.flow.lookUp(l.text[from:l.at], "")
	}

	return l.character()
}

func (l *shellLexer) character() string {
	from := l.at
	l.at = min(from+1, len(l.text))

	return l.text[from:l.at]
}
