package column

import (
	"math/bits"

	"golang.org/x/sys/cpu"
)

// hasVectors asks for VBMI2 too, which leaves out the early processors that
// slow down under AVX-512.
var hasVectors = cpu.X86.HasAVX512BW && cpu.X86.HasAVX512DQ && cpu.X86.HasAVX512CD && cpu.X86.HasAVX512VL && cpu.X86.HasAVX512VBMI2

// numberLimits is a decimal type as shortNumbersAVX512 needs it.
type numberLimits struct {
	// factors scale a number by how many digits its fraction has.
	factors          [8]uint64
	scale, mostWhole uint64
}

// vectorNumbers takes decimals of up to eight bytes, eight at a time. It is nil
// where the processor cannot.
func vectorNumbers(t Type) kernel {
	if !hasVectors {
		return nil
	}
	limits := numberLimits{scale: uint64(t.Scale), mostWhole: uint64(t.Precision - t.Scale)}
	for fraction := range min(t.Scale+1, len(limits.factors)) {
		limits.factors[fraction] = powersOfTen[t.Scale-fraction].Lo
	}
	return packing(func(data []byte, spans *Span, values *int64, rows uint64) uint64 {
		return shortNumbersAVX512(data, spans, values, rows, &limits)
	})
}

// vectorDates takes what quickDate does, but for leap days.
func vectorDates() kernel {
	if !hasVectors {
		return nil
	}
	return packing(datesAVX512)
}

// readByVectors leaves the texts of more than 32 digits.
func (numbers *plainNumbers) readByVectors(data []byte, spans []Span, rows uint64) (left uint64) {
	if !hasVectors {
		return rows
	}
	return plainNumbersAVX512(data, &spans[0], numbers, rows)
}

// packing moves the values of a sparse column together, because an empty lane
// costs as much as a full one.
func packing(parse func(data []byte, spans *Span, values *int64, rows uint64) uint64) kernel {
	const sparse = 32
	var spans [sparse]Span
	var values [sparse]int64
	return func(from, to *Vector, first int, rows uint64) (left uint64) {
		count := bits.OnesCount64(rows)
		if count > sparse {
			return parse(from.Data, &from.Spans[first], &to.Ints[first], rows)
		}
		for i, each := 0, rows; i < count; i, each = i+1, each&(each-1) {
			spans[i] = from.Spans[first+bits.TrailingZeros64(each)]
		}
		missed := parse(from.Data, &spans[0], &values[0], 1<<count-1)
		for _, value := range values[:count] {
			to.Ints[first+bits.TrailingZeros64(rows)] = value
			left |= rows & -rows & -(missed & 1)
			rows, missed = rows&(rows-1), missed>>1
		}
		return left
	}
}

//go:noescape
func shortNumbersAVX512(data []byte, spans *Span, values *int64, rows uint64, limits *numberLimits) (left uint64)

//go:noescape
func plainNumbersAVX512(data []byte, spans *Span, numbers *plainNumbers, rows uint64) (left uint64)

//go:noescape
func datesAVX512(data []byte, spans *Span, values *int64, rows uint64) (left uint64)
