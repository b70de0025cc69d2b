package query

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vqload/vqload/adapters/sqlop"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

// function is one of VQL's functions. No other name reaches a database.
type function struct {
	// kinds has a letter for each argument, as in arguments. When it is empty,
	// there may be any number, of any type.
	kinds string
	// least is how many arguments are required.
	least int
	build builder
}

type builder = func([]*expr) (*expr, error)

// simple is a function that is one operation. Without a result type, it has that of its first argument.
func simple(op sqlop.Op, kinds string, result column.Type) function {
	return function{kinds, len(kinds), func(args []*expr) (*expr, error) { return apply(op, cmp.Or(result, args[0].t), args...), nil }}
}

// orElse makes the last argument optional.
func (f function) orElse(last *expr) function {
	return function{f.kinds, f.least - 1, func(args []*expr) (*expr, error) {
		if len(args) < len(f.kinds) {
			// The constant is copied, since concurrent queries share the function.
			args = append(args, new(*last))
		}
		return f.build(args)
	}}
}

func (s exprBinder) call(call *syntax.Call, args []*expr) (_ *expr, err error) {
	name := string(call.Name)
	op := aggregateNamed(name, len(args))
	if op != "" {
		return aggregate(op, call, args)
	}
	now := clock(name, s.now)
	if now != nil && len(args) == 0 {
		return now, nil
	}
	f := functions()[name]
	switch {
	case f.build == nil && syntax.IsDenodoFunction(name):
		return nil, syntax.Lacks("the function %s; compute it in a wrapper's SQLSENTENCE", strings.ToUpper(name))
	case f.build == nil:
		return nil, fmt.Errorf("vqload has no function %s; take one from HELP FUNCTIONS, or compute it in a wrapper's SQLSENTENCE",
			strings.ToUpper(name))
	case call.Distinct:
		return nil, errors.New("only an aggregate takes DISTINCT")
	case len(args) < f.least:
		return nil, fmt.Errorf("it takes at least %d arguments", f.least)
	case f.kinds == "":
		return f.build(args)
	case len(args) > len(f.kinds):
		return nil, fmt.Errorf("it takes at most %d arguments", len(f.kinds))
	}
	args, err = arguments(args, f.kinds)
	if err != nil {
		return nil, err
	}
	return f.build(args)
}

// clock gives the time as a constant, so that all databases see the same.
func clock(name string, now time.Time) *expr {
	const stamp = "2006-01-02 15:04:05.000000"
	now = now.UTC()
	switch name {
	case "current_date":
		return literal(dateType, now.Format(time.DateOnly))
	case "now", "current_timestamp":
		return literal(instantType, now.Format(stamp)+"+00")
	case "localtimestamp":
		return literal(timestampType, now.Format(stamp))
	}
	return nil
}

