package delimited

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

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

// takeDates reads the options for dates.
func (o *options) takeDates(s *properties.Settings) (err error) {
	if properties.ReadCenturyStart.IsSet(s) {
		o.century = century(properties.ReadCenturyStart.Of(s))
	}
	if properties.ReadDateFormat.IsSet(s) {
		o.dates, err = parseDateFormat(properties.ReadDateFormat.Of(s), o.century)
		if err != nil {
			return &worker.Error{Code: worker.CodeUsage, Err: err, Hint: worker.Hintf("mend %s", dateFormatOption)}
		}
	}
	_, isEpoch := o.dates.(epoch)
	switch readsShortYears := o.dates != nil && !isEpoch; {
	case readsShortYears && o.century == 0:
		o.latestYear = strconv.Itoa(time.Now().Year())
	case !readsShortYears && o.century != 0:
		return &worker.Error{
			Code: worker.CodeUsage, Err: errors.New("years of two digits are read only in a given order or pattern"),
			Hint: worker.Hintf("name one with %s, or drop %s", dateFormatOption, centuryOption),
		}
	}
	return nil
}

// isGuessedAfter is true of a respelt date whose year is later than another, and was not written in full.
func isGuessedAfter(year string, date, written []byte) bool {
	// Four digits compare as one word, which is quicker than as a text.
	return binary.BigEndian.Uint32(date) > binary.BigEndian.Uint32([]byte(year)) && !bytes.Contains(written, date[:len(year)])
}

func futureYear(row int, col string, date, written []byte) column.Fault {
	from := func(year int) worker.Hint {
		return worker.Option(properties.ReadCenturyStart.Declaration, strconv.Itoa(year))
	}
	past := time.Now().Year() - 99
	return column.Fault{
		Row: row, Column: col, Value: string(written),
		Reason: fmt.Sprintf("has a year of two digits, which may be 19%s or %s", date[2:4], date[:4]),
		Hint: worker.Hintf("give %s for the years %d to %d, or %s for %d to %d",
			from(past), past, past+99, from(usualCentury), usualCentury, usualCentury+99),
	}
}
