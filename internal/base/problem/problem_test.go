package problem_test

import (
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/oscollectconfig/os-collect-config/internal/base/problem"
	"github.com/oscollectconfig/os-collect-config/internal/testkit"
)

func TestTheOutermostCodeAndFixWin(t *testing.T) {
	inner := problem.New(problem.TooLarge, "inner: %w", io.EOF).WithFix("raise %s", "it")

	for name, test := range map[string]struct {
		err  error
		code problem.Code
		fix  string
	}{
		"a plain error": {err: io.EOF, code: problem.Other},
		"wrapped":       {err: fmt.Errorf("read: %w", inner), code: problem.TooLarge, fix: "raise it"},
		"a new code":    {err: problem.New(problem.Malformed, "%w", inner), code: problem.Malformed, fix: "raise it"},
		"a new fix": {
			err:  problem.New(problem.Malformed, "%w", inner).WithFix("mend it"),
			code: problem.Malformed,
			fix:  "mend it",
		},
	} {
		testkit.Equal(t, name+": code", problem.CodeOf(test.err), test.code)
		testkit.Equal(t, name+": fix", problem.FixOf(test.err), test.fix)
		testkit.Equal(t, name+": keeps the cause", errors.Is(test.err, io.EOF), true)
	}
}

func TestDescribeGivesEachJoinedErrorItsOwnFix(t *testing.T) {
	first := problem.New(problem.Malformed, "a").WithFix("mend a")
	second := errors.New("b")

	for want, err := range map[string]error{
		"":                     nil,
		"a. Fix: mend a":       first,
		"b; a. Fix: mend a; b": errors.Join(second, errors.Join(first, second)),
		"a and b. Fix: mend a": fmt.Errorf("%w and %w", first, second),
	} {
		testkit.Equal(t, "description", problem.Describe(err), want)
	}
}

func TestACodeNamesItsStep(t *testing.T) {
	testkit.Equal(t, "step", problem.UnknownCA.Step(), "tls")
}
