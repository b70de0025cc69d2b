package query

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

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

// spelled is a function that each dialect spells under this name.
func spelled(op, kinds string, result column.Type) function {
	return function{kinds, len(kinds), func(args []*expr) (*expr, error) { return apply(op, cmp.Or(result, args[0].t), args...), nil }}
}

// orElse makes the last argument optional.
func (f function) orElse(last *expr) function {
	return function{f.kinds, f.least - 1, func(args []*expr) (*expr, error) {
		if len(args) < len(f.kinds) {
			args = append(args, last)
		}
		return f.build(args)
	}}
}

func (s *scope) call(call *syntax.Call, args []*expr) (_ *expr, err error) {
	name := string(call.Name)
	if e, err := aggregate(name, call.Distinct, args); e != nil || err != nil {
		return e, err
	}
	if now := clock(name, s.now); now != nil && len(args) == 0 {
		return now, nil
	}
	f := functionNamed(name)
	switch {
	case f.build == nil && syntax.IsDenodoFunction(name):
		return nil, syntax.Lacks("the function %s; compute it in a wrapper's SQLSENTENCE", strings.ToUpper(name))
	case f.build == nil:
		return nil, fmt.Errorf("vqload has no function %s; take one from HELP FUNCTIONS, or compute it in a wrapper's SQLSENTENCE", strings.ToUpper(name))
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

func functionNamed(name string) function {
	for _, family := range []func(string) function{generalFunction, numberFunction, textFunction, dateFunction} {
		if f := family(name); f.build != nil {
			return f
		}
	}
	return function{}
}

func generalFunction(name string) function {
	switch name {
	case "coalesce", "nvl":
		return function{least: 2, build: coalesce}
	case "nullif":
		return function{least: 2, build: func(args []*expr) (*expr, error) {
			if len(args) > 2 {
				return nil, errors.New("it takes two arguments")
			}
			equal, err := compare("=", args[0], args[1])
			if err != nil {
				return nil, err
			}
			return choose([]*expr{equal}, []*expr{{op: opNull}, args[0]})
		}}
	case "min", "max":
		return function{least: 2, build: func(args []*expr) (*expr, error) {
			args, t, err := unify(args...)
			// Some databases would skip the NULLs.
			anyNull := apply(opOr, booleanType)
			for _, arg := range args {
				anyNull.args = append(anyNull.args, apply("IS NULL", booleanType, arg))
			}
			return apply(opCase, t, anyNull, apply(opNull, t), apply(name+" of values", t, args...)), err
		}}
	}
	return function{}
}

func numberFunction(name string) function {
	switch name {
	case "abs":
		return function{"n", 1, func(args []*expr) (*expr, error) { return signed(name, args[0]) }}
	case "sign":
		return spelled(name, "n", intType)
	case "ceil", "ceiling":
		return function{"n", 1, toWhole("ceil")}
	case "floor", "trunc":
		return function{"n", 1, toWhole(name)}
	case "round":
		return function{"ni", 1, round}
	case "mod", "div", "mult", "subtract":
		op := map[string]string{"mod": "%", "div": "/", "mult": "*", "subtract": "-"}[name]
		return function{"nn", 2, func(args []*expr) (*expr, error) { return arithmetic(op, args[0], args[1]) }}
	case "power", "pow":
		return spelled("power", "ff", doubleType)
	case "sqrt", "exp", "ln":
		return spelled(name, "f", doubleType)
	case "log":
		return spelled(name, "ff", doubleType).orElse(literal(doubleType, "10"))
	}
	return function{}
}

func textFunction(name string) function {
	const longest = 1<<30 - 1
	switch name {
	case "concat":
		return function{least: 2, build: concat}
	case "len", "length", "char_length":
		return spelled("len", "t", intType)
	case "upper", "lower", "removeaccents":
		return spelled(name, "t", textType)
	case "trim", "ltrim", "rtrim":
		return function{"tt", 1, func(args []*expr) (*expr, error) {
			return apply(name+strconv.Itoa(len(args)), textType, args...), nil
		}}
	case "replace", "regexp":
		return spelled(name, "ttt", textType)
	case "substring", "substr":
		return spelled(name, "tii", textType).orElse(integer(longest))
	case "instr", "position":
		return spelled(name, "tt", intType)
	case "leftpad", "rightpad":
		return spelled(name, "tit", textType).orElse(literal(textType, " "))
	case "repeat":
		return spelled(name, "ti", textType)
	}
	return function{}
}

func dateFunction(name string) function {
	switch name {
	case "getyear", "getquarter", "getmonth", "getday", "getdayofweek", "getdayofyear":
		return spelled(name, "d", longType)
	case "gethour", "getminute", "getsecond":
		return spelled(name, "c", longType)
	case "getdaysbetween", "getmonthsbetween":
		return function{"dd", 2, func(args []*expr) (*expr, error) {
			return apply(name, longType, as(args[0], dateType), as(args[1], dateType)), nil
		}}
	case "addyear", "addmonth", "addweek", "addday":
		return spelled(name, "di", column.Type{})
	case "addhour", "addminute", "addsecond":
		return spelled(name, "ci", column.Type{})
	case "firstdayofmonth", "lastdayofmonth":
		return spelled(name, "d", column.Type{})
	case "formatdate":
		return function{"tc", 2, func(args []*expr) (*expr, error) { return patterned(name, textType, args) }}
	case "to_localdate", "to_timestamp", "to_time", "to_timestamptz", "to_date":
		t := map[string]column.Type{"to_localdate": dateType, "to_timestamp": timestampType, "to_time": timeType}[name]
		return function{"tt", 2, func(args []*expr) (*expr, error) { return patterned(opParseDate, cmp.Or(t, instantType), args) }}
	}
	return function{}
}

// patterned is a function whose first argument is one of Java's date patterns.
func patterned(op string, t column.Type, args []*expr) (*expr, error) {
	if args[0].op != opLiteral {
		return nil, errors.New("the first argument must be a pattern in quotes, such as 'yyyy-MM-dd'")
	}
	format, err := strftimeOf(args[0].text, op == opParseDate)
	if args[1].t.Kind == column.Time {
		args[1] = apply("time on a day", timestampType, args[1])
	}
	return apply(op, t, literal(textType, format), args[1]), err
}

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
		switch c := rest[0]; {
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
