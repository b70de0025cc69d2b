package parquet

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/vqload/vqload/worker/column"
)

const (
	reasonTooFine = "is finer than a microsecond, which is the finest that a load holds; round the column first"
	reasonTooFar  = "is outside the range of its type"
)

func convertDates(calendar calendar) conversion {
	return func(p *pageValues) {
		for i, days := range p.Ints {
			switch {
			case days == math.MaxInt32:
				p.Ints[i] = column.Infinity
			case days == -math.MaxInt32:
				p.Ints[i] = column.NegativeInfinity
			case calendar != proleptic && days < gregorianStart:
				var ok bool
				p.Ints[i], ok = calendar.date(days)
				if !ok {
					p.reject(i, string(column.AppendDate(nil, days)), reasonLegacy)
				}
			}
		}
	}
}

func convertClocks(kind column.Kind, unit time.Duration, calendar calendar) conversion {
	return func(p *pageValues) {
		for i, ticks := range p.Ints {
			micros, nanos, ok := microsOf(ticks, unit)
			switch {
			case kind == column.Time && (micros < 0 || micros > column.MicrosPerDay):
				p.reject(i, strconv.FormatInt(ticks, 10), reasonTooFar)
			case ticks == math.MaxInt64:
			case ticks <= -math.MaxInt64:
				p.Ints[i] = column.NegativeInfinity
			case !ok:
				p.reject(i, strconv.FormatInt(ticks, 10), reasonTooFar)
			case nanos == 0 && calendar == proleptic:
				p.Ints[i] = micros
			default:
				p.setClock(i, kind, micros, nanos, calendar)
			}
		}
	}
}

// microsOf also returns the nanoseconds that are left over.
func microsOf(ticks int64, unit time.Duration) (micros, nanos int64, fits bool) {
	switch unit {
	case time.Millisecond:
		return ticks * 1000, 0, ticks*1000/1000 == ticks
	case time.Nanosecond:
		if ticks%1000 < 0 {
			return ticks/1000 - 1, ticks%1000 + 1000, true
		}
		return ticks / 1000, ticks % 1000, true
	}
	return ticks, 0, true
}

// convertINT96s adds days and time as microseconds; nanoseconds would overflow.
func convertINT96s(calendar calendar) conversion {
	return func(p *pageValues) {
		p.Ints = resized(p.Ints, p.count)
		for i := range p.Ints {
			value := p.Bytes(i)
			timeOfDay, nanos, _ := microsOf(int64(binary.LittleEndian.Uint64(value)), time.Nanosecond)
			days := int64(int32(binary.LittleEndian.Uint32(value[8:]))) - julianEpoch
			if micros, ok := column.JoinTimestamp(days, timeOfDay); ok && max(timeOfDay, -timeOfDay) <= column.MicrosPerDay {
				p.setClock(i, column.Timestamp, micros, nanos, calendar)
			} else {
				p.reject(i, fmt.Sprintf(`\x%x`, value), reasonTooFar)
			}
		}
	}
}

func (p *pageValues) setClock(i int, kind column.Kind, micros, nanos int64, calendar calendar) {
	var ok bool
	p.Ints[i], ok = calendar.timestamp(micros)
	switch {
	case nanos != 0:
		p.reject(i, spellClock(kind, micros, nanos), reasonTooFine)
	case !ok:
		p.reject(i, spellClock(kind, micros, nanos), reasonLegacy)
	}
}

func spellClock(kind column.Kind, micros, nanos int64) string {
	layout := time.DateTime
	if kind == column.Time {
		layout = time.TimeOnly
	}
	return time.UnixMicro(micros).Add(time.Duration(nanos)).UTC().Format(layout + ".999999999")
}
