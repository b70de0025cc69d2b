package column

import (
	"fmt"
	"math"
	"math/big"
	"math/bits"
	"sync"
)

// floatKind is how many bits of its fraction a kind of float keeps.
type floatKind uint64

const single, double floatKind = 23, 52

// kernel takes the numbers of up to 19 digits.
func (k floatKind) kernel(from, to *Vector, first int, rows uint64) (left uint64) {
	var numbers plainNumbers
	numbers.read(from, first, rows)
	powers, floats := tenPowers(), to.Floats[first:]
	var long uint64
	for ; rows != 0; rows &= rows - 1 {
		i := bits.TrailingZeros64(rows) & 63
		n := &numbers[i]
		if n.rest > 0 && n.ok {
			end := int(from.Spans[first+i].End)
			exponent, ok := quickExponent(from.Data[end-n.rest : end])
			// Such as 12E3 may be a code, which the exact parser judges.
			codeLike := n.fraction == 0 && ok && from.Data[end-n.rest+1] >= '0'
			n.fraction, n.ok = n.fraction-exponent, ok && !codeLike
		}
		switch {
		case !n.ok || n.digits.Hi != 0 || uint(mostTenPower+n.fraction) >= uint(len(powers)):
			left |= rows & -rows
		case n.digits.Lo < 1e13 && uint(n.fraction) <= mostExactPower && k == double:
			// Both are exact as doubles, so the quotient is the nearest.
			floats[i] = n.signs(float64(int64(n.digits.Lo)) / powers[mostTenPower+n.fraction].high)
		default:
			long |= rows & -rows
		}
	}
	return left | k.nearest(numbers[:], long, floats)
}

func (n *plainNumber) signs(f float64) float64 {
	return math.Float64frombits(math.Float64bits(f) | oneIf(n.negative)<<63)
}

// nearest computes floats that are nearly always the nearest to the chosen
// numbers. It leaves those whose remainder does not prove that they are, and
// that they print as the same digits again.
func (k floatKind) nearest(numbers []plainNumber, rows uint64, floats []float64) (left uint64) {
	// The margin dwarfs the error of a remainder, and leaves ties to the exact parser.
	const belowHalf, exponentBits, lowBits = 0.5 - 0x1p-20, 0x7FF << 52, 0x7FF
	powers, halfStep := tenPowers(), belowHalf/float64(int64(1)<<k)
	for ; rows != 0; rows &= rows - 1 {
		i := bits.TrailingZeros64(rows)
		n := &numbers[i]
		power := &powers[mostTenPower+n.fraction]
		top, bottom := float64(int64(n.digits.Lo>>11))*(lowBits+1), float64(int64(n.digits.Lo&lowBits))
		digits := twoFloats{high: top + bottom}
		digits.low = bottom - (digits.high - top)
		f := digits.high * power.inverse
		f += digits.minus(f, power.twoFloats) * power.inverse
		if k == single {
			f = float64(float32(f))
		}
		// The step below a power of two is the smaller one.
		binade := math.Float64frombits((math.Float64bits(f) - 1) & exponentBits)
		if off := math.Abs(digits.minus(f, power.twoFloats)); !(off < belowHalf && off < binade*halfStep*power.high) {
			left |= rows & -rows
		}
		floats[i] = n.signs(f)
	}
	return left
}

// quickExponent reads such as e-07 and E7.
func quickExponent(text []byte) (exponent int, ok bool) {
	if len(text) < 2 || len(text) > len("e-100") || text[0]|0x20 != 'e' {
		return 0, false
	}
	minus := text[1] == '-'
	digits := text[1+oneIf(minus || text[1] == '+'):]
	ok = len(digits) > 0
	for _, digit := range digits {
		exponent, ok = exponent*10+int(digit-'0'), ok && digit-'0' <= 9
	}
	return int(signed(uint64(exponent), oneIf(minus))), ok
}

// twoFloats is a number of 106 bits, as a sum.
type twoFloats struct{ high, low float64 }

// minus takes away f times a factor, which is nearly as large.
func (t twoFloats) minus(f float64, factor twoFloats) float64 {
	return math.FMA(-f, factor.high, t.high) + (t.low - f*factor.low)
}

type tenPower struct {
	twoFloats
	inverse float64
}

const (
	mostTenPower = 64
	// mostExactPower is the last power of ten that a double holds exactly.
	mostExactPower = 22
)

// tenPowers has ten to the power of i - mostTenPower.
var tenPowers = sync.OnceValue(func() *[2*mostTenPower + 1]tenPower {
	var powers [2*mostTenPower + 1]tenPower
	power, ten := new(big.Float).SetPrec(256), big.NewFloat(10)
	power.SetString(fmt.Sprint("1e-", mostTenPower))
	for i := range powers {
		high, _ := power.Float64()
		low, _ := new(big.Float).Sub(power, big.NewFloat(high)).Float64()
		powers[i] = tenPower{twoFloats{high, low}, 1 / high}
		power.Mul(power, ten)
	}
	return &powers
})