// functions has the scalar functions by name.
var functions = sync.OnceValue(func() map[string]function {
	var asArgument column.Type
	rest, space := integer(1<<30-1), literal(textType, " ")
	all := map[string]function{
		"coalesce": {least: 2, build: coalesce},
		"nullif":   {least: 2, build: nullIf},
		"min":      extreme(sqlop.Least),
		"max":      extreme(sqlop.Greatest),

		"abs":      {"n", 1, func(args []*expr) (*expr, error) { return signed(sqlop.Abs, args[0]) }},
		"sign":     simple(sqlop.Sign, "n", intType),
		"ceil":     {"n", 1, toWhole(sqlop.Ceil)},
		"floor":    {"n", 1, toWhole(sqlop.Floor)},
		"trunc":    {"n", 1, toWhole(sqlop.Trunc)},
		"round":    {"ni", 1, round},
		"mod":      operator("%"),
		"div":      operator("/"),
		"mult":     operator("*"),
		"subtract": operator("-"),
		"power":    simple(sqlop.Power, "ff", doubleType),
		"log":      simple(sqlop.Log, "ff", doubleType).orElse(literal(doubleType, "10")),

		"concat":    {least: 2, build: concat},
		"len":       simple(sqlop.Length, "t", intType),
		"trim":      trim(sqlop.Trim, sqlop.TrimChars),
		"ltrim":     trim(sqlop.LTrim, sqlop.LTrimChars),
		"rtrim":     trim(sqlop.RTrim, sqlop.RTrimChars),
		"substring": simple(sqlop.Substring, "tii", textType).orElse(rest),
		"substr":    simple(sqlop.Substr, "tii", textType).orElse(rest),
		"leftpad":   simple(sqlop.LeftPad, "tit", textType).orElse(space),
		"rightpad":  simple(sqlop.RightPad, "tit", textType).orElse(space),

		"getdaysbetween":   dateDifference(sqlop.DaysBetween),
		"getmonthsbetween": dateDifference(sqlop.MonthsBetween),
		"formatdate":       patterned(sqlop.FormatDate, "tc", textType),
		"to_localdate":     patterned(sqlop.ParseDate, "tt", dateType),
		"to_timestamp":     patterned(sqlop.ParseDate, "tt", timestampType),
		"to_time":          patterned(sqlop.ParseDate, "tt", timeType),
		"to_timestamptz":   patterned(sqlop.ParseDate, "tt", instantType),
	}
	// These functions have the names of their operations.
	add := func(kinds string, result column.Type, ops ...sqlop.Op) {
		for _, op := range ops {
			all[string(op)] = simple(op, kinds, result)
		}
	}
	add("f", doubleType, sqlop.Sqrt, sqlop.Exp, sqlop.Ln)
	add("t", textType, sqlop.Upper, sqlop.Lower, sqlop.RemoveAccents)
	add("ti", textType, sqlop.Repeat)
	add("tt", intType, sqlop.IndexOf, sqlop.Position)
	add("ttt", textType, sqlop.Replace, sqlop.RegexpReplace)
	add("d", longType, sqlop.GetYear, sqlop.GetQuarter, sqlop.GetMonth, sqlop.GetDay, sqlop.GetDayOfWeek, sqlop.GetDayOfYear)
	add("c", longType, sqlop.GetHour, sqlop.GetMinute, sqlop.GetSecond)
	add("d", asArgument, sqlop.FirstDayOfMonth, sqlop.LastDayOfMonth)
	add("di", asArgument, sqlop.AddYear, sqlop.AddMonth, sqlop.AddWeek, sqlop.AddDay)
	add("ci", asArgument, sqlop.AddHour, sqlop.AddMinute, sqlop.AddSecond)
	for synonym, name := range map[string]string{
		"nvl": "coalesce", "ceiling": "ceil", "pow": "power", "length": "len", "char_length": "len", "to_date": "to_timestamptz",
	} {
		all[synonym] = all[name]
	}
	return all
})

func nullIf(args []*expr) (*expr, error) {
	if len(args) > 2 {
		return nil, errors.New("it takes two arguments")
	}
	equal, err := compare(sqlop.Equal, args[0], args[1])
	if err != nil {
		return nil, err
	}
	return newCase([]*expr{equal}, []*expr{{op: opNull}, args[0]})
}

// extreme is MIN or MAX of several values. It is NULL if any is, which some databases would skip.
func extreme(op sqlop.Op) function {
	return function{least: 2, build: func(args []*expr) (*expr, error) {
		args, t, err := unify(args...)
		anyNull := apply(opOr, booleanType)
		for _, arg := range args {
			anyNull.args = append(anyNull.args, apply(sqlop.IsNull, booleanType, arg))
		}
		return apply(opCase, t, anyNull, apply(opNull, t), apply(op, t, args...)), err
	}}
}

func operator(symbol string) function {
	return function{"nn", 2, func(args []*expr) (*expr, error) { return arithmetic(symbol, args[0], args[1]) }}
}

