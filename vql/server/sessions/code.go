package sessions

import (
	"context"
	"errors"
	"fmt"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/exec/privacy"
	"github.com/vqload/vqload/vql/jobs"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// SQLState is the class of an error, in PostgreSQL's codes.
type SQLState string

// The codes.
const (
	Success        SQLState = "00000"
	OutcomeUnknown SQLState = "08007"
	BadMessage     SQLState = "08P01"
	Unsupported    SQLState = "0A000"
	BadData        SQLState = "22000"
	NoSuchPrepared SQLState = "26000"
	NeedsTLS       SQLState = "28000"
	BadPassword    SQLState = "28P01"
	NoSuchPortal   SQLState = "34000"
	NoSuchDatabase SQLState = "3D000"
	// Failed is every other failure: of a source, a target or a definition.
	Failed      SQLState = "38000"
	Denied      SQLState = "42501"
	BadSyntax   SQLState = "42601"
	NotFound    SQLState = "42P01"
	Exists      SQLState = "42P07"
	Crowded     SQLState = "53300"
	QueueFull   SQLState = "53400"
	WrongState  SQLState = "55000"
	Cancelled   SQLState = "57014"
	ServerStops SQLState = "57P01"
)

// CodedError is an error that states its code.
type CodedError struct {
	error
	Code SQLState
}

// Errorf makes a CodedError.
func Errorf(code SQLState, format string, arguments ...any) error {
	return &CodedError{fmt.Errorf(format, arguments...), code}
}

// Cancellation is a context.Canceled that gives its reason.
type Cancellation string

func (c Cancellation) Error() string { return string(c) }
func (Cancellation) Unwrap() error   { return context.Canceled }

// The reasons for which a client's statement is cancelled.
const (
	ErrClientGone      Cancellation = "the client has gone"
	ErrClientCancelled Cancellation = "the client cancelled the statement"
)

// Code classifies an error.
func Code(err error) SQLState {
	if err == nil {
		return Success
	}
	if withheld, ok := errors.AsType[*privacy.WithheldError](err); ok {
		return Code(withheld.Withheld())
	}
	if coded, ok := errors.AsType[*CodedError](err); ok {
		return coded.Code
	}
	if wrong, ok := errors.AsType[*syntax.Error](err); ok {
		if wrong.Unsupported {
			return Unsupported
		}
		return BadSyntax
	}
	if _, ok := errors.AsType[*column.RowError](err); ok {
		return BadData
	}
	for _, known := range []struct {
		err  error
		code SQLState
	}{
		{pipeline.ErrOutcomeUnknown, OutcomeUnknown},
		{auth.ErrLogin, BadPassword}, {auth.ErrDenied, Denied},
		{ErrStopping, ServerStops}, {context.Canceled, Cancelled}, {context.DeadlineExceeded, Cancelled},
		{catalog.ErrNotFound, NotFound}, {history.ErrNoLoad, NotFound}, {catalog.ErrExists, Exists}, {pipeline.ErrExists, Exists},
		{ErrCrowded, Crowded}, {jobs.ErrFull, QueueFull}, {exec.ErrNotRunning, WrongState}, {exec.ErrNotALoad, Unsupported},
	} {
		if errors.Is(err, known.err) {
			return known.code
		}
	}
	return Failed
}
