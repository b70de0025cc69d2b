package query

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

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

// unsizedScale is the scale with which a decimal of no size is computed.
const unsizedScale = 20

// misfitError is a value that does not suit a type. Unlike a wrong name, it is
// worth reading a whole file for.
type misfitError struct{ error }

func isWhole(t column.Type) bool    { return t.Kind == column.Int || t.Kind == column.Long }
func isExact(t column.Type) bool    { return isWhole(t) || t.Kind == column.Decimal }
func isFloating(t column.Type) bool { return t.Kind == column.Float || t.Kind == column.Double }
func isNumber(t column.Type) bool   { return isExact(t) || isFloating(t) }

func isMoment(t column.Type) bool {
	return t.Kind == column.Date || t.Kind == column.Timestamp || t.Kind == column.TimestampTZ
}

func isUnsized(t column.Type) bool { return t.Kind == column.Decimal && t.Layout() == column.InSpans }

// decimalOf returns the decimal that holds an exact number's type.
func decimalOf(t column.Type) column.Type {
	switch {
	case t.Kind == column.Int:
		return column.DecimalType(10, 0)
	case t.Kind == column.Long:
		return column.DecimalType(19, 0)
	case t.Precision == 0:
		return column.DecimalType(column.MaxPrecision, unsizedScale)
	}
	return decimal(t.Precision-t.Scale, min(t.Scale, column.MaxPrecision))
}

// decimal gives up whole digits, never the scale, so a value is exact or an error.
func decimal(whole, scale int) column.Type {
	return column.DecimalType(max(1, min(whole+scale, column.MaxPrecision)), scale)
}

func wholeDigits(t column.Type) int { return decimalOf(t).Precision - decimalOf(t).Scale }

// widens reports whether every value of one type is the same value in another.
func widens(from, to column.Type) bool {
	switch {
	case isExact(from) && to.Kind == column.Decimal:
		return to.Precision == 0 || from == to || !isUnsized(from) && from.Scale <= to.Scale && wholeDigits(from) <= to.Precision-to.Scale
	case from.Kind == to.Kind:
		return true
	}
	return from.Kind == column.Int && to.Kind == column.Long || from.Kind == column.Float && to.Kind == column.Double
}

func constant(l *syntax.Literal) (*expr, error) {
	switch l.Kind {
	case syntax.Null:
		return &expr{op: opNull}, nil
	case syntax.Boolean:
		return parsed(l.Value, booleanType)
	case syntax.String:
		return literal(textType, l.Value), nil
	}
	if n, err := strconv.ParseInt(l.Value, 10, 64); err == nil {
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
	return parsed(text, decimal(max(1, len(whole)), len(fraction)))
}

// parsed reads a literal as a load would, and respells it, so that only
// text reaches the SQL as it was typed.
func parsed(text string, t column.Type) (*expr, error) {
	value, err := vectorOf(text, t)
	if err != nil {
		return nil, misfitError{err}
	}
	return literal(t, value.Text(0)), nil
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
	case e.op == opLiteral && isExact(e.t) && isNumber(to) && to.Kind != column.Float:
		if same, err := parsed(e.text, to); err == nil {
			return same
		}
	case e.op == opLiteral && e.t.Kind == column.Date && isMoment(to):
		if midnight, err := parsed(e.text+" 00:00:00", to); err == nil {
			return midnight
		}
	case isUnsized(e.t) && to.Kind == column.Decimal:
		return apply(opExactly, to, e)
	}
	return apply(opCast, to, e)
}

// commonType returns the type that holds the values of two.
func commonType(a, b column.Type) (column.Type, error) {
	switch {
	case a.Kind == 0 || a == b:
		return b, nil
	case b.Kind == 0:
		return a, nil
	case isWhole(a) && isWhole(b):
		return longType, nil
	case isExact(a) && isExact(b):
		return decimal(max(wholeDigits(a), wholeDigits(b)), max(decimalOf(a).Scale, decimalOf(b).Scale)), nil
	case isNumber(a) && isNumber(b):
		return doubleType, nil
	case a.Kind == b.Kind, isMoment(a) && isMoment(b):
		return column.Type{Kind: max(a.Kind, b.Kind)}, nil
	}
	return a, misfitError{fmt.Errorf("%s and %s do not mix; CAST one of them", a, b)}
}

