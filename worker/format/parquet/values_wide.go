package parquet

import (
	"encoding/binary"
	"math"

	"github.com/vqload/vqload/worker/column"
)

// wideValues encodes decimals of more than 18 digits, big-endian in 9 to 16 bytes.
type wideValues struct {
	dense *denseValues
	size  int

	table       hashTable
	entries     []column.Int128
	least, most column.Int128
}

func (w *wideValues) reset(indexing bool) {
	w.entries = restart(&w.table, w.entries, indexing)
	w.least, w.most = column.Int128{Hi: math.MaxInt64}, column.Int128{Hi: math.MinInt64}
}

func (w *wideValues) appendIndexes(to []uint32, v *column.Vector) ([]uint32, int) {
	wides := withoutNulls(&w.dense.wides, v.Wides, v)
	to, indexes := extend(to, len(wides))
	for i, wide := range wides {
		indexes[i] = indexOf(&w.table, &w.entries, wide, hashWide)
	}
	return to, len(wides) * w.size
}

func hashWide(wide column.Int128) uint64 { return wide.Lo*spread0 + uint64(wide.Hi)*spread1 }

func (w *wideValues) appendPlain(to []byte, v *column.Vector) []byte {
	wides := withoutNulls(&w.dense.wides, v.Wides, v)
	w.widenBounds(wides)
	return w.appendWides(to, wides)
}

func (w *wideValues) appendWides(to []byte, wides []column.Int128) []byte {
	size := w.size
	to, added := extend(to, len(wides)*size)
	for i, wide := range wides {
		// The low word overwrites what the high one has too much.
		value := added[i*size:][:size]
		binary.BigEndian.PutUint64(value, uint64(wide.Hi)<<(8*(16-size)&63))
		binary.BigEndian.PutUint64(value[size-8:], wide.Lo)
	}
	return to
}

func (w *wideValues) appendEntries(to []byte, indexes []uint32) []byte {
	return w.appendWides(to, lookUp(&w.dense.wides, w.entries, indexes))
}

func (w *wideValues) appendDictionary(to []byte) []byte { return w.appendWides(to, w.entries) }

func (w *wideValues) dictionarySize() (entries, bytes int) {
	return len(w.entries), len(w.entries) * w.size
}

func (w *wideValues) widenBounds(wides []column.Int128) {
	for _, wide := range wides {
		if wide.Hi <= w.least.Hi && wide.Compare(w.least) < 0 {
			w.least = wide
		}
		if wide.Hi >= w.most.Hi && wide.Compare(w.most) > 0 {
			w.most = wide
		}
	}
}

func (w *wideValues) bounds() (least, most []byte) {
	w.widenBounds(w.entries)
	both := w.appendWides(nil, []column.Int128{w.least, w.most})
	return both[:w.size], both[w.size:]
}
