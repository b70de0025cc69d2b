package worker

// AsCSV spells the bad rows of a batch that is not text, with the values that
// its Faults have kept.
func AsCSV(schema Schema, batch *Batch) Verbatim {
	return csvRejects{batch.Origin, schema, batch, batch.Faults}
}

// csvRejects spells bad rows of a source that is not text.
type csvRejects struct {
	Origin
	schema Schema
	batch  *Batch
	faults []Fault
}

func (c csvRejects) AppendRejectHeader(to []byte) []byte {
	to = append(to, RejectColumn...)
	for _, column := range c.schema {
		to = appendQuoted(append(to, ','), column.Name)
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

func appendQuoted(to []byte, text string) []byte { return append(to, Enclose(text, `"`)...) }
