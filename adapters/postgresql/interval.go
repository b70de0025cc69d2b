package postgresql

import (
	"math"
	"strconv"
	"strings"

	"github.com/vqload/vqload/worker/column"
)

// The units of an interval in microseconds, as the server compares them.
const (
	second = column.MicrosPerSecond
	minute = 60 * second
	hour   = 60 * minute
	day    = 24 * hour
	month  = 30 * day
	year   = 12 * month
)

// intervalType is what a column of intervals keeps. The server rounds or drops the rest.
type intervalType struct {
	// field is its last field, which a bare number counts. Step is its least difference.
	field, step uint64
}

// intervalOf reads a modifier, which has a bit for each field above the digits
// after the second. All ones stand for no limit.
func intervalOf(modifier int32) intervalType {
	if modifier&(1<<28) != 0 {
		return intervalType{second, uint64(math.Pow10(6 - min(int(uint16(modifier)), 6)))}
	}
	for _, last := range [...]struct{ bit, unit uint64 }{{27, minute}, {26, hour}, {19, day}, {17, month}} {
		if modifier&(1<<last.bit) != 0 {
			return intervalType{last.unit, last.unit}
		}
	}
	return intervalType{year, year}
}

// keeps reports whether each term of a text is kept whole. It is false for the
// spellings that it does not know.
func (t intervalType) keeps(text []byte) bool {
	rest, inISODate := strings.CutPrefix(strings.ToLower(strings.TrimSpace(string(text))), "p")
	if hasLoneSign(rest) {
		return false
	}
	for isISO := inISODate; ; {
		rest = strings.TrimLeft(rest, " @,+-")
		if rest == "" {
			return true
		}
		if isISO && rest[0] == 't' {
			rest, inISODate = rest[1:], false
			continue
		}
		var amount, name string
		amount, rest = cutWhile(rest, func(c byte) bool { return c-'0' < 10 || c == '.' || c == ':' || c == '-' })
		name, rest = cutWhile(strings.TrimLeft(rest, " "), func(c byte) bool { return c-'a' < 26 && (!isISO || c != 't') })
		var kept bool
		switch {
		case name == "ago" || name == "infinity":
			kept = amount == "" || t.keepsUnnamed(amount, true)
		case name == "m" && inISODate:
			kept = t.keepsTerm(amount, month)
		case name != "":
			kept = t.keepsTerm(amount, unitOf(name))
		case !isISO:
			kept = t.keepsUnnamed(amount, rest == "")
		}
		if !kept {
			return false
		}
	}
}

// hasLoneSign finds texts like -1 02:00:00. Standard SQL takes the sign for all
// of its terms, and the server for the first.
func hasLoneSign(text string) bool {
	return strings.HasPrefix(text, "-") && strings.Contains(text, " ") && !strings.Contains(text, " -") &&
		strings.Trim(text, "0123456789:.- ") == ""
}

func cutWhile(text string, ok func(byte) bool) (start, rest string) {
	end := 0
	for end < len(text) && ok(text[end]) {
		end++
	}
	return text[:end], text[end:]
}

// keepsUnnamed takes a clock, years and months as 1-2, or a bare number.
func (t intervalType) keepsUnnamed(amount string, isLast bool) bool {
	if years, months, found := strings.Cut(amount, "-"); found {
		return t.keepsTerm(years, year) && t.keepsTerm(months, month)
	}
	first, rest, isClock := strings.Cut(amount, ":")
	minutes, seconds, isWhole := strings.Cut(rest, ":")
	switch {
	case isWhole:
		return t.keepsTerm(first, hour) && t.keepsTerm(minutes, minute) && t.keepsTerm(seconds, second)
	case strings.Contains(rest, "."):
		return t.keepsTerm(first, minute) && t.keepsTerm(rest, second)
	case isClock:
		return t.keepsTerm(first, hour) && t.keepsTerm(rest, minute)
	case isLast:
		return t.keepsTerm(amount, t.field)
	}
	return t.keepsTerm(amount, day)
}

func (t intervalType) keepsTerm(amount string, unit uint64) bool {
	// The server reads a number with a fraction as a double.
	const maxDigits = 15
	whole, fraction, _ := strings.Cut(amount, ".")
	fraction = strings.TrimRight(fraction, "0")
	digits, err := strconv.ParseInt(whole+fraction, 10, 64)
	switch {
	case err != nil || unit == 0 || fraction != "" && len(whole)+len(fraction) > maxDigits:
		return false
	case digits == 0:
		return true
	// Months, days and the time are held apart, so 24 hours never become a day.
	case t.field >= day && unit < min(t.field, month):
		return false
	}
	step := t.step
	if unit >= year {
		step = max(step, month)
	}
	micros, finer := column.Int128From(digits).MulAdd(unit, 0).DivMod(uint64(math.Pow10(len(fraction))))
	_, beyond := micros.DivMod(step)
	return finer == 0 && beyond == 0
}

// unitOf is 0 for a name that it does not know.
func unitOf(name string) uint64 {
	if len(name) > 2 {
		name = strings.TrimSuffix(name, "s")
	}
	switch name {
	case "us", "usec", "usecond", "microsecond":
		return 1
	case "ms", "msec", "msecond", "millisecond":
		return 1000
	case "s", "sec", "second":
		return second
	case "m", "min", "minute":
		return minute
	case "h", "hr", "hour":
		return hour
	case "d", "day":
		return day
	case "w", "week":
		return 7 * day
	case "mon", "month":
		return month
	case "y", "yr", "year":
		return year
	case "decade":
		return 10 * year
	case "century", "centurie":
		return 100 * year
	case "millennium", "millennia":
		return 1000 * year
	}
	return 0
}
