// Package problem gives a failure a stable code and a fix, so that the log, doctor, check and
// status all explain it in the same words.
package problem

import (
	"errors"
	"fmt"
	"strings"
)

// An Error is a failure whose cause is known.
type Error struct {
	Code Code
	// Err names the operation, the object and the cause.
	Err error
	// Fix tells the operator what to do. It may be empty.
	Fix string
	// Brief, if set, stands for Err's message where there is little room. It repeats no reply's body.
	Brief string
}

// New returns an Error whose message is formatted as by fmt.Errorf.
func New(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Err: fmt.Errorf(format, args...)}
}

// WithFix sets e's fix and returns e.
func (e *Error) WithFix(format string, args ...any) *Error {
	e.Fix = fmt.Sprintf(format, args...)

	return e
}

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

// CodeOf returns the code of the outermost Error in err's chain, or Other.
func CodeOf(err error) Code {
	if known, ok := errors.AsType[*Error](err); ok {
		return known.Code
	}

	return Other
}

// FixOf returns the outermost fix in err's chain, or "".
func FixOf(err error) string {
	known, ok := errors.AsType[*Error](err)
	if !ok {
		return ""
	}
	if known.Fix != "" {
		return known.Fix
	}

	return FixOf(known.Err)
}

// BriefOf returns err's message, with each part that has a brief form in that form.
func BriefOf(err error) string {
	known, ok := errors.AsType[*Error](err)
	if !ok {
		return err.Error()
	}

	brief := known.Brief
	if brief == "" {
		brief = BriefOf(known.Err)
	}

	return strings.Replace(err.Error(), known.Error(), brief, 1)
}

// Describe returns err's message in one line, followed by its fix if it has one.
func Describe(err error) string {
	var texts []string
	for _, part := range Split(err) {
		text := part.Error()
		if fix := FixOf(part); fix != "" {
			text += ". Fix: " + fix
		}

		texts = append(texts, text)
	}

	return strings.Join(texts, "; ")
}

// Split undoes errors.Join.
func Split(err error) []error {
	if err == nil {
		return nil
	}

	// fmt.Errorf with several %w also has this method, but a message of its own.
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok || errors.Join(joined.Unwrap()...).Error() != err.Error() {
		return []error{err}
	}

	var all []error
	for _, part := range joined.Unwrap() {
		all = append(all, Split(part)...)
	}

	return all
}
