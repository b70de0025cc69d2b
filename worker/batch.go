package worker

import (
	"fmt"
	"strings"
	"unicode/utf8"
)

// Batch is some rows, column by column. It is valid only during the call that
// it is passed to, and the receiver does not change it.
type Batch struct {
	Rows    int
	Columns []*Vector
	// Bytes is how much of the source the batch took, for progress and limits.
	Bytes int64
	// Skipped is how many good rows a filter has left out of the batch.
	Skipped int
	// Faults are the values that the source could not read, in any order.
	// Their rows keep their slots. Targets never see such rows.
	Faults []Fault
	// Origin is nil when the rows have no better place than their number.
	Origin Origin
}

// NewBatch returns a batch with a vector for each column, to be Reset.
func NewBatch(schema Schema) *Batch {
	batch := &Batch{Columns: make([]*Vector, len(schema))}
	for i, column := range schema {
		batch.Columns[i] = &Vector{Type: column.Type}
	}
	return batch
}

// Reset makes room for rows rows.
func (b *Batch) Reset(rows int) {
	b.Rows, b.Bytes, b.Faults = rows, 0, b.Faults[:0]
	for _, v := range b.Columns {
		v.Reset(v.Type, rows)
	}
}

// Truncate keeps the first rows.
func (b *Batch) Truncate(rows int) {
	b.Rows = rows
	for _, v := range b.Columns {
		if v != nil {
			v.Truncate(rows)
		}
	}
}

// Fault is why one row cannot be loaded. The slot of the value is NULL.
type Fault struct {
	Row int
	// Column is empty when the row as a whole is wrong.
	Column string
	// Value is the value as the source spelt it.
	Value string
	// Reason says what is wrong, such as "is not a whole number".
	Reason string
	// Hint names the option that would mend it, if there is one.
	Hint Hint
	// Swallowed is how many further rows of the source lie within this one, as
	// behind a stray quote. Each counts as a bad row of its own.
	Swallowed int
}

const mostShown = 80

func (f Fault) String() string { return f.Hint.after(f.cause()) }

func (f Fault) cause() string {
	switch {
	case f.Column == "":
		return f.Reason
	case f.Value == "" || strings.HasPrefix(f.Reason, decimalMisfit):
		return fmt.Sprintf("column %s: %s", f.Column, f.Reason)
	}
	return fmt.Sprintf("column %s: %q %s", f.Column, shorten(f.Value), f.Reason)
}

func shorten(value string) string {
	if len(value) <= mostShown {
		return value
	}
	end := mostShown
	for end > mostShown-utf8.UTFMax && !utf8.RuneStart(value[end]) {
		end--
	}
	return value[:end] + "..."
}

// Origin knows where a batch's rows came from. It is asked about bad rows only.
type Origin interface {
	// Place is such as "orders.csv, line 12".
	Place(row int) string
}

// RowError is a bad row that failed a load or a read.
type RowError struct {
	Place string
	Fault Fault
}

func (e *RowError) Error() string { return e.Place + ": " + e.Fault.String() }

func (e *RowError) hint() Hint { return e.Fault.Hint }
