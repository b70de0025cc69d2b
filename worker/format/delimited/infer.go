package delimited

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// sampleBytes is the text that types and spellings are first taken from.
const sampleBytes = 1 << 20

// sourceColumn is a field of the source, and what is known of it.
type sourceColumn struct {
	column.Column
	// field is a position in the header of the first file.
	field int
	nulls nullTexts
	// spare marks a last field with no name, which a trailing delimiter makes.
	// It is left out for as long as it is empty.
	spare bool

	// inferred is nil in a declared schema, and fixed while the type is open.
	inferred, fixed *evidence
	// spelling is nil when the values are read as they are written.
	spelling spelling
	// unproven is true when the spelling is a guess, and doubt is set when a
	// value has been seen whose meaning depends on it.
	unproven bool
	doubt    error
	// These are as in columnPlan.
	doubtsGroups, doubtsPoint bool
	latestYear                string
	// misled is set by a reader that meets a value which the inferred type lacks.
	misled atomic.Bool
	why    atomic.Pointer[explanation]
}

func (c *sourceColumn) plan() columnPlan {
	p := columnPlan{Column: c.Column, field: c.field, nulls: c.nulls, spelling: c.spelling, doubtsGroups: c.doubtsGroups}
	p.doubtsPoint, p.latestYear = c.doubtsPoint, c.latestYear
	if c.evidence().adopted {
		p.codes = &column.Codes{AmongFractions: c.inferred.numbers.hasFractions()}
	}
	if c.mayMislead() {
		p.misled = &c.misled
	}
	return p
}

func (c *sourceColumn) evidence() *evidence {
	if c.fixed != nil {
		return c.fixed
	}
	return c.inferred
}

// mayMislead is true while a later row could still change the column.
func (c *sourceColumn) mayMislead() bool {
	return c.fixed == nil && !c.inferred.complete && (c.Type.Kind != column.Text || c.spare)
}

// survey shows the values of the chosen columns to their evidence: those of the
// sample, or of every row. The checked columns are only parsed, which is far
// quicker, and are complete if every value fits.
func (s *source) survey(ctx context.Context, everyRow bool, chosen, checked func(*sourceColumn) bool) error {
	plan, observed := make([]columnPlan, len(s.columns)), make([]bool, len(s.columns))
	for i, c := range s.columns {
		plan[i] = columnPlan{Column: column.Column{Name: c.Name, Type: textType}, field: c.field, unused: !chosen(c)}
		observed[i] = chosen(c)
		if !observed[i] && checked(c) {
			plan[i] = c.plan()
			plan[i].goesOn = true
		}
	}
	if s.tally == nil && !slices.ContainsFunc(plan, func(p columnPlan) bool { return !p.unused }) {
		return nil
	}
	observe := func(batch *column.Batch) error {
		for i, v := range batch.Columns {
			if observed[i] {
				s.columns[i].evidence().observe(v, s.columns[i].nulls, batch.Origin)
			}
		}
		return nil
	}
	var err error
	complete := everyRow
	if everyRow {
		err = s.readAll(ctx, plan, observe)
	} else {
		complete, err = s.readSample(ctx, plan, observe)
	}
	if err != nil {
		return err
	}
	if s.tally != nil {
		s.tally.complete = complete
	}
	for i, c := range s.columns {
		if e := c.evidence(); observed[i] || !plan[i].unused && !c.misled.Load() {
			e.sampled, e.complete = true, complete
		}
	}
	s.decide()
	return nil
}

func noColumn(*sourceColumn) bool { return false }

const surveyBatchRows = 512

// readSample reads the first part that has rows, and reports whether it is the last.
func (s *source) readSample(ctx context.Context, plan []columnPlan, visit func(*column.Batch) error) (complete bool, err error) {
	scan := s.newScan(ctx, plan, pipeline.ScanOptions{PartBytes: sampleBytes, BatchRows: surveyBatchRows})
	defer scan.Close()
	scan.samples = true
	reader := scan.newReader()
	var rows, bytes int
	for rows == 0 && err == nil {
		err = reader.readNext(ctx, func(batch *column.Batch) error {
			rows, bytes = rows+batch.Rows, bytes+reader.grid.size
			if s.tally != nil {
				s.tally.add(reader.batcher)
			}
			return visit(batch)
		})
	}
	if rows > 0 {
		s.rowBytes = bytes / rows
	}
	if pipeline.IsEnd(err) {
		return true, nil
	}
	return scan.isSpent(), err
}

