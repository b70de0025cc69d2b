package delimited

import (
	"bytes"
	"fmt"
	"strconv"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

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

// respell stops at the year 9999, so that milliseconds cannot pass for seconds.
func (e epoch) respell(to, text []byte) ([]byte, outcome) { return e.respellWithin(to, text, 1, 9999) }

func (e epoch) respellWithin(to, text []byte, firstYear, lastYear int) ([]byte, outcome) {
	whole, fraction, _ := bytes.Cut(text, []byte("."))
	fraction = bytes.TrimRight(fraction, "0")
	if len(fraction) > int(e) || countDigits(bytes.TrimPrefix(whole, []byte("-"))) == 0 {
		return to, asWritten
	}
	var buffer [32]byte
	digits := append(append(append(buffer[:0], whole...), fraction...), "000000"[:int(e)-len(fraction)]...)
	micros, err := strconv.ParseInt(string(digits), 10, 64)
	day, _ := column.SplitTimestamp(micros)
	if err != nil || day < column.Days(firstYear, 1, 1) || day >= column.Days(lastYear+1, 1, 1) {
		return to, asWritten
	}
	return column.AppendTimestamp(to, micros, ""), respelt
}

// recentEpoch is for a column whose type is open. Every number is some time, so
// it takes only those that counts and IDs seldom reach.
type recentEpoch struct{ epoch }

func (e recentEpoch) respell(to, text []byte) ([]byte, outcome) {
	if bytes.HasPrefix(text, []byte("0")) {
		return to, asWritten
	}
	return e.respellWithin(to, text, 1974, 2099)
}

// checkEpoch refuses to choose which numbers are times, unless one column alone can be.
func (s *source) checkEpoch() error {
	unit, isEpoch := s.options.dates.(epoch)
	if !isEpoch || s.options.declared != nil || s.rowBytes == 0 {
		return nil
	}
	var guessed []string
	used := false
	for _, c := range s.columns {
		if _, isGuess := c.spelling.(recentEpoch); isGuess {
			guessed = append(guessed, c.Name)
		}
		used = used || c.spelling == unit
	}
	cause := fmt.Errorf("the columns %s may each hold %s or other numbers", listOf(guessed), unit)
	switch {
	case len(guessed) == 1, len(guessed) == 0 && used:
		return nil
	case len(guessed) == 0:
		cause = fmt.Errorf("no column clearly holds %s", unit)
	}
	hint := worker.Hintf("declare the timestamps in %s, or check %s", declaredColumns, dateFormatOption)
	return &worker.Error{Code: worker.CodeAmbiguous, Place: s.name(), Err: cause, Hint: hint}
}
