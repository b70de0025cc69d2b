package parquet

import (
	"encoding/binary"

	"github.com/parquet-go/bitpack"

	"github.com/vqload/vqload/worker/column"
)

// The delta encodings are decoded here because parquet-go hands the sizes and
// bit widths of a damaged page to its assembly unchecked.

// mostDeltaValues bounds the memory of a page, whose values may take no bits.
const mostDeltaValues = 1 << 27

// varints reads numbers, and remembers whether one was cut off.
type varints struct {
	data   []byte
	failed bool
}

func (v *varints) unsigned() uint64 {
	value, n := binary.Uvarint(v.data)
	v.data, v.failed = v.data[max(n, 0):], v.failed || n <= 0
	return value
}

func (v *varints) signed() int64 {
	zigzag := v.unsigned()
	return int64(zigzag>>1) ^ -int64(zigzag&1)
}

// decodeDeltas reads DELTA_BINARY_PACKED integers of 32 or 64 bits.
func decodeDeltas(room []int64, data []byte, most, bits int) (values []int64, rest []byte, err error) {
	in := varints{data: data}
	blockSize, miniblocks, count, last := in.unsigned(), in.unsigned(), in.unsigned(), in.signed()
	if in.failed || miniblocks == 0 || blockSize > mostDeltaValues || blockSize < miniblocks ||
		blockSize/miniblocks%8 != 0 || count > uint64(min(most, mostDeltaValues)) {
		return nil, nil, damaged("a delta page has a wrong header")
	}
	values = resized(room, int(count))
	wrap := (64 - bits) & 63
	for todo := values[copy(values, []int64{last << wrap >> wrap}):]; len(todo) > 0; {
		leastDelta := in.signed()
		if in.failed || uint64(len(in.data)) < miniblocks {
			return nil, nil, errPageCutOff()
		}
		widths := in.data[:miniblocks]
		in.data = in.data[miniblocks:]
		for ; len(widths) > 0 && len(todo) > 0; widths = widths[1:] {
			size, width := int(blockSize/miniblocks), int(widths[0])
			deltas := todo[:min(size, len(todo))]
			if width > 64 || len(deltas)*width > 8*len(in.data) {
				return nil, nil, errPageCutOff()
			}
			unpack(deltas, in.data, width)
			for i, delta := range deltas {
				last += leastDelta + delta
				deltas[i] = last << wrap >> wrap
			}
			todo, in.data = todo[len(deltas):], in.data[min(size*width/8, len(in.data)):]
		}
	}
	return values, in.data, nil
}

// unpack needs packed to have the capacity that padded gives.
func unpack[T uint32 | int64](to []T, packed []byte, width int) {
	if width == 0 {
		clear(to)
	} else {
		bitpack.Unpack(to, packed, uint(width))
	}
}

func (p *pageValues) decodeDeltaLengths(data []byte, most int) (err error) {
	p.Ints, p.Data, err = decodeDeltas(p.Ints, data, most, 32)
	if err != nil {
		return err
	}
	p.count = len(p.Ints)
	p.resize(column.InSpans)
	var at int64
	for i, length := range p.Ints {
		if length < 0 || at+length > int64(len(p.Data)) {
			return errPageCutOff()
		}
		p.Spans[i] = column.Span{Start: uint32(at), End: uint32(at + length)}
		at += length
	}
	return nil
}

// decodeDeltaPrefixes reads values that each start as the one before does. All
// have the given size, unless that is 0.
func (p *pageValues) decodeDeltaPrefixes(data []byte, most, size int) error {
	prefixes, data, err := decodeDeltas(nil, data, most, 32)
	if err == nil {
		err = p.decodeDeltaLengths(data, most)
	}
	if err != nil {
		return err
	}
	if len(prefixes) != p.count {
		return errPageCutOff()
	}
	total := len(p.Data)
	for _, prefix := range prefixes {
		total += int(max(prefix, 0))
	}
	if err := p.admit(total); err != nil {
		return err
	}
	whole, previous := p.rebuilt[:0], 0
	for i, prefix := range prefixes {
		start := len(whole)
		if prefix < 0 || int(prefix) > start-previous || start > mostPageBytes {
			return damaged("a delta page has a wrong prefix")
		}
		whole = append(append(whole, whole[previous:previous+int(prefix)]...), p.Bytes(i)...)
		if size > 0 && len(whole)-start != size {
			return damaged("a value of fixed length has another")
		}
		p.Spans[i], previous = column.Span{Start: uint32(start), End: uint32(len(whole))}, start
	}
	p.rebuilt, p.Data = whole, whole
	return nil
}
