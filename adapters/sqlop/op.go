// Package sqlop lists the operations that the query planner may push down to a
// database, and has the standard SQL of each. An adapter's QueryDialect states
// where its database differs.
package sqlop

import (
	"strings"

	"github.com/vqload/vqload/worker/column"
)

// Op is an operation, with the meaning that VQL gives it. Its value is how messages name it.
type Op string

// Conditions and choices. The values of the operators are as VQL writes them.
const (
	Equal          Op = "="
	NotEqual       Op = "<>"
	Less           Op = "<"
	LessOrEqual    Op = "<="
	Greater        Op = ">"
	GreaterOrEqual Op = ">="
	IsDistinctFrom Op = "IS DISTINCT FROM"
	Not            Op = "NOT"
	IsNull         Op = "IS NULL"
	IsTrue         Op = "IS TRUE"
	IsFalse        Op = "IS FALSE"
	Like           Op = "like"     // The pattern is a constant, and its escape is "!".
	LikeComputed   Op = "like any" // The pattern is any text, and its escape is $3.
	Coalesce       Op = "coalesce"
	Least          Op = "min of values"
	Greatest       Op = "max of values"
)

// Conversions. All but Cast fail where they would have to round.
const (
	Cast         Op = "cast"
	FitDecimal   Op = "exactly"           // A decimal gets a size.
	ParseDecimal Op = "exactly from text" // Text or a float becomes a sized decimal.
)

// Numbers. A division by zero is NULL, and an overflow is an error.
const (
	LongAdd         Op = "long +"
	LongSubtract    Op = "long -"
	LongMultiply    Op = "long *"
	LongDivide      Op = "long /"
	LongModulo      Op = "long %"
	DoubleAdd       Op = "double +"
	DoubleSubtract  Op = "double -"
	DoubleMultiply  Op = "double *"
	DoubleDivide    Op = "double /"
	DoubleModulo    Op = "double %"
	DecimalAdd      Op = "decimal +"
	DecimalSubtract Op = "decimal -"
	DecimalMultiply Op = "decimal *"
	DecimalDivide   Op = "decimal /"
	DecimalModulo   Op = "decimal %"
	Negate          Op = "negate"
	Abs             Op = "abs"
	Sign            Op = "sign"
	Ceil            Op = "ceil"
	Floor           Op = "floor"
	Trunc           Op = "trunc"
	Round           Op = "round"
	RoundTo         Op = "round to"
	Power           Op = "power"
	Sqrt            Op = "sqrt"
	Exp             Op = "exp"
	Ln              Op = "ln"
	Log             Op = "log"
)

// Aggregates.
const (
	CountRows Op = "count rows"
	Count     Op = "count"
	Min       Op = "min"
	Max       Op = "max"
	Sum       Op = "sum"
	StdDev    Op = "stdev"
	StdDevPop Op = "stdevp"
	Var       Op = "var"
	VarPop    Op = "varp"
)

// Text. The trims of one argument remove only spaces.
const (
	Concat        Op = "concat"
	Length        Op = "len"
	Trim          Op = "trim1"
	LTrim         Op = "ltrim1"
	RTrim         Op = "rtrim1"
	TrimChars     Op = "trim2"
	LTrimChars    Op = "ltrim2"
	RTrimChars    Op = "rtrim2"
	Replace       Op = "replace"
	RegexpReplace Op = "regexp"
	Position      Op = "position" // $1 in $2, counted from 1.
	IndexOf       Op = "instr"    // $2 in $1, counted from 0.
	Left          Op = "left"
	Substring     Op = "substring" // From index $2 to index $3, counted from 0.
	Substr        Op = "substr"    // $3 characters from position $2, counted from 1 or from the end.
	Upper         Op = "upper"
	Lower         Op = "lower"
	RemoveAccents Op = "removeaccents"
	Repeat        Op = "repeat"
	LeftPad       Op = "leftpad"
	RightPad      Op = "rightpad"
)

// Dates and times. A pattern, in the codes of strftime, or a time zone comes first.
const (
	GetYear         Op = "getyear"
	GetQuarter      Op = "getquarter"
	GetMonth        Op = "getmonth"
	GetDay          Op = "getday"
	GetHour         Op = "gethour"
	GetMinute       Op = "getminute"
	GetSecond       Op = "getsecond"
	GetDayOfWeek    Op = "getdayofweek"
	GetDayOfYear    Op = "getdayofyear"
	DaysBetween     Op = "getdaysbetween"
	MonthsBetween   Op = "getmonthsbetween"
	AddYear         Op = "addyear"
	AddMonth        Op = "addmonth"
	AddWeek         Op = "addweek"
	AddDay          Op = "addday"
	AddHour         Op = "addhour"
	AddMinute       Op = "addminute"
	AddSecond       Op = "addsecond"
	FirstDayOfMonth Op = "firstdayofmonth"
	LastDayOfMonth  Op = "lastdayofmonth"
	FormatDate      Op = "formatdate"
	ParseDate       Op = "parse date"
	TimeOnEpochDay  Op = "time on a day"
	ToWallClock     Op = "local time"
	FromWallClock   Op = "time at a zone"
)

// Fragments are not in any query. The planner writes them around other operations.
const (
	TextOperand   Op = "text operand"    // A text column or constant, ready to combine with others.
	TextEquality  Op = "text equality"   // Text whose = compares code points.
	TextOrder     Op = "text order"      // Text that sorts by code points.
	WideNumberKey Op = "wide number key" // A key that compares exact numbers which no one decimal holds.
	MessagePart   Op = "message part"    // Any value as text.
	Message       Op = "message"         // The parts of a message, joined.
	Raise         Op = "raise"           // An expression of type $T that fails with the message $1.
	FailIf        Op = "fail if"         // $3, or a failure with the message $2 if $1. For a database that lacks Raise.
)

// Name returns the name for messages. The trims of one and of two arguments share theirs.
func (op Op) Name() string { return strings.ToUpper(strings.TrimRight(string(op), "12")) }

// IsComparison is true of =, <>, <, <=, > and >=.
func (op Op) IsComparison() bool {
	return op == Equal || op == NotEqual || op == Less || op == LessOrEqual || op == Greater || op == GreaterOrEqual
}

// Operator returns the operation from LongAdd to DecimalModulo that has a kind and a symbol.
func Operator(kind column.Kind, symbol string) Op { return Op(kind.String() + " " + symbol) }

// Arithmetic returns the symbol of an Operator, or nothing for another operation.
func (op Op) Arithmetic() (symbol string) {
	_, symbol, _ = strings.Cut(string(op), " ")
	if len(symbol) != 1 {
		return ""
	}
	return symbol
}
