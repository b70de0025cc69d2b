package infer

import (
	"bytes"
	"sync"

	"github.com/vqload/vqload/worker/column"
)

// shapeSummary sums up the shapes of some values.
type shapeSummary struct {
	kinds                  uint16
	whole, scale, minScale int
	// Each of these is true once it holds for one value. The first three are as in column.Shape.
	// A finite number is not special, and a fractional one is neither whole nor like a code.
	inexact, special, codeLike, finite, fractional bool
}

func (t *shapeSummary) has(kind column.Kind) bool { return t.kinds>>kind&1 != 0 }

func (t *shapeSummary) add(s column.Shape) {
	if t.kinds == 0 {
		t.minScale = s.Scale
	}
	t.kinds |= 1 << s.Kind
	t.whole = max(t.whole, s.Whole)
	t.scale, t.minScale = max(t.scale, s.Scale), min(t.minScale, s.Scale)
	t.inexact = t.inexact || s.Inexact
	t.special, t.finite = t.special || s.Special, t.finite || !s.Special
	t.codeLike = t.codeLike || s.CodeLike
	t.fractional = t.fractional || s.Kind != column.Long && !s.CodeLike
}

var textType = column.Type{Kind: column.Text}

// narrowest returns the type that holds all the values unchanged.
func (t *shapeSummary) narrowest() column.Type {
	if t.has(column.Decimal) || t.has(column.Double) {
		return t.fractionType()
	}
	if t.kinds == 1<<column.Date|1<<column.Timestamp {
		return column.Type{Kind: column.Timestamp}
	}
	for _, kind := range [...]column.Kind{column.Long, column.Boolean, column.Date, column.Time, column.Timestamp, column.TimestampTZ} {
		if t.kinds == 1<<kind {
			return column.Type{Kind: kind}
		}
	}
	return textType
}

func (t *shapeSummary) fractionType() column.Type {
	// Long fractions of uneven length are printed doubles, not amounts.
	const floatingScale, narrowDigits, room = 10, 18, 2
	floating := t.has(column.Double) || t.scale >= floatingScale && t.minScale < t.scale
	switch digits := t.whole + t.scale; {
	case !t.finite, t.codeLike && !t.fractional:
	case floating && !t.inexact:
		return column.Type{Kind: column.Double}
	case t.special:
	case digits+room <= narrowDigits:
		return column.DecimalType(narrowDigits, t.scale)
	case digits <= column.MaxPrecision:
		return column.DecimalType(column.MaxPrecision, t.scale)
	}
	return textType
}

// evidence is what has been seen of a column's values.
type evidence struct {
	// want is the column's type when that is fixed, and only its notation is to be found.
	want column.Type
	// adopted says that the type is an existing table's, and was not declared for the source.
	adopted bool
	// sampled is true once the first rows were seen, and complete once all were.
	sampled, complete bool
	// mayBeLists keeps values such as 3,7 as text.
	mayBeLists bool

	mu sync.Mutex
	// numbers reads the values as numbers, and others as dates, times or booleans.
	numbers, others choice
	values          int
	// first are the first values, which explain why a column is text.
	first []example
}

func newEvidence(o *Options, want column.Type) *evidence {
	dates := o.dates
	if unit, isEpoch := dates.(epoch); isEpoch && want.Kind == 0 {
		dates = recentEpoch{unit}
	}
	e := &evidence{
		want:    want,
		numbers: newChoice(true, o.numbers, decimalPoint, decimalComma), others: newChoice(false, dates, dayFirst, monthFirst),
	}
	if r := e.wanted(); want.Kind != 0 && (r == nil || !r.isGuessed()) {
		e.sampled, e.complete = true, true
	}
	return e
}

// wanted returns the choice for a fixed type, or nil if that type has only one notation.
func (e *evidence) wanted() *choice {
	switch {
	case isNumber(e.want):
		return &e.numbers
	case hasDate(e.want):
		return &e.others
	}
	return nil
}

func isNumber(t column.Type) bool {
	return t.Kind == column.Int || t.Kind == column.Long || hasFraction(t)
}

func hasFraction(t column.Type) bool {
	return t.Kind == column.Float || t.Kind == column.Double || t.Kind == column.Decimal
}

func hasDate(t column.Type) bool {
	return t.Kind == column.Date || t.Kind == column.Timestamp || t.Kind == column.TimestampTZ
}

const enoughToExplain = 32

// isText is true once no further value can change what is said of the column.
func (e *evidence) isText() bool {
	return e.want.Kind == 0 && e.numbers.failed() && e.others.failed() && e.values >= enoughToExplain
}

// observe takes in a column of a batch. Many goroutines may call it at once.
func (e *evidence) observe(v *column.Vector, nulls NullTexts, origin column.Origin) {
	e.mu.Lock()
	defer e.mu.Unlock()
	all, lenient := []*choice{&e.numbers, &e.others}, e.want.Kind != 0
	if lenient {
		all = []*choice{e.wanted()}
	}
	for row := range v.Present {
		if e.isText() {
			return
		}
		value := bytes.TrimSpace(v.Bytes(row))
		if nulls.Has(value) || lenient && all[0].isNeutral(value) {
			continue
		}
		shape := column.ShapeOf(value)
		for _, r := range all {
			if r.failed() {
				continue
			}
			if r.observe(value, shape, lenient) {
				r.ambiguous = &example{string(value), origin.Place(row)}
			}
			r.noteCommas(value, origin, row)
			if r.misfit == nil && !lenient && (r.failed() || !r.numbers && r.survivor().narrowest() == textType) {
				r.misfit = newExample(value, origin.Place(row))
			}
		}
		if len(e.first) < enoughToExplain && !lenient {
			// Finding a place counts lines, so only those that a notice may name get one.
			place := ""
			if len(e.first) == 0 || string(value) == dumpNull {
				place = origin.Place(row)
			}
			e.first = append(e.first, *newExample(value, place))
		}
		e.values++
	}
}

// leading returns the choice that decides how the column is read, or nil if it needs no notation.
func (e *evidence) leading() *choice {
	if r := e.wanted(); e.want.Kind != 0 {
		if r == nil || r.failed() {
			return nil
		}
		return r
	}
	// A date pattern such as yyyyMMdd beats the numbers that its dates also are.
	for _, r := range []*choice{&e.others, &e.numbers} {
		if r.failed() {
			continue
		}
		one := r.survivor()
		// Without a fraction, 192.168.100.200 and 123 456 may be anything.
		guessed := one.notation == decimalComma && r.isGuessed() && (!one.fractional || e.mayBeLists)
		if !guessed && one.narrowest() != textType {
			return r
		}
	}
	return nil
}