// typed reads each text literal as the kind of value that stands beside it.
func typed(values []*expr) (_ []*expr, common column.Type, err error) {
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

func parsedBeside(text *expr, t column.Type) (*expr, error) {
	same, err := convert(text, t)
	switch {
	case err != nil && isExact(t):
		if wider, failed := parsedDecimal(text.text); failed == nil {
			return wider, nil
		}
	case err != nil && t.Kind == column.Date:
		if wider, failed := parsed(text.text, timestampType); failed == nil {
			return wider, nil
		}
	case err == nil && isUnsized(t):
		return parsedDecimal(same.text)
	}
	return same, err
}

// unify gives values one type.
func unify(values ...*expr) (_ []*expr, t column.Type, err error) {
	values, t, err = typed(values)
	if err != nil {
		return nil, t, err
	}
	for i, e := range values {
		values[i], err = convert(e, t)
		if err != nil {
			return nil, t, err
		}
		if isUnsized(t) && values[i].op != opNull {
			values[i] = apply(opMixed, t, values[i])
		}
	}
	return values, t, nil
}

// comparands is unify, but leaves exact numbers as they are: every database
// compares those exactly, and a cast would hide an index.
func comparands(values ...*expr) ([]*expr, error) {
	values, t, err := typed(values)
	switch {
	case err != nil:
	case !isExact(t):
		values, _, err = unify(values...)
	case len(values) == 2 && values[0].op == opLiteral:
		values[0] = shortened(values[0], values[1].t)
	default:
		for i := 1; i < len(values); i++ {
			values[i] = shortened(values[i], values[0].t)
		}
	}
	return values, err
}

// shortened replaces a constant whose places leave no room for a type's whole
// digits by one that lies between the same two values of that type.
func shortened(e *expr, t column.Type) *expr {
	if e.op != opLiteral || !isExact(t) || isUnsized(t) || e.t.Scale <= t.Scale || wholeDigits(t)+e.t.Scale <= column.MaxPrecision {
		return e
	}
	end := strings.IndexByte(e.text, '.') + 1 + t.Scale
	text := e.text[:end]
	if strings.Trim(e.text[end:], "0") != "" {
		text += "5"
	}
	if short, err := parsedDecimal(strings.TrimSuffix(text, ".")); err == nil {
		return short
	}
	return e
}

func explicitCast(e *expr, cast *syntax.Cast) (*expr, error) {
	name := string(cast.Type)
	if rest, isChar := strings.CutPrefix(name, "character varying"); isChar {
		name = "text" + rest
	} else if base, _, _ := strings.Cut(name, "("); slices.Contains([]string{"char", "nchar", "nvarchar", "character", "clob"}, base) {
		name = "text" + name[len(base):]
	} else if base == "timestamp" || base == "time" {
		name = strings.Join(strings.FieldsFunc(name, func(r rune) bool { return strings.ContainsRune("() 0123456789", r) }), " ")
	}
	to, err := column.ParseType(name)
	switch {
	case err != nil:
		return nil, err
	case cast.VQL && name == "date":
		// VQL's old type of this name has a time and a zone.
		to = instantType
	case to.Precision > column.MaxPrecision:
		return nil, fmt.Errorf("a decimal in a query has at most %d digits", column.MaxPrecision)
	case isUnsized(to) && isTextLiteral(e):
		return parsedDecimal(strings.TrimSpace(e.text))
	case isUnsized(to) && isExact(e.t):
		to = decimalOf(e.t)
	case isUnsized(to) && (isFloating(e.t) || e.t.Kind == column.Text):
		return apply(opExactly, decimalOf(to), e), nil
	case isUnsized(to):
		to = decimalOf(to)
	case isUnsized(e.t) && to.Kind == column.Decimal:
		return apply(opCast, to, e), nil
	}
	if !castable(e.t, to) {
		return nil, misfitError{fmt.Errorf("%s cannot be cast to %s", e.t, to)}
	}
	e, err = convert(e, to)
	if err != nil || to.Kind != column.Text || to.Length == 0 {
		return e, err
	}
	return apply("left", to, e, integer(to.Length)), nil
}

func castable(from, to column.Type) bool {
	isNumeric := func(t column.Type) bool { return isNumber(t) || t.Kind == column.Boolean }
	return from.Kind == 0 || from.Kind == to.Kind || from.Kind == column.Text || to.Kind == column.Text || isNumeric(from) && isNumeric(to) ||
		isMoment(from) && (isMoment(to) || to.Kind == column.Time && from.Kind != column.Date)
}

func coalesce(args []*expr) (*expr, error) {
	args, t, err := unify(args...)
	return apply("coalesce", t, args...), err
}

func concat(args []*expr) (_ *expr, err error) {
	for i, arg := range args {
		args[i], err = convert(arg, textType)
		if err != nil {
			return nil, err
		}
	}
	return apply("concat", textType, args...), nil
}

// arguments converts arguments by a letter each: t for text, i for a whole
// number, n for any number, f for a double, d for a date or a timestamp, and
// c for anything with a clock.
func arguments(args []*expr, kinds string) (_ []*expr, err error) {
	args = slices.Clone(args)
	for i, arg := range args {
		want, fits, name := textType, arg.t.Kind == column.Text, "text"
		switch kinds[i] {
		case 'i':
			want, fits, name = intType, isWhole(arg.t), "a whole number"
		case 'n', 'f':
			want, fits, name = doubleType, isNumber(arg.t), "a number"
		case 'd', 'c':
			want, fits, name = timestampType, isMoment(arg.t) || kinds[i] == 'c' && arg.t.Kind == column.Time, "a date or a timestamp"
		}
		switch {
		case kinds[i] == 'n' && arg.t.Kind == 0:
			want = longType
		case kinds[i] == 'n' && isTextLiteral(arg):
			// Clients send parameters as text.
			args[i], err = parsedBeside(arg, longType)
			if err != nil {
				return nil, err
			}
			continue
		case !fits && arg.t.Kind != 0 && !isTextLiteral(arg):
			return nil, misfitError{fmt.Errorf("argument %d is %s, where %s is needed; CAST it", i+1, arg.t, name)}
		case fits && (kinds[i] == 'n' || kinds[i] == 'd' || kinds[i] == 'c' && arg.t.Kind != column.Date):
			continue
		}
		args[i], err = convert(arg, want)
		if err != nil {
			return nil, err
		}
	}
	return args, nil
}
