package oracle

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/worker/pipeline"

	ora "github.com/sijms/go-ora/v2"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
)

const maxArrayBytes = 8 << 20

// insertArrays returns the step that sends the rows as array binds.
func (l *loader) insertArrays(into adapters.TableName) adapters.Step {
	return adapters.Step{SQL: l.insert(into), Do: func(ctx context.Context, run *pipeline.Run, insert string) error {
		return l.Stream(ctx, run, into, func(session *sqlbase.Session) pipeline.Writer { return l.newArrays(session, insert) })
	}}
}

// insert converts from text on the server. The driver would pass decimals
// through floats, and give dates and timestamps a zone.
func (l *loader) insert(into adapters.TableName) string {
	values := make([]string, len(l.columns))
	for at, c := range l.columns {
		values[at] = fmt.Sprintf(":%d", at+1)
		switch typeName, mask, _ := c.textForm(); {
		case mask != "":
			values[at] = fmt.Sprintf("TO_%s(%s, '%s')", strings.Replace(typeName, " WITH TIME ZONE", "_TZ", 1), values[at], mask)
		case c.Type.Layout() == column.InFloats:
			values[at] = fmt.Sprintf("TO_%s(%s)", c.Base, values[at])
		}
	}
	return fmt.Sprintf("INSERT INTO %s (%s) VALUES (%s)",
		into.SQL(l.db), adapters.QuoteAll(l.db, l.Batches().Names()), strings.Join(values, ", "))
}

// arrays binds a slice per column, all of one length and none empty, because
// the driver cuts them to the shortest. An empty element is NULL.
type arrays struct {
	*loader
	session   *sqlbase.Session
	statement string
	printers  []column.Printer
	batchRows int

	texts       [][]string
	blobs       [][][]byte
	printed     []byte
	rows, bytes int
}

func (l *loader) newArrays(session *sqlbase.Session, insert string) *arrays {
	a := &arrays{
		loader: l, session: session, statement: insert, batchRows: properties.BulkBatchSize.Of(l.Request.Settings),
		texts: make([][]string, len(l.columns)), blobs: make([][][]byte, len(l.columns)),
	}
	for _, c := range l.columns {
		a.printers = append(a.printers, c.printer())
	}
	return a
}

func (a *arrays) Write(ctx context.Context, batch *column.Batch) error {
	for row := range batch.Rows {
		var err error
		if slices.ContainsFunc(batch.Columns, func(v *column.Vector) bool { return isLong(v, row) }) {
			err = a.sendAlone(ctx, batch, row)
		} else {
			a.add(batch, row)
		}
		if err == nil && (a.rows == a.batchRows || a.bytes >= maxArrayBytes) {
			err = a.Finish(ctx)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// isLong is true of a value that may not go in an array, where all have one wire type.
func isLong(v *column.Vector, row int) bool {
	switch {
	case v.IsNull(row):
		return false
	case v.Type.Kind == column.Blob:
		return len(v.Bytes(row)) > maxRaw
	}
	return v.Type.Kind == column.Text && len(v.Bytes(row)) > maxVarchar
}

func (a *arrays) text(at int, v *column.Vector, row int) string {
	if v.IsNull(row) {
		return ""
	}
	a.printed = a.printers[at](a.printed[:0], v, row)
	a.bytes += len(a.printed)
	return string(a.printed)
}

func (a *arrays) blob(v *column.Vector, row int) []byte {
	if v.IsNull(row) {
		return nil
	}
	a.bytes += len(v.Bytes(row))
	return bytes.Clone(v.Bytes(row))
}

func (a *arrays) add(batch *column.Batch, row int) {
	for at, v := range batch.Columns {
		if v.Type.Kind == column.Blob {
			a.blobs[at] = append(a.blobs[at], a.blob(v, row))
		} else {
			a.texts[at] = append(a.texts[at], a.text(at, v, row))
		}
	}
	a.rows++
}

func (a *arrays) sendAlone(ctx context.Context, batch *column.Batch, row int) error {
	if err := a.Finish(ctx); err != nil {
		return err
	}
	values := make([]any, len(batch.Columns))
	for at, v := range batch.Columns {
		switch asLOB := a.columns[at].isLOB() && isLong(v, row); {
		case v.Type.Kind == column.Blob && asLOB:
			values[at] = ora.Blob{Data: a.blob(v, row), Valid: true}
		case v.Type.Kind == column.Blob:
			values[at] = a.blob(v, row)
		case asLOB:
			values[at] = ora.Clob{String: a.text(at, v, row), Valid: true}
		default:
			values[at] = a.text(at, v, row)
		}
	}
	return a.send(ctx, values)
}

// Finish sends the rows that have gathered.
func (a *arrays) Finish(ctx context.Context) error {
	if a.rows == 0 {
		return nil
	}
	values := make([]any, len(a.columns))
	for at, c := range a.columns {
		values[at] = a.texts[at]
		if c.Type.Kind == column.Blob {
			values[at] = a.blobs[at]
		}
		a.texts[at], a.blobs[at] = a.texts[at][:0], a.blobs[at][:0]
	}
	return a.send(ctx, values)
}

func (a *arrays) send(ctx context.Context, values []any) error {
	a.rows, a.bytes = 0, 0
	result, err := a.session.Conn.ExecContext(ctx, a.statement, values...)
	if err != nil {
		return fmt.Errorf("table %s: %w", a.Table, err)
	}
	rows, err := result.RowsAffected()
	a.Loaded.Add(rows)
	return err
}
