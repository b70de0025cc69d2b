package column

import (
	"encoding/binary"
	"encoding/hex"
	"math"
	"math/bits"
	"strconv"
	"sync"
)

// Printer appends the text of a value that is not NULL. A Cast from text
// reads it back unchanged, and so does PostgreSQL.
type Printer func(to []byte, v *Vector, row int) []byte

// NewPrinter returns the printer for a type.
func NewPrinter(t Type) Printer {
	switch {
	case t.Kind == Blob:
		return func(to []byte, v *Vector, row int) []byte { return hex.AppendEncode(append(to, `\x`...), v.Bytes(row)) }
	case t.Layout() == InSpans:
		return func(to []byte, v *Vector, row int) []byte { return append(to, v.Bytes(row)...) }
	case t.Layout() == InWides:
		return func(to []byte, v *Vector, row int) []byte { return AppendDecimal(to, v.Wides[row], t.Scale) }
	case t.Kind == Float:
		return func(to []byte, v *Vector, row int) []byte { return appendFloat(to, v.Floats[row], 32) }
	case t.Kind == Double:
		return func(to []byte, v *Vector, row int) []byte { return appendFloat(to, v.Floats[row], 64) }
	case t.Kind == Boolean:
		return func(to []byte, v *Vector, row int) []byte { return strconv.AppendBool(to, v.Ints[row] != 0) }
	case t.Kind == Date:
		return datePrinter()
	case t.Kind == Time:
		return func(to []byte, v *Vector, row int) []byte { return AppendTime(to, v.Ints[row]) }
	case t.Kind == Timestamp:
		return func(to []byte, v *Vector, row int) []byte { return AppendTimestamp(to, v.Ints[row], "") }
	case t.Kind == TimestampTZ:
		return func(to []byte, v *Vector, row int) []byte { return AppendTimestamp(to, v.Ints[row], "+00:00") }
	}
	return numberPrinter(t.Scale)
}

func numberPrinter(scale int) Printer {
	return func(to []byte, v *Vector, row int) []byte {
		if value := uint64(v.Ints[row]); value < eightPlaces && scale < 8 {
			return appendShort(to, value, scale)
		}
		return AppendDecimal(to, Int128From(v.Ints[row]), scale)
	}
}

// Text returns one value's text, for messages. It is empty for a NULL.
func (v *Vector) Text(row int) string {
	if v.IsNull(row) {
		return ""
	}
	return string(NewPrinter(v.Type)(nil, v, row))
}

// AppendDecimal appends an unscaled value with scale digits after the point.
func AppendDecimal(to []byte, unscaled Int128, scale int) []byte {
	if unscaled.Negative() {
		to, unscaled = append(to, '-'), unscaled.Neg()
	}
	if unscaled.Hi == 0 && unscaled.Lo < eightPlaces && scale < 8 {
		return appendShort(to, unscaled.Lo, scale)
	}
	var buffer [MaxPrecision + 2]byte
	at := len(buffer)
	for unscaled != (Int128{}) || len(buffer)-at <= scale {
		low := unscaled.Lo % eightPlaces
		if unscaled.Hi == 0 {
			unscaled.Lo /= eightPlaces
		} else {
			unscaled, low = unscaled.DivMod(eightPlaces)
		}
		at -= 8
		binary.LittleEndian.PutUint64(buffer[at:], formatEightDigits(low)|zeros)
	}
	point := len(buffer) - scale
	for at < point-1 && buffer[at] == '0' {
		at++
	}
	to = append(to, buffer[at:point]...)
	if scale == 0 {
		return to
	}
	return append(append(to, '.'), buffer[point:]...)
}

const eightPlaces = 100_000_000

// formatEightDigits is the inverse of eightDigits.
func formatEightDigits(n uint64) uint64 {
	high := n * 109_951_163 >> 40
	fours := high | (n-10_000*high)<<32
	hundreds := fours * 10486 >> 20 & 0x0000007F0000007F
	twos := hundreds | (fours-100*hundreds)<<16
	tens := twos * 103 >> 10 & 0x000F000F000F000F
	return tens | (twos-10*tens)<<8
}

