package parquet

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/parquet-go/bitpack"
)

// Levels and dictionary indexes are stored in runs, each of one repeated value
// or of bit-packed groups of eight. Repeats are sought in whole strides, which
// costs next to nothing where there are none.
const stride = 64

// bitmap grows by any number of bits. Those past its length are zero.
type bitmap struct {
	words []uint64
	len   int
}

func (b *bitmap) reset() { b.words, b.len = b.words[:0], 0 }

func (b *bitmap) append(words []uint64, n int) {
	words = words[:(n+63)/64]
	if used := b.len % 64; used == 0 {
		b.words = append(b.words, words...)
	} else {
		for _, word := range words {
			b.words[len(b.words)-1] |= word << used
			b.words = append(b.words, word>>(64-used))
		}
	}
	b.len += n
	b.words = b.words[:(b.len+63)/64]
	if used := b.len % 64; used != 0 {
		b.words[len(b.words)-1] &= 1<<used - 1
	}
}

func appendRepeatHeader(to []byte, count int) []byte {
	return binary.AppendUvarint(to, uint64(count)<<1)
}

func appendPackedHeader(to []byte, count int) []byte {
	return binary.AppendUvarint(to, uint64(count+7)/8<<1|1)
}

// appendLevels writes the definition levels of a flat column, which are its
// NULL bitmap inverted.
func appendLevels(to []byte, nulls *bitmap) []byte {
	words := nulls.words
	startsRepeat := func(i int) bool {
		return (words[i] == 0 || words[i] == math.MaxUint64) && (i+1 == len(words) || words[i+1] == words[i])
	}
	for start, end := 0, 1; start < len(words); start, end = end, end+1 {
		repeat := startsRepeat(start)
		for end < len(words) && (repeat && words[end] == words[start] || !repeat && !startsRepeat(end)) {
			end++
		}
		count := min(end*64, nulls.len) - start*64
		if repeat {
			to = append(appendRepeatHeader(to, count), byte(^words[start]&1))
			continue
		}
		to = appendPackedHeader(to, count)
		size := len(to) + (count+7)/8
		for _, word := range words[start:end] {
			to = binary.LittleEndian.AppendUint64(to, ^word)
		}
		to = to[:size]
	}
	return to
}

// appendIndexes writes the bit width, then the runs.
func appendIndexes(to []byte, indexes []uint32, width int) []byte {
	to = append(to, byte(width))
	for len(indexes) > 0 {
		packed, repeated := 0, 0
		for ; packed < len(indexes); packed += stride {
			repeated = leadingRepeats(indexes[packed:])
			if repeated >= stride {
				break
			}
		}
		if packed >= len(indexes) {
			return appendPacked(to, indexes, width)
		}
		to = appendRepeatHeader(appendPacked(to, indexes[:packed], width), repeated)
		to = binary.LittleEndian.AppendUint32(to, indexes[packed])[:len(to)+(width+7)/8]
		indexes = indexes[packed+repeated:]
	}
	return to
}

// leadingRepeats may return 0 for fewer than a stride.
func leadingRepeats(indexes []uint32) int {
	if len(indexes) < stride {
		return 0
	}
	first := indexes[0]
	if (indexes[1]^first)|(indexes[21]^first)|(indexes[42]^first)|(indexes[stride-1]^first) != 0 {
		return 0
	}
	n := 2
	for n < len(indexes) && indexes[n] == first {
		n++
	}
	return n
}

func appendPacked(to []byte, indexes []uint32, width int) []byte {
	if len(indexes) == 0 {
		return to
	}
	to, packed := extend(appendPackedHeader(to, len(indexes)), (len(indexes)+7)/8*width)
	clear(packed[len(packed)-width:])
	bitpack.Pack(packed, indexes, uint(width))
	return to
}

// appendPackedBooleans packs bytes that are 0 or 1.
func appendPackedBooleans(to, values []byte) []byte {
	for group := range slices.Chunk(values, 8) {
		var packed byte
		for i, value := range group {
			packed |= value << i
		}
		to = append(to, packed)
	}
	return to
}
