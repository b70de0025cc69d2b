package query

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/adapters/sqlop"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

var (
	intType       = column.Type{Kind: column.Int}
	longType      = column.Type{Kind: column.Long}
	doubleType    = column.Type{Kind: column.Double}
	booleanType   = column.Type{Kind: column.Boolean}
	textType      = column.Type{Kind: column.Text}
	dateType      = column.Type{Kind: column.Date}
	timeType      = column.Type{Kind: column.Time}
	timestampType = column.Type{Kind: column.Timestamp}
	instantType   = column.Type{Kind: column.TimestampTZ}
)

// typeError is a value that does not suit a type. Unlike a wrong name, it is
// worth reading a whole file for.
type typeError struct{ error }

// isNumber leaves out booleans, which column.Type.IsNumber counts.
func isNumber(t column.Type) bool { return t.IsExact() || t.IsFloating() }

func constant(l *syntax.Literal) (*expr, error) {
	switch l.Kind {
	case syntax.Null:
		return &expr{op: opNull}, nil
	case syntax.Boolean:
		return parsed(l.Value, booleanType)
	case syntax.String:
		return literal(textType, l.Value), nil
	}
	n, err := strconv.ParseInt(l.Value, 10, 64)
	if err == nil {
		if n == int64(int32(n)) {
			return integer(int(n)), nil
		}
		return literal(longType, strconv.FormatInt(n, 10)), nil
	}
	if strings.ContainsAny(l.Value, "eE") {
		return parsed(l.Value, doubleType)
	}
	return parsedDecimal(l.Value)
}

// parsedDecimal reads a number as the smallest decimal that holds it.
func parsedDecimal(text string) (*expr, error) {
	whole, fraction, _ := strings.Cut(strings.TrimLeft(text, "+-0"), ".")
	if len(whole)+len(fraction) > column.MaxPrecision {
		return nil, fmt.Errorf("%s has more than %d digits", text, column.MaxPrecision)
	}
	return parsed(text, column.CappedDecimal(max(1, len(whole)), len(fraction)))
}

// parsed reads a literal as a load would, and prints it, so that only
// text reaches the SQL as it was typed.
func parsed(text string, t column.Type) (*expr, error) {
	value, err := vectorOf(text, t)
	if err != nil {
		return nil, typeError{err}
	}
	return literal(t, value.Text(0)), nil
}

func parsedOrNil(text string, t column.Type) *expr {
	e, _ := parsed(text, t)
	return e
}

// vectorOf returns one value of a type.
func vectorOf(text string, t column.Type) (_ *column.Vector, err error) {
	var from, to column.Vector
	from.Reset(textType, 1)
	from.SetString(0, text)
	cast, err := column.NewCast(textType, t)
	if cast == nil {
		return &from, err
	}
	to.Reset(t, 1)
	cast(&from, &to, func(_ int, reason string) { err = fmt.Errorf("%q %s", text, reason) })
	if err != nil && t.Kind == column.Decimal {
		// The reason is worded for a load.
		err = fmt.Errorf("%q is not a number that %s holds", text, t)
	}
	return &to, err
}

func isTextLiteral(e *expr) bool { return e.op == opLiteral && e.t.Kind == column.Text }

// convert is a cast that the query need not write.
func convert(e *expr, to column.Type) (*expr, error) {
	to.Length = 0
	switch {
	case e.t.Kind == 0 || e.op == opNull:
		return apply(opNull, to), nil
	case e.t == to, e.t.Kind == to.Kind && to.Kind != column.Decimal:
		return e, nil
	case isTextLiteral(e) && to.Kind != column.Blob:
		return parsed(e.text, to)
	}
	return as(e, to), nil
}

// as converts a value that has a type, other than text.
func as(e *expr, to column.Type) *expr {
	switch {
	case e.t == to:
		return e
	case e.op == opLiteral && e.t.IsExact() && isNumber(to) && to.Kind != column.Float:
		return cmp.Or(parsedOrNil(e.text, to), apply(sqlop.Cast, to, e))
	case e.op == opLiteral && e.t.Kind == column.Date && to.IsMoment():
		return cmp.Or(parsedOrNil(e.text+" 00:00:00", to), apply(sqlop.Cast, to, e))
	case e.t.IsUnsized() && to.Kind == column.Decimal:
		return apply(sqlop.FitDecimal, to, e)
	}
	return apply(sqlop.Cast, to, e)
}

// commonType returns the type that holds the values of two.
func commonType(a, b column.Type) (column.Type, error) {
	switch {
	case a.Kind == 0 || a == b:
		return b, nil
	case b.Kind == 0:
		return a, nil
	case a.IsInteger() && b.IsInteger():
		return longType, nil
	case a.IsExact() && b.IsExact():
		return column.CappedDecimal(max(a.WholeDigits(), b.WholeDigits()), max(a.AsDecimal().Scale, b.AsDecimal().Scale)), nil
	case isNumber(a) && isNumber(b):
		return doubleType, nil
	case a.Kind == b.Kind, a.IsMoment() && b.IsMoment():
		return column.Type{Kind: max(a.Kind, b.Kind)}, nil
	}
	return a, typeError{fmt.Errorf("%s and %s do not mix; CAST one of them", a, b)}
}

