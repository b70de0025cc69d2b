// Package worker holds the errors of the insert workers, whose hints each
// interface words in its own terms. The workers are in the packages below it:
// column has the values, format the file formats, pipeline moves the rows, and
// load runs one load from start to end.
package worker

import (
	"errors"
	"fmt"
	"runtime/debug"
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

// Safely turns a panic of do into an error, so that it fails one load and not
// the whole server. Every goroutine that works on rows runs within it.
func Safely(do func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = &Error{
				Code: CodeInternal, Err: fmt.Errorf("vqload has a fault; please report it with this text: %v\n%s",
					cause, debug.Stack())}
		}
	}()
	return do()
}
