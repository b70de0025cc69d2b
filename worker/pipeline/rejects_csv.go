package pipeline

import (
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// AsCSV spells the bad rows of a batch that is not text, with the values that
// its Faults have kept.
func AsCSV(schema column.Schema, batch *column.Batch) Verbatim {
	return csvRejects{batch.Origin, schema, batch, batch.Faults}
}

// csvRejects spells bad rows of a source that is not text.
type csvRejects struct {
	column.Origin
	schema column.Schema
	batch  *column.Batch
	faults []column.Fault
}

func (c csvRejects) AppendRejectHeader(to []byte) []byte {
	to = append(to, RejectColumn...)
	for _, col := range c.schema {
		to = appendQuoted(append(to, ','), col.Name)
	}
	return append(to, '\n')
}

func (c csvRejects) AppendReject(to []byte, row int, reason string) []byte {
	to = appendQuoted(to, reason)
	for at, v := range c.batch.Columns {
		to = append(to, ',')
		if !v.IsNull(row) {
			to = appendQuoted(to, v.Text(row))
			continue
		}
		for _, fault := range c.faults {
			if fault.Row == row && fault.Column == c.schema[at].Name && fault.Value != "" {
				to = appendQuoted(to, fault.Value)
				break
			}
		}
	}
	return append(to, '\n')
}

func appendQuoted(to []byte, text string) []byte { return append(to, worker.Enclose(text, `"`)...) }
