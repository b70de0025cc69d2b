package worker

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// castOf chooses the conversion of a source's column to the load's column at a
// position. Unlike NewCast, it knows the databases' own types.
func (l *Load) castOf(at int, from Column) (Cast, error) {
	if cast := l.Casts[at]; cast != nil {
		return cast, nil
	}
	to := l.Schema[at]
	width, fromBits := from.bits()
	_, toBits := to.bits()
	switch {
	case fromBits && from.Type.Kind == Text && to.Type.isNumber():
		return bitsToNumber(to.Type), nil
	case !toBits || to.Type.Kind != Text || !from.Type.isNumber():
		return NewCast(from.Type, to.Type)
	case from.Type.Kind == Boolean:
		return numberToBits(1), nil
	case fromBits:
		return numberToBits(width), nil
	}
	return nil, &Error{
		Code: CodeAmbiguous, Hint: bitFormatHint,
		Err: errors.New("a number cannot be loaded as a bit string, since 10 may mean the bits 10 or 1010"),
	}
}

// bits reports whether a column is a bit string, and its width if it has one.
// Some databases give its values as numbers, and others as texts of 0 and 1.
func (c Column) bits() (width int, isBits bool) {
	_, native, _ := strings.Cut(c.Native, ":")
	name, size, _ := strings.Cut(native, "(")
	width, _ = strconv.Atoi(strings.TrimSuffix(size, ")"))
	return width, name == "bit" || name == `"bit"` || name == "bit varying"
}

func numberToBits(width int) Cast {
	return eachValue(func(from, to *Vector, row int) string {
		to.SetAppended(row, fmt.Appendf(to.Data, "%0*b", width, from.Unscaled(row).Lo))
		return ""
	})
}

func bitsToNumber(to Type) Cast {
	toDigits := eachValue(func(from, to *Vector, row int) string {
		number, err := strconv.ParseUint(string(from.Bytes(row)), 2, 64)
		if err != nil {
			return "is not a number of 1 to 64 bits; give the column a text type"
		}
		to.SetAppended(row, strconv.AppendUint(to.Data, number, 10))
		return ""
	})
	// Every type can be read from text.
	parse, _ := NewCast(Type{Kind: Text}, to)
	return viaText(toDigits, parse)
}

// viaText joins a cast to text and a cast from text.
func viaText(first, second Cast) Cast {
	var text Vector
	return func(from, to *Vector, reject Reject) {
		text.Reset(Type{Kind: Text}, from.Len())
		first(from, &text, reject)
		second(&text, to, reject)
	}
}

// advise gives the target's hints to the faults of their columns.
func (l *Load) advise(source Schema, faults []Fault) {
	for i := 0; len(l.Hints) > 0 && i < len(faults); i++ {
		at := slices.IndexFunc(source, func(c Column) bool { return c.Name == faults[i].Column })
		if hint, found := l.Hints[at]; found && faults[i].Value != "" {
			faults[i].Hint = hint
		}
	}
}
