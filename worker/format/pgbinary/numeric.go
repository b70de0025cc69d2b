package pgbinary

import (
	"bytes"
	"encoding/binary"

	"github.com/vqload/vqload/worker/column"
)

// A numeric is four 16-bit fields (count, weight, sign, scale) and then count
// groups of four digits. The first group counts 10,000 to the power of weight.
const (
	groupBase     = 10_000
	numericHeader = 8

	signPlus          = 0x0000
	signMinus         = 0x4000
	signNaN           = 0xC000
	signInfinity      = 0xD000
	signMinusInfinity = 0xF000
)

// groupPowers moves a value's last digits to their place in a group.
var groupPowers = [4]uint64{1, 10, 100, 1000}

func appendNumericHeader(to []byte, count, weight int, sign uint16, scale int) []byte {
	return binary.BigEndian.AppendUint64(to, uint64(count)<<48|uint64(uint16(weight))<<32|uint64(sign)<<16|uint64(scale))
}

// appendNumeric is the quick way for values of up to 16 digits with their
// padding, which fit one word. Each group left out saves the server a call.
func appendNumeric(to []byte, unscaled int64, scale int) []byte {
	size, sign := uint64(unscaled), uint16(signPlus)
	if unscaled < 0 {
		size, sign = -size, signMinus
	}
	if size >= 1e13 {
		return appendWideNumeric(to, column.Int128From(unscaled), scale)
	}
	var groups uint64
	count, weight := 0, -((scale + 3) >> 2)
	for size *= groupPowers[-scale&3]; size != 0; size /= groupBase {
		groups = groups>>16 | size%groupBase<<48
		if groups != 0 {
			count++
		}
		weight++
	}
	to = appendNumericHeader(to, count, weight-1, sign, scale)
	return binary.BigEndian.AppendUint64(to, groups)[:len(to)+2*count]
}

func appendWideNumeric(to []byte, unscaled column.Int128, scale int) []byte {
	sign := uint16(signPlus)
	if unscaled.Negative() {
		unscaled, sign = unscaled.Neg(), signMinus
	}
	var buffer [2 * 13]byte
	at := len(buffer)
	put := func(group uint64) {
		at -= 2
		binary.BigEndian.PutUint16(buffer[at:], uint16(group))
	}
	var low uint64
	if odd := scale & 3; odd != 0 {
		unscaled, low = unscaled.DivMod(groupPowers[odd])
		put(low * groupPowers[4-odd])
	}
	for unscaled.Hi != 0 {
		unscaled, low = unscaled.DivMod(1e16)
		for range 4 {
			put(low % groupBase)
			low /= groupBase
		}
	}
	for low = unscaled.Lo; low != 0; low /= groupBase {
		put(low % groupBase)
	}
	groups := buffer[at:]
	weight := len(groups)/2 - 1 - (scale+3)/4
	for len(groups) > 0 && groups[len(groups)-1]|groups[len(groups)-2] == 0 {
		groups = groups[:len(groups)-2]
	}
	return append(appendNumericHeader(to, len(groups)/2, weight, sign, scale), groups...)
}

// appendLongNumeric takes plain digits.
func appendLongNumeric(to, text []byte) []byte {
	switch string(text) {
	case "NaN":
		return appendNumericHeader(to, 0, 0, signNaN, 0)
	case "Infinity":
		return appendNumericHeader(to, 0, 0, signInfinity, 0)
	case "-Infinity":
		return appendNumericHeader(to, 0, 0, signMinusInfinity, 0)
	}
	sign := uint16(signPlus)
	if len(text) > 0 && text[0] == '-' {
		text, sign = text[1:], signMinus
	}
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	before, after := (len(whole)+3)/4, (len(fraction)+3)/4
	to = appendNumericHeader(to, before+after, before-1, sign, len(fraction))
	to = appendGroups(to, whole, len(whole)-4*before, before)
	return appendGroups(to, fraction, 0, after)
}

// appendGroups reads count groups from a position on, with zeros around the digits.
func appendGroups(to, digits []byte, at, count int) []byte {
	for range count {
		var group uint16
		for end := at + 4; at < end; at++ {
			group *= 10
			if uint(at) < uint(len(digits)) {
				group += uint16(digits[at] - '0')
			}
		}
		to = binary.BigEndian.AppendUint16(to, group)
	}
	return to
}

// numeric is a value as the server sent it.
type numeric []byte

func (n numeric) isWhole() bool {
	return len(n) >= numericHeader && len(n) == numericHeader+2*n.count()
}
func (n numeric) count() int   { return int(binary.BigEndian.Uint16(n)) }
func (n numeric) weight() int  { return int(int16(binary.BigEndian.Uint16(n[2:]))) }
func (n numeric) sign() uint16 { return binary.BigEndian.Uint16(n[4:]) }
func (n numeric) scale() int   { return int(binary.BigEndian.Uint16(n[6:])) }

// group is 0 outside those that were sent.
func (n numeric) group(index int) uint64 {
	if at := numericHeader + 2*index; index >= 0 && at+1 < len(n) {
		return uint64(n[at])<<8 | uint64(n[at+1])
	}
	return 0
}

// firstDigits returns the first one to three digits of a group.
func firstDigits(group uint64, digits int) uint64 {
	// Dividing by constants is several times quicker.
	switch digits {
	case 1:
		return group / 1000
	case 2:
		return group / 100
	}
	return group / 10
}

// unscaled takes a finite value of a column of at most 18 digits.
func (n numeric) unscaled(scale int) int64 {
	var size uint64
	full := n.weight() + 1 + scale>>2
	for index := range full {
		size = size*groupBase + n.group(index)
	}
	if odd := scale & 3; odd != 0 {
		size = size*groupPowers[odd] + firstDigits(n.group(full), odd)
	}
	if n.sign() == signMinus {
		return -int64(size)
	}
	return int64(size)
}

// wideUnscaled takes a finite value of a column of at most 38 digits.
func (n numeric) wideUnscaled(scale int) (size column.Int128) {
	full := n.weight() + 1 + scale>>2
	for index := range full {
		size = size.MulAdd(groupBase, n.group(index))
	}
	if odd := scale & 3; odd != 0 {
		size = size.MulAdd(groupPowers[odd], firstDigits(n.group(full), odd))
	}
	if n.sign() == signMinus {
		return size.Neg()
	}
	return size
}

func (n numeric) appendText(to []byte) []byte {
	switch n.sign() {
	case signNaN:
		return append(to, "NaN"...)
	case signInfinity:
		return append(to, "Infinity"...)
	case signMinusInfinity:
		return append(to, "-Infinity"...)
	case signMinus:
		to = append(to, '-')
	}
	appendGroup := func(index int) {
		g := n.group(index)
		to = append(to, byte('0'+g/1000), byte('0'+g/100%10), byte('0'+g/10%10), byte('0'+g%10))
	}
	start := len(to)
	for index := min(0, n.weight()); index <= n.weight(); index++ {
		appendGroup(index)
	}
	zeros := len(to) - start - max(1, len(bytes.TrimLeft(to[start:], "0")))
	to = append(to[:start], to[start+zeros:]...)
	if n.scale() == 0 {
		return to
	}
	to = append(to, '.')
	end := len(to) + n.scale()
	for index := n.weight() + 1; len(to) < end; index++ {
		appendGroup(index)
	}
	return to[:end]
}
