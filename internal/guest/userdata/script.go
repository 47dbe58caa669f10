package userdata

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/oscollectconfig/os-collect-config/internal/guest/certfile"
)

// maxVariable is the length of the longest value that is taken for a path.
const maxVariable = 256

// A scriptReader finds the here-documents that a shell script adds to the system's trust. It knows only the plain
// shapes. Whatever else a script installs is found in the CA folders once the script has run.
type scriptReader struct {
	caDirs []string
	// rest is the text after the current line.
	rest string
	// word matches a redirection, a pipe, the end of a command, or a word.
	word *regexp.Regexp
	// variable matches a variable at the start of a word.
	variable  *regexp.Regexp
	variables map[string]string
	// files holds the here-documents that went elsewhere, by path.
	files     map[string][]string
	installed []string
}

// installedBy returns the here-documents that go to a CA folder or the system's bundle, by its path or by a plain
// variable, or to a file that is then given to `trust anchor`.
func installedBy(script []byte, caDirs []string) []string {
	r := scriptReader{
		caDirs:    caDirs,
		rest:      string(script),
		word:      regexp.MustCompile(`<<<|<<-?|>>?|&&|\|\|?|;|[^\s<>|;]+`),
		variable:  regexp.MustCompile(`^\$(?:(\w+)|\{(\w+)\})`),
		variables: map[string]string{},
		files:     map[string][]string{},
	}
	unquote := strings.NewReplacer(`"`, "", "'", "", `\`, "")

	for r.rest != "" {
		line := r.nextLine()
		if strings.ContainsAny(line, "<=") || strings.Contains(line, "anchor") {
			r.readLine(r.word.FindAllString(unquote.Replace(line), maxWords))
		}
	}

	// One document may have gone to many files.
	return slices.Compact(slices.Sorted(slices.Values(r.installed)))
}

// maxWords is how much of a line is read.
const maxWords = 100

func (r *scriptReader) nextLine() string {
	line, rest, _ := strings.Cut(r.rest, "\n")
	r.rest = rest

	return line
}

func (r *scriptReader) readLine(words []string) {
	var command []string
	for _, word := range words {
		if strings.HasPrefix(word, "#") {
			break
		}

		if word == ";" || word == "&&" || word == "||" {
			r.readCommand(command)
			command = nil
		} else {
			command = append(command, word)
		}
	}

	r.readCommand(command)
}

// readCommand takes the words of one command, or of a pipeline.
func (r *scriptReader) readCommand(words []string) {
	var documents, targets []string
	isTee := false
	for i, word := range words {
		before := words[max(i-1, 0)]
		name, value, assigns := strings.Cut(word, "=")

		switch {
		case before == "<<" || before == "<<-":
			documents = append(documents, r.readDocument(word))
		case before == ">" || before == ">>" || isTee:
			targets = append(targets, r.expand(word))
		case assigns:
			value = r.expand(value)
			r.variables[name] = value[:min(len(value), maxVariable)]
		}
		isTee = word == "tee" || isTee && word != "|"
	}

	appends := slices.Contains(words, ">>") || slices.Contains(words, "-a")
	for _, target := range targets {
		r.write(target, documents, appends)
	}

	at := slices.Index(words, "anchor")
	if at > 0 && path.Base(words[at-1]) == "trust" && !slices.Contains(words, "--remove") {
		for _, word := range words[at+1:] {
			r.installed = append(r.installed, r.files[r.expand(word)]...)
			delete(r.files, r.expand(word))
		}
	}
}

// readDocument returns the lines up to the one that holds only delimiter.
func (r *scriptReader) readDocument(delimiter string) string {
	var text strings.Builder
	for r.rest != "" {
		line := r.nextLine()
		if strings.TrimSpace(line) == delimiter {
			break
		}

		text.WriteString(line + "\n")
	}

	return text.String()
}

// expand returns word as a path, with the variable at its start filled in.
func (r *scriptReader) expand(word string) string {
	if match := r.variable.FindStringSubmatch(word); match != nil {
		if value, isSet := r.variables[match[1]+match[2]]; isSet {
			word = value + word[len(match[0]):]
		}
	}

	return path.Clean(word)
}

func (r *scriptReader) write(file string, documents []string, appends bool) {
	switch {
	case isBelow(file, r.caDirs) || slices.Contains(certfile.DistributionBundles(), file):
		r.installed = append(r.installed, documents...)
	case appends:
		r.files[file] = append(r.files[file], documents...)
	default:
		r.files[file] = slices.Clone(documents)
	}
}
