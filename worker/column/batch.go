package column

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
