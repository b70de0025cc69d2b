package column

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// kernel parses the usual spellings, eight bytes at a time. It looks at row
// first+i for each bit i of rows, and returns the bits of the rows that it
// leaves to the exact parser. It takes only texts whose Shape suits the type,
// and gives the same value as the exact parser would.
type kernel func(from, to *Vector, first int, rows uint64) (left uint64)

func kernelOf(t Type) kernel {
	switch t.Kind {
	case Int:
		return firstThatParses(wholesKernel(), longWholes(math.MaxInt32))
	case Long:
		return firstThatParses(wholesKernel(), longWholes(math.MaxInt64))
	case Decimal:
		return decimalKernel(t)
	case Float:
		return single.kernel
	case Double:
		return double.kernel
	case Boolean:
		return quickInts(quickBoolean)
	case Date:
		return firstThatParses(vectorDates(), quickInts(quickDate))
	case Time:
		return quickInts(quickTime)
	case Timestamp, TimestampTZ:
		return quickInts(func(text []byte) (int64, bool) { return quickTimestamp(text, t.Kind == TimestampTZ) })
	}
	return nil
}

func decimalKernel(t Type) kernel {
	switch t.Layout() {
	case InInts:
		return firstThatParses(vectorNumbers(t), longDecimals)
	case InWides:
		return longDecimals
	}
	return nil
}

func wholesKernel() kernel {
	if vector := vectorNumbers(DecimalType(8, 0)); vector != nil {
		return vector
	}
	return shortWholes
}

// firstThatParses gives one kernel what another, which may be nil, leaves.
func firstThatParses(short, long kernel) kernel {
	if short == nil {
		return long
	}
	return func(from, to *Vector, first int, rows uint64) uint64 {
		rows = short(from, to, first, rows)
		if rows == 0 {
			return 0
		}
		return long(from, to, first, rows)
	}
}

func quickInts(parse func(text []byte) (int64, bool)) kernel {
	return func(from, to *Vector, first int, rows uint64) (left uint64) {
		for ; rows != 0; rows &= rows - 1 {
			row := first + bits.TrailingZeros64(rows)
			value, ok := parse(from.Bytes(row))
			to.Ints[row] = value
			if !ok {
				left |= rows & -rows
			}
		}
		return left
	}
}

func quickBoolean(text []byte) (int64, bool) {
	if len(text) < 4 {
		return 0, false
	}
	// Both words are told by their length, which spares a branch that data defeats.
	const lower = 0x20202020
	truth := len(text)&1 ^ 1
	start, last := binary.LittleEndian.Uint32(text)|lower, text[len(text)-1]|0x20
	words := [2]uint32{'f' | 'a'<<8 | 'l'<<16 | 's'<<24, 't' | 'r'<<8 | 'u'<<16 | 'e'<<24}
	return int64(truth), len(text) <= 5 && start == words[truth] && last == 'e'
}

// A word holds eight bytes of text, the first in its lowest byte. After an
// exclusive or with zeros, each digit is its own value.
const (
	everyByte = 0x0101010101010101
	zeros     = '0' * everyByte
)

// notDigits sets the high bit of the bytes above 9. Bytes after one above 127
// may be marked too.
func notDigits(word uint64) uint64 { return (word + 0x76*everyByte | word) & (0x80 * everyByte) }

// eightDigits returns the number that a word of digits stands for.
func eightDigits(word uint64) uint64 {
	word = word * (10<<8 + 1) >> 8 & 0x00FF00FF00FF00FF
	word = word * (100<<16 + 1) >> 16 & 0x0000FFFF0000FFFF
	return word * (10_000<<32 + 1) >> 32
}

func oneIf(condition bool) (n uint64) {
	if condition {
		n = 1
	}
	return n
}

// signed negates a number when minus is 1.
func signed(number, minus uint64) int64 { return int64(number ^ -minus + minus) }

