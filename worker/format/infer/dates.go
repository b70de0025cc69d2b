package infer

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

var dateOrders = []string{"dmy", "mdy", "ymd"}

func parseDateFormat(format string, years century) (notation, error) {
	switch name := strings.ToLower(format); {
	case slices.Contains(dateOrders, name):
		return dateOrder{order: name, given: true, century: years}, nil
	case name == "epoch":
		return epochSeconds, nil
	case name == "epoch_ms":
		return epochMillis, nil
	}
	return parseDatePattern(format, years)
}

// dateOrder reads three numbers in an order. A year that comes first with four
// digits, and the name of a month, are read the same in every order.
type dateOrder struct {
	order string
	// given is true when the user named the order. Only then are years of two digits read.
	given   bool
	century century
}

var (
	dayFirst, monthFirst = dateOrder{order: "dmy"}, dateOrder{order: "mdy"}
	// noOrder reads only the dates that need none.
	noOrder = dateOrder{}
)

func (o dateOrder) String() string {
	if o == noOrder {
		return "dates that start with the year or name the month"
	}
	return "dates in the order " + o.order
}

func (o dateOrder) normalize(to, text []byte) ([]byte, effect) {
	if len(text) >= len("2006-01-02") && text[4] == '-' && text[7] == '-' && text[9]-'0' <= 9 && text[len(text)-1]|0x20 != 'm' {
		return to, unchanged
	}
	parts, clock, ok := splitDate(text)
	if !ok {
		return to, unchanged
	}
	order := o.order
	switch {
	case len(parts[0]) == 4 && CountDigits(parts[0]) == 4:
		order = "ymd"
	case CountLetters(parts[0]) > 0:
		order = "mdy"
	case CountLetters(parts[1]) > 0 && order != "ymd":
		order = "dmy"
	case order == "":
		return to, unchanged
	}
	part := func(letter byte) []byte { return parts[strings.IndexByte(order, letter)] }
	d := dateParts{year: part('y'), month: part('m'), day: part('d'), century: o.century}
	if len(d.year) == 2 && !o.given {
		return to, unchanged
	}
	return d.appendWithClock(to, clock)
}

// splitDate cuts such as 31/01/2024 and Jan 31, 2024 from the start of a text.
func splitDate(text []byte) (parts [3][]byte, rest []byte, ok bool) {
	var between [2]byte
	named := false
	for i := range parts {
		size := CountDigits(text)
		if size == 0 && i < 2 {
			size, named = CountLetters(text), true
		}
		parts[i], text = text[:size], text[size:]
		if size == 0 {
			return parts, nil, false
		}
		if i < 2 {
			if len(text) == 0 || strings.IndexByte("-/., ", text[0]) < 0 {
				return parts, nil, false
			}
			between[i], text = text[0], text[1:]
			if named || CountLetters(bytes.TrimPrefix(text, []byte(" "))) > 0 {
				text = bytes.TrimPrefix(text, []byte(" "))
			}
		}
	}
	return parts, text, named || between[0] == between[1] && between[0] != ' ' && between[0] != ','
}

// dateParts are the fields of a date as they were written.
type dateParts struct {
	year, month, day []byte
	century          century
}

// appendWithClock appends the date, then a time of day with any zone or AM or PM.
func (d dateParts) appendWithClock(to, clock []byte) ([]byte, effect) {
	out, ok := d.append(to)
	if len(clock) > 0 {
		ok = ok && strings.IndexByte(" ,T", clock[0]) >= 0
		clock = bytes.TrimLeft(clock, " ,T")
		out = appendClock(append(out, ' '), clock)
	}
	if !ok {
		return to, unchanged
	}
	return out, rewritten
}

func (d dateParts) append(to []byte) (_ []byte, ok bool) {
	if len(d.year) == 2 {
		to = d.century.appendHundreds(to, d.year)
	}
	month, day := smallNumber(d.month), smallNumber(d.day)
	if CountLetters(d.month) > 0 {
		month = monthNamed(d.month)
	}
	to = append(append(to, d.year...), '-', byte('0'+month/10), byte('0'+month%10), '-', byte('0'+day/10), byte('0'+day%10))
	return to, (len(d.year) == 2 || len(d.year) == 4) && month >= 0 && day >= 0
}

// smallNumber reads one or two digits, and gives -1 for anything else.
func smallNumber(text []byte) (n int) {
	if len(text) == 0 || len(text) > 2 || CountDigits(text) != len(text) {
		return -1
	}
	for _, digit := range text {
		n = n*10 + int(digit-'0')
	}
	return n
}

func monthNamed(name []byte) int {
	for month := time.January; month <= time.December; month++ {
		if full := month.String(); len(name) >= 3 && len(name) <= len(full) && strings.EqualFold(string(name), full[:len(name)]) {
			return int(month)
		}
	}
	return -1
}

// appendClock turns a time with AM or PM into one of 24 hours.
func appendClock(to, clock []byte) []byte {
	end, size := len(clock)-2, CountDigits(clock)
	hour := smallNumber(clock[:size])
	if end <= size || clock[end+1]|0x20 != 'm' || clock[end]|0x20 != 'a' && clock[end]|0x20 != 'p' || hour < 1 || hour > 12 {
		return append(to, clock...)
	}
	hour %= 12
	if clock[end]|0x20 == 'p' {
		hour += 12
	}
	return append(append(to, byte('0'+hour/10), byte('0'+hour%10)), bytes.TrimRight(clock[size:end], " ")...)
}

// ShapeOfDate is column.ShapeOf, which also takes dates that start with the day or the month.
func ShapeOfDate(text []byte) column.Shape {
	shape := column.ShapeOf(text)
	for _, order := range [...]dateOrder{dayFirst, monthFirst} {
		if shape.Kind != column.Text {
			break
		}
		if date, result := order.normalize(nil, text); result == rewritten {
			shape = column.ShapeOf(date)
		}
	}
	return shape
}

// century is the first of the hundred years that two digits stand for, or 0 for the usual ones.
type century int

// usualCentury is that of POSIX.
const usualCentury = 1969

var centuryOption = worker.Option(properties.ReadCenturyStart.Declaration, "")

// appendHundreds appends the digits that a year of two lacks.
func (c century) appendHundreds(to, year []byte) []byte {
	first := cmp.Or(int(c), usualCentury)
	hundreds := first / 100
	if smallNumber(year) < first%100 {
		hundreds++
	}
	return append(to, byte('0'+hundreds/10), byte('0'+hundreds%10))
}

// isGuessedAfter is true of a normalized date that lies after a year, if its own year was written with two digits.
func isGuessedAfter(year string, date, written []byte) bool {
	// Four digits compare as one word, which is quicker than as a text.
	return binary.BigEndian.Uint32(date) > binary.BigEndian.Uint32([]byte(year)) && !bytes.Contains(written, date[:len(year)])
}

// futureYear rejects a date whose two digits would put it in the future.
func futureYear(row int, name string, date, written []byte) column.Fault {
	from := func(year int) worker.Hint {
		return worker.Option(properties.ReadCenturyStart.Declaration, strconv.Itoa(year))
	}
	past := time.Now().Year() - 99
	return column.Fault{
		Row: row, Column: name, Value: string(written),
		Reason: fmt.Sprintf("has a year of two digits, which may be 19%s or %s", date[2:4], date[:4]),
		Hint: worker.Hintf("give %s for the years %d to %d, or %s for %d to %d",
			from(past), past, past+99, from(usualCentury), usualCentury, usualCentury+99),
	}
}
