package column

import (
	"bytes"
	"math"
	"strconv"
)

const notNumber = "is not a number"

// numeral is a number as written: whole.fraction times ten to the exponent.
type numeral struct {
	negative        bool
	whole, fraction []byte
	exponent        int
}

// mostExponent keeps "1e999999999" from being spelt out.
const mostExponent = 20_000

func readNumeral(text []byte) (n numeral, ok bool) {
	if len(text) > 0 && (text[0] == '-' || text[0] == '+') {
		n.negative, text = text[0] == '-', text[1:]
	}
	n.whole, text = cutDigits(text)
	if len(text) > 0 && text[0] == '.' {
		n.fraction, text = cutDigits(text[1:])
	}
	if len(text) > 0 {
		var err error
		n.exponent, err = strconv.Atoi(string(text[1:]))
		if text[0]|0x20 != 'e' || err != nil || n.exponent < -mostExponent || n.exponent > mostExponent {
			return n, false
		}
	}
	return n, len(n.whole)+len(n.fraction) > 0
}

func cutDigits(text []byte) (digits, rest []byte) {
	end := 0
	for end < len(text) && text[end]-'0' < 10 {
		end++
	}
	return text[:end], text[end:]
}

// significant appends the digits without zeros at either end, and returns the
// power of ten of the last one.
func (n numeral) significant(to []byte) (digits []byte, power int) {
	all := bytes.TrimLeft(append(append(to, n.whole...), n.fraction...), "0")
	digits = bytes.TrimRight(all, "0")
	return digits, n.exponent - len(n.fraction) + len(all) - len(digits)
}

// unscaled returns the number in units of the scale, if it fits exactly.
func (n numeral) unscaled(precision, scale int) (value Int128, ok bool) {
	var buffer [64]byte
	digits, power := n.significant(buffer[:0])
	if len(digits) == 0 {
		return value, true
	}
	if power+scale < 0 || len(digits)+power+scale > precision {
		return value, false
	}
	for _, digit := range digits {
		value = value.MulAdd(10, uint64(digit-'0'))
	}
	if n.negative {
		value = value.Neg()
	}
	return value.Rescale(power+scale, precision)
}

// appendPlain appends the number without an exponent, keeping its scale.
func (n numeral) appendPlain(to []byte) []byte {
	var buffer [64]byte
	digits, power := n.significant(buffer[:0])
	if n.negative && len(digits) > 0 {
		to = append(to, '-')
	}
	highest := 0
	if len(digits) > 0 {
		highest = max(0, power+len(digits)-1)
	}
	for place := highest; place >= min(0, n.exponent-len(n.fraction)); place-- {
		if place == -1 {
			to = append(to, '.')
		}
		digit := byte('0')
		if at := len(digits) - 1 - (place - power); 0 <= at && at < len(digits) {
			digit = digits[at]
		}
		to = append(to, digit)
	}
	return to
}

func parseWhole(text []byte, least, most int64) (int64, string) {
	n, ok := readNumeral(text)
	if !ok {
		return 0, "is not a whole number"
	}
	value, ok := n.unscaled(MaxPrecision, 0)
	whole := int64(value.Lo)
	if !ok || value != Int128From(whole) || whole < least || whole > most {
		return 0, "is not a whole number from " + strconv.FormatInt(least, 10) + " to " + strconv.FormatInt(most, 10)
	}
	return whole, ""
}

func parseDecimal(from, to *Vector, row int) string {
	text, t := bytes.TrimSpace(from.Bytes(row)), to.Type
	n, ok := readNumeral(text)
	if !ok {
		special, isSpecial := parseSpecial(text)
		switch {
		case t.Precision > 0 && isSpecial:
			return typeMismatch(string(text), t)
		case t.Precision > 0:
			return typeMismatchBecause(string(text), t, "it is not a number")
		case !isSpecial:
			return notNumber
		}
		to.SetAppended(row, appendFloat(to.Data, special, 64))
		return ""
	}
	if t.Layout() != InSpans {
		value, ok := n.unscaled(t.Precision, t.Scale)
		if !ok {
			return typeMismatch(string(text), t)
		}
		to.SetUnscaled(row, value)
		return ""
	}
	if t.Precision > 0 {
		digits, power := n.significant(nil)
		if len(digits) > 0 && (power+t.Scale < 0 || len(digits)+power+t.Scale > t.Precision) {
			return typeMismatch(string(text), t)
		}
	}
	to.SetAppended(row, n.appendPlain(to.Data))
	return ""
}

// parseSpecial reads NaN and the infinities.
func parseSpecial(text []byte) (float64, bool) {
	f, err := strconv.ParseFloat(string(text), 64)
	return f, err == nil && (math.IsNaN(f) || math.IsInf(f, 0))
}

// parseFloat takes the nearest float, provided that it can be printed as the
// same number again: 0.1 passes, and 9007199254740993 does not.
func parseFloat(text []byte, isSingle bool) (float64, string) {
	n, ok := readNumeral(text)
	if !ok {
		if special, isSpecial := parseSpecial(text); isSpecial {
			return special, ""
		}
		return 0, notNumber
	}
	bitSize, safeDigits, rounded := 64, 15, "would be rounded as a double; give the column a decimal type"+HowToRetype
	if isSingle {
		bitSize, safeDigits, rounded = 32, 6, "would be rounded as a float; give the column a double or decimal type"+HowToRetype
	}
	f, err := strconv.ParseFloat(string(text), bitSize)
	if err != nil {
		return 0, rounded
	}
	var given, printed, again [64]byte
	digits, power := n.significant(given[:0])
	if len(digits) == 0 || len(digits) <= safeDigits && math.Abs(f) > 1e-37 {
		return f, ""
	}
	for _, places := range [...]int{-1, len(digits) - 1} {
		back, _ := readNumeral(strconv.AppendFloat(printed[:0], f, 'e', places, bitSize))
		if backDigits, backPower := back.significant(again[:0]); backPower == power && bytes.Equal(backDigits, digits) {
			return f, ""
		}
	}
	return 0, rounded
}
