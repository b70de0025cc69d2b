package infer

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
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

// datePattern is a pattern of Java's DateTimeFormatter, such as dd/MM/yyyy HH:mm.
type datePattern struct {
	text    string
	steps   []patternStep
	century century
}

// patternStep reads one field, or a literal byte when its letter is 0.
type patternStep struct {
	letter, literal byte
	count           int
}

// patternLetters are the fields of a pattern, after their synonyms are replaced.
const patternLetters = "yMdHmsSaXE"

var patternSynonyms = map[byte]byte{'Y': 'y', 'u': 'y', 'D': 'd', 'L': 'M', 'h': 'H', 'x': 'X', 'Z': 'X', 'z': 'X'}

func parseDatePattern(text string, years century) (notation, error) {
	p, quoted := &datePattern{text: text, century: years}, false
	for at, c := range []byte(text) {
		switch isLetter := CountLetters([]byte{c}) > 0; {
		case c == '\'':
			quoted = !quoted
		case quoted || !isLetter:
			p.steps = append(p.steps, patternStep{literal: c})
		case at > 0 && text[at-1] == c:
			p.steps[len(p.steps)-1].count++
		default:
			if synonym, found := patternSynonyms[c]; found {
				c = synonym
			}
			if c == 'm' && !strings.ContainsAny(text, "MHh") {
				c = 'M'
			}
			if strings.IndexByte(patternLetters, c) < 0 {
				return nil, fmt.Errorf("%q is not a field of a date; "+
					"use yyyy, MM, MMM, dd, HH, hh, mm, ss, SSS, a, XXX and EEE, and put other letters in single quotes", c)
			}
			p.steps = append(p.steps, patternStep{letter: c, count: 1})
		}
	}
	if !p.has('y') || !p.has('M') || !p.has('d') {
		return nil, errors.New("a date format is dmy, mdy, ymd, epoch, epoch_ms, " +
			"or a pattern with a year, a month and a day such as dd/MM/yyyy")
	}
	if strings.Contains(text, "h") && !p.has('a') {
		return nil, errors.New("hh counts to 12 and needs an a for AM or PM; write HH for 24 hours")
	}
	return p, nil
}

func (p *datePattern) has(letter byte) bool {
	return slices.ContainsFunc(p.steps, func(s patternStep) bool { return s.letter == letter })
}

func (p *datePattern) String() string { return "dates as " + p.text }

// normalize takes a date without the pattern's time too, and one with a time
// that the pattern lacks, so that one pattern serves all columns.
func (p *datePattern) normalize(to, text []byte) ([]byte, effect) {
	var fields [len(patternLetters)][]byte
	field := func(letter byte) *[]byte { return &fields[strings.IndexByte(patternLetters, letter)] }
	for _, step := range p.steps {
		if len(text) == 0 {
			break
		}
		size := step.size(text)
		if size == 0 {
			return to, unchanged
		}
		if step.letter != 0 {
			*field(step.letter) = text[:size]
		}
		text = text[size:]
	}
	var written, converted [48]byte
	if hour := *field('H'); hour != nil {
		if len(text) > 0 {
			return to, unchanged
		}
		clock := append(written[:0], hour...)
		for _, part := range [...][]byte{*field('m'), *field('s')} {
			clock = append(append(clock, ":00"[:3-len(part)]...), part...)
		}
		if fraction := *field('S'); fraction != nil {
			clock = append(append(clock, '.'), fraction...)
		}
		text = append(appendClock(append(converted[:0], ' '), append(clock, *field('a')...)), *field('X')...)
	}
	return dateParts{*field('y'), *field('M'), *field('d'), p.century}.appendWithClock(to, text)
}

// size returns how much of a text the step reads, or 0 if it does not match.
func (s patternStep) size(text []byte) int {
	switch {
	case s.letter == 0 && text[0] == s.literal:
		return 1
	case s.letter == 0:
		return 0
	case s.letter == 'a', s.letter == 'E', s.letter == 'M' && s.count >= 3:
		return CountLetters(text)
	case s.letter == 'X':
		return len(text) - len(bytes.TrimLeft(text, "+-:0123456789ZUTCGM"))
	case s.letter == 'S':
		return CountDigits(text)
	case s.letter == 'y' && s.count != 2:
		if CountDigits(text) < 4 {
			return 0
		}
		return 4
	}
	return min(CountDigits(text), 2)
}

// epoch reads a count of time since 1970 in UTC. Its value is how many digits
// after the point a microsecond has in its unit.
type epoch int

const epochSeconds, epochMillis epoch = 6, 3

func (e epoch) String() string {
	if e == epochMillis {
		return "milliseconds since 1970"
	}
	return "seconds since 1970"
}

// normalize stops at the year 9999, so that milliseconds cannot pass for seconds.
func (e epoch) normalize(to, text []byte) ([]byte, effect) {
	return e.normalizeWithin(to, text, 1, 9999)
}

func (e epoch) normalizeWithin(to, text []byte, firstYear, lastYear int) ([]byte, effect) {
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	fraction = bytes.TrimRight(fraction, "0")
	if len(fraction) > int(e) || CountDigits(bytes.TrimPrefix(whole, []byte("-"))) == 0 {
		return to, unchanged
	}
	var buffer [32]byte
	digits := append(append(append(buffer[:0], whole...), fraction...), "000000"[:int(e)-len(fraction)]...)
	micros, err := strconv.ParseInt(string(digits), 10, 64)
	day, _ := column.SplitTimestamp(micros)
	if err != nil || day < column.Days(firstYear, 1, 1) || day >= column.Days(lastYear+1, 1, 1) {
		return to, unchanged
	}
	return column.AppendTimestamp(to, micros, ""), rewritten
}

// recentEpoch is for a column whose type is being inferred. Every number could be a
// time, so it takes only the years whose numbers counts and IDs seldom reach.
type recentEpoch struct{ epoch }

func (e recentEpoch) normalize(to, text []byte) ([]byte, effect) {
	if bytes.HasPrefix(text, []byte("0")) {
		return to, unchanged
	}
	return e.normalizeWithin(to, text, 1974, 2099)
}
