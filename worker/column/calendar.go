package column

// Lengths of time in the units of a Vector.
const (
	MicrosPerSecond = 1_000_000
	MicrosPerDay    = 86_400 * MicrosPerSecond
)

// The Gregorian calendar repeats after an era of 400 years. Years start in
// March here, which puts the leap day last.
const (
	daysPerEra       = 146_097
	eraStartToEpoch  = 719_468
	erasBeforeOrigin = 25_000 // keeps the arithmetic unsigned back to the year -10,000,000
)

// Days returns the day number of a valid date. The year 0 is 1 BC.
func Days(year, month, day int) int64 {
	early := int(oneIf(month < 3))
	year, month = year-early, month+12*early
	y := uint64(year + erasBeforeOrigin*400)
	days := 365*y + y/4 - y/100 + y/400 + (153*uint64(month-3)+2)/5 + uint64(day-1)
	return int64(days) - erasBeforeOrigin*daysPerEra - eraStartToEpoch
}

// Civil is the inverse of Days.
func Civil(days int64) (year, month, day int) {
	quarters := 4*uint64(days+erasBeforeOrigin*daysPerEra+eraStartToEpoch) + 3
	century, inCentury := quarters/daysPerEra, uint32(quarters%daysPerEra)|3
	inYear := inCentury % 1461 / 4
	months := (5*inYear + 2) / 153
	year, month, day = int(century*100)+int(inCentury/1461)-erasBeforeOrigin*400, int(months+3), int(inYear-(153*months+2)/5+1)
	late := int(oneIf(month > 12))
	return year + late, month - 12*late, day
}

// ValidDate reports whether the calendar has such a day.
func ValidDate(year, month, day int) bool {
	if month < 1 || month > 12 || day < 1 || day > 31 {
		return false
	}
	if month<<8|day == 2<<8|29 {
		return year%4 == 0 && (year%100 != 0 || year%400 == 0)
	}
	return day <= int("\x00\x1f\x1c\x1f\x1e\x1f\x1e\x1f\x1f\x1e\x1f\x1e\x1f"[month])
}

// SplitTimestamp returns a timestamp's date and its time of day.
func SplitTimestamp(micros int64) (days, timeOfDay int64) {
	days, timeOfDay = micros/MicrosPerDay, micros%MicrosPerDay
	if timeOfDay < 0 {
		return days - 1, timeOfDay + MicrosPerDay
	}
	return days, timeOfDay
}

// JoinTimestamp is the inverse of SplitTimestamp. It reports false for a day
// that is too far away.
func JoinTimestamp(days, timeOfDay int64) (int64, bool) {
	const mostDays = Infinity/MicrosPerDay - 2
	return days*MicrosPerDay + timeOfDay, -mostDays <= days && days <= mostDays
}

// IsInfinite reports whether a date or timestamp is one of the two infinities.
func IsInfinite(value int64) bool { return value == Infinity || value == NegativeInfinity }
