package column

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

const (
	notDate      = "is not a date such as 2024-03-15"
	notTime      = "is not a time such as 14:25:30"
	notTimestamp = "is not a timestamp such as 2024-03-15 14:25:30"
	tooFine      = "is finer than a microsecond, and would be rounded; load the column as text"
)

// cursor reads the fields of a date or time. Once bad, it stays so.
type cursor struct {
	rest []byte
	bad  bool
}

func (c *cursor) number(fewest, most int) (n int) {
	digits, _ := cutDigits(c.rest)
	digits = digits[:min(most, len(digits))]
	c.rest, c.bad = c.rest[len(digits):], c.bad || len(digits) < fewest
	for _, digit := range digits {
		n = n*10 + int(digit-'0')
	}
	return n
}

func (c *cursor) skip(b byte) bool {
	found := len(c.rest) > 0 && c.rest[0] == b
	if found {
		c.rest = c.rest[1:]
	}
	return found
}

func (c *cursor) expect(b byte) { c.bad = !c.skip(b) || c.bad }

func (c *cursor) done() bool { return !c.bad && len(c.rest) == 0 }

func (c *cursor) date() int64 {
	var beforeChrist bool
	c.rest, beforeChrist = bytes.CutSuffix(c.rest, []byte(" BC"))
	c.skip('+')
	year := c.number(4, 7)
	c.expect('-')
	month := c.number(1, 2)
	c.expect('-')
	day := c.number(1, 2)
	c.bad = c.bad || year == 0
	if beforeChrist {
		year = 1 - year
	}
	c.bad = c.bad || !ValidDate(year, month, day)
	if c.bad {
		return 0
	}
	return Days(year, month, day)
}

// clock reads a time of day, up to 24:00:00.
func (c *cursor) clock() (micros int64, exact bool) {
	hour := c.number(1, 2)
	c.expect(':')
	minute, second := c.number(2, 2), 0
	var fraction []byte
	if c.skip(':') {
		second = c.number(2, 2)
		if c.skip('.') || c.skip(',') {
			fraction, c.rest = cutDigits(c.rest)
			c.bad = c.bad || len(fraction) == 0
		}
	}
	micros = int64((hour*60+minute)*60 + second)
	for i := range 6 {
		micros *= 10
		if i < len(fraction) {
			micros += int64(fraction[i] - '0')
		}
	}
	c.bad = c.bad || minute > 59 || second > 59 || micros > MicrosPerDay
	return micros, len(bytes.TrimRight(fraction, "0")) <= 6
}

// offset reads a zone, if there is one, as microseconds east of UTC.
func (c *cursor) offset() int64 {
	c.skip(' ')
	if len(c.rest) == 0 || c.skip('Z') || c.skip('z') {
		return 0
	}
	if string(c.rest) == "UTC" || string(c.rest) == "GMT" {
		c.rest = nil
		return 0
	}
	sign := int64(-1)
	if !c.skip('-') {
		c.expect('+')
		sign = 1
	}
	seconds := c.number(2, 2) * 3600
	for unit := 60; unit > 0 && len(c.rest) > 0; unit /= 60 {
		c.skip(':')
		n := c.number(2, 2)
		seconds, c.bad = seconds+n*unit, c.bad || n > 59
	}
	c.bad = c.bad || seconds > 18*3600
	return sign * int64(seconds) * MicrosPerSecond
}

type moment struct {
	days, timeOfDay, offset int64
	exact, timed, zoned     bool
}

func readMoment(text []byte) (m moment, ok bool) {
	c := cursor{rest: text}
	m.days, m.exact = c.date(), true
	if c.skip(' ') || c.skip('T') {
		m.timeOfDay, m.exact = c.clock()
		m.timed, m.zoned = true, len(c.rest) > 0
		m.offset = c.offset()
	}
	return m, c.done()
}

func parseInfinity(text []byte, otherwise string) (int64, string) {
	switch {
	case bytes.EqualFold(text, []byte("infinity")):
		return Infinity, ""
	case bytes.EqualFold(text, []byte("-infinity")):
		return NegativeInfinity, ""
	}
	return 0, otherwise
}

const hasTimeOfDay = "has a time of day, which a date would lose; give the column the type timestamp" + HowToRetype

func parseDate(text []byte) (int64, string) {
	m, ok := readMoment(text)
	if !ok {
		return parseInfinity(text, notDate)
	}
	if m.timeOfDay != 0 || m.offset != 0 || !m.exact {
		return 0, hasTimeOfDay
	}
	return m.days, ""
}

