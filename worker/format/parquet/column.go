package parquet

import (
	"math"

	"github.com/vqload/vqload/worker/column"
)

// vectorFiller fills one vector of a reader's batch, from whichever file is open.
type vectorFiller struct {
	at    int
	name  string
	batch *column.Batch
	// wanted is the source's type. Where the file has another, the values go
	// through stored and cast.
	wanted, given column.Type
	stored        column.Vector
	cast          column.Cast

	field  *field
	values columnReader
	// report is reject, bound once so that a batch allocates nothing.
	report func(column.Fault)
	// The readers keep their buffers from file to file.
	flat   flatReader
	nested nestedReader
}

func newColumn(at int, described column.Column, batch *column.Batch, shared *workspace) *vectorFiller {
	c := &vectorFiller{at: at, name: described.Name, wanted: described.Type, batch: batch}
	c.flat.workspace, c.nested.limits, c.report = shared, shared.limits, c.reject
	return c
}

func (c *vectorFiller) bind(bound binding) (err error) {
	c.field, c.given = bound.field, column.Type{Kind: column.Text}
	switch {
	case bound.field == nil && bound.folder == nil:
		c.values, c.given = constant{}, c.wanted
	case bound.field == nil:
		c.values = constant{data: []byte(*bound.folder), present: true}
	case bound.field.isFlat():
		c.values, c.given = &c.flat, bound.field.result
	default:
		c.values, c.nested.root = &c.nested, bound.field
	}
	c.cast, err = column.NewCast(c.given, c.wanted)
	return err
}

func (c *vectorFiller) leaves() []*field {
	if c.field == nil {
		return nil
	}
	return c.field.leaves
}

func (c *vectorFiller) open(group *storedGroup, inputOf func(*chunkFacts) chunkInput) {
	if c.field == nil {
		return
	}
	if c.field.isFlat() {
		facts := &group.Chunks[c.field.chunk].Facts
		c.flat.open(c.field, facts, inputOf(facts))
		return
	}
	cursors := make([]*leafCursor, len(c.field.leaves))
	var values int64
	for i, leaf := range c.field.leaves {
		cursors[i] = &leafCursor{print: column.NewPrinter(leaf.result)}
		if i < len(c.nested.cursors) {
			cursors[i].chunkReader = c.nested.cursors[i].chunkReader
		}
		facts := &group.Chunks[leaf.chunk].Facts
		cursors[i].workspace = c.flat.workspace
		cursors[i].open(leaf, facts, inputOf(facts))
		values = max(values, facts.Values)
	}
	c.nested.open(cursors, values/group.Rows)
}

// skip serves the slices of a row group, which has no nested column.
func (c *vectorFiller) skip(rows int64) error {
	if c.field == nil {
		return nil
	}
	return c.flat.skip(rows)
}

func (c *vectorFiller) read(rows int, endsGroup bool) error {
	result := c.batch.Columns[c.at]
	v := result
	if c.cast != nil {
		v = &c.stored
	}
	v.Reset(c.given, rows)
	if err := c.values.read(v, c.report); err != nil {
		return err
	}
	if c.cast != nil {
		result.Reset(c.wanted, rows)
		c.cast(v, result, func(row int, reason string) { c.reject(column.Fault{Row: row, Value: v.Text(row), Reason: reason}) })
	}
	if endsGroup {
		return c.values.finish()
	}
	return nil
}

func (c *vectorFiller) reject(fault column.Fault) {
	fault.Column = c.name
	c.batch.Faults = append(c.batch.Faults, fault)
}

// constant gives every row one text, or NULL.
type constant struct {
	data    []byte
	present bool
}

func (c constant) forecast(int) (rows, rowBytes int, err error) { return math.MaxInt, len(c.data), nil }

func (c constant) finish() error { return nil }

func (c constant) read(v *column.Vector, _ func(column.Fault)) error {
	if c.present {
		v.Data = c.data
		fill(v.Spans, column.Span{End: uint32(len(c.data))})
		return nil
	}
	fill(v.Nulls, math.MaxUint64)
	v.Truncate(v.Len())
	return nil
}
