package query

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/worker/column"
)

// maxSQL stops expressions that double at each level.
const maxSQL = 32 << 20

func (w *writer) expr(e *expr) string {
	if w.refusal != "" {
		return ""
	}
	if reason := w.objection(e); reason != "" {
		return w.refuse(reason)
	}
	sql := w.spell(e)
	if len(sql) > maxSQL {
		return w.refuse("an expression this large")
	}
	return sql
}

// orderingNaN makes Trino take NaN for equal to itself and above all numbers,
// as the other databases do.
func orderingNaN(e *expr) string {
	switch {
	case e.op == "max":
		return "CASE WHEN BOOL_OR(IS_NAN($1)) THEN CAST(NAN() AS $T) ELSE MAX($1) END"
	case e.args[1].op != opLiteral:
		return "CASE WHEN IS_NAN($1) OR IS_NAN($2) THEN IS_NAN($1) " + e.op + " IS_NAN($2) ELSE $1 " + e.op + " $2 END"
	case e.op[0] == '>':
		return "($1 " + e.op + " $2 OR IS_NAN($1))"
	}
	return "($1 " + e.op + " $2)"
}

func (w *writer) spell(e *expr) string {
	if isConversion(e) {
		return w.conversion(e)
	}
	if sql := w.checked(e); sql != "" {
		return sql
	}
	switch e.op {
	case opColumn:
		if w.family == mySQL && e.t.Kind == column.Text {
			// MySQL refuses to combine texts of two collations.
			return "CONVERT(" + w.column(e.column) + " USING utf8mb4)"
		}
		return w.column(e.column)
	case opLiteral:
		return w.literal(e)
	case opNull:
		if w.family == mySQL || e.t.Kind == 0 {
			return "NULL"
		}
		return "CAST(NULL AS " + w.typeName(e.t) + ")"
	case "sum":
		if w.family.in(duckDB|postgreSQL|mySQL) && e.t.Kind == column.Long && digitsOf(e.args[0]) > wholeDigits(intType) {
			return w.checkedSum(e)
		}
	case opMixed:
		if w.family == postgreSQL {
			return w.expr(e.args[0])
		}
		return w.expr(as(e.args[0], decimalOf(e.t)))
	case opAnd, opOr:
		return "(" + w.logical(e.args, e.op) + ")"
	case opCase:
		arms := make([]string, len(e.args)/2)
		for i := range arms {
			arms[i] = " WHEN " + w.expr(e.args[i]) + " THEN " + w.expr(e.args[len(arms)+i])
		}
		return "CASE" + strings.Join(arms, "") + " ELSE " + w.expr(e.operand()) + " END"
	case opIn:
		if w.family == duckDB && comparesWide(e) {
			return "(" + w.logical(e.equalities(), opOr) + ")"
		}
		return "(" + w.equated(e.args[0]) + " IN (" + w.list(e.args[1:], ", ", w.equated) + "))"
	case opInQuery, opExists, opScalar:
		return w.subquery(e)
	}
	return w.fill(w.template(e), e)
}

func (w *writer) template(e *expr) string {
	switch {
	case e.op == opCast:
		return w.castTemplate(e.args[0].t, e.t)
	case e.op == "decimal /":
		return w.quotient(e)
	case e.op == opExactly && e.args[0].t.Kind != column.Decimal:
		return spellings()["exactly from text"].of(w.family)
	case w.family == trino && (e.compares() || e.op == "max") && isFloating(e.args[0].t):
		return orderingNaN(e)
	case w.family == duckDB && comparesWide(e):
		return "(" + inTwoParts("$1") + " " + e.op + " " + inTwoParts("$2") + ")"
	case e.op == "decimal *" && w.family == duckDB:
		// DuckDB would multiply in 64 bits whenever the operands fit them.
		return "CAST(CAST($1 AS " + w.typeName(column.DecimalType(e.t.Precision, e.args[0].t.Scale)) + ") * $2 AS $T)"
	case e.op == "sum" && e.t.Kind == column.Decimal && w.family == duckDB:
		// DuckDB's SUM may end with 39 digits, which its + refuses.
		return "CAST(SUM($D$1) + CAST(0 AS $T) AS $T)"
	case e.op == "sum" && e.t.Kind == column.Long && w.family == mySQL:
		return "(SUM($D$1) DIV 1)"
	case e.op == "round to" && w.family == trino && e.args[0].t.Precision < column.MaxPrecision:
		// Trino leaves no room for a carry into a new digit.
		return "CAST(ROUND(CAST($1 AS " + w.typeName(column.DecimalType(e.args[0].t.Precision+1, e.args[0].t.Scale)) + "), $2) AS $T)"
	}
	return spellings()[e.op].of(w.family)
}

// inTwoParts lets DuckDB compare exact numbers that no one decimal holds.
func inTwoParts(number string) string {
	return fmt.Sprintf("CASE WHEN %s IS NOT NULL THEN {'whole': CAST(TRUNC(%[1]s) AS DECIMAL(38,0)), "+
		"'rest': CAST(%[1]s - TRUNC(%[1]s) AS DECIMAL(38,38))} END", number)
}