// withLiteralsTyped reads each text literal as the kind of value that stands beside it.
func withLiteralsTyped(values []*expr) (_ []*expr, common column.Type, err error) {
	at := slices.IndexFunc(values, func(e *expr) bool { return e.t.Kind != 0 && !isTextLiteral(e) })
	values = slices.Clone(values)
	for i, e := range values {
		if at >= 0 && isTextLiteral(e) {
			values[i], err = parsedBeside(e, values[at].t)
			if err != nil {
				return nil, common, err
			}
		}
		common, err = commonType(common, values[i].t)
		if err != nil {
			return nil, common, err
		}
	}
	return values, common, nil
}

// parsedBeside reads a text literal as a type, or else as a wider type of its kind.
func parsedBeside(text *expr, t column.Type) (*expr, error) {
	same, err := convert(text, t)
	var wider *expr
	switch {
	case err == nil && t.IsUnsized():
		return parsedDecimal(same.text)
	case err != nil && t.IsExact():
		wider, _ = parsedDecimal(text.text)
	case err != nil && t.Kind == column.Date:
		wider = parsedOrNil(text.text, timestampType)
	}
	if wider != nil {
		return wider, nil
	}
	return same, err
}

// unify gives values one type.
func unify(values ...*expr) (_ []*expr, t column.Type, err error) {
	values, t, err = withLiteralsTyped(values)
	if err != nil {
		return nil, t, err
	}
	for i, e := range values {
		values[i], err = convert(e, t)
		if err != nil {
			return nil, t, err
		}
		if t.IsUnsized() && values[i].op != opNull {
			values[i] = apply(opMixed, t, values[i])
		}
	}
	return values, t, nil
}

// comparands is unify, but leaves exact numbers as they are: every database
// compares those exactly, and a cast would hide an index.
func comparands(values ...*expr) ([]*expr, error) {
	values, t, err := withLiteralsTyped(values)
	switch {
	case err != nil:
	case !t.IsExact():
		values, _, err = unify(values...)
	case len(values) == 2 && values[0].op == opLiteral:
		values[0] = withFewerPlaces(values[0], values[1].t)
	default:
		for i := 1; i < len(values); i++ {
			values[i] = withFewerPlaces(values[i], values[0].t)
		}
	}
	return values, err
}

// withFewerPlaces replaces a constant whose places leave no room for a type's whole
// digits by one that lies between the same two values of that type.
func withFewerPlaces(e *expr, t column.Type) *expr {
	if e.op != opLiteral || !t.IsExact() || t.IsUnsized() || e.t.Scale <= t.Scale || t.WholeDigits()+e.t.Scale <= column.MaxPrecision {
		return e
	}
	end := strings.IndexByte(e.text, '.') + 1 + t.Scale
	text := e.text[:end]
	if strings.Trim(e.text[end:], "0") != "" {
		text += "5"
	}
	short, _ := parsedDecimal(strings.TrimSuffix(text, "."))
	return cmp.Or(short, e)
}

// vqlTypeName turns SQL's names for text, and for times with a precision, into VQL's.
func vqlTypeName(name string) string {
	base, _, _ := strings.Cut(name, "(")
	switch {
	case strings.HasPrefix(name, "character varying"):
		return strings.Replace(name, "character varying", "text", 1)
	case slices.Contains([]string{"char", "nchar", "nvarchar", "character", "clob"}, base):
		return "text" + name[len(base):]
	case base == "timestamp" || base == "time":
		return strings.Join(strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune("() 0123456789", r) }), " ")
	}
	return name
}

func explicitCast(e *expr, cast *syntax.Cast) (*expr, error) {
	name := vqlTypeName(string(cast.Type))
	to, err := column.ParseType(name)
	switch {
	case err != nil:
		return nil, err
	case cast.VQL && name == "date":
		// VQL's old type of this name has a time and a zone.
		to = instantType
	case to.Precision > column.MaxPrecision:
		return nil, fmt.Errorf("a decimal in a query has at most %d digits", column.MaxPrecision)
	case to.IsUnsized() && isTextLiteral(e):
		return parsedDecimal(strings.TrimSpace(e.text))
	case to.IsUnsized() && e.t.IsExact():
		to = e.t.AsDecimal()
	case to.IsUnsized() && (e.t.IsFloating() || e.t.Kind == column.Text):
		return apply(sqlop.ParseDecimal, to.AsDecimal(), e), nil
	case to.IsUnsized():
		to = to.AsDecimal()
	case e.t.IsUnsized() && to.Kind == column.Decimal:
		return apply(sqlop.Cast, to, e), nil
	}
	if !castable(e.t, to) {
		return nil, typeError{fmt.Errorf("%s cannot be cast to %s", e.t, to)}
	}
	e, err = convert(e, to)
	if err != nil || to.Kind != column.Text || to.Length == 0 {
		return e, err
	}
	return apply(sqlop.Left, to, e, integer(to.Length)), nil
}

func castable(from, to column.Type) bool {
	return from.Kind == 0 || from.Kind == to.Kind || from.Kind == column.Text || to.Kind == column.Text ||
		from.IsNumber() && to.IsNumber() || from.IsMoment() && (to.IsMoment() || to.Kind == column.Time && from.Kind != column.Date)
}
