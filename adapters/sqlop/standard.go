package sqlop

import (
	"strings"
	"sync"

	"github.com/vqload/vqload/worker/column"
)

// Templates holds the SQL of operations. These marks stand for the parts of a call:
//
//	$1 $2 $3  an argument                         $T  the result's type
//	#1 #2     an argument that is to be compared  $S  the result's scale
//	$*        all arguments, with commas          $D  DISTINCT, if the call has it
//	$|        all arguments, joined by ||
type Templates map[Op]string

// Call is one use of an operation, for SQL that depends on its types.
type Call struct {
	Op Op
	// Left and Right are the types of the first two arguments.
	Result, Left, Right column.Type
	RightIsConstant     bool
	// TypeName writes a type as the database does.
	TypeName func(column.Type) string
}

// QuotientScale is the least scale of a quotient of decimals.
const QuotientScale = 6

// PlainCast is the template of a cast that needs no care.
const PlainCast = "CAST($1 AS $T)"

// TooManyPlaces starts the message with which FitDecimal fails.
const TooManyPlaces = `'a decimal has more than $S places, which this expression cannot keep; ` +
	`ROUND it, or CAST it to a precision and scale: '`

// Standard returns the template that most databases share, or nothing if there is none.
func Standard(c Call) string {
	switch c.Op {
	case Equal, NotEqual, Less, LessOrEqual, Greater, GreaterOrEqual:
		return "(#1 " + string(c.Op) + " #2)"
	case LongAdd, LongSubtract, LongMultiply, DoubleAdd, DoubleSubtract, DoubleMultiply:
		return "($1 " + c.Op.Arithmetic() + " $2)"
	case LongDivide, LongModulo, DoubleDivide:
		return "($1 " + c.Op.Arithmetic() + " NULLIF($2, 0))"
	case DecimalAdd, DecimalSubtract, DecimalMultiply:
		return "CAST($1 " + c.Op.Arithmetic() + " $2 AS $T)"
	case Sign, Ceil, Floor, Trunc, Round:
		return "CAST(" + c.Op.Name() + "($1) AS $T)"
	case Abs, Trim, LTrim, RTrim:
		return c.Op.Name() + "($1)"
	case GetYear, GetQuarter, GetMonth, GetDay, GetHour, GetMinute:
		return "CAST(EXTRACT(" + strings.TrimPrefix(c.Op.Name(), "GET") + " FROM $1) AS $T)"
	case AddYear, AddMonth, AddWeek, AddDay, AddHour, AddMinute, AddSecond:
		return "CAST($1 + $2 * INTERVAL '1 " + strings.TrimPrefix(string(c.Op), "add") + "' AS $T)"
	case DecimalDivide:
		if c.Result.Scale == QuotientScale && c.Right.Scale <= QuotientScale {
			return "CAST(CAST($1 AS DECIMAL(38,6)) / NULLIF($2, 0) AS $T)"
		}
	case Cast:
		if isPortableCast(c.Left, c.Result) {
			return PlainCast
		}
	}
	return standard()[c.Op]
}

// isPortableCast is true of the casts that neither round nor depend on a format.
func isPortableCast(from, to column.Type) bool {
	switch {
	case from.WidensTo(to), IsDateCast(from, to):
		return true
	case from.IsExact() && to.Kind == column.Decimal:
		// The scale is kept, and a value with too many digits fails.
		return !from.IsUnsized() && from.Scale <= to.Scale
	}
	return from.IsInteger() && (to.IsInteger() || to.Kind == column.Text) || from.IsExact() && to.Kind == column.Double
}

// IsDateCast reports whether a cast is from a date to a timestamp, or back.
func IsDateCast(from, to column.Type) bool {
	return from.Kind == column.Date && to.Kind == column.Timestamp || from.Kind == column.Timestamp && to.Kind == column.Date
}

var standard = sync.OnceValue(func() Templates {
	// GREATEST skips NULLs in some databases.
	atLeast := func(least, value string) string {
		return "CASE WHEN " + value + " < " + least + " THEN " + least + " ELSE " + value + " END"
	}
	start := atLeast("1", "CASE WHEN $2 < 0 THEN CHAR_LENGTH($1) + $2 + 1 ELSE $2 END")
	return Templates{
		IsDistinctFrom: "($1 IS DISTINCT FROM $2)",
		Not:            "(NOT $1)",
		IsNull:         "($1 IS NULL)",
		IsTrue:         "COALESCE($1, FALSE)",
		IsFalse:        "COALESCE(NOT $1, FALSE)",
		Like:           "($1 LIKE $2 ESCAPE '!')",
		Coalesce:       "COALESCE($*)",
		Least:          "LEAST($*)",
		Greatest:       "GREATEST($*)",
		DecimalModulo:  "CAST(CAST($1 AS $T) % NULLIF(CAST($2 AS $T), 0) AS $T)",
		Negate:         "(- $1)",
		RoundTo:        "CAST(ROUND($1, $2) AS $T)",
		CountRows:      "COUNT(*)",
		Count:          "COUNT($D$1)",
		Min:            "MIN(#1)",
		Max:            "MAX(#1)",
		Sum:            "CAST(SUM($D$1) AS $T)",
		Concat:         "($|)",
		Length:         "CAST(LENGTH($1) AS $T)",
		Replace:        "REPLACE($1, $2, $3)",
		Position:       "CAST(STRPOS($2, $1) AS $T)",
		IndexOf:        "CAST(STRPOS($1, $2) - 1 AS $T)",
		Left:           "SUBSTR($1, 1, $2)",
		Substring:      "SUBSTR($1, " + atLeast("0", "$2") + " + 1, " + atLeast("0", "$3 - "+atLeast("0", "$2")) + ")",
		Substr:         "SUBSTR($1, " + start + ", " + atLeast("0", "$3") + ")",
		GetSecond:      "CAST(FLOOR(EXTRACT(SECOND FROM $1)) AS $T)",
		GetDayOfWeek:   "CAST(EXTRACT(DOW FROM $1) + 1 AS $T)",
		GetDayOfYear:   "CAST(EXTRACT(DOY FROM $1) AS $T)",
		DaysBetween:    "CAST($2 - $1 AS $T)",
		TextOperand:    "$1",
		TextEquality:   "$1",
		TextOrder:      "$1",
		MessagePart:    PlainCast,
		Message:        "$|",
	}
})