// shortWholes takes whole numbers of up to eight bytes.
func shortWholes(from, to *Vector, first int, rows uint64) (left uint64) {
	data, spans, values := from.Data, from.Spans[first:], to.Ints[first:]
	for ; rows != 0; rows &= rows - 1 {
		i := bits.TrailingZeros64(rows)
		start, size := int(spans[i].Start), uint64(spans[i].End-spans[i].Start)
		if size > 8 || start+8 > len(data) {
			left |= rows & -rows
			continue
		}
		word := binary.LittleEndian.Uint64(data[start:start+8]) ^ zeros
		minus := oneIf(byte(word) == '-'^'0')
		word, size = word>>(minus*8&63), size-minus
		padded := oneIf(byte(word) == 0) & oneIf(size > 1)
		word <<= -size * 8 & 63
		if notDigits(word)|padded != 0 || size-1 > 7 {
			left |= rows & -rows
		}
		values[i] = signed(eightDigits(word), minus)
	}
	return left
}

// plainNumber is digits with at most one point, and no needless first zero.
type plainNumber struct {
	digits Int128
	// whole and fraction count the digits on each side of the point.
	whole, fraction int
	// rest counts the bytes of the text after the number.
	rest         int
	negative, ok bool
}

// plainNumbers has the number at the start of each text that a kernel is given.
type plainNumbers [64]plainNumber

func (numbers *plainNumbers) read(from *Vector, first int, rows uint64) {
	for rows = numbers.readByVectors(from.Data, from.Spans[first:], rows); rows != 0; rows &= rows - 1 {
		i := bits.TrailingZeros64(rows)
		numbers[i].read(from.Data, from.Spans[first+i])
	}
}

func (n *plainNumber) read(data []byte, span Span) {
	at, end := int(span.Start), int(span.End)
	if at == end || end+8 > len(data) {
		n.ok = false
		return
	}
	n.negative = data[at] == '-'
	at += int(oneIf(n.negative))
	zeroFirst := data[at] == '0'
	digits, stop := appendDigits(Int128{}, data, at, end)
	n.digits, n.whole, n.fraction = digits, stop-at, 0
	ok := n.whole == 1 || n.whole > 1 && !zeroFirst
	if stop < end && data[stop] == '.' {
		at = stop + 1
		n.digits, stop = appendDigits(n.digits, data, at, end)
		n.fraction = stop - at
		ok = ok && n.fraction > 0
	}
	n.whole -= int(oneIf(zeroFirst))
	n.rest, n.ok = end-stop, ok && n.whole+n.fraction <= MaxPrecision
}

// appendDigits continues a number with the digits that start at data[at].
func appendDigits(number Int128, data []byte, at, end int) (_ Int128, stop int) {
	for {
		word := binary.LittleEndian.Uint64(data[at:at+8]) ^ zeros
		count := min(bits.TrailingZeros64(notDigits(word))/8, end-at)
		number = number.MulAdd(powersOfTen[count].Lo, eightDigits(word<<uint(64-count*8)))
		at += count
		if count < 8 {
			return number, at
		}
	}
}

func longWholes(most uint64) kernel {
	return func(from, to *Vector, first int, rows uint64) (left uint64) {
		var numbers plainNumbers
		numbers.read(from, first, rows)
		for ; rows != 0; rows &= rows - 1 {
			row := first + bits.TrailingZeros64(rows)
			n := &numbers[row-first]
			if !n.ok || n.rest > 0 || n.fraction > 0 || n.digits.Hi != 0 || n.digits.Lo > most {
				left |= rows & -rows
			}
			to.Ints[row] = signed(n.digits.Lo, oneIf(n.negative))
		}
		return left
	}
}

func longDecimals(from, to *Vector, first int, rows uint64) (left uint64) {
	var numbers plainNumbers
	numbers.read(from, first, rows)
	t, wide := to.Type, to.Type.Layout() == InWides
	for ; rows != 0; rows &= rows - 1 {
		row := first + bits.TrailingZeros64(rows)
		n := &numbers[row-first]
		if !n.ok || n.rest > 0 || n.fraction > t.Scale || n.whole > t.Precision-t.Scale {
			left |= rows & -rows
			continue
		}
		value := n.digits
		for places := t.Scale - n.fraction; places > 0; places -= wordDigits {
			value = value.MulAdd(powersOfTen[min(places, wordDigits)].Lo, 0)
		}
		if !wide {
			to.Ints[row] = signed(value.Lo, oneIf(n.negative))
			continue
		}
		if n.negative {
			value = value.Neg()
		}
		to.Wides[row] = value
	}
	return left
}
