package parquet

import (
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"math"
	"math/big"
	"strings"
	"unicode/utf8"

	fastutf8 "github.com/segmentio/asm/utf8"

	"github.com/vqload/vqload/worker/column"
)

// conversion turns a page's physical values into the column's type, and
// rejects those that it cannot hold.
type conversion func(p *pageValues)

func checkTexts(p *pageValues) {
	if fastutf8.Valid(p.Data) && cutsNoRune(p.Spans, p.Data) {
		return
	}
	for i := range p.Spans {
		if value := p.Bytes(i); !fastutf8.Valid(value) {
			p.reject(i, string(value), "is not valid UTF-8; mend the value, or write the column as binary")
		}
	}
}

func cutsNoRune(spans []column.Span, data []byte) bool {
	for _, span := range spans {
		start, end := int(span.Start), int(span.End)
		if start < len(data) && !utf8.RuneStart(data[start]) || end < len(data) && !utf8.RuneStart(data[end]) {
			return false
		}
	}
	return true
}

// printEach makes a conversion from byte arrays to text.
func printEach(appendText func(to, value []byte) []byte) conversion {
	return func(p *pageValues) {
		p.printed = p.printed[:0]
		for i := range p.Spans {
			start := len(p.printed)
			p.printed = appendText(p.printed, p.Bytes(i))
			p.Spans[i] = column.Span{Start: uint32(start), End: uint32(len(p.printed))}
		}
		p.Data = p.printed
	}
}

func appendUUID(to, value []byte) []byte {
	to = hex.AppendEncode(to, value[:4])
	for _, part := range [...][]byte{value[4:6], value[6:8], value[8:10], value[10:]} {
		to = hex.AppendEncode(append(to, '-'), part)
	}
	return to
}

// appendInterval writes months, days and milliseconds as ISO 8601 does.
func appendInterval(to, value []byte) []byte {
	part := func(i int) uint32 { return binary.LittleEndian.Uint32(value[4*i:]) }
	return fmt.Appendf(to, "P%dM%dDT%d.%03dS", part(0), part(1), part(2)/1000, part(2)%1000)
}

func refuseAll(p *pageValues) {
	p.Spans, p.Data = make([]column.Span, p.count), nil
	for i := range p.count {
		p.reject(i, "", "has a value, but its type is NULL")
	}
}

func convertHalves(p *pageValues) {
	p.Floats = resized(p.Floats, p.count)
	for i := range p.Floats {
		half := binary.LittleEndian.Uint16(p.Bytes(i))
		exponent, fraction := int(half>>10&31), float64(half&1023)
		var magnitude float64
		switch {
		case exponent == 0:
			magnitude = math.Ldexp(fraction, -24)
		case exponent < 31:
			magnitude = math.Ldexp(1024+fraction, exponent-25)
		case fraction == 0:
			magnitude = math.Inf(1)
		default:
			magnitude = math.NaN()
		}
		p.Floats[i] = math.Copysign(magnitude, float64(int16(half)))
	}
}

func convertUint32s(p *pageValues) {
	for i, n := range p.Ints {
		p.Ints[i] = int64(uint32(n))
	}
}

func convertUint64s(p *pageValues) {
	p.Wides = resized(p.Wides, p.count)
	for i, n := range p.Ints {
		p.Wides[i] = column.Int128{Lo: uint64(n)}
	}
}

func convertDecimals(t column.Type, fromInts bool) conversion {
	reason := fmt.Sprintf("has more digits than the file's own type %s; write the file with a type that holds it", t)
	switch {
	case isUnsized(t) && fromInts:
		return refuseAll
	case isUnsized(t):
		return printEach(func(to, value []byte) []byte { return appendBigDecimal(to, value, t.Scale) })
	case fromInts && t.Layout() == column.InInts:
		most := int64(math.Pow10(t.Precision)) - 1
		return func(p *pageValues) {
			for i, n := range p.Ints {
				if n < -most || n > most {
					p.reject(i, string(column.AppendDecimal(nil, column.Int128From(n), t.Scale)), reason)
				}
			}
		}
	case fromInts:
		return func(p *pageValues) {
			p.Wides = resized(p.Wides, p.count)
			for i, n := range p.Ints {
				p.Wides[i] = column.Int128From(n)
			}
		}
	}
	return func(p *pageValues) {
		p.resize(t.Layout())
		for i := range p.Spans {
			unscaled, ok := int128Of(p.Bytes(i))
			if !ok || !unscaled.Fits(t.Precision) {
				p.reject(i, string(appendBigDecimal(nil, p.Bytes(i), t.Scale)), reason)
			}
			if t.Precision > int64Digits {
				p.Wides[i] = unscaled
			} else {
				p.Ints[i] = int64(unscaled.Lo)
			}
		}
	}
}

// int128Of reads big-endian two's complement of any length.
func int128Of(value []byte) (n column.Int128, fits bool) {
	if size := len(value); 8 < size && size <= 16 {
		high := int64(binary.BigEndian.Uint64(value)) >> (8 * (16 - size))
		return column.Int128{Hi: high, Lo: binary.BigEndian.Uint64(value[size-8:])}, true
	}
	if len(value) > 0 {
		n = column.Int128From(int64(int8(value[0])) >> 7)
	}
	for _, b := range value {
		if n.Hi<<8>>8 != n.Hi {
			return n, false
		}
		n = column.Int128{Hi: n.Hi<<8 | int64(n.Lo>>56), Lo: n.Lo<<8 | uint64(b)}
	}
	return n, true
}

func appendBigDecimal(to, value []byte, scale int) []byte {
	unscaled := new(big.Int).SetBytes(value)
	if len(value) > 0 && int8(value[0]) < 0 {
		unscaled.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(value))), unscaled)
		to = append(to, '-')
	}
	digits := unscaled.String()
	if scale == 0 {
		return append(to, digits...)
	}
	digits = strings.Repeat("0", max(scale+1-len(digits), 0)) + digits
	return append(append(append(to, digits[:len(digits)-scale]...), '.'), digits[len(digits)-scale:]...)
}