func trim(ofSpaces, ofCharacters sqlop.Op) function {
	return function{"tt", 1, func(args []*expr) (*expr, error) {
		if len(args) == 1 {
			return apply(ofSpaces, textType, args...), nil
		}
		return apply(ofCharacters, textType, args...), nil
	}}
}

func dateDifference(op sqlop.Op) function {
	return function{"dd", 2, func(args []*expr) (*expr, error) {
		return apply(op, longType, as(args[0], dateType), as(args[1], dateType)), nil
	}}
}

// patterned is a function whose first argument is one of Java's date patterns.
func patterned(op sqlop.Op, kinds string, result column.Type) function {
	return function{kinds, 2, func(args []*expr) (*expr, error) {
		if args[0].op != opLiteral {
			return nil, errors.New("the first argument must be a pattern in quotes, such as 'yyyy-MM-dd'")
		}
		format, err := strftimeOf(args[0].text, op == sqlop.ParseDate)
		if args[1].t.Kind == column.Time {
			args[1] = apply(sqlop.TimeOnEpochDay, timestampType, args[1])
		}
		return apply(op, result, literal(textType, format), args[1]), err
	}}
}

// strftimeOf translates one of Java's date patterns into the codes of strftime.
func strftimeOf(pattern string, parsing bool) (string, error) {
	codes := map[string]string{
		"yyyy": "%Y", "uuuu": "%Y", "y": "%Y", "yy": "%y", "MMMM": "%B", "MMM": "%b", "MM": "%m", "M": "%-m", "dd": "%d", "d": "%-d",
		"DDD": "%j", "D": "%-j", "EEEE": "%A", "EEE": "%a", "EE": "%a", "E": "%a", "HH": "%H", "H": "%-H", "hh": "%I", "h": "%-I",
		"mm": "%M", "m": "%-M", "ss": "%S", "s": "%-S", "SSS": "%g", "SSSSSS": "%f", "a": "%p",
		// Every instant is shown in UTC.
		"Z": "+0000", "X": "Z", "XX": "Z", "XXX": "Z",
	}
	var out strings.Builder
	quoted := false
	for rest := pattern; rest != ""; {
		size := 1
		c := rest[0]
		switch {
		case strings.HasPrefix(rest, "''"):
			size = 2
			out.WriteByte(c)
		case c == '\'':
			quoted = !quoted
		case c == '%':
			out.WriteString("%%")
		case quoted || c|0x20 < 'a' || c|0x20 > 'z':
			out.WriteByte(c)
		default:
			size = len(rest) - len(strings.TrimLeft(rest, rest[:1]))
			code, known := codes[rest[:size]]
			if !known {
				return "", fmt.Errorf("vqload does not know %s in a date pattern; plain letters go in quotes, as in ''T''", rest[:size])
			}
			if parsing && (c == 'Z' || c == 'X') {
				code = "%z"
			}
			out.WriteString(code)
		}
		rest = rest[size:]
	}
	return out.String(), nil
}

func coalesce(args []*expr) (*expr, error) {
	args, t, err := unify(args...)
	return apply(sqlop.Coalesce, t, args...), err
}

func concat(args []*expr) (_ *expr, err error) {
	for i, arg := range args {
		args[i], err = convert(arg, textType)
		if err != nil {
			return nil, err
		}
	}
	return apply(sqlop.Concat, textType, args...), nil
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
			want, fits, name = intType, arg.t.IsInteger(), "a whole number"
		case 'n', 'f':
			want, fits, name = doubleType, isNumber(arg.t), "a number"
		case 'd', 'c':
			want, fits, name = timestampType, arg.t.IsMoment() || kinds[i] == 'c' && arg.t.Kind == column.Time, "a date or a timestamp"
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
			return nil, typeError{fmt.Errorf("argument %d is %s, where %s is needed; CAST it", i+1, arg.t, name)}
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
