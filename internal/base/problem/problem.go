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
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return Other
}

// FixOf returns the outermost fix in err's chain, or "".
func FixOf(err error) string {
	for {
		e, ok := errors.AsType[*Error](err)
		if !ok {
			return ""
		}
		if e.Fix != "" {
			return e.Fix
		}
		err = e.Err
	}
}

// Describe returns err's message in one line, followed by its fix if it has one.
func Describe(err error) string {
	var parts []string
	for _, err := range Split(err) {
		text := err.Error()
		if fix := FixOf(err); fix != "" {
			text += ". Fix: " + fix
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, "; ")
}

// Split undoes errors.Join.
func Split(err error) (all []error) {
	if err == nil {
		return nil
	}
	joined, ok := err.(interface{ Unwrap() []error })
	// fmt.Errorf with several %w also has that method, but a message of its own.
	if !ok || errors.Join(joined.Unwrap()...).Error() != err.Error() {
		return []error{err}
	}
	for _, part := range joined.Unwrap() {
		all = append(all, Split(part)...)
	}
	return all
}
