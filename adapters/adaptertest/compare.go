package adaptertest

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

const null = workertest.Null

// Holds checks, through the subject's own client, that these columns of the
// table have these rows, in any order.
func (tb *Table) Holds(schemaText string, want workertest.Rows) {
	tb.t.Helper()
	schema := workertest.Schema(tb.t, schemaText)
	columns := make([]string, len(schema))
	for i, col := range schema {
		columns[i] = tb.column(col.Name)
		if tb.subject.Expression != nil {
			columns[i] = tb.subject.Expression(columns[i], col.Type)
		}
	}
	var got workertest.Rows
	for _, values := range tb.subject.Query(tb.t, "SELECT "+strings.Join(columns, ", ")+" FROM "+tb.SQL()) {
		row := make([]string, len(values))
		for i, value := range values {
			row[i] = spell(value, schema[i].Type)
		}
		got = append(got, row)
	}
	tb.same(schemaText, want, got)
}

func (tb *Table) column(name string) string { return tb.DB.Quote(cmp.Or(tb.kept[name], name)) }

// yields checks a source's rows, in any order.
func (tb *Table) yields(source pipeline.Source, schema string, want workertest.Rows) {
	tb.t.Helper()
	got, err := workertest.Read(tb.t.Context(), source)
	require.NoError(tb.t, err)
	tb.same(schema, want, got)
}

func (tb *Table) readBack(ctx context.Context) (pipeline.Source, error) {
	source, err := tb.DB.Read(ctx, adapters.Relation{Table: tb.Name}, tb.settings(nil))
	if errors.Is(err, adapters.ErrNoTable) {
		return nil, nil
	}
	return source, err
}

func (tb *Table) isMissing() {
	tb.t.Helper()
	require.False(tb.t, tb.isListed(tb.Name.Name), "the table exists")
}

func (tb *Table) same(schema string, want, got workertest.Rows) {
	tb.t.Helper()
	want, got = tb.canonical(schema, want), tb.canonical(schema, got)
	if !slices.EqualFunc(want, got, slices.Equal) {
		tb.t.Fatalf("the rows differ (-want +got):\n%.6000s", gocmp.Diff(want, got))
	}
}

// canonical gives equal values one spelling, and sorts the rows.
func (tb *Table) canonical(schemaText string, rows workertest.Rows) workertest.Rows {
	tb.t.Helper()
	rows, err := workertest.Read(tb.t.Context(), workertest.Source(tb.t, schemaText, rows))
	require.NoError(tb.t, err, "a value is not of its column's type")
	for at, col := range workertest.Schema(tb.t, schemaText) {
		for _, row := range rows {
			switch kind := col.Type.Kind; {
			case kind == column.Decimal && strings.Contains(row[at], "."):
				row[at] = strings.TrimSuffix(strings.TrimRight(row[at], "0"), ".")
			case kind != column.Text && row[at] == "-0":
				row[at] = "0"
			}
		}
	}
	slices.SortFunc(rows, slices.Compare)
	return rows
}

// spell turns what a client gave into text that a Cast reads.
func spell(value any, t column.Type) string {
	switch value := value.(type) {
	case nil:
		return null
	case []byte:
		if t.Kind == column.Blob {
			return `\x` + hex.EncodeToString(value)
		}
		return string(value)
	case float64:
		if t.Kind == column.Float {
			return strconv.FormatFloat(value, 'g', -1, 32)
		}
	case time.Time:
		return spellTime(value, t.Kind)
	}
	return fmt.Sprint(value)
}

func spellTime(value time.Time, kind column.Kind) string {
	if kind == column.TimestampTZ {
		value = value.UTC()
	}
	day, era := fmt.Sprintf("%04d", value.Year()), ""
	if value.Year() < 1 {
		day, era = fmt.Sprintf("%04d", 1-value.Year()), " BC"
	}
	day += value.Format("-01-02")
	clock := value.Format("15:04:05.999999999")
	switch kind {
	case column.Date:
		return day + era
	case column.Time:
		return clock
	case column.TimestampTZ:
		clock += "+00:00"
	}
	return day + " " + clock + era
}
