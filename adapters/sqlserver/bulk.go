package sqlserver

import (
	"context"
	"fmt"
	"time"

	mssql "github.com/microsoft/go-mssqldb"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

func (l *loader) options() mssql.BulkOptions {
	if !l.InPlace() {
		// Writers share the bulk lock of a table that has no index.
		return mssql.BulkOptions{Tablock: true, KeepNulls: true}
	}
	settings := l.Request.Settings
	return mssql.BulkOptions{
		Tablock: properties.BulkTableLock.Of(settings), KeepNulls: properties.BulkKeepNulls.Of(settings),
		CheckConstraints: properties.BulkCheckConstraints.Of(settings),
	}
}

// Fill describes the INSERT BULK, which the driver writes from the same columns and options.
func (l *loader) Fill(into adapters.TableName) []adapters.Step {
	o := l.options()
	step := adapters.Stepf("INSERT BULK %s (%s) -- TABLOCK %t, KEEP_NULLS %t, CHECK_CONSTRAINTS %t",
		into.SQL(l.db), adapters.QuoteAll(l.db, l.Batches().Names()), o.Tablock, o.KeepNulls, o.CheckConstraints)
	step.Do = func(ctx context.Context, run *pipeline.Run, _ string) error {
		err := l.Stream(ctx, run, into, func(session *sqlbase.Session) pipeline.Writer { return l.newBulkWriter(session, into) })
		if err != nil {
			// A bulk message may be half sent, and the server would read a rollback as rows.
			l.Session.Drop()
		}
		return err
	}
	return []adapters.Step{step}
}

func (l *loader) newBulkWriter(session *sqlbase.Session, into adapters.TableName) *bulkWriter {
	w := &bulkWriter{loader: l, session: session, into: into, batchRows: properties.BulkBatchSize.Of(l.Request.Settings)}
	for _, c := range l.sent() {
		w.values = append(w.values, c.valuer())
	}
	return w
}

// bulkWriter sends batches over one connection.
type bulkWriter struct {
	*loader
	session   *sqlbase.Session
	into      adapters.TableName
	values    []valuer
	batchRows int

	bulk    *mssql.Bulk
	pending int
}

func (w *bulkWriter) Write(ctx context.Context, batch *column.Batch) error {
	cells := make([]any, len(w.values))
	return w.raw(func(conn *mssql.Conn) error {
		for row := range batch.Rows {
			for at, v := range batch.Columns {
				cells[at] = nil
				if !v.IsNull(row) {
					cells[at] = w.values[at](v, row)
				}
			}
			if err := w.add(ctx, conn, cells); err != nil {
				return err
			}
		}
		return nil
	})
}

func (w *bulkWriter) add(ctx context.Context, conn *mssql.Conn, cells []any) error {
	if w.bulk == nil {
		w.bulk = conn.CreateBulkContext(ctx, w.into.SQL(w.db), w.Batches().Names())
		w.bulk.Options = w.options()
	}
	if err := w.bulk.AddRow(cells); err != nil {
		return err
	}
	w.pending++
	if w.pending < w.batchRows {
		return nil
	}
	return w.endBatch()
}

func (w *bulkWriter) endBatch() error {
	if w.bulk == nil {
		return nil
	}
	rows, err := w.bulk.Done()
	w.bulk, w.pending = nil, 0
	w.Loaded.Add(rows)
	return err
}

func (w *bulkWriter) Finish(context.Context) error {
	return w.raw(func(*mssql.Conn) error { return w.endBatch() })
}

func (w *bulkWriter) raw(use func(*mssql.Conn) error) error {
	if err := w.session.Conn.Raw(func(conn any) error { return use(conn.(*mssql.Conn)) }); err != nil {
		return fmt.Errorf("table %s: %w", w.Table, err)
	}
	return nil
}

// valuer gives a value that is not NULL in a form that the driver sends unchanged.
type valuer func(v *column.Vector, row int) any

func (c serverColumn) valuer() valuer {
	switch c.Type.Kind {
	case column.Int, column.Long:
		return func(v *column.Vector, row int) any { return v.Ints[row] }
	case column.Float, column.Double:
		return func(v *column.Vector, row int) any { return v.Floats[row] }
	case column.Boolean:
		return func(v *column.Vector, row int) any { return v.Ints[row] != 0 }
	case column.Decimal:
		// The driver would send an integer without scaling it.
		return func(v *column.Vector, row int) any {
			return string(column.AppendDecimal(nil, v.Unscaled(row), c.Type.Scale))
		}
	case column.Date:
		return func(v *column.Vector, row int) any { return time.UnixMicro(v.Ints[row] * column.MicrosPerDay).UTC() }
	case column.Time, column.Timestamp, column.TimestampTZ:
		return func(v *column.Vector, row int) any { return time.UnixMicro(v.Ints[row]).UTC() }
	case column.Blob:
		return func(v *column.Vector, row int) any { return notNil(v.Bytes(row)) }
	}
	return c.textValuer()
}

// textValuer meets no error, because tests has rejected the values that give one.
func (c serverColumn) textValuer() valuer {
	switch {
	case c.Base == "uniqueidentifier":
		return func(v *column.Vector, row int) any {
			var id mssql.UniqueIdentifier
			_ = id.Scan(string(v.Bytes(row)))
			return id
		}
	case c.codePage != 0:
		// The driver would send UTF-8, whatever the column's code page.
		encoder := codePages[c.codePage].NewEncoder()
		return func(v *column.Vector, row int) any {
			encoded, _ := encoder.Bytes(v.Bytes(row))
			return notNil(encoded)
		}
	}
	return func(v *column.Vector, row int) any { return string(v.Bytes(row)) }
}

// notNil keeps an empty value from being sent as NULL.
func notNil(value []byte) []byte {
	if value == nil {
		return []byte{}
	}
	return value
}
