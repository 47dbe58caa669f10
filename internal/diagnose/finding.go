// Package diagnose explains a guest: doctor contacts its sources step by step, check judges its
// files offline, and Diff shows what a run would change. None of them changes anything, and what
// they print holds no secret.
package diagnose

import (
	"cmp"
	"fmt"
	"io"
	"slices"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
)

// The levels of a finding.
const (
	OK      = "ok"
	Warning = "warning"
	Error   = "error"
)

// A Finding is one thing that was checked.
type Finding struct {
	// Subject is a collector, a signal endpoint, or a part of an image.
	Subject string `json:"subject"`
	Step    string `json:"step"`
	Level   string `json:"level"`
	// Code is empty if Level is OK.
	Code    problem.Code `json:"code,omitempty"`
	Message string       `json:"message"`
	Details []string     `json:"details,omitempty"`
	Fix     string       `json:"fix,omitempty"`
}

// Findings are in the order that they were found.
type Findings []Finding

// Add adds a finding for each error that err joins.
func (fs *Findings) Add(subject, level string, errs ...error) {
	for _, joined := range errs {
		for _, err := range problem.Split(joined) {
			code := problem.CodeOf(err)
			*fs = append(*fs, Finding{Subject: subject, Step: code.Step(), Level: level, Code: code, Message: err.Error(), Fix: problem.FixOf(err)})
		}
	}
}

func (fs *Findings) pass(subject, step, message string, details ...string) {
	*fs = append(*fs, Finding{Subject: subject, Step: step, Level: OK, Message: message, Details: details})
}

// Count returns how many findings have level.
func (fs Findings) Count(level string) (n int) {
	for _, f := range fs {
		if f.Level == level {
			n++
		}
	}
	return n
}

// Clean returns the findings with clean applied to all their text.
func (fs Findings) Clean(clean func(string) string) Findings {
	out := Findings{}
	for _, f := range fs {
		f.Subject, f.Message, f.Fix, f.Details = clean(f.Subject), clean(f.Message), clean(f.Fix), slices.Clone(f.Details)
		for i, detail := range f.Details {
			f.Details[i] = clean(detail)
		}
		out = append(out, f)
	}
	return out
}

// Print writes the findings for a person to read.
func (fs Findings) Print(w io.Writer, colour bool) {
	const indent = "                       "
	subject := ""
	for _, f := range fs {
		if f.Subject != subject {
			subject = f.Subject
			fmt.Fprintln(w, subject)
		}
		message := f.Message
		if f.Code != "" {
			message = fmt.Sprintf("[%s] %s", f.Code, message)
		}
		fmt.Fprintf(w, "  %s  %-11s %s\n", Paint(f.Level, fmt.Sprintf("%-7s", f.Level), colour), f.Step, message)
		for _, detail := range f.Details {
			fmt.Fprintln(w, indent+detail)
		}
		if f.Fix != "" {
			fmt.Fprintln(w, indent+"fix: "+f.Fix)
		}
	}
}

// Paint gives text the colour of level, if colour is true.
func Paint(level, text string, colour bool) string {
	if !colour {
		return text
	}
	return "\x1b[" + cmp.Or(map[string]string{OK: "32", Warning: "33"}[level], "31") + "m" + text + "\x1b[0m"
}

// Passes reports whether there is no error and, if strict, no warning either.
func (fs Findings) Passes(strict bool) bool {
	return fs.Count(Error) == 0 && (!strict || fs.Count(Warning) == 0)
}

// Count returns n and its noun, as in "2 errors".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}

	return fmt.Sprintf("%d %ss", n, noun)
}
