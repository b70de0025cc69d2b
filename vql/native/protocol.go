// Package native is how vqload's own commands talk to a server, both ends.
//
// They log in on the PostgreSQL port as any client does. Then both sides send
// gob messages, which carry what that protocol has no room for: live
// progress, standard input and output, and exact errors. The server prints results.
package native

import (
	"errors"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/server/sessions"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// The startup parameters of a native client.
const (
	// VersionParameter has the value Version, which changes with the messages.
	VersionParameter = "vqload.protocol"
	Version          = "3"
	// OwnerParameter says that the password is the token in the home folder.
	OwnerParameter = "vqload.owner"
)

// chunk is the most of standard input or output in one message.
const chunk = 256 << 10

// request is a client's message. One of its first fields is set.
type request struct {
	Statement *syntax.Raw
	Transfer  *exec.Transfer
	Input     *input
	// Style is that of the statement's result. With none, its rows are dropped.
	Style *exec.Style
	// Folder and Environment hold from this request on.
	Folder      string
	Environment map[string]string
}

// input is a piece of standard input. Only End tells its end from a lost connection.
type input struct {
	Data    []byte
	End     bool
	Failure string
}

// event is a server's message. One of its fields is set.
type event struct {
	Notice string
	// Progress is by execution ID. A load's first says that it has started.
	Progress map[string]pipeline.Snapshot
	Ended    *history.Record
	Columns  column.Schema
	Output   []byte
	// WantsInput asks for all of standard input.
	WantsInput bool
	Done       *result
}

// result ends a request.
type result struct {
	Outcome  exec.Outcome
	Load     history.Record
	Database string
	Failure  *failure
}

// failure is an error that keeps, on the other side, the kinds that decide
// messages and exit statuses.
type failure struct {
	Message string
	Code    sessions.SQLState
	Syntax  *syntax.Error
	Row     *column.RowError
	Fields  *fields
	// Taken is pipeline.ErrExists, Unknown pipeline.ErrOutcomeUnknown and Lost ErrLost.
	Taken, Unknown, Lost bool

	// cause is why the client cancelled, if it did.
	cause error
}

// fields are those of a worker.Error, with its cause as text.
type fields struct {
	Code         worker.Code
	Place, Cause string
	Hint         worker.Hint
	Retryable    bool
}

func failureOf(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{
		Message: err.Error(), Code: sessions.Code(err),
		Taken: errors.Is(err, pipeline.ErrExists), Unknown: errors.Is(err, pipeline.ErrOutcomeUnknown),
	}
	f.Syntax, _ = errors.AsType[*syntax.Error](err)
	f.Row, _ = errors.AsType[*column.RowError](err)
	if e, hasFields := errors.AsType[*worker.Error](err); hasFields {
		f.Fields = &fields{e.Code, e.Place, e.Err.Error(), e.Hint, e.Retryable}
	}
	return f
}

func (f *failure) Error() string { return f.Message }

func (f *failure) Unwrap() []error {
	var kinds []error
	add := func(is bool, kind error) {
		if is {
			kinds = append(kinds, kind)
		}
	}
	if e := f.Fields; e != nil {
		kinds = append(kinds, &worker.Error{Code: e.Code, Place: e.Place, Err: errors.New(e.Cause), Hint: e.Hint, Retryable: e.Retryable})
	}
	add(f.Syntax != nil, f.Syntax)
	add(f.Row != nil, f.Row)
	add(f.Taken, pipeline.ErrExists)
	add(f.Unknown, pipeline.ErrOutcomeUnknown)
	add(f.Lost, ErrLost)
	add(f.Code == sessions.Cancelled && f.cause != nil, f.cause)
	return kinds
}
