package infer

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/worker/column"
)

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
