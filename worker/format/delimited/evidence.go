package delimited

import (
	"bytes"
	"sync"

	"github.com/vqload/vqload/worker/column"
)

// tally sums up the shapes of some values.
type tally struct {
	kinds                    uint16
	whole, scale, leastScale int
	// finite is true after a number that is not special, and fractional after
	// one that is neither whole nor like a code.
	inexact, special, finite, codeLike, fractional bool
}

func (t *tally) has(kind column.Kind) bool { return t.kinds>>kind&1 != 0 }

func (t *tally) add(s column.Shape) {
	if t.kinds == 0 {
		t.leastScale = s.Scale
	}
	t.kinds |= 1 << s.Kind
	t.whole, t.scale, t.leastScale = max(t.whole, s.Whole), max(t.scale, s.Scale), min(t.leastScale, s.Scale)
	t.inexact, t.special, t.codeLike = t.inexact || s.Inexact, t.special || s.Special, t.codeLike || s.CodeLike
	t.finite, t.fractional = t.finite || !s.Special, t.fractional || s.Kind != column.Long && !s.CodeLike
}

var textType = column.Type{Kind: column.Text}

// narrowest returns the type that holds all the values unchanged.
func (t *tally) narrowest() column.Type {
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

func (t *tally) fractionType() column.Type {
	// Long fractions of uneven length are printed doubles, not amounts.
	const floatingScale, narrowDigits, room = 10, 18, 2
	floating := t.has(column.Double) || t.scale >= floatingScale && t.leastScale < t.scale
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

// reading is what a column's values are in one spelling.
type reading struct {
	spelling spelling
	tally
	// failed is true once a value does not fit, and respelt once one needs the spelling.
	failed, respelt bool
	buffer          []byte
	commas          commaSigns
}

// example is a value and its place, for a message.
type example struct{ value, place string }

func newExample(value []byte, place string) *example {
	const mostShown = 64
	return &example{string(value[:min(len(value), mostShown)]), place}
}

// rivals are the readings of a column as numbers, or as anything else: the
// spelling that was given, or else the two that people use.
type rivals struct {
	numbers  bool
	readings []reading
	// ambiguous is a value that two readings take for different things.
	ambiguous *example
	// misfit is the first value that no reading takes together with those before it.
	misfit *example
	// commaValue is the first value that decimal commas respell, and lonePoint the first such as 1.234.
	commaValue, lonePoint *example
	// ordered is true after a date such as 01/01/2025, whose neighbours will need an order.
	ordered bool
}

func newRivals(numbers bool, given spelling, usual ...spelling) rivals {
	r := rivals{numbers: numbers}
	if given != nil {
		usual = []spelling{given}
	}
	for _, s := range usual {
		r.readings = append(r.readings, reading{spelling: s})
	}
	return r
}

func (r *rivals) failed() bool { return r.readings[0].failed && r.readings[len(r.readings)-1].failed }

// takeAsWritten is true of a value that tells nothing about the spelling.
func (r *rivals) takeAsWritten(value []byte) bool {
	for i := range r.readings {
		if one := &r.readings[i]; !one.failed {
			var how outcome
			one.buffer, how = one.spelling.respell(one.buffer[:0], value)
			if how != asWritten {
				return false
			}
		}
	}
	return true
}

// observe reports whether a value is the first that is ambiguous.
// When lenient, a value that fits none is a bad row and says nothing.
func (r *rivals) observe(value []byte, written column.Shape, lenient bool) (ambiguous bool) {
	var texts [2][]byte
	for i := range r.readings {
		if one := &r.readings[i]; lenient || !one.failed {
			texts[i] = r.read(one, value, written, lenient)
		}
	}
	if texts[0] != nil || texts[1] != nil || !lenient {
		for i := range r.readings {
			r.readings[i].failed = r.readings[i].failed || texts[i] == nil
		}
	}
	if texts[0] == nil || texts[1] == nil {
		return false
	}
	if !r.numbers && !r.ordered && written.Kind == column.Text {
		var buffer [64]byte
		_, how := noOrder.respell(buffer[:0], value)
		r.ordered = how != respelt
	}
	return r.ambiguous == nil && !bytes.Equal(texts[0], texts[1])
}

// read returns a value as one reading spells it, or nil if it does not fit.
func (r *rivals) read(one *reading, value []byte, shape column.Shape, lenient bool) []byte {
	how := asWritten
	if shape.Kind != column.Long || !r.numbers {
		one.buffer, how = one.spelling.respell(one.buffer[:0], value)
	}
	written := value
	if how == respelt {
		value, shape = one.buffer, column.ShapeOf(one.buffer)
	}
	fits := shape.Kind != column.Text && shape.IsNumber() == r.numbers || lenient && r.numbers && how == respelt
	if how == foreign || !fits {
		return nil
	}
	if how == respelt && r.numbers && one.spelling == decimalComma {
		one.commas.add(written)
	}
	one.respelt = one.respelt || how == respelt
	one.add(shape)
	return value
}

// evidence is what has been seen of a column's values.
type evidence struct {
	// want is the column's type when that is fixed, and only its spelling is open.
	want column.Type
	// adopted says that the type is an existing table's, and was not declared for the source.
	adopted bool
	// sampled is true once the first rows were seen, and complete once all were.
	sampled, complete bool
	// mayBeLists keeps values such as 3,7 as text.
	mayBeLists bool

	mu              sync.Mutex
	numbers, others rivals
	values          int
	// first are the first values, which explain why a column is text.
	first []example
}

func newEvidence(o *options, want column.Type) *evidence {
	dates := o.dates
	if unit, isEpoch := dates.(epoch); isEpoch && want.Kind == 0 {
		dates = recentEpoch{unit}
	}
	e := &evidence{
		want:    want,
		numbers: newRivals(true, o.numbers, decimalPoint, decimalComma), others: newRivals(false, dates, dayFirst, monthFirst),
	}
	if r := e.wanted(); want.Kind != 0 && (r == nil || len(r.readings) == 1) {
		e.sampled, e.complete = true, true
	}
	return e
}

// wanted returns the rivals for a fixed type, or nil if it has one spelling.
func (e *evidence) wanted() *rivals {
	switch e.want.Kind {
	case column.Int, column.Long, column.Float, column.Double, column.Decimal:
		return &e.numbers
	case column.Date, column.Timestamp, column.TimestampTZ:
		return &e.others
	}
	return nil
}

const enoughToExplain = 32

// isText is true once no further value can change what is said of the column.
func (e *evidence) isText() bool {
	return e.want.Kind == 0 && e.numbers.failed() && e.others.failed() && e.values >= enoughToExplain
}

// observe takes in a column of a batch. Many goroutines may call it at once.
func (e *evidence) observe(v *column.Vector, nulls nullTexts, origin column.Origin) {
	e.mu.Lock()
	defer e.mu.Unlock()
	all, lenient := []*rivals{&e.numbers, &e.others}, e.want.Kind != 0
	if lenient {
		all = []*rivals{e.wanted()}
	}
	for row := range v.Present {
		if e.isText() {
			return
		}
		value := bytes.TrimSpace(v.Bytes(row))
		if nulls.has(value) || lenient && all[0].takeAsWritten(value) {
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
