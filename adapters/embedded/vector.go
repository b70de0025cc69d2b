package embedded

import (
	"math"
	"unsafe"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/vqload/vqload/worker/column"
)

// chunkColumn is one flat vector of a chunk, in DuckDB's memory.
type chunkColumn struct {
	data unsafe.Pointer
	// validity is nil when no row is NULL.
	validity unsafe.Pointer
}

func columnOf(chunk duckdb.DataChunk, at int) chunkColumn {
	vector := duckdb.DataChunkGetVector(chunk, duckdb.IdxT(at))
	return chunkColumn{duckdb.VectorGetData(vector), duckdb.VectorGetValidity(vector)}
}

func values[T any](c chunkColumn, first, rows int) []T {
	return unsafe.Slice((*T)(c.data), first+rows)[first:]
}

func (c chunkColumn) isNull(row int) bool {
	return c.validity != nil && *(*uint64)(unsafe.Add(c.validity, row>>6*8))>>(row&63)&1 == 0
}

// text has the layout of duckdb_string_t: a short value follows its length,
// and a longer one is behind the pointer in the last eight bytes.
type text struct {
	length uint32
	inline [12]byte
}

func (t *text) bytes() []byte {
	if int(t.length) <= len(t.inline) {
		return t.inline[:t.length]
	}
	return unsafe.Slice(*(**byte)(unsafe.Pointer(&t.inline[4])), t.length)
}

// hugeint has the layout of duckdb_hugeint.
type hugeint struct {
	lo uint64
	hi int64
}

// decode fills a vector that was Reset with the rows from first on.
func (c chunkColumn) decode(to *column.Vector, first int) {
	rows := to.Len()
	for row := 0; c.validity != nil && row < rows; row++ {
		if c.isNull(first + row) {
			to.SetNull(row)
		}
	}
	switch t := to.Type; {
	case t.Layout() == column.InSpans:
		texts := values[text](c, first, rows)
		for row := range to.Present {
			to.SetBytes(row, texts[row].bytes())
		}
	case t.Layout() == column.InWides:
		for row, n := range values[hugeint](c, first, rows) {
			to.Wides[row] = column.Int128{Hi: n.hi, Lo: n.lo}
		}
	case t.Kind == column.Float:
		widen(to.Floats, values[float32](c, first, rows))
	case t.Kind == column.Double:
		copy(to.Floats, values[float64](c, first, rows))
	case t.Kind == column.Boolean:
		widen(to.Ints, values[int8](c, first, rows))
	case t.Kind == column.Decimal && t.Precision <= 4:
		widen(to.Ints, values[int16](c, first, rows))
	case t.Kind == column.Int, t.Kind == column.Decimal && t.Precision <= 9:
		widen(to.Ints, values[int32](c, first, rows))
	case t.Kind == column.Date:
		widen(to.Ints, values[int32](c, first, rows))
		markInfinite(to.Ints, math.MaxInt32)
	case t.Kind == column.Timestamp, t.Kind == column.TimestampTZ:
		copy(to.Ints, values[int64](c, first, rows))
		markInfinite(to.Ints, math.MaxInt64)
	default:
		copy(to.Ints, values[int64](c, first, rows))
	}
}

func widen[To int64 | float64, From int8 | int16 | int32 | float32](to []To, from []From) {
	for row, value := range from {
		to[row] = To(value)
	}
}

// markInfinite translates DuckDB's infinities, which are a value and its negative.
func markInfinite(times []int64, infinity int64) {
	for row, t := range times {
		switch t {
		case infinity:
			times[row] = column.Infinity
		case -infinity:
			times[row] = column.NegativeInfinity
		}
	}
}

// addLengths adds the length of each row's text or blob to sizes.
func (c chunkColumn) addLengths(sizes []int64) {
	texts := values[text](c, 0, len(sizes))
	for row := range sizes {
		if !c.isNull(row) {
			sizes[row] += int64(texts[row].length)
		}
	}
}
