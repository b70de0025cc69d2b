package infer

import (
	"bytes"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// Plan is how one pass reads a column.
type Plan struct {
	column.Column
	Nulls NullTexts
	// Unused marks a column that nobody looks at. MustBeEmpty marks a field after
	// the last column, which has no vector in the batch.
	Unused, MustBeEmpty bool

	// notation is nil when the values are read as they are written.
	notation notation
	// codes is set for a type that was adopted from an existing table. That does not say that 007 is a number.
	codes *column.Codes
	// rejectsGroups rejects a value such as 192.168.100.200, which only a decimal comma would show to be a number.
	rejectsGroups bool
	// rejectsLonePoint rejects 1.234 among decimal commas, where nothing shows that points group thousands.
	rejectsLonePoint bool
	// latestYear, unless it is empty, is the last that a year of two digits may stand for.
	latestYear string
	// misfit is not nil while a value that does not fit is a reason to infer again, and no
	// bad row. Such a value sets it, and ends the pass unless that onlyChecks the column.
	misfit     *atomic.Bool
	onlyChecks bool
}

// AnyUsed reports whether a pass has a column to read.
func AnyUsed(plans []Plan) bool {
	return slices.ContainsFunc(plans, func(p Plan) bool { return !p.Unused })
}

// Scratch holds a column on its way to its type. The parsers of one goroutine share it, so that it stays in the cache.
type Scratch struct{ text, normalized column.Vector }

// Adviser is a column.Origin that may know why a value does not fit, such as that its row is a header.
type Adviser interface {
	// Advise returns the zero Hint when it knows nothing.
	Advise(row int, value []byte) worker.Hint
}

// Parser converts one column for one goroutine. For each batch, its caller fills
// the vector that Start returns with the text, and then calls Parse.
type Parser struct {
	Plan
	// Values takes the result. It is nil for an unused column.
	Values  *column.Vector
	cast    column.Cast
	scratch *Scratch
}

// NewParser chooses the cast.
func NewParser(plan Plan, scratch *Scratch) Parser {
	p := Parser{Plan: plan, scratch: scratch}
	if !p.Unused {
		p.Values = &column.Vector{Type: p.Type}
	}
	// Text can be cast to every type.
	p.cast, _ = column.NewCast(textType, p.Type)
	switch {
	case p.cast != nil && p.misfit != nil:
		p.cast = column.NewStrictParser(p.Type)
	case p.codes != nil:
		p.cast, _ = p.codes.NewCast(textType, p.Type)
	}
	return p
}

// IsText is true when the text is the result, so that an empty one is a value.
func (p *Parser) IsText() bool { return p.cast == nil }

func (p *Parser) text() *column.Vector {
	if p.IsText() {
		return p.Values
	}
	return &p.scratch.text
}

// Start returns the vector for the text of so many rows.
func (p *Parser) Start(rows int) *column.Vector {
	if !p.IsText() {
		p.scratch.text.Reset(textType, rows)
	}
	p.Values.Reset(p.Type, rows)
	return p.text()
}

// Parse fills Values, and adds the values that do not fit to the batch's faults.
// It returns pipeline.ErrSampleMisled if one of them calls for another type.
func (p *Parser) Parse(batch *column.Batch) error {
	text := p.text()
	var misled error
	reject := func(row int, reason string) {
		value := text.Bytes(row)
		switch {
		case p.Nulls.Has(bytes.TrimSpace(value)):
		case p.misfit == nil:
			batch.Faults = append(batch.Faults, p.fault(batch.Origin, row, value, reason))
		case p.onlyChecks:
			p.misfit.Store(true)
			p.Unused = true
		case misled == nil:
			p.misfit.Store(true)
			fault := column.Fault{Column: p.Name, Value: string(value), Reason: "is not like the " + p.Type.String() + " values before it"}
			misled = fmt.Errorf("%s: %s: %w", batch.Origin.Place(row), fault, pipeline.ErrSampleMisled)
		}
	}
	switch {
	case p.MustBeEmpty:
		for row := range text.Present {
			reject(row, "follows the last column; remove it, or give the table a column for it")
		}
	case p.notation != nil:
		p.cast(p.normalize(batch, text, reject), p.Values, reject)
	case p.cast != nil:
		p.cast(text, p.Values, reject)
	}
	return misled
}

func (p *Parser) fault(origin column.Origin, row int, value []byte, reason string) column.Fault {
	fault := column.Fault{Row: row, Column: p.Name, Value: string(value), Reason: reason}
	value = bytes.TrimSpace(value)
	if adviser, ok := origin.(Adviser); ok {
		fault.Hint = adviser.Advise(row, value)
	}
	if fault.Hint == (worker.Hint{}) {
		fault.Reason, fault.Hint = p.explain(value, reason)
	}
	return fault
}

// normalize returns the values as a cast reads them.
func (p *Parser) normalize(batch *column.Batch, from *column.Vector, reject column.Reject) *column.Vector {
	to := &p.scratch.normalized
	to.Reset(textType, from.Len())
	copy(to.Nulls, from.Nulls)
	to.NullCount = from.NullCount
	for row := range from.Present {
		value := bytes.TrimSpace(from.Bytes(row))
		data, result := p.notation.normalize(to.Data, value)
		switch {
		case result == unchanged:
			to.SetBytes(row, value)
		case result == misleading:
			to.SetNull(row)
			reject(row, "is not a number with "+p.notation.String())
		case p.rejectsGroups && bytes.IndexByte(value, ',') < 0:
			to.SetNull(row)
			reject(row, "may be a code, or a number with its thousands grouped")
		case p.rejectsLonePoint && hasLonePoint(value):
			to.SetNull(row)
			reject(row, mayGroup)
		case p.latestYear != "" && isGuessedAfter(p.latestYear, data[len(to.Data):], value):
			to.SetNull(row)
			batch.Faults = append(batch.Faults, futureYear(row, p.Name, data[len(to.Data):], value))
		default:
			to.SetAppended(row, data)
		}
	}
	return to
}