func parseTime(text []byte) (int64, string) {
	c := cursor{rest: text}
	micros, exact := c.clock()
	switch {
	case !c.done():
		return 0, notTime
	case !exact:
		return 0, tooFine
	}
	return micros, ""
}

const tooFar = "is too far away for a timestamp"

// parseTimestamp takes a missing zone for UTC, whatever the machine's zone is.
func parseTimestamp(text []byte, zoned bool) (int64, string) {
	m, ok := readMoment(text)
	switch {
	case !ok:
		return parseInfinity(text, notTimestamp)
	case !m.exact:
		return 0, tooFine
	case m.offset != 0 && !zoned:
		return 0, "has a time zone, which the column would lose; give it the type timestamptz" + HowToRetype
	}
	micros, ok := JoinTimestamp(m.days, m.timeOfDay)
	if !ok {
		return 0, tooFar
	}
	return micros - m.offset, ""
}

// pairs joins each digit of a word with the one after it.
func pairs(word uint64) uint64 { return word*10 + word>>8 }

// quickDate takes 2006-01-02.
func quickDate(text []byte) (int64, bool) {
	if len(text) != len("2006-01-02") {
		return 0, false
	}
	const dashes = 0xFF<<32 | 0xFF<<56
	word := binary.LittleEndian.Uint64(text) ^ (zeros&^dashes | '-'*everyByte&dashes)
	tens, units := text[8]-'0', text[9]-'0'
	joined := pairs(word)
	year, month, day := int(byte(joined))*100+int(byte(joined>>16)), int(byte(joined>>40)), int(tens)*10+int(units)
	if notDigits(word)|word&dashes != 0 || units > 9 || year == 0 || !ValidDate(year, month, day) {
		return 0, false
	}
	return Days(year, month, day), true
}

// quickClock takes 15:04:05 and up to six more digits from the start of a text.
func quickClock(text []byte) (micros int64, rest []byte, ok bool) {
	if len(text) < len("15:04:05") {
		return 0, nil, false
	}
	const colons = 0xFF<<16 | 0xFF<<40
	word := binary.LittleEndian.Uint64(text) ^ (zeros&^colons | ':'*everyByte&colons)
	joined := pairs(word)
	hour, minute, second := int64(byte(joined)), int64(byte(joined>>24)), int64(byte(joined>>48))
	ok = notDigits(word)|word&colons == 0 && hour < 24 && minute < 60 && second < 60
	micros = ((hour*60+minute)*60 + second) * MicrosPerSecond
	if len(text) == 8 || text[8] != '.' {
		return micros, text[8:], ok
	}
	// The word ends with the text or after seven digits, and is moved down to start with them.
	end := min(len(text), 16)
	word = (binary.LittleEndian.Uint64(text[end-8:]) ^ zeros) >> uint((17-end)*8)
	count := min(bits.TrailingZeros64(notDigits(word))/8, end-9)
	micros += int64(eightDigits(word & (1<<uint(count*8) - 1) << 16))
	return micros, text[9+count:], ok && 0 < count && count <= 6
}

func quickTime(text []byte) (int64, bool) {
	micros, rest, ok := quickClock(text)
	return micros, ok && len(rest) == 0
}

func quickTimestamp(text []byte, zoned bool) (int64, bool) {
	const dateEnd = len("2006-01-02")
	if len(text) <= dateEnd || text[dateEnd] != ' ' && text[dateEnd] != 'T' {
		return 0, false
	}
	days, isDate := quickDate(text[:dateEnd])
	micros, zone, isTime := quickClock(text[dateEnd+1:])
	micros += days * MicrosPerDay
	if !zoned || len(zone) == 0 {
		return micros, isDate && isTime && !zoned && len(zone) == 0
	}
	offset, isZone := quickOffset(zone)
	return micros - offset, isDate && isTime && isZone
}

// quickOffset takes Z, +01 and +01:00.
func quickOffset(zone []byte) (micros int64, ok bool) {
	var tens, units byte
	switch {
	case len(zone) == len("+01:00") && zone[3] == ':':
		tens, units = zone[4]-'0', zone[5]-'0'
	case len(zone) != len("+01"):
		return 0, string(zone) == "Z"
	}
	hours := int64(zone[1]-'0')*10 + int64(zone[2]-'0')
	// The two signs lie either side of the comma in ASCII.
	sign := ',' - int64(zone[0])
	ok = sign*sign == 1 && zone[2]-'0' <= 9 && hours < 18 && tens < 6 && units <= 9
	return sign * (hours*60 + int64(tens*10+units)) * 60 * MicrosPerSecond, ok
}