// quotient divides decimals to one more place than is kept, and rounds that.
func (w *writer) quotient(e *expr) string {
	a, b, places := e.args[0].t, e.args[1].t, e.t.Scale+1
	unit := "0." + strings.Repeat("0", places-1) + "1"
	switch {
	case w.family == duckDB && places < column.MaxPrecision:
		// DuckDB divides decimals as doubles, so their digits are divided instead.
		digits := func(arg string) string { return "CAST(REPLACE(CAST(" + arg + " AS VARCHAR), '.', '') AS HUGEINT)" }
		return fmt.Sprintf("CAST(CAST(%s * CAST('1%s' AS HUGEINT) // NULLIF(%s, 0) AS DECIMAL(38,0)) * %s AS $T)",
			digits("CAST($1 AS "+w.typeName(a)+")"), strings.Repeat("0", places+b.Scale-a.Scale), digits("CAST($2 AS "+w.typeName(b)+")"), unit)
	case w.family == postgreSQL:
		return "CAST(DIV($1 * 1" + strings.Repeat("0", places) + ", NULLIF($2, 0)) * " + unit + " AS $T)"
	case w.family == mySQL && places < 20 && wholeDigits(a) <= 36:
		return "ROUND(CAST($1 AS DECIMAL(65,25)) / NULLIF($2, 0), " + strconv.Itoa(e.t.Scale) + ")"
	case w.family.in(trino|spark) && e.t.Scale == quotientScale && b.Scale <= quotientScale:
		return "CAST(CAST($1 AS DECIMAL(38,6)) / NULLIF($2, 0) AS $T)"
	}
	return ""
}

// fill reads a template once, so that nothing in an argument is taken for a mark.
func (w *writer) fill(template string, e *expr) string {
	if template == "" {
		if e.op == opCast {
			return w.refuse(fmt.Sprintf("a cast from %s to %s", e.args[0].t, e.t))
		}
		if e.op == opExactly {
			return w.refuse("fitting a value to " + e.t.String() + " without rounding")
		}
		return w.refuse(strings.ToUpper(strings.TrimRight(e.op, "12")))
	}
	args := make([]string, len(e.args))
	for i, arg := range e.args {
		args[i] = w.expr(arg)
	}
	marks := []string{"$*", strings.Join(args, ", "), "$|", strings.Join(args, " || "), "$T", w.typeName(e.t), "$S", strconv.Itoa(e.t.Scale), "$D", ""}
	if e.distinct {
		marks[len(marks)-1] = "DISTINCT "
	}
	for i, arg := range args[:min(len(args), 3)] {
		number := strconv.Itoa(i + 1)
		marks = append(marks, "$"+number, arg, "#"+number, w.compared(arg, e.args[i].t, e.op != "=" && e.op != "<>"))
	}
	return strings.NewReplacer(marks...).Replace(template)
}

// compared makes text compare by its code points.
func (w *writer) compared(sql string, t column.Type, ordering bool) string {
	switch {
	case t.Kind != column.Text:
	case w.family == mySQL:
		return "CAST(CONVERT(" + sql + " USING utf8mb4) AS BINARY)"
	case w.family == postgreSQL && ordering:
		return "(" + sql + ` COLLATE "C")`
	}
	return sql
}

func (w *writer) equated(e *expr) string { return w.compared(w.expr(e), e.t, false) }

func (w *writer) list(all []*expr, separator string, spell func(*expr) string) string {
	parts := make([]string, len(all))
	for i, e := range all {
		parts[i] = spell(e)
	}
	return strings.Join(parts, separator)
}

// logical joins conditions by AND or OR. DuckDB's optimizer compares each term
// of such a list with all others, so it is given a long one in groups that it
// does not look into. What may be the key of a join stays outside them.
func (w *writer) logical(terms []*expr, op string) string {
	const groupSize = 100
	separator := " " + op + " "
	if w.family != duckDB || len(terms) <= groupSize {
		return w.list(terms, separator, w.expr)
	}
	var parts, rest []string
	for _, term := range terms {
		if op == opAnd && len(parts) < maxUses && mayJoin(term) {
			parts = append(parts, w.expr(term))
		} else {
			rest = append(rest, w.expr(term))
		}
	}
	// Groups of groups would be slow again.
	for group := range slices.Chunk(rest, groupSize) {
		parts = append(parts, "(("+strings.Join(group, separator)+") = TRUE)")
	}
	return strings.Join(parts, separator)
}

func mayJoin(e *expr) bool {
	hasColumn := func(e *expr) bool { return e.column != nil }
	return e.op == "=" && e.args[0].has(hasColumn) && e.args[1].has(hasColumn)
}

func (w *writer) typeName(t column.Type) string {
	t.Length = 0
	if t.Kind == 0 {
		t = textType
	}
	return w.TypeName(t)
}

