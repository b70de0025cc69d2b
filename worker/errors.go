// Package worker holds the errors of the insert workers, whose hints each
// interface words in its own terms. The workers are in the packages below it:
// column has the values, format the file formats, pipeline moves the rows, and
// load runs one load from start to end.
package worker

import (
	"errors"
	"fmt"
	"strings"

	"github.com/vqload/vqload/properties"
)

// Code is the kind of a failure, for programs that act on it.
type Code string

// The codes.
const (
	// CodeUsage is a request that contradicts itself or lacks something, whatever the data is.
	CodeUsage Code = "usage"
	// CodeBadInput is a source that cannot be read as it is.
	CodeBadInput Code = "bad_input"
	// CodeAmbiguous is a source that has several readings, of which the user must choose one.
	CodeAmbiguous Code = "ambiguous"
	// CodeTooFewRows is a source that is empty, or shorter than the user demands.
	CodeTooFewRows Code = "too_few_rows"
	// CodeSourceChanged is a source that changed during the load, or since the load was done.
	CodeSourceChanged Code = "source_changed"
	// CodeTargetChanged is a target that somebody else wrote to during the load.
	CodeTargetChanged Code = "target_changed"
	// CodeRefused is a load that the target or a setting does not allow.
	CodeRefused Code = "refused"
	// CodeLimit is input or work past a stated limit.
	CodeLimit Code = "limit"
	// CodeUnavailable is a server or a store that cannot do the work now.
	CodeUnavailable Code = "unavailable"
	// CodeInternal is a fault in vqload.
	CodeInternal Code = "internal"
)

// Error is a failure with fields, so that nothing has to search its message.
type Error struct {
	Code Code
	// Place is such as "orders.csv, line 12". It may be empty.
	Place string
	// Err is the cause.
	Err error
	// Hint says what to do. It may be empty.
	Hint Hint
	// Retryable says that the same load may succeed later, with nothing mended.
	Retryable bool
}

// Error words the hint for the command line. See InVQL.
func (e *Error) Error() string {
	text := e.Hint.After(e.Err.Error())
	if e.Place == "" {
		return text
	}
	return e.Place + ": " + text
}

func (e *Error) Unwrap() error { return e.Err }

// Advice is the hint that InVQL rewords.
func (e *Error) Advice() Hint { return e.Hint }

// HasCode reports whether the first Error in a chain has a code.
func HasCode(err error, code Code) bool {
	failure, found := errors.AsType[*Error](err)
	return found && failure.Code == code
}

// Errorf makes an Error whose cause is formatted as by fmt.Errorf.
func Errorf(code Code, format string, arguments ...any) *Error {
	return &Error{Code: code, Err: fmt.Errorf(format, arguments...)}
}

// WithHint sets the hint, which is formatted as by Hintf.
func (e *Error) WithHint(format string, arguments ...any) *Error {
	e.Hint = Hintf(format, arguments...)
	return e
}

// Misuse makes an Error with CodeUsage.
func Misuse(format string, arguments ...any) error {
	return Errorf(CodeUsage, format, arguments...)
}

// Hint is advice, in the terms of each interface.
type Hint struct {
	CommandLine, VQL string
	// Restricted has the CONTEXT keys in it that only administrators may give, each followed by a space.
	Restricted string
}

// Option names a property that one load may be given, with a value unless that
// is empty: --skip-rows 2, or CONTEXT ('skip_rows' = '2').
func Option(property *properties.Declaration, value string) Hint {
	flag := strings.ReplaceAll(property.Alias, "_", "-")
	hint := Hint{VQL: fmt.Sprintf("CONTEXT ('%s' = %s)", property.Alias, Enclose(value, "'"))}
	if !property.AnyUser {
		hint.Restricted = property.Alias + " "
	}
	switch value {
	case "":
		hint.CommandLine, hint.VQL = "--"+flag, fmt.Sprintf("the CONTEXT key '%s'", property.Alias)
	case "true":
		hint.CommandLine = "--" + flag
	case "false":
		hint.CommandLine = "--no-" + flag
	default:
		hint.CommandLine = "--" + flag + " " + ShellWord(value)
	}
	return hint
}

// ShellWord quotes text that a shell would not pass on as it is.
func ShellWord(text string) string {
	if !strings.ContainsAny(text, " \t\n\"'`\\$&|;<>()[]{}*?!#~^") {
		return text
	}
	if strings.Contains(text, "'") && !strings.ContainsAny(text, "\"`\\$!") {
		return `"` + text + `"`
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

// Hintf formats a hint. An argument that is itself a Hint, such as an Option,
// is worded for each interface.
func Hintf(format string, arguments ...any) Hint {
	inVQL := make([]any, len(arguments))
	var restricted string
	for i, argument := range arguments {
		inVQL[i] = argument
		if hint, isHint := argument.(Hint); isHint {
			inVQL[i] = hint.VQL
			restricted += hint.Restricted
		}
	}
	return Hint{CommandLine: fmt.Sprintf(format, arguments...), VQL: fmt.Sprintf(format, inVQL...), Restricted: restricted}
}

// String is the wording for the command line.
func (h Hint) String() string { return h.CommandLine }

// After puts the hint behind a cause.
func (h Hint) After(cause string) string {
	if h.CommandLine == "" {
		return cause
	}
	return cause + "; " + h.CommandLine
}

// InVQL returns the same error, with its hints worded for a VQL statement.
func InVQL(err error) error {
	if err == nil {
		return nil
	}
	if _, done := err.(reworded); done { //nolint:errorlint // A wrapper may add a hint of its own.
		return err
	}
	return reworded{err, reword(err.Error(), err)}
}

type reworded struct {
	error
	text string
}

func (r reworded) Error() string { return r.text }
func (r reworded) Unwrap() error { return r.error }

// reword swaps the hint of each error in a tree. A hint follows the values that
// its error quotes, so the last match is the hint even if a value has its text.
func reword(text string, err error) string {
	switch wrapper := err.(type) { //nolint:errorlint // This walks the whole tree.
	case reworded:
		return text
	case interface{ Unwrap() error }:
		text = reword(text, wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		for _, cause := range wrapper.Unwrap() {
			text = reword(text, cause)
		}
	}
	hinted, hasHint := err.(interface{ Advice() Hint })
	if !hasHint {
		return text
	}
	hint := hinted.Advice()
	before, after, found := cutLast(text, hint.CommandLine)
	if !found {
		return text
	}
	return before + hint.VQL + after
}

func cutLast(text, part string) (before, after string, found bool) {
	at := strings.LastIndex(text, part)
	if at < 0 || part == "" {
		return text, "", false
	}
	return text[:at], text[at+len(part):], true
}

// Advise adds a hint to an error, on a line of its own.
func Advise(err error, hint Hint) error { return &advised{err, hint} }

type advised struct {
	cause  error
	advice Hint
}

func (a *advised) Error() string { return a.cause.Error() + "\n" + a.advice.CommandLine }
func (a *advised) Unwrap() error { return a.cause }
func (a *advised) Advice() Hint  { return a.advice }
