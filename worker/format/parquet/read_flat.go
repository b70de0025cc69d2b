package parquet

import (
	"math"
	"math/bits"
	"slices"

	"github.com/vqload/vqload/worker/column"
)

// columnReader fills the vectors of one column from one row group.
type columnReader interface {
	// estimate says how many rows the next read should take at most, and about
	// how many bytes each has. The row group has the wanted rows left.
	estimate(wanted int) (rows, rowBytes int, err error)
	// read fills a vector that has been Reset.
	read(v *column.Vector, reject func(column.Fault)) error
	// finish fails when values are left over after the last row.
	finish() error
}

// flatReader reads a column that is not nested.
type flatReader struct {
	chunkReader
	// joined holds the bytes of a vector that spans pages. Others borrow the page's.
	joined       []byte
	joinedExcess int
	faults       []column.Fault
}

func (r *flatReader) estimate(int) (rows, rowBytes int, err error) {
	if r.leaf.result.Layout() != column.InSpans {
		return math.MaxInt, 8, nil
	}
	if _, err := r.nextPage(0); err != nil {
		return 0, 0, err
	}
	rows = max(r.left, minBatchRows)
	if r.isIndexed() {
		return rows, r.longestEntry, nil
	}
	if r.plain != nil {
		return rows, len(r.plain) / r.left, nil
	}
	return rows, len(r.own.Data) / max(r.own.count, 1), nil
}

// finish has nothing to check: the footer gave as many values as rows.
func (r *flatReader) finish() error { return nil }

// skip passes over rows, without decoding the pages that hold no others.
func (r *flatReader) skip(rows int64) error {
	var nulls [64]uint64
	for rows > 0 {
		skipped, err := r.nextPage(rows)
		if err != nil {
			return err
		}
		n := int(min(rows-skipped, int64(r.left), int64(64*len(nulls))))
		present, err := r.readLevels(nulls[:], 0, n)
		if err == nil {
			_, _, err = r.take(present)
		}
		if err != nil {
			return err
		}
		rows -= skipped + int64(n)
	}
	return nil
}

// readLevels uses up rows of the open page, and returns how many have a value.
func (r *flatReader) readLevels(nulls []uint64, first, rows int) (present int, err error) {
	r.left -= rows
	if r.leaf.definition == 0 {
		return rows, nil
	}
	count, err := r.definitions.readNulls(nulls, first, rows)
	return rows - count, err
}

// read packs the values at the front of the vector, then spreads them over their rows.
func (r *flatReader) read(v *column.Vector, reject func(column.Fault)) error {
	r.joined, r.faults = r.joined[:0], r.faults[:0]
	filled := 0
	for row := 0; row < v.Len(); {
		if _, err := r.nextPage(0); err != nil {
			return err
		}
		rows := min(v.Len()-row, r.left)
		present, err := r.readLevels(v.Nulls, row, rows)
		if err == nil && present > 0 {
			err = r.readValues(v, filled, present, rows < v.Len())
		}
		if err != nil {
			return err
		}
		row, filled = row+rows, filled+present
	}
	v.NullCount = v.Len() - filled
	if v.NullCount > 0 && filled > 0 {
		spreadVector(v, filled)
	}
	if len(r.faults) > 0 {
		rows := slices.Collect(v.Present)
		for _, fault := range r.faults {
			fault.Row = rows[fault.Row]
			v.SetNull(fault.Row)
			reject(fault)
		}
	}
	return nil
}

func (r *flatReader) readValues(v *column.Vector, at, count int, spansPages bool) error {
	indexes, first, err := r.take(count)
	if err != nil {
		return err
	}
	var ok bool
	switch from := r.source; v.Type.Layout() {
	case column.InInts:
		ok = transfer(v.Ints[at:at+count], from.Ints[:from.count], indexes, first)
	case column.InFloats:
		ok = transfer(v.Floats[at:at+count], from.Floats[:from.count], indexes, first)
	case column.InWides:
		ok = transfer(v.Wides[at:at+count], from.Wides[:from.count], indexes, first)
	case column.InSpans:
		ok = transfer(v.Spans[at:at+count], from.Spans[:from.count], indexes, first)
		v.Data = from.Data
		if ok && spansPages {
			if err := r.join(v.Spans[at:at+count], from.Data); err != nil {
				return err
			}
			v.Data = r.joined
		}
	}
	if !ok {
		return errWrongIndex()
	}
	for i := 0; r.source.faults != nil && i < count; i++ {
		position := first + i
		if indexes != nil {
			position = int(indexes[i])
		}
		if fault, bad := r.source.faults[position]; bad {
			fault.Row = at + i
			r.faults = append(r.faults, fault)
		}
	}
	return nil
}

// transfer reports false for an index that is out of range.
func transfer[T any](to, from []T, indexes []uint32, first int) bool {
	if indexes == nil {
		copy(to, from[first:])
		return true
	}
	to = to[:len(indexes)]
	for i, index := range indexes {
		if uint(index) >= uint(len(from)) {
			return false
		}
		to[i] = from[index]
	}
	return true
}

func (r *flatReader) join(spans []column.Span, data []byte) error {
	size := len(r.joined)
	for _, span := range spans {
		size += int(span.End - span.Start)
	}
	if err := r.limits.admit(&r.joinedExcess, size, int(r.meta.Bytes)); err != nil {
		return err
	}
	for i, span := range spans {
		start := len(r.joined)
		r.joined = append(r.joined, data[span.Start:span.End]...)
		spans[i] = column.Span{Start: uint32(start), End: uint32(len(r.joined))}
	}
	return nil
}

func spreadVector(v *column.Vector, present int) {
	switch v.Type.Layout() {
	case column.InInts:
		spread(v.Ints, v.Nulls, present)
	case column.InFloats:
		spread(v.Floats, v.Nulls, present)
	case column.InWides:
		spread(v.Wides, v.Nulls, present)
	case column.InSpans:
		spread(v.Spans, v.Nulls, present)
	}
}

// spread moves the first values to the rows that are not NULL, from the back.
func spread[T any](slots []T, nulls []uint64, present int) {
	for i := len(nulls) - 1; i >= 0; i-- {
		word := ^nulls[i]
		if rows := len(slots) - i*64; rows < 64 {
			word &= 1<<rows - 1
		}
		for word = bits.Reverse64(word); word != 0; word &= word - 1 {
			present--
			slots[i*64+63-bits.TrailingZeros64(word)] = slots[present]
		}
	}
}
