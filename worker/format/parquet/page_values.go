package parquet

import (
	"encoding/binary"
	"fmt"
	"math"
	"runtime"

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
	rebuilt, spelt []byte
	// admit is asked before values that share their prefixes are spelt out.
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