func (s *source) readAll(ctx context.Context, plan []columnPlan, visit func(*column.Batch) error) error {
	group, ctx := errgroup.WithContext(ctx)
	scan := s.newScan(ctx, plan, pipeline.ScanOptions{PartBytes: pipeline.DefaultPartBytes, BatchRows: surveyBatchRows})
	defer scan.Close()
	for range s.options.concurrency {
		group.Go(func() error { return worker.Safely(func() error { return scan.newReader().readRest(ctx, visit) }) })
	}
	return group.Wait()
}

func (r *reader) readRest(ctx context.Context, visit func(*column.Batch) error) (err error) {
	for err == nil {
		err = r.readNext(ctx, visit)
	}
	if pipeline.IsEnd(err) {
		return nil
	}
	return err
}

// decide gives each column the type and spelling that the evidence supports.
func (s *source) decide() {
	s.findLists()
	customs, pointGroups := map[spelling]bool{}, s.showsPointGroups()
	for _, inherited := range s.table.inherited {
		customs[inherited] = true
	}
	for _, c := range s.columns {
		if r := c.evidence().leading(); r != nil && len(r.readings) == 2 && r.readings[0].failed != r.readings[1].failed {
			customs[r.survivor().spelling] = true
		}
	}
	for _, c := range s.columns {
		e := c.evidence()
		c.Type, c.spelling, c.unproven, c.doubt, c.doubtsGroups = e.want, nil, false, nil, false
		c.nulls, c.doubtsPoint, c.latestYear = s.options.nullsOf(c.Name), false, ""
		if e.want.Kind == 0 {
			c.Type, c.spare = textType, c.spare && e.values == 0
		}
		r := e.leading()
		if r == nil {
			continue
		}
		chosen, sure := r.choose(customs)
		if r.numbers && r.isUndecided() && s.suspectsCommas(e, customs) {
			sure = false
		}
		if e.want.Kind == 0 {
			c.Type = chosen.narrowest()
		}
		// A fixed type cannot start again for a spelling that the sample lacks.
		if chosen.respelt || e.want.Kind != 0 && (len(r.readings) == 1 || customs[chosen.spelling] && chosen.spelling != decimalPoint) {
			c.spelling = chosen.spelling
		}
		c.doubtsGroups = e.adopted && c.spelling == decimalComma && len(r.readings) == 2 && !s.showsDecimalComma()
		c.doubtsPoint = c.spelling == decimalComma && len(r.readings) == 2 && !pointGroups
		if !r.numbers {
			c.latestYear = s.options.latestYear
		}
		switch {
		case c.doubtsPoint && r.lonePoint != nil:
			c.unproven, c.doubt = true, r.doubt(c.Name, r.lonePoint)
		case sure:
			c.unproven = s.hidesSpelling(e, r) && c.spelling == nil
		case r.ambiguous != nil:
			c.unproven, c.doubt = true, r.doubt(c.Name, r.ambiguous)
		case r.ordered:
			c.unproven = true
		case c.spelling != nil:
			c.spelling = noOrder
		}
	}
}

// showsDecimalComma is true once some column has a fraction after a comma.
func (s *source) showsDecimalComma() bool {
	return slices.Contains(s.table.inherited, spelling(decimalComma)) || slices.ContainsFunc(s.columns, func(c *sourceColumn) bool {
		r := &c.evidence().numbers
		return r.hasFractions() && r.survivor().spelling == decimalComma && r.survivor().respelt
	})
}

func (r *rivals) hasFractions() bool { return !r.failed() && r.survivor().fractional }

// suspectsCommas is true of a file that may have decimal commas without showing
// one: the rejects of a file that had some, or one with semicolons, which stand
// in for commas that are taken, or with what may be lists. A type with three decimals explains 1.234.
func (s *source) suspectsCommas(e *evidence, customs map[spelling]bool) bool {
	mayBeLists := func(c *sourceColumn) bool { return c.evidence().mayBeLists }
	hinted := s.table.syntax.fieldEnds[0] == ";" || slices.ContainsFunc(s.columns, mayBeLists)
	return slices.Contains(s.table.inherited, spelling(decimalComma)) ||
		hinted && e.want.Scale < 3 && !customs[decimalPoint] && !customs[decimalComma]
}

// hidesSpelling is true of a column for fractions that has shown none. Were a
// later 2,5 merely set aside as a bad row, the 1.500 beside it would be misread.
func (s *source) hidesSpelling(e *evidence, r *rivals) bool {
	fractions := e.want.Kind == column.Decimal || e.want.Kind == column.Float || e.want.Kind == column.Double
	return fractions && len(r.readings) == 2 && !r.readings[0].failed && !r.readings[1].failed && !properties.MaxErrors.Of(s.settings).IsZero()
}

