package parquet

import (
	"github.com/dustin/go-humanize"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

const (
	// A buffer is ordinary up to this size plus this multiple of what it is made from.
	ordinaryBytes     = 2 << 20
	ordinaryExpansion = 100
	// minExcessBytes keeps a low limit on rows from refusing large pages of small ones.
	minExcessBytes = 128 << 20
	// decodedValueBytes is the most that a value takes once decoded, apart from its text.
	decodedValueBytes = 16
)

// limits keeps a small file from taking much of one reader's memory.
type limits struct {
	rowBytes int
	// excess is by how much all the reader's buffers are above the ordinary.
	excess int
}

func (l *limits) refuse(what string, limit int) error {
	return worker.Errorf(worker.CodeLimit, "%s more than %s, which is the limit", what, humanize.IBytes(uint64(limit))).
		WithHint("if the file is sound, raise '%s'", properties.MaxRowSize.Key)
}

func (l *limits) errLongRow() error { return l.refuse("a row has", l.rowBytes) }

// admit is asked before a buffer grows to a size. Buffers are kept for reuse, so
// counted holds the most excess that this one ever had.
func (l *limits) admit(counted *int, size, storedBytes int) error {
	excess := size - ordinaryBytes - ordinaryExpansion*storedBytes
	if excess > *counted {
		l.excess, *counted = l.excess+excess-*counted, excess
	}
	if most := max(2*l.rowBytes, minExcessBytes); l.excess > most {
		return l.refuse("a small part of the file expands to", most)
	}
	return nil
}

// admitPage judges a page of so many values by its header.
func (c *chunkReader) admitPage(counted *int, values, decodedBytes int) error {
	size := int(c.header.RawBytes)
	if (size-ordinaryBytes)/max(values, 1) > c.limits.rowBytes {
		return c.limits.errLongRow()
	}
	return c.limits.admit(counted, size+decodedBytes, int(c.header.Bytes))
}

// checkRowSizes looks at single rows only where a batch has the bytes for a long one.
func (r *reader) checkRowSizes() error {
	bound := 0
	for _, c := range r.columns {
		bound += c.longestValue()
	}
	for row := 0; bound > r.limits.rowBytes && row < r.batch.Rows; row++ {
		size := 0
		for _, c := range r.columns {
			if v := r.batch.Columns[c.at]; v.Type.Layout() == column.InSpans && !v.IsNull(row) {
				size += len(v.Bytes(row))
			}
		}
		if size > r.limits.rowBytes {
			r.row += int64(row)
			return r.limits.errLongRow()
		}
	}
	return nil
}

// longestValue is an upper bound for the batch that was just read.
func (c *vectorFiller) longestValue() int {
	if c.values == &c.flat && c.cast == nil && c.flat.isIndexed() && len(c.flat.joined) == 0 {
		return c.flat.longestEntry
	}
	return len(c.batch.Columns[c.at].Data)
}
