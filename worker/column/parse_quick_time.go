package column

import (
	"encoding/binary"
	"math/bits"
)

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