// leading returns the rivals that the column is read by, or nil if it needs none.
func (e *evidence) leading() *rivals {
	if r := e.wanted(); e.want.Kind != 0 {
		if r == nil || r.failed() {
			return nil
		}
		return r
	}
	// A date pattern such as yyyyMMdd beats the numbers that its dates also are.
	for _, r := range []*rivals{&e.others, &e.numbers} {
		if r.failed() {
			continue
		}
		one := r.survivor()
		// Without a fraction, 192.168.100.200 and 123 456 may be anything.
		guessed := one.spelling == decimalComma && len(r.readings) == 2 && (!one.fractional || e.mayBeLists)
		if !guessed && one.narrowest() != textType {
			return r
		}
	}
	return nil
}

func (r *rivals) survivor() *reading {
	if r.readings[0].failed {
		return &r.readings[1]
	}
	return &r.readings[0]
}

// isUndecided is true when both readings fit, and differ.
func (r *rivals) isUndecided() bool {
	return r.ambiguous != nil && !r.readings[0].failed && !r.readings[1].failed
}

// choose picks a reading. Customs are the spellings that other columns prove.
func (r *rivals) choose(customs map[spelling]bool) (_ *reading, sure bool) {
	if len(r.readings) == 1 || r.readings[0].failed || r.readings[1].failed {
		return r.survivor(), true
	}
	first, second := &r.readings[0], &r.readings[1]
	onlyFirst := customs[first.spelling] && !customs[second.spelling]
	onlySecond := customs[second.spelling] && !customs[first.spelling]
	switch {
	case onlySecond && (!r.numbers || r.ambiguous == nil):
		return second, true
	case !r.numbers:
		return first, onlyFirst
	case r.ambiguous == nil:
		return first, true
	case !first.respelt:
		// 1.234 is what it says, unless the file has decimal commas.
		return first, !onlySecond
	case onlySecond && !first.fractional:
		return second, true
	}
	return first, false
}

func (r *rivals) doubt(col string, about *example) error {
	fault := column.Fault{Column: col, Value: about.value}
	fault.Reason = "is ambiguous: no value in the column tells whether the day or the month comes first"
	option, one, other := properties.ReadDateFormat.Declaration, "dmy", "mdy"
	if r.numbers {
		fault.Reason = mayGroup
		option, one, other = properties.ReadDecimalSeparator.Declaration, ".", ","
	}
	return &worker.Error{
		Code: worker.CodeAmbiguous, Place: about.place, Err: errors.New(fault.String()),
		Hint: worker.Hintf("give %s or %s", worker.Option(option, one), worker.Option(option, other)),
	}
}

// inferredSource is a source without a declared schema.
type inferredSource struct{ *source }

var _ pipeline.Inferrer = inferredSource{}

func (s inferredSource) Adopt(types []column.Type) error {
	for i, t := range types {
		switch c := s.columns[i]; {
		case t.Kind == 0:
			c.fixed = nil
		case c.fixed == nil || c.fixed.want != t:
			c.fixed = newEvidence(s.options, t)
			c.fixed.adopted = true
		}
	}
	s.decide()
	return nil
}

func (s inferredSource) Confirm(ctx context.Context) error { return s.confirm(ctx) }

func (s inferredSource) Settle(ctx context.Context) error {
	open := func(c *sourceColumn) bool {
		return c.fixed == nil && !c.inferred.complete && (c.misled.Load() || c.unproven || c.inferred.values == 0)
	}
	if err := s.survey(ctx, true, open, (*sourceColumn).mayMislead); err != nil {
		return err
	}
	return s.survey(ctx, true, open, noColumn)
}

func (s *source) sample(ctx context.Context) error {
	return s.survey(ctx, false, func(c *sourceColumn) bool { return !c.evidence().sampled }, noColumn)
}

// confirm looks through every row for a value that settles each doubt.
func (s *source) confirm(ctx context.Context) error {
	if s.table.doubt != nil {
		return s.table.doubt
	}
	if err := s.sample(ctx); err != nil {
		return err
	}
	// What one column turns out to be can put another in doubt.
	open := func(c *sourceColumn) bool { return c.unproven && !c.evidence().complete }
	for slices.ContainsFunc(s.columns, open) {
		if err := s.survey(ctx, true, open, noColumn); err != nil {
			return err
		}
	}
	for _, c := range s.columns {
		if c.doubt != nil {
			return c.doubt
		}
	}
	return s.checkEpoch()
}
