package embedded

import (
	"fmt"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlop"
	"github.com/vqload/vqload/worker/column"
)

func queryDialect() adapters.QueryDialect {
	return adapters.QueryDialect{
		Role:       adapters.RoleEmbedded,
		Operations: queryOperations(),
		TypedOperations: map[sqlop.Op]func(sqlop.Call) string{
			sqlop.Cast: castSQL, sqlop.DecimalMultiply: productSQL, sqlop.DecimalDivide: quotientSQL, sqlop.Sum: sumSQL,
		},
		WideSums:             true,
		TryConversion:        tryConversionSQL,
		HasTry:               true,
		CastsAnyLiteral:      true,
		CorrelatedSubqueries: true,
		// The optimizer compares each term of a list with all others.
		MaxFlatTerms: 100,
	}
}

// queryOperations also has those that no other database is given, such as
// UPPER, whose answer beyond ASCII differs with each database's locale.
func queryOperations() sqlop.Templates {
	return sqlop.Templates{
		sqlop.LikeComputed: "($1 LIKE $2 ESCAPE $3)",
		sqlop.FitDecimal:   "CASE WHEN $1 <> ROUND($1, $S) THEN error(" + sqlop.TooManyPlaces + " || $1) ELSE CAST($1 AS $T) END",
		sqlop.ParseDecimal: `CASE WHEN LENGTH(REGEXP_EXTRACT(CAST($1 AS VARCHAR), '\.(\d*[1-9])', 1)) - ` +
			`CAST('0' || REGEXP_EXTRACT(CAST($1 AS VARCHAR), '[eE][+]?(\d+)', 1) AS INTEGER) + ` +
			`CAST('0' || REGEXP_EXTRACT(CAST($1 AS VARCHAR), '[eE]-(\d+)', 1) AS INTEGER) <= $S ` +
			"THEN CAST(CAST($1 AS VARCHAR) AS $T) END",
		sqlop.LongDivide:      "($1 // NULLIF($2, 0))",
		sqlop.DoubleModulo:    "($1 % NULLIF($2, 0))",
		sqlop.DecimalAdd:      "CAST(CAST($1 AS $T) + CAST($2 AS $T) AS $T)",
		sqlop.DecimalSubtract: "CAST(CAST($1 AS $T) - CAST($2 AS $T) AS $T)",
		sqlop.Power:           "POWER($1, $2)",
		sqlop.Sqrt:            "SQRT($1)",
		sqlop.Exp:             "EXP($1)",
		sqlop.Ln:              "LN($1)",
		sqlop.Log:             "CASE WHEN $2 = 10 THEN LOG10($1) ELSE LN($1) / LN($2) END",
		sqlop.StdDev:          "STDDEV_SAMP($D$1)",
		sqlop.StdDevPop:       "STDDEV_POP($D$1)",
		sqlop.Var:             "VAR_SAMP($D$1)",
		sqlop.VarPop:          "VAR_POP($D$1)",
		sqlop.Trim:            "TRIM($1, ' ')",
		sqlop.LTrim:           "LTRIM($1, ' ')",
		sqlop.RTrim:           "RTRIM($1, ' ')",
		sqlop.TrimChars:       "TRIM($1, $2)",
		sqlop.LTrimChars:      "LTRIM($1, $2)",
		sqlop.RTrimChars:      "RTRIM($1, $2)",
		sqlop.RegexpReplace:   `REGEXP_REPLACE($1, $2, REGEXP_REPLACE($3, '[$](\d)', '\\\1', 'g'), 'g')`,
		sqlop.Upper:           "UPPER($1)",
		sqlop.Lower:           "LOWER($1)",
		sqlop.RemoveAccents:   "STRIP_ACCENTS($1)",
		sqlop.Repeat:          "REPEAT($1, $2)",
		sqlop.LeftPad:         "LPAD($1, $2, $3)",
		sqlop.RightPad:        "RPAD($1, $2, $3)",
		sqlop.MonthsBetween:   "DATE_SUB('month', $1, $2)",
		sqlop.FirstDayOfMonth: "CAST($1 - TO_DAYS(CAST(DAY($1) - 1 AS INTEGER)) AS $T)",
		sqlop.LastDayOfMonth:  "CAST($1 + TO_DAYS(CAST(DAY(LAST_DAY($1)) - DAY($1) AS INTEGER)) AS $T)",
		sqlop.FormatDate:      "STRFTIME($2, $1)",
		sqlop.ParseDate:       "CAST(STRPTIME($2, $1) AS $T)",
		sqlop.TimeOnEpochDay:  "(DATE '1970-01-01' + $1)",
		sqlop.ToWallClock:     "timezone($1, $2)",
		sqlop.FromWallClock:   "timezone($1, $2)",
		sqlop.Raise:           "CAST(error($1) AS $T)",
		sqlop.WideNumberKey: "CASE WHEN $1 IS NOT NULL THEN {'whole': CAST(TRUNC($1) AS DECIMAL(38,0)), " +
			"'rest': CAST($1 - TRUNC($1) AS DECIMAL(38,38))} END",
	}
}

