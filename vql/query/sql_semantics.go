package query

import (
	"slices"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlop"
	"github.com/vqload/vqload/worker/column"
)

const inexactText = "sorting or grouping text by its exact characters"

// whyAnswerDiffers says why a database that has the SQL for an expression would
// still not give VQL's answer. It returns nothing if the database would.
func whyAnswerDiffers(d *dialect, e *expr) string {
	switch {
	case d.isEmbedded(), e.op == opColumn, e.isNullTestOfColumn(), d.isBasic() && isBasicCondition(e):
		return ""
	case d.isBasic():
		return "anything but comparisons of exact numbers"
	case e.is(sqlop.Round, sqlop.RoundTo, sqlop.Ceil, sqlop.Floor, sqlop.Trunc, sqlop.Sign):
		return whyRoundingDiffers(d, e)
	case e.takes(column.TimestampTZ) && !e.op.IsComparison() && !e.aggregate && !e.is(opIn, sqlop.Coalesce, opCase):
		return "a function of a timestamptz"
	case !d.TimesAndBlobs && e.takes(column.Time, column.Blob):
		return "a function of a time or a blob"
	case e.is(sqlop.Min, sqlop.Max) && e.takes(column.Boolean, column.Blob):
		return "MIN or MAX of a " + e.t.String()
	case d.Collation != adapters.CollationCodePoints && e.is(sqlop.Least, sqlop.Greatest) && e.t.Kind == column.Text,
		d.Collation == adapters.CollationLoose && e.aggregate && (e.distinct || e.op != sqlop.Count) && e.takes(column.Text):
		return inexactText
	}
	return whyNumbersDiffer(d, e)
}

func whyRoundingDiffers(d *dialect, e *expr) string {
	switch {
	case e.args[0].t.IsFloating():
		return "rounding a float"
	case d.RoundsWideDecimals && e.args[0].t.IsUnsized():
		return "rounding a decimal of no size"
	}
	return ""
}

func whyNumbersDiffer(d *dialect, e *expr) string {
	isComputed := func(arg *expr) bool { return arg.op != opLiteral }
	switch {
	case d.RoundsWideDecimals && e.op.Arithmetic() != "" && e.t.Precision == column.MaxPrecision && e.t.Scale > sqlop.QuotientScale:
		return "exact arithmetic on decimals this wide"
	case d.RoundsWideDecimals && comparesWideNumbers(e):
		return "comparing decimals this wide"
	case d.UnorderedNaN && e.takes(column.Float, column.Double):
		if e.is(opInQuery, sqlop.Greatest) || e.op == opIn && slices.ContainsFunc(e.args[1:], isComputed) {
			return "floats that may be NaN"
		}
	}
	return ""
}

// isBasicCondition is true of the parts of a condition that every database reads alike.
func isBasicCondition(e *expr) bool {
	// Some databases take no longer list after IN.
	const maxList = 1000
	switch {
	case e.is(opAnd, opOr, sqlop.Not):
		// Some databases have no boolean columns or constants.
		return !slices.ContainsFunc(e.args, func(arg *expr) bool { return len(arg.args) == 0 })
	case e.op.IsComparison(), e.op == opIn:
		return len(e.args) < maxList && !slices.ContainsFunc(e.args, func(arg *expr) bool { return !arg.t.IsExact() })
	}
	return e.op == opLiteral && e.t.IsExact()
}

// comparesWideNumbers reports whether an expression compares numbers that may need
// over 38 digits together. Most databases then give up digits at one end or the other.
func comparesWideNumbers(e *expr) bool {
	var types []column.Type
	switch {
	case e.op == opInQuery:
		types = []column.Type{e.args[0].t, e.query.columns[0].Type}
	case e.op.IsComparison(), e.is(opIn, sqlop.IsDistinctFrom):
		for _, arg := range e.args {
			types = append(types, arg.t)
		}
	}
	var whole, scale int
	for _, t := range types {
		if t.Kind == column.Long {
			// Some databases reserve 20 digits for a long.
			t = column.DecimalType(20, 0)
		}
		if t.IsExact() {
			whole, scale = max(whole, t.WholeDigits()), max(scale, t.AsDecimal().Scale)
		}
	}
	return whole+scale > column.MaxPrecision || slices.ContainsFunc(types, column.Type.IsUnsized)
}
