package userdata

import (
	"path"
	"slices"
	"strings"
)

// unknownDir is where a script runs until it says otherwise.
const unknownDir = "/(working folder)"

// A flow follows text through a shell script's variables, pipes and files, to tell what ends up as trust.
// It runs nothing. Every branch counts as taken, and every function as called.
type flow struct {
	caDirs []string
	// budget bounds the work. When it is spent, or the script nests too deeply, the flow is lost.
	budget int
	depth  int
	isLost bool

	variables map[string]string
	files     map[string][]string
	dir       string
	// conditions counts the open blocks that may not run, and temporaries the names that mktemp has given.
	conditions  int
	temporaries int

	// installed has reached the system's trust.
	installed []string
	// escaped has gone where it cannot be followed, such as to a function or a loop.
	escaped []string
	// relative has been written to the folder that the script starts in, which it does not name.
	relative []string
}

// installedBy returns the texts that script may add to the system's trust, and whether that can be told.
func installedBy(script []byte, caDirs []string) (texts []string, canTell bool) {
	f := &flow{
		caDirs:    caDirs,
		budget:    16*len(script) + 1<<20,
		variables: map[string]string{"HOME": "/root"},
		files:     map[string][]string{},
		dir:       unknownDir,
	}
	f.runScript(string(script))

	if slices.ContainsFunc(f.installed, isUnknown) {
		return slices.Concat(f.installed, f.escaped, f.relative), !f.isLost
	}
	if len(f.installed) == 0 {
		return f.relative, !f.isLost
	}

	return f.installed, !f.isLost
}

func isUnknown(text string) bool { return strings.Contains(text, unknown) }

func (f *flow) spend(cost int) {
	f.budget -= cost
	f.isLost = f.isLost || f.budget < 0
}

// runScript follows a script in any language, and returns its output.
func (f *flow) runScript(script string) []string {
	firstLine, _, _ := strings.Cut(script, "\n")
	if strings.HasPrefix(firstLine, "#!") && !slices.ContainsFunc(strings.Fields(firstLine[2:]), isShell) {
		f.runOpaque(script)

		return nil
	}

	return f.run(&shellLexer{text: strings.ReplaceAll(script, "\r\n", "\n"), flow: f}, false)
}

// runOpaque takes in a program that cannot be followed. If it deals with trust, it may install anything.
func (f *flow) runOpaque(program string) {
	f.escaped = append(f.escaped, program)
	if f.isLost || !installsTrust([]byte(program), f.caDirs) {
		return
	}

	f.installed = append(f.installed, unknown)
	for name, contents := range f.files {
		f.spend(len(program))
		if !f.isLost && strings.Contains(program, path.Base(name)) {
			f.escaped = append(f.escaped, contents...)
		}
	}
}

// run follows the commands of l and returns their output. In a substitution it stops at the closing bracket.
func (f *flow) run(l *shellLexer, isSubstitution bool) (output []string) {
	f.depth++
	defer func() { f.depth-- }()
	f.isLost = f.isLost || f.depth > MaxDepth

	var piped []string
	for brackets := 0; !l.isAtEnd(); {
		c, end := l.command()

		// A pipe goes on over a line end.
		if len(c.words) > 0 || end != '\n' || len(c.writes)+len(c.appends) > 0 {
			piped = f.execute(c, piped)
			if !c.pipes {
				output = append(output, piped...)
				piped = nil
			}
		}

		switch {
		case end == '(':
			brackets++
		case end == ')' && brackets > 0:
			brackets--
		case end == ')' && isSubstitution:
			return output
		}
	}

	// The output of a group or a function may be redirected as a whole.
	if !isSubstitution {
		f.escaped = append(f.escaped, output...)
	}

	return output
}

func (f *flow) substitute(l *shellLexer) string {
	return strings.TrimRight(strings.Join(f.run(l, true), "\n"), "\n")
}

// lookUp returns the value of a variable. operation is what follows its name within braces.
func (f *flow) lookUp(name, operation string) string {
	value, isSet := f.variables[name]
	f.spend(len(value))

	fallback := strings.TrimPrefix(operation, ":")
	hasFallback := strings.HasPrefix(fallback, "-") || strings.HasPrefix(fallback, "=")

	switch {
	case isSet && (operation == "" || hasFallback):
		return value
	case hasFallback && !strings.Contains(fallback, "$"):
		return strings.Trim(fallback[1:], `"'`)
	}
	f.escaped = append(f.escaped, value)

	return unknown
}

func (f *flow) assign(name, value string) {
	old := f.variables[name]

	switch {
	case strings.HasSuffix(name, "+"):
		name = strings.TrimSuffix(name, "+")
		value = f.lookUp(name, "") + value
	case f.conditions == 0 || old == "":
	case f.isTrustStore(old):
		value = old
	case strings.Contains(old, "-----BEGIN") || strings.Contains(old, encodedBegin):
		value = f.lookUp(name, "") + "\n;\n" + value
	}

	f.variables[name] = value
}
