package query

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// A rowTest says whether a row of a batch of an input is kept.
type rowTest func(columns []*column.Vector, row int) bool

// sieve drops an input's rows as they stream, by conditions so simple that they
// need no database: they compare its columns with constants.
type sieve struct {
	leaf       *relation
	conditions []*expr
	// tests has one for each condition.
	tests []rowTest
	// reads are the positions of the columns that the tests look at.
	reads []int
}

// add reports whether the sieve can take a condition, and if so takes it.
func (s *sieve) add(condition *expr) bool {
	test := s.testOf(condition, true)
	if test != nil {
		s.conditions, s.tests = append(s.conditions, condition), append(s.tests, test)
	}
	return test != nil
}

// testOf tests for a condition being true, or being false. With NULL it is
// neither. The result is nil for a condition that needs a database.
func (s *sieve) testOf(e *expr, truth bool) rowTest {
	switch {
	case e.op == "NOT":
		return s.testOf(e.args[0], !truth)
	case e.op == opAnd, e.op == opOr:
		return s.combined(e.args, truth, e.op == opAnd == truth)
	case e.op == opIn:
		return s.combined(e.equalities(), truth, !truth)
	case len(e.args) == 0 || s.leaf.position(e.args[0].column) < 0:
		return nil
	}
	at := s.leaf.position(e.args[0].column)
	s.reads = append(s.reads, at)
	if e.op == "IS NULL" {
		return func(columns []*column.Vector, row int) bool { return columns[at].IsNull(row) == truth }
	}
	if !e.compares() || e.args[1].op != opLiteral {
		return nil
	}
	order := orderAgainst(e.args[1].text, e.args[0].t)
	if order == nil {
		return nil
	}
	var kept [3]bool
	for i, sign := range "<=>" {
		kept[i] = strings.ContainsRune(e.op, sign) == truth
	}
	return func(columns []*column.Vector, row int) bool {
		return !columns[at].IsNull(row) && kept[order(columns[at], row)+1]
	}
}

// combined needs all of some terms to have a truth, or else any.
func (s *sieve) combined(terms []*expr, truth, all bool) rowTest {
	// A database finds a value in a long list by hashing.
	const most = 50
	if len(terms) > most {
		return nil
	}
	tests := make([]rowTest, len(terms))
	for i, term := range terms {
		tests[i] = s.testOf(term, truth)
		if tests[i] == nil {
			return nil
		}
	}
	return func(columns []*column.Vector, row int) bool { return passes(tests, all, columns, row) }
}

func passes(tests []rowTest, all bool, columns []*column.Vector, row int) bool {
	for _, test := range tests {
		if test(columns, row) != all {
			return !all
		}
	}
	return all
}

// orderAgainst compares values with a constant, unless their type cannot hold it.
func orderAgainst(constant string, t column.Type) func(v *column.Vector, row int) int {
	if t.Kind == column.Text {
		text := []byte(constant)
		return func(v *column.Vector, row int) int { return bytes.Compare(v.Bytes(row), text) }
	}
	value, err := vectorOf(constant, t)
	switch {
	case err != nil:
	case t.Layout() == column.InInts:
		return func(v *column.Vector, row int) int { return cmp.Compare(v.Ints[row], value.Ints[0]) }
	case t.Layout() == column.InWides:
		return func(v *column.Vector, row int) int { return v.Wides[row].Compare(value.Wides[0]) }
	case t.Kind == column.Double:
		// The signs make NaN the largest value, which cmp has as the least.
		return func(v *column.Vector, row int) int { return cmp.Compare(-value.Floats[0], -v.Floats[row]) }
	}
	return nil
}

// of returns the rows of the input that pass. Bad rows all do, so that they are reported.
func (s *sieve) of(source pipeline.Source) pipeline.Source {
	if len(s.tests) == 0 {
		return source
	}
	return edited{
		Source: source,
		describe: func(info *pipeline.SourceInfo) {
			info.Rows = 0
			if info.Fingerprint != "" {
				// A constant may be the time, so the same query need not give the same rows.
				info.Fingerprint += fmt.Sprintf("%x", fingerprintOf(s.leaf, s.conditions...))
			}
		},
		reads: func(unused []bool) []bool {
			for _, at := range s.reads {
				unused[at] = false
			}
			return unused
		},
		newEditor: func([]bool) editor {
			return (&sifter{tests: s.tests, vectors: make([]column.Vector, len(source.Info().Schema))}).sift
		},
	}
}

// sifter applies a sieve for one reader.
type sifter struct {
	tests   []rowTest
	vectors []column.Vector
	batch   column.Batch
	// rows are the places of the batch's rows in the one that was read.
	rows []int
}

func (r *sifter) sift(in *column.Batch) *column.Batch {
	r.rows = r.rows[:0]
	for row := range in.Rows {
		if passes(r.tests, true, in.Columns, row) {
			r.rows = append(r.rows, row)
		}
	}
	if len(in.Faults) > 0 {
		for _, fault := range in.Faults {
			r.rows = append(r.rows, fault.Row)
		}
		slices.Sort(r.rows)
		r.rows = slices.Compact(r.rows)
	}
	if len(r.rows) == in.Rows {
		return in
	}
	r.batch = column.Batch{
		Rows: len(r.rows), Bytes: in.Bytes, Skipped: in.Skipped + in.Rows - len(r.rows),
		Columns: append(r.batch.Columns[:0], in.Columns...), Origin: originOf(in, r.rows),
	}
	for at, col := range in.Columns {
		if col != nil {
			r.vectors[at].Gather(col, r.rows)
			r.batch.Columns[at] = &r.vectors[at]
		}
	}
	for _, fault := range in.Faults {
		fault.Row, _ = slices.BinarySearch(r.rows, fault.Row)
		r.batch.Faults = append(r.batch.Faults, fault)
	}
	return &r.batch
}

// originOf knows where some of a batch's rows came from, as far as the batch does.
func originOf(batch *column.Batch, rows []int) column.Origin {
	switch origin := batch.Origin.(type) {
	case nil:
		return nil
	case pipeline.Verbatim:
		return siftedVerbatim{origin, rows}
	}
	return siftedOrigin{batch.Origin, rows}
}

type siftedOrigin struct {
	column.Origin
	rows []int
}

func (o siftedOrigin) Place(row int) string { return o.Origin.Place(o.rows[row]) }

type siftedVerbatim struct {
	pipeline.Verbatim
	rows []int
}

func (o siftedVerbatim) Place(row int) string { return o.Verbatim.Place(o.rows[row]) }

func (o siftedVerbatim) AppendReject(to []byte, row int, reason string) []byte {
	return o.Verbatim.AppendReject(to, o.rows[row], reason)
}