// appendShort appends up to eight digits, with no branch on how many they are.
func appendShort(to []byte, unscaled uint64, scale int) []byte {
	word, size := formatEightDigits(unscaled), len(to)
	padding := min(bits.TrailingZeros64(word)/8, 7-scale)
	word |= zeros
	to = binary.LittleEndian.AppendUint64(to, word>>(padding*8&63))[:size+8-padding-scale]
	if scale == 0 {
		return to
	}
	return binary.LittleEndian.AppendUint64(to, word>>(-scale*8&63)<<8|'.')[:size+9-padding]
}

func appendFloat(to []byte, f float64, bitSize int) []byte {
	switch size := math.Abs(f); {
	case math.IsInf(f, 1):
		return append(to, "Infinity"...)
	case math.IsInf(f, -1):
		return append(to, "-Infinity"...)
	case size != 0 && (size < 1e-5 || size >= 1e15):
		return strconv.AppendFloat(to, f, 'e', -1, bitSize)
	}
	return strconv.AppendFloat(to, f, 'f', -1, bitSize)
}

// AppendDate appends a day as 2006-01-02, with " BC" before the year 1.
func AppendDate(to []byte, days int64) []byte {
	if IsInfinite(days) {
		return appendInfinity(to, days)
	}
	to, era := appendDay(to, days)
	return append(to, era...)
}

// AppendTimestamp appends 2006-01-02 15:04:05.999999, then the zone's text.
func AppendTimestamp(to []byte, micros int64, zone string) []byte {
	if IsInfinite(micros) {
		return appendInfinity(to, micros)
	}
	days, timeOfDay := SplitTimestamp(micros)
	to, era := appendDay(to, days)
	to = AppendTime(append(to, ' '), timeOfDay)
	return append(append(to, zone...), era...)
}

// AppendTime appends 15:04:05.999999.
func AppendTime(to []byte, micros int64) []byte {
	seconds, fraction := uint64(micros)/MicrosPerSecond, uint64(micros)%MicrosPerSecond
	// The gaps are written as zeros, and then turned into colons.
	const pattern = zeros | ':'<<16 | ':'<<40
	to = binary.LittleEndian.AppendUint64(to, formatEightDigits(seconds/3600*1_000_000+seconds/60%60*1000+seconds%60)|pattern)
	if fraction == 0 {
		return to
	}
	word := formatEightDigits(fraction * 10)
	size := len(to) + 8 - bits.LeadingZeros64(word)/8
	return binary.LittleEndian.AppendUint64(to, word|zeros&^0xFF|'.')[:size]
}

// usualDays has the text of the days from 1970 to 2059.
var usualDays = sync.OnceValue(func() *[1 << 15][dayBytes]byte {
	var texts [1 << 15][dayBytes]byte
	for days := range texts {
		appendDay(texts[days][:0], int64(days))
	}
	return &texts
})

const dayBytes = len("2006-01-02")

func datePrinter() Printer {
	usual := usualDays()
	return func(to []byte, v *Vector, row int) []byte {
		days := v.Ints[row]
		if uint64(days) >= uint64(len(usual)) {
			return AppendDate(to, days)
		}
		text := &usual[days]
		to = binary.LittleEndian.AppendUint64(to, binary.LittleEndian.Uint64(text[:]))
		return binary.LittleEndian.AppendUint16(to, binary.LittleEndian.Uint16(text[8:]))
	}
}

func appendDay(to []byte, days int64) (_ []byte, era string) {
	year, month, day := Civil(days)
	if year < 1 {
		year, era = 1-year, " BC"
	}
	if year > 9999 {
		to, year = strconv.AppendInt(to, int64(year/10_000), 10), year%10_000
	}
	word := formatEightDigits(uint64(year*10_000+month*100+day)) | zeros
	to = binary.LittleEndian.AppendUint64(to, word&0xFFFFFFFF|'-'<<32|word>>32&0xFFFF<<40|'-'<<56)
	return binary.LittleEndian.AppendUint16(to, uint16(word>>48)), era
}

func appendInfinity(to []byte, value int64) []byte {
	if value < 0 {
		to = append(to, '-')
	}
	return append(to, "infinity"...)
}