func (w *writer) literal(e *expr) string {
	isFinite := e.text != "" && !strings.ContainsAny(e.text, "nN")
	switch kind := e.t.Kind; {
	case kind == column.Text && w.family != duckDB && strings.Contains(e.text, "\x00"):
		return w.refuse("text with a NUL character")
	case kind == column.Text && w.family == mySQL:
		return "CONVERT(" + w.Literal(e.text) + " USING utf8mb4)"
	case kind == column.Text:
		return w.Literal(e.text)
	case kind == column.Boolean:
		return strings.ToUpper(e.text)
	case kind == column.Int, isExact(e.t) && isFinite && w.family.in(mySQL|basic):
		return "(" + e.text + ")"
	case w.family.in(duckDB | postgreSQL):
	case !isFinite, kind == column.TimestampTZ, kind == column.Time, kind == column.Float, isMoment(e.t) && strings.IndexByte(e.text, '-') != len("2000"):
		return w.refuse("the constant " + e.text)
	case w.family == mySQL && isMoment(e.t):
		return map[column.Kind]string{column.Date: "DATE ", column.Timestamp: "TIMESTAMP "}[kind] + w.Literal(e.text)
	case w.family == mySQL:
		return "(" + w.Literal(e.text) + " + 0e0)"
	}
	return "CAST(" + w.Literal(e.text) + " AS " + w.typeName(e.t) + ")"
}

func (w *writer) castTemplate(from, to column.Type) string {
	template := "CAST($1 AS $T)"
	// The scale of such a cast is kept, and a value with too many digits fails.
	keepsDigits := isExact(from) && to.Kind == column.Decimal && !isUnsized(from) && from.Scale <= to.Scale
	isDateChange := from.Kind == column.Date && to.Kind == column.Timestamp || from.Kind == column.Timestamp && to.Kind == column.Date
	switch {
	case w.family == duckDB:
		template = duckCast(from, to)
	case w.family == mySQL && isExact(from) && widens(from, to) && from.Scale == to.Scale:
		template = "$1"
	case w.family == mySQL && isNumber(from) && to.Kind == column.Double:
		template = "($1 + 0e0)"
	case w.family == mySQL && isWhole(from) && to.Kind == column.Text:
		template = "CONVERT($1 USING utf8mb4)"
	case w.family == mySQL && (isDateChange || keepsDigits && widens(from, to) && to.Scale <= 30):
	case w.family == mySQL:
		template = ""
	case isDateChange, widens(from, to), keepsDigits, isWhole(from) && (isWhole(to) || to.Kind == column.Text), isExact(from) && to.Kind == column.Double:
	case w.family == postgreSQL && from.Kind == column.Decimal && to.Kind == column.Decimal:
	default:
		template = ""
	}
	return template
}

func duckCast(from, to column.Type) string {
	switch {
	case isWhole(to) && isNumber(from) && !widens(from, to):
		// Sorting by a bare narrowing cast could skip rows (duckdb/duckdb#25158).
		return "CAST(TRUNC($1) AS $T)"
	case isWhole(to) && from.Kind == column.Text:
		// DuckDB would round.
		return "CAST(TRUNC(CAST($1 AS DECIMAL(38,18))) AS $T)"
	case from.Kind == column.Text && to.Kind == column.Blob:
		return "ENCODE($1)"
	case from.Kind == column.Blob:
		return "DECODE($1)"
	case from.Kind == column.TimestampTZ && to.Kind == column.Time:
		return "CAST(CAST($1 AS TIMESTAMP) AS $T)"
	case from.Kind == column.Decimal && to.Kind == column.Text && isUnsized(from):
		return `REGEXP_REPLACE(CAST($1 AS VARCHAR), '(?:(\.\d*[1-9])|\.)0*$', '\1')`
	case isFloating(from) && to.Kind == column.Decimal:
		// DuckDB would multiply in floating point, and so invent digits.
		return "CAST(CAST($1 AS VARCHAR) AS $T)"
	case from.Kind == column.Decimal && to.Kind == column.Text && from.Precision == from.Scale:
		return "REPLACE(CAST($1 AS VARCHAR), '.', '0.')"
	}
	return "CAST($1 AS $T)"
}

func (w *writer) subquery(e *expr) string {
	if !w.family.in(duckDB|postgreSQL) && e.query.correlated() {
		return w.refuse("a correlated subquery")
	}
	outer := w.manner
	w.manner = manner{}
	query := "(" + w.relation(e.query) + ")"
	w.manner = outer
	switch {
	case e.op == opExists:
		return "(EXISTS " + query + ")"
	case e.op == opScalar:
		return query
	case w.family == duckDB && comparesWide(e):
		return "(" + inTwoParts(w.expr(e.args[0])) + " IN (SELECT " + inTwoParts(e.query.columns[0].sql()) + " FROM " + query + " wide))"
	case w.family == mySQL && e.args[0].t.Kind == column.Text:
		return w.refuse(collation)
	}
	return "(" + w.expr(e.args[0]) + " IN " + query + ")"
}
