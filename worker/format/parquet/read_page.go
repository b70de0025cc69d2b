package parquet

import (
	"encoding/binary"
	"fmt"
	"math"
	"runtime"

	"github.com/parquet-go/bitpack"
	"github.com/parquet-go/parquet-go/encoding/bytestreamsplit"
	"github.com/parquet-go/parquet-go/format"

	"github.com/vqload/vqload/worker/column"
)

// pageValues is the values of a dictionary, or some of a page without one. Only
// the slices of the Vector are in use.
type pageValues struct {
	column.Vector
	count int
	// plainBytes is what the values took in the plain encoding.
	plainBytes int
	// faults holds, by position, the values that the column's type cannot hold.
	faults map[int]column.Fault
	// Data is either the page itself or one of these.
	rebuilt, printed []byte
	// admit is asked before values that share their prefixes are written out in full.
	admit func(textBytes int) error
}

func (p *pageValues) resize(layout column.Layout) {
	switch layout {
	case column.InInts:
		p.Ints = resized(p.Ints, p.count)
	case column.InFloats:
		p.Floats = resized(p.Floats, p.count)
	case column.InWides:
		p.Wides = resized(p.Wides, p.count)
	case column.InSpans:
		p.Spans = resized(p.Spans, p.count)
	}
}

func (p *pageValues) reject(i int, value, reason string) {
	if p.faults == nil {
		p.faults = map[int]column.Fault{}
	}
	p.faults[i] = column.Fault{Value: value, Reason: reason}
}

// decode reads all values that data holds, up to a number. How many are NULL
// is not known yet.
func (p *pageValues) decode(t *leafType, encoding format.Encoding, data []byte, most int) (err error) {
	p.count, p.plainBytes, p.faults, p.Data = 0, 0, nil, nil
	switch isBytes := t.is(format.ByteArray, format.FixedLenByteArray); {
	case len(data) == 0:
		return nil
	case encoding == format.Plain:
		err = p.decodePlain(t, data, most)
	case encoding == format.ByteStreamSplit && t.size > 0:
		p.rebuilt, err = new(bytestreamsplit.Encoding).DecodeFixedLenByteArray(p.rebuilt, data, t.size)
		if err != nil {
			return damaged("%w", err)
		}
		err = p.decodePlain(t, p.rebuilt, most)
	case encoding == format.DeltaBinaryPacked && t.is(format.Int32, format.Int64):
		p.Ints, _, err = decodeDeltas(p.Ints, data, most, 8*t.size)
		p.count = len(p.Ints)
	case encoding == format.DeltaLengthByteArray && isBytes:
		err = p.decodeDeltaLengths(data, most)
	case encoding == format.DeltaByteArray && isBytes:
		err = p.decodeDeltaPrefixes(data, most, t.size)
	default:
		return fmt.Errorf("the encoding %s is not supported for %s; write the file with another", encoding, t.physical)
	}
	if err == nil && t.convert != nil {
		t.convert(p)
	}
	return err
}

func (p *pageValues) decodePlain(t *leafType, data []byte, most int) error {
	switch t.physical {
	case format.ByteArray:
		return p.decodeByteArrays(data, most)
	case format.Boolean:
		p.count = min(most, 8*len(data))
		p.resize(column.InInts)
		for i := range p.Ints {
			p.Ints[i] = int64(data[i/8] >> (i % 8) & 1)
		}
	default:
		p.count = min(most, len(data)/t.size)
		p.plainBytes = p.count * t.size
		p.decodeFixed(t, data[:p.plainBytes])
	}
	return nil
}

func (p *pageValues) decodeFixed(t *leafType, data []byte) {
	switch t.physical {
	case format.Int32:
		p.Ints = decodeEach(p.Ints, p.count, func(i int) int64 { return int64(int32(binary.LittleEndian.Uint32(data[4*i : 4*i+4]))) })
	case format.Int64:
		p.Ints = decodeEach(p.Ints, p.count, func(i int) int64 { return int64(binary.LittleEndian.Uint64(data[8*i : 8*i+8])) })
	case format.Float:
		p.Floats = decodeEach(p.Floats, p.count, func(i int) float64 {
			return float64(math.Float32frombits(binary.LittleEndian.Uint32(data[4*i : 4*i+4])))
		})
	case format.Double:
		p.Floats = decodeEach(p.Floats, p.count, func(i int) float64 {
			return math.Float64frombits(binary.LittleEndian.Uint64(data[8*i : 8*i+8]))
		})
	default:
		p.Data = data
		p.Spans = decodeEach(p.Spans, p.count, func(i int) column.Span {
			return column.Span{Start: uint32(i * t.size), End: uint32((i + 1) * t.size)}
		})
	}
}

func decodeEach[T any](room []T, count int, decode func(i int) T) []T {
	room = resized(room, count)
	for i := range room {
		room[i] = decode(i)
	}
	return room
}

func (p *pageValues) decodeByteArrays(data []byte, most int) error {
	spans := resized(p.Spans, min(most, len(data)/lengthBytes))
	// Each length says where the next is, so in a page that has left the cache
	// each would wait for memory. Reading ahead lets those waits overlap.
	const lineBytes, aheadBytes = 64, 4 << 10
	count, at, touched, sum := 0, 0, 0, byte(0)
	for ; count < len(spans) && at+lengthBytes <= len(data); count++ {
		if touched < at+aheadBytes {
			for end := min(at+2*aheadBytes, len(data)); touched < end; touched += lineBytes {
				sum += data[touched]
			}
		}
		start := at + lengthBytes
		at = start + int(binary.LittleEndian.Uint32(data[at:start]))
		if at > len(data) {
			return errPageCutOff()
		}
		spans[count] = column.Span{Start: uint32(start), End: uint32(at)}
	}
	runtime.KeepAlive(sum)
	p.Spans, p.Data, p.count, p.plainBytes = spans[:count], data[:at], count, at
	return nil
}

func errPageCutOff() error { return damaged("a page ends before its values do") }

// The delta encodings are decoded here because parquet-go hands the sizes and
// bit widths of a damaged page to its assembly unchecked.

// maxDeltaValues bounds the memory of a page, whose values may take no bits.
const maxDeltaValues = 1 << 27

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
	if in.failed || miniblocks == 0 || blockSize > maxDeltaValues || blockSize < miniblocks ||
		blockSize/miniblocks%8 != 0 || count > uint64(min(most, maxDeltaValues)) {
		return nil, nil, damaged("a delta page has a wrong header")
	}
	values = resized(room, int(count))
	wrap := (64 - bits) & 63
	for todo := values[copy(values, []int64{last << wrap >> wrap}):]; len(todo) > 0; {
		minDelta := in.signed()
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
				last += minDelta + delta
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
		if prefix < 0 || int(prefix) > start-previous || start > maxPageBytes {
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
