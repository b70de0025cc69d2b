package parquet

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"unicode/utf8"

	"github.com/vqload/vqload/worker/column"
)

// boundBytes is the longest bound that goes into a footer as it is.
const boundBytes = 64

// byteBounds finds the least and the most of byte arrays, in unsigned order.
type byteBounds struct {
	// One byte more than boundBytes is kept, to show that a value was longer.
	least, most []byte
	// The heads are the first eight bytes, which settle most comparisons.
	leastHead, mostHead uint64
	seen                bool
}

func (b *byteBounds) reset() { b.seen, b.leastHead, b.mostHead = false, math.MaxUint64, 0 }

func (b *byteBounds) widen(spans []column.Span, data []byte) {
	for _, span := range spans {
		if start := int(span.Start); start+8 <= len(data) {
			word := binary.LittleEndian.Uint64(data[start:start+8]) & shortMasks[min(span.End-span.Start, 8)][0]
			if head := bits.ReverseBytes64(word); b.leastHead < head && head < b.mostHead {
				continue
			}
		}
		b.include(data[span.Start:span.End])
	}
}

func (b *byteBounds) include(value []byte) {
	value = value[:min(len(value), boundBytes+1)]
	if !b.seen || bytes.Compare(value, b.least) < 0 {
		b.least, b.leastHead = append(b.least[:0], value...), headOf(value)
	}
	if !b.seen || bytes.Compare(value, b.most) > 0 {
		b.most, b.mostHead = append(b.most[:0], value...), headOf(value)
	}
	b.seen = true
}

func headOf(value []byte) uint64 {
	var head [8]byte
	copy(head[:], value)
	return binary.BigEndian.Uint64(head[:])
}

// statistics shortens long bounds so that they still enclose every value, and
// stay valid text. It gives none where that cannot be done.
func (b *byteBounds) statistics(isText bool) (least, most []byte) {
	// An empty bound is not nil, which would leave it out of the footer.
	least, most = append([]byte{}, shortened(b.least, isText)...), append([]byte{}, shortened(b.most, isText)...)
	if len(most) < len(b.most) {
		most = successor(most, isText)
		if most == nil {
			return nil, nil
		}
	}
	return least, most
}

func shortened(value []byte, isText bool) []byte {
	end := min(len(value), boundBytes)
	for isText && 0 < end && end < len(value) && !utf8.RuneStart(value[end]) {
		end--
	}
	return value[:end]
}

// successor returns a value above all that start with prefix, or nil.
func successor(prefix []byte, isText bool) []byte {
	for len(prefix) > 0 {
		last, size := rune(prefix[len(prefix)-1]), 1
		if isText {
			last, size = utf8.DecodeLastRune(prefix)
		}
		prefix = prefix[:len(prefix)-size]
		switch {
		case isText && utf8.ValidRune(last+1):
			return utf8.AppendRune(prefix, last+1)
		case !isText && last < math.MaxUint8:
			return append(prefix, byte(last+1))
		}
	}
	return nil
}
