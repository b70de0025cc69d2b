package column

import (
	"cmp"
	"math/bits"
)

// Int128 is a two's-complement integer, the unscaled value of a wide decimal.
type Int128 struct {
	Hi int64
	Lo uint64
}

// Int128From widens an integer.
func Int128From(n int64) Int128 { return Int128{n >> 63, uint64(n)} }

// Negative reports whether n is below zero.
func (n Int128) Negative() bool { return n.Hi < 0 }

// Neg returns -n.
func (n Int128) Neg() Int128 {
	lo, borrow := bits.Sub64(0, n.Lo, 0)
	return Int128{-n.Hi - int64(borrow), lo}
}

// Abs returns n without its sign.
func (n Int128) Abs() Int128 {
	if n.Negative() {
		return n.Neg()
	}
	return n
}

// Compare orders two integers as cmp.Compare does.
func (n Int128) Compare(other Int128) int {
	if n.Hi != other.Hi {
		return cmp.Compare(n.Hi, other.Hi)
	}
	return cmp.Compare(n.Lo, other.Lo)
}

// MulAdd returns n*factor + term. The caller knows that it does not overflow.
func (n Int128) MulAdd(factor, term uint64) Int128 {
	hi, lo := bits.Mul64(n.Lo, factor)
	lo, carry := bits.Add64(lo, term, 0)
	return Int128{int64(uint64(n.Hi)*factor + hi + carry), lo}
}

// DivMod divides an integer that is not negative.
func (n Int128) DivMod(divisor uint64) (quotient Int128, remainder uint64) {
	hi, remainder := uint64(n.Hi)/divisor, uint64(n.Hi)%divisor
	lo, remainder := bits.Div64(remainder, n.Lo, divisor)
	return Int128{int64(hi), lo}, remainder
}

// Fits reports whether n has at most so many digits.
func (n Int128) Fits(digits int) bool {
	n = n.Abs()
	return !n.Negative() && n.Compare(powersOfTen[digits]) < 0
}

// wordDigits is the most zeros of a power of ten that fits 64 bits.
const wordDigits = 19

// Rescale moves the decimal point by some places, to the right when they are
// positive. It reports false when a digit would be lost, or the result would
// have more digits than precision.
func (n Int128) Rescale(places, precision int) (Int128, bool) {
	if places > 0 && !n.Fits(max(precision-places, 0)) {
		return n, false
	}
	for ; places > 0; places -= min(places, wordDigits) {
		n = n.MulAdd(powersOfTen[min(places, wordDigits)].Lo, 0)
	}
	for ; places < 0; places += min(-places, wordDigits) {
		quotient, remainder := n.Abs().DivMod(powersOfTen[min(-places, wordDigits)].Lo)
		if remainder != 0 {
			return n, false
		}
		if n.Negative() {
			quotient = quotient.Neg()
		}
		n = quotient
	}
	return n, n.Fits(precision)
}

var powersOfTen = func() (powers [MaxPrecision + 1]Int128) {
	powers[0] = Int128From(1)
	for i := 1; i < len(powers); i++ {
		powers[i] = powers[i-1].MulAdd(10, 0)
	}
	return powers
}()
