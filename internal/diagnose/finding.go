// Package diagnose explains a guest: doctor contacts its sources step by step, check judges its
// files offline, and Diff shows what a run would change. None of them changes anything, and what
// they print holds no secret.
package diagnose

import (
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

// Add adds a finding for each error that errs hold or join. A nil one adds nothing.
func (fs *Findings) Add(subject, level string, errs ...error) {
	for _, joined := range errs {
		for _, err := range problem.Split(joined) {
			code := problem.CodeOf(err)
			*fs = append(*fs, Finding{
				Subject: subject,
				Step:    code.Step(),
				Level:   level,
				Code:    code,
				Message: err.Error(),
				Fix:     problem.FixOf(err),
			})
		}
	}
}

func (fs *Findings) pass(subject, step, message string, details ...string) {
	*fs = append(*fs, Finding{Subject: subject, Step: step, Level: OK, Message: message, Details: details})
}

// soften makes each error a warning.
func (fs Findings) soften() {
	for i := range fs {
		if fs[i].Level == Error {
			fs[i].Level = Warning
		}
	}
}

// Count returns how many findings have level.
func (fs Findings) Count(level string) int {
	count := 0
	for _, f := range fs {
		if f.Level == level {
			count++
		}
	}

	return count
}

// Passes reports whether there is no error and, if strict, no warning either.
func (fs Findings) Passes(strict bool) bool {
	return fs.Count(Error) == 0 && (!strict || fs.Count(Warning) == 0)
}

// Clean returns the findings with clean applied to all their text. It never returns nil, which would
// be null in JSON.
func (fs Findings) Clean(clean func(string) string) Findings {
	cleaned := Findings{}
	for _, f := range fs {
		f.Subject = clean(f.Subject)
		f.Message = clean(f.Message)
		f.Fix = clean(f.Fix)

		f.Details = slices.Clone(f.Details)
		for i, detail := range f.Details {
			f.Details[i] = clean(detail)
		}

		cleaned = append(cleaned, f)
	}

	return cleaned
}

// Print writes the findings for a person to read.
func (fs Findings) Print(w io.Writer, colour bool) {
	subject := ""
	for _, f := range fs {
		if f.Subject != subject {
			subject = f.Subject
			fmt.Fprintln(w, subject)
		}

		f.print(w, colour)
	}
}

func (f Finding) print(w io.Writer, colour bool) {
	// It reaches the column of the message.
	const indent = "                       "

	level := Paint(f.Level, fmt.Sprintf("%-7s", f.Level), colour)
	message := f.Message
	if f.Code != "" {
		message = fmt.Sprintf("[%s] %s", f.Code, message)
	}
	fmt.Fprintf(w, "  %s  %-11s %s\n", level, f.Step, message)

	for _, detail := range f.Details {
		fmt.Fprintln(w, indent+detail)
	}
	if f.Fix != "" {
		fmt.Fprintln(w, indent+"fix: "+f.Fix)
	}
}

// Paint gives text the colour of level, if colour is true.
func Paint(level, text string, colour bool) string {
	const (
		red    = "\x1b[31m"
		green  = "\x1b[32m"
		yellow = "\x1b[33m"
		reset  = "\x1b[0m"
	)

	switch {
	case !colour:
		return text
	case level == OK:
		return green + text + reset
	case level == Warning:
		return yellow + text + reset
	}

	return red + text + reset
}

// Count returns n and its noun, as in "2 errors".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}

	return fmt.Sprintf("%d %ss", n, noun)
}
