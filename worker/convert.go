package worker

import (
	"cmp"
	"fmt"
	"slices"
)

// converter turns one goroutine's source batches into the target's, and sets
// the bad rows aside.
type converter struct {
	source Schema
	load   *Load
	casts  []Cast
	checks []Check

	cast, kept *Batch
	castInto   []*Vector
	faults     []Fault
	keptRows   []int
}

// newConverter is for a target's types, which nobody has chosen for this source.
// So text that is spelt like a code, such as 00731, does not become a number.
func newConverter(source Schema, load *Load) (*converter, error) {
	c, err := newDeclaredConverter(source, load)
	for i, column := range source {
		_, isBits := column.bits()
		if err == nil && column.Type.Kind == Text && !isBits && load.Casts[i] == nil {
			c.casts[i], err = Codes{}.NewCast(column.Type, load.Schema[i].Type)
		}
	}
	return c, err
}

// newDeclaredConverter is for types that a user has declared for the source.
func newDeclaredConverter(source Schema, load *Load) (*converter, error) {
	c := &converter{
		source: source, load: load, checks: load.allChecks(),
		cast: &Batch{}, kept: NewBatch(load.Schema), castInto: NewBatch(load.Schema).Columns,
	}
	for i, column := range source {
		cast, err := load.castOf(i, column)
		if HasCode(err, CodeAmbiguous) {
			return nil, fmt.Errorf("column %s: %w", column.Name, err)
		}
		if err != nil {
			return nil, fmt.Errorf("column %s: %w; change the type on one side", column.Name, err)
		}
		c.casts = append(c.casts, cast)
	}
	return c, nil
}

// convert returns the good rows, and all faults sorted by row.
func (c *converter) convert(in *Batch) (*Batch, []Fault) {
	if all := c.mark(in); len(all.Faults) == 0 {
		return all, nil
	}
	// A stable sort keeps a row's first fault first: the cause, not the NULL that it left.
	slices.SortStableFunc(c.faults, func(a, b Fault) int { return cmp.Compare(a.Row, b.Row) })
	return c.withoutFaults(), c.faults
}

// mark casts and checks every row, and lists the bad ones as Faults.
func (c *converter) mark(in *Batch) *Batch {
	c.faults = append(c.faults[:0], in.Faults...)
	at := 0
	reject := func(row int, reason string) {
		c.faults = append(c.faults, Fault{Row: row, Column: c.source[at].Name, Value: in.Columns[at].Text(row), Reason: reason})
	}
	columns := append(c.cast.Columns[:0], in.Columns...)
	for i, cast := range c.casts {
		if cast != nil {
			at, columns[i] = i, c.castInto[i]
			columns[i].Reset(columns[i].Type, in.Rows)
			cast(in.Columns[i], columns[i], reject)
		}
	}
	for _, check := range c.checks {
		at = check.Column
		check.Test(columns[at], reject)
	}
	c.load.advise(c.source, c.faults)
	*c.cast = Batch{Rows: in.Rows, Columns: columns, Bytes: in.Bytes, Skipped: in.Skipped, Faults: c.faults, Origin: in.Origin}
	return c.cast
}

func (c *converter) withoutFaults() *Batch {
	c.keptRows = c.keptRows[:0]
	next := 0
	for row := range c.cast.Rows {
		first := next
		for next < len(c.faults) && c.faults[next].Row == row {
			next++
		}
		if next == first {
			c.keptRows = append(c.keptRows, row)
		}
	}
	c.kept.Rows = len(c.keptRows)
	for i, v := range c.cast.Columns {
		c.kept.Columns[i].Gather(v, c.keptRows)
	}
	return c.kept
}

// rowError places a fault. Before is the rows of its part in earlier batches.
func rowError(source string, batch *Batch, part int, before int64, fault Fault) *RowError {
	place := fmt.Sprintf("%s, row %d", source, before+int64(fault.Row)+1)
	if batch.Origin != nil {
		place = batch.Origin.Place(fault.Row)
	} else if part > 0 {
		place += fmt.Sprintf(" of part %d", part+1)
	}
	return &RowError{place, fault}
}
