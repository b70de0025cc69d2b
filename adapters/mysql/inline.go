package mysql

import (
	"context"
	"fmt"
	"strconv"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// A login that may make no table upserts by statements that hold the rows themselves.

// These bound one statement, well below the smallest usual max_allowed_packet.
const inlineRows, inlineBytes = 500, 512 << 10

const inlineNotice = "this user may make no work table, so the upsert sends its rows in statements; " +
	"the right CREATE TEMPORARY TABLES makes it faster"

func (l *loader) upsertsInline() bool { return l.NoStage && l.Key != nil }

// inlineStatements upsert the last row of each key. All and keys are queries
// for the columns and for the key, each followed by the row's ordinal.
func (l *loader) inlineStatements(all, keys string) []string {
	d, table, names := l.db, l.TableSQL(), l.Schema.Names()
	last := fmt.Sprintf("(SELECT * FROM (%s) a WHERE %s IN (SELECT MAX(%[2]s) FROM (%s) k GROUP BY %s))",
		all, pipeline.OrdinalColumn, keys, adapters.QuoteAll(d, l.KeyNames()))
	insert := fmt.Sprintf("INSERT INTO %s (%s) SELECT %s FROM %s s LEFT JOIN %[1]s t ON %[5]s WHERE t.%s IS NULL",
		table, adapters.QuoteAll(d, names), adapters.EachName(d, names, "s.%s", ", "), last, l.KeysMatch(d), d.Quote(l.KeyNames()[0]))
	return append(l.updateFrom(last, l.Table), insert)
}

// inlineWriter gets the rows in order, in the load's transaction.
type inlineWriter struct {
	*loader
	printers []column.Printer
	// positions are those of all columns.
	positions []int
	all, keys []byte
	held      int
}

func (l *loader) upsertInline(ctx context.Context, run *pipeline.Run, _ string) error {
	w := &inlineWriter{loader: l}
	for at, c := range l.columns {
		w.printers, w.positions = append(w.printers, c.literalPrinter()), append(w.positions, at)
	}
	return run.Stream(ctx, 1, func(context.Context) (pipeline.Writer, error) { return w, nil })
}

func (w *inlineWriter) Write(ctx context.Context, batch *column.Batch) error {
	for row := range batch.Rows {
		w.all, w.keys = w.appendRow(w.all, w.positions, batch, row), w.appendRow(w.keys, w.Key, batch, row)
		w.held++
		if w.held < inlineRows && len(w.all) < inlineBytes {
			continue
		}
		if err := w.Finish(ctx); err != nil {
			return err
		}
	}
	return nil
}

// appendRow adds a SELECT to a union. The first names the columns.
func (w *inlineWriter) appendRow(to []byte, columns []int, batch *column.Batch, row int) []byte {
	if w.held > 0 {
		to = append(to, " UNION ALL "...)
	}
	to = append(to, "SELECT "...)
	for _, at := range columns {
		if v := batch.Columns[at]; v.IsNull(row) {
			to = append(to, "NULL"...)
		} else {
			to = w.printers[at](to, v, row)
		}
		if w.held == 0 {
			to = append(to, " AS "+w.db.Quote(w.columns[at].Name)...)
		}
		to = append(to, ", "...)
	}
	return append(strconv.AppendInt(to, int64(w.held), 10), " AS "+pipeline.OrdinalColumn...)
}

func (w *inlineWriter) Finish(ctx context.Context) error {
	if w.held == 0 {
		return nil
	}
	for _, statement := range w.inlineStatements(string(w.all), string(w.keys)) {
		if _, err := w.insert(ctx, w.Session, statement); err != nil {
			return err
		}
	}
	w.Loaded.Add(int64(w.held))
	w.all, w.keys, w.held = w.all[:0], w.keys[:0], 0
	return nil
}

// literalPrinter formats values so that the server keeps them, and compares them as the column does.
func (c serverColumn) literalPrinter() column.Printer {
	enclosed := func(before string, inner column.Printer, after string) column.Printer {
		return func(to []byte, v *column.Vector, row int) []byte {
			return append(inner(append(to, before...), v, row), after...)
		}
	}
	switch c.Type.Kind {
	case column.Text:
		if c.charset == "" {
			return enclosed("_utf8mb4 X'", sqlbase.PrintHex, "'")
		}
		return enclosed("CONVERT(_utf8mb4 X'", sqlbase.PrintHex, "' USING "+c.charset+") COLLATE "+c.collation)
	case column.Blob:
		return enclosed("X'", sqlbase.PrintHex, "'")
	case column.Float, column.Double:
		return func(to []byte, v *column.Vector, row int) []byte {
			return strconv.AppendFloat(to, v.Floats[row], 'e', -1, 64)
		}
	case column.Date:
		return enclosed("DATE '", column.NewPrinter(c.Type), "'")
	case column.Time:
		return enclosed("TIME '", column.NewPrinter(c.Type), "'")
	case column.Timestamp, column.TimestampTZ:
		return enclosed("TIMESTAMP '", column.NewPrinter(column.Type{Kind: column.Timestamp}), "'")
	}
	return column.NewPrinter(c.Type)
}
