package embedded

import (
	"context"
	"errors"
	"strings"
	"time"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
)

// connection serves one goroutine at a time. Closing it undoes an open
// transaction and drops its temporary tables.
type connection struct {
	file     *file
	handle   duckdb.Connection
	isBroken bool
}

func (c *connection) close() { c.closeFor(idleTime) }

// closeFor says how long the file stays open if nobody else uses it.
func (c *connection) closeFor(idle time.Duration) {
	duckdb.Disconnect(&c.handle)
	c.file.leave(c, idle)
}

// engineError is an error that DuckDB reported.
type engineError struct {
	kind    duckdb.ErrorType
	message string
}

func (e *engineError) Error() string { return e.message }

func failedWith(err error, kind duckdb.ErrorType) bool {
	failure, ok := errors.AsType[*engineError](err)
	return ok && failure.kind == kind
}

func isMissing(err error) bool { return failedWith(err, duckdb.ErrorTypeCatalog) }

// failure returns the error that a result holds, if any.
func (c *connection) failure(ctx context.Context, result *duckdb.Result) error {
	message := duckdb.ResultError(result)
	if message == "" {
		return nil
	}
	kind := duckdb.ResultErrorType(result)
	c.isBroken = c.isBroken || kind == duckdb.ErrorTypeFatal || kind == duckdb.ErrorTypeInternal
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if kind == duckdb.ErrorTypeOutOfMemory {
		// What follows is advice on settings that users cannot reach.
		message, _, _ = strings.Cut(message, "\n")
		message += "; raise '" + properties.EmbeddedMemory.Key + "'"
	}
	return &engineError{kind, withoutExcerpt(message)}
}

// withoutExcerpt drops the quotation of a statement that users did not write.
func withoutExcerpt(message string) string {
	message, _, _ = strings.Cut(message, "\n\nLINE ")
	return message
}

// interruptible makes a call into DuckDB that the end of ctx cuts short.
func (c *connection) interruptible(ctx context.Context, call func()) {
	returned, stopped := make(chan struct{}), make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(stopped)
		for {
			// Starting a statement clears the interrupt, so one may not be enough.
			duckdb.Interrupt(c.handle)
			select {
			case <-returned:
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	})
	call()
	close(returned)
	if !stop() {
		<-stopped
	}
}

func checkStatement(ctx context.Context, sql string) error {
	if strings.Contains(sql, "\x00") {
		return errors.New("a name or a statement holds a NUL character, which the embedded database cannot take")
	}
	return context.Cause(ctx)
}

// run executes statements to their end. The caller destroys the last one's result.
func (c *connection) run(ctx context.Context, sql string, result *duckdb.Result) error {
	if err := checkStatement(ctx, sql); err != nil {
		return err
	}
	c.interruptible(ctx, func() { duckdb.Query(c.handle, sql, result) })
	return c.failure(ctx, result)
}

// exec runs statements, and returns the number of rows that the last changed.
func (c *connection) exec(ctx context.Context, sql string) (int64, error) {
	var result duckdb.Result
	defer duckdb.DestroyResult(&result)
	if err := c.run(ctx, sql, &result); err != nil {
		return 0, err
	}
	return int64(duckdb.RowsChanged(&result)), nil
}

// count runs a query for one whole number.
func (c *connection) count(ctx context.Context, sql string) (int64, error) {
	var result duckdb.Result
	defer duckdb.DestroyResult(&result)
	if err := c.run(ctx, sql, &result); err != nil {
		return 0, err
	}
	chunk := duckdb.FetchChunk(result)
	defer duckdb.DestroyDataChunk(&chunk)
	return values[int64](columnOf(chunk, 0), 0, 1)[0], nil
}

// texts runs a small query whose columns are all text. NULL reads as empty.
func (c *connection) texts(ctx context.Context, sql string) ([][]string, error) {
	var result duckdb.Result
	defer duckdb.DestroyResult(&result)
	if err := c.run(ctx, sql, &result); err != nil {
		return nil, err
	}
	var rows [][]string
	var vector column.Vector
	for chunk := duckdb.FetchChunk(result); chunk.Ptr != nil; chunk = duckdb.FetchChunk(result) {
		more := make([][]string, duckdb.DataChunkGetSize(chunk))
		for at := range int(duckdb.DataChunkGetColumnCount(chunk)) {
			vector.Reset(column.Type{Kind: column.Text}, len(more))
			columnOf(chunk, at).decode(&vector, 0)
			for row := range more {
				more[row] = append(more[row], vector.Text(row))
			}
		}
		rows = append(rows, more...)
		duckdb.DestroyDataChunk(&chunk)
	}
	return rows, nil
}

// stream starts a query whose rows are computed as they are fetched. The
// caller destroys the result.
func (c *connection) stream(ctx context.Context, sql string, result *duckdb.Result) error {
	if err := checkStatement(ctx, sql); err != nil {
		return err
	}
	var statement duckdb.PreparedStatement
	defer duckdb.DestroyPrepare(&statement)
	if duckdb.Prepare(c.handle, sql, &statement) != duckdb.StateSuccess {
		return errors.New(withoutExcerpt(duckdb.PrepareError(statement)))
	}
	c.interruptible(ctx, func() {
		duckdb.ExecutePreparedStreaming(statement, result)
	})
	return c.failure(ctx, result)
}