func castSQL(c sqlop.Call) string {
	from, to := c.Left, c.Result
	switch {
	case to.IsInteger() && (from.IsExact() || from.IsFloating()) && !from.WidensTo(to):
		// Sorting by a bare narrowing cast could skip rows (duckdb/duckdb#25158).
		return "CAST(TRUNC($1) AS $T)"
	case to.IsInteger() && from.Kind == column.Text:
		// DuckDB would round.
		return "CAST(TRUNC(CAST($1 AS DECIMAL(38,18))) AS $T)"
	case from.Kind == column.Text && to.Kind == column.Blob:
		return "ENCODE($1)"
	case from.Kind == column.Blob:
		return "DECODE($1)"
	case from.Kind == column.TimestampTZ && to.Kind == column.Time:
		return "CAST(CAST($1 AS TIMESTAMP) AS $T)"
	case from.IsUnsized() && to.Kind == column.Text:
		return `REGEXP_REPLACE(CAST($1 AS VARCHAR), '(?:(\.\d*[1-9])|\.)0*$', '\1')`
	case from.IsFloating() && to.Kind == column.Decimal:
		// DuckDB would multiply in floating point, and so invent digits.
		return "CAST(CAST($1 AS VARCHAR) AS $T)"
	case from.Kind == column.Decimal && to.Kind == column.Text && from.Precision == from.Scale:
		return "REPLACE(CAST($1 AS VARCHAR), '.', '0.')"
	}
	return sqlop.PlainCast
}

func tryConversionSQL(template string, _ column.Type) string {
	return strings.NewReplacer("CAST(", "TRY_CAST(", "STRPTIME(", "TRY_STRPTIME(", "DECODE($1)", "TRY(DECODE($1))").Replace(template)
}

// productSQL widens a factor, since DuckDB multiplies in 64 bits whenever both fit them.
func productSQL(c sqlop.Call) string {
	return "CAST(CAST($1 AS " + c.TypeName(column.DecimalType(c.Result.Precision, c.Left.Scale)) + ") * $2 AS $T)"
}

// quotientSQL divides the digits of two decimals, since DuckDB would divide them as
// doubles. It computes one more place than is kept, and rounds that.
func quotientSQL(c sqlop.Call) string {
	places := c.Result.Scale + 1
	if places >= column.MaxPrecision {
		return ""
	}
	digits := func(argument string, t column.Type) string {
		return "CAST(REPLACE(CAST(CAST(" + argument + " AS " + c.TypeName(t) + ") AS VARCHAR), '.', '') AS HUGEINT)"
	}
	return fmt.Sprintf("CAST(CAST(%s * CAST('1%s' AS HUGEINT) // NULLIF(%s, 0) AS DECIMAL(38,0)) * 0.%0*d AS $T)",
		digits("$1", c.Left), strings.Repeat("0", places+c.Right.Scale-c.Left.Scale), digits("$2", c.Right), places, 1)
}

// sumSQL adds 0 to a sum of decimals. SUM may end with 39 digits, which + refuses.
func sumSQL(c sqlop.Call) string {
	if c.Result.Kind == column.Decimal {
		return "CAST(SUM($D$1) + CAST(0 AS $T) AS $T)"
	}
	return sqlop.Standard(c)
}
