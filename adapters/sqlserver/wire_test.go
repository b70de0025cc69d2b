package sqlserver

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding/charmap"

	"github.com/vqload/vqload/worker/workertest"
)

// The nullable types of MS-TDS.
const (
	guidType, intType, dateType, timeType, dateTime2Type, offsetType = 0x24, 0x26, 0x28, 0x29, 0x2A, 0x2B
	bitType, decimalType, floatType, moneyType, dateTimeType         = 0x68, 0x6A, 0x6D, 0x6E, 0x6F
	binaryType, varcharType, nvarcharType                            = 0xA5, 0xA7, 0xE7

	unlimited = 0xFFFF
)

// fixedTypes has the nullable type and the length that match each type of fixed length.
var fixedTypes = map[byte][]byte{
	0x30: {intType, 1}, 0x34: {intType, 2}, 0x38: {intType, 4}, 0x7F: {intType, 8}, 0x32: {bitType, 1},
	0x3B: {floatType, 4}, 0x3E: {floatType, 8}, 0x3C: {moneyType, 8}, 0x3A: {dateTimeType, 4}, 0x3D: {dateTimeType, 8},
}

func splitType(declared string) (base string, size, scale int) {
	parts := append(strings.FieldsFunc(declared, func(r rune) bool { return strings.ContainsRune("(,)", r) }), "", "")
	size, _ = strconv.Atoi(parts[1])
	scale, _ = strconv.Atoi(parts[2])
	return parts[0], size, scale
}

func metadata(columns []string) []byte {
	out := []byte{columnsToken, byte(len(columns)), 0}
	for _, column := range columns {
		words := strings.Fields(column)
		base, size, scale := splitType(words[1])
		length := func(n int) []byte { n = cmp.Or(n, unlimited); return []byte{byte(n), byte(n >> 8)} }
		latin1 := []byte{0x09, 0x04, 0xD0, 0x00, 0x34}
		info := map[string][]byte{
			"tinyint": {intType, 1}, "smallint": {intType, 2}, "int": {intType, 4}, "bigint": {intType, 8}, "bit": {bitType, 1},
			"real": {floatType, 4}, "float": {floatType, 8}, "money": {moneyType, 8}, "decimal": {decimalType, 17, byte(size), byte(scale)},
			"date": {dateType}, "time": {timeType, byte(size)}, "datetime2": {dateTime2Type, byte(size)}, "datetimeoffset": {offsetType, byte(size)},
			"datetime": {dateTimeType, 8}, "smalldatetime": {dateTimeType, 4}, "uniqueidentifier": {guidType, 16},
			"varbinary": slices.Concat([]byte{binaryType}, length(size)),
			"varchar":   slices.Concat([]byte{varcharType}, length(size), latin1),
			"nvarchar":  slices.Concat([]byte{nvarcharType}, length(2*size), latin1),
		}[base]
		// The server describes a NOT NULL column by a type of fixed length, where it has one.
		if slices.Contains(words, "required") {
			for fixed, nullable := range fixedTypes {
				if bytes.Equal(info, nullable) {
					info = []byte{fixed}
				}
			}
		}
		out = slices.Concat(out, []byte{0, 0, 0, 0, 1, 0}, info, []byte{byte(len(words[0]))}, toUTF16(words[0]))
	}
	return out
}

type wireColumn struct {
	kind        byte
	size, scale int
	fixed       int
}

// little reads a little-endian number.
func little(data []byte) (n uint64) {
	for _, b := range slices.Backward(data) {
		n = n<<8 | uint64(b)
	}
	return n
}

// decodeBulk returns the rows of a bulk message as text, and where they end.
func decodeBulk(message []byte) (rows [][]string, end int) {
	in := bytes.NewBuffer(message[1:])
	columns := make([]wireColumn, little(in.Next(2)))
	for i := range columns {
		c := &columns[i]
		c.kind = in.Next(7)[6]
		switch c.kind {
		case dateType:
		case timeType, dateTime2Type, offsetType:
			c.scale = int(in.Next(1)[0])
		case decimalType:
			c.scale = int(in.Next(3)[2])
		case binaryType:
			c.size = int(little(in.Next(2)))
		case varcharType, nvarcharType:
			c.size = int(little(in.Next(7)[:2]))
		default:
			if nullable, ok := fixedTypes[c.kind]; ok {
				c.kind, c.fixed = nullable[0], int(nullable[1])
			} else {
				in.Next(1)
			}
		}
		in.Next(2 * int(in.Next(1)[0]))
	}
	for in.Next(1)[0] == rowToken {
		row := make([]string, len(columns))
		for i, c := range columns {
			if value, present := c.read(in); present {
				row[i] = c.spell(value)
			} else {
				row[i] = workertest.Null
			}
		}
		rows = append(rows, row)
	}
	return rows, len(message) - in.Len() - 1
}

func (c wireColumn) read(in *bytes.Buffer) (value []byte, present bool) {
	if c.fixed > 0 {
		return in.Next(c.fixed), true
	}
	switch c.size {
	case 0:
		value = in.Next(int(in.Next(1)[0]))
		return value, len(value) > 0
	case unlimited:
		if little(in.Next(8)) == math.MaxUint64 {
			return nil, false
		}
		for n := little(in.Next(4)); n > 0; n = little(in.Next(4)) {
			value = append(value, in.Next(int(n))...)
		}
		return value, true
	}
	if n := little(in.Next(2)); n != unlimited {
		return in.Next(int(n)), true
	}
	return nil, false
}

func (c wireColumn) spell(v []byte) string {
	switch n := little(v); c.kind {
	case intType:
		if unused := 64 - 8*len(v); len(v) > 1 {
			return fmt.Sprint(int64(n) << unused >> unused)
		}
		return fmt.Sprint(n)
	case bitType:
		return fmt.Sprint(n == 1)
	case floatType:
		if len(v) == 4 {
			return fmt.Sprint(math.Float32frombits(uint32(n)))
		}
		return fmt.Sprint(math.Float64frombits(n))
	case moneyType:
		return big.NewRat(int64(n<<32|n>>32), 10_000).FloatString(4)
	case decimalType:
		digits := slices.Clone(v[1:])
		slices.Reverse(digits)
		unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(c.scale)), nil)
		return []string{"-", ""}[v[0]] + new(big.Rat).SetFrac(new(big.Int).SetBytes(digits), unit).FloatString(c.scale)
	case guidType:
		return fmt.Sprintf("%08x-%04x-%04x-%x-%x", little(v[:4]), little(v[4:6]), little(v[6:8]), v[8:10], v[10:])
	case binaryType:
		return fmt.Sprintf(`\x%x`, v)
	case varcharType:
		text, _ := charmap.Windows1252.NewDecoder().Bytes(v)
		return string(text)
	case nvarcharType:
		return fromUTF16(v)
	}
	return c.spellMoment(v)
}

func (c wireColumn) spellMoment(v []byte) string {
	const clock = "15:04:05.999999999"
	at := func(year int, days int64, since time.Duration) time.Time {
		return time.Date(year, 1, 1+int(days), 0, 0, 0, 0, time.UTC).Add(since)
	}
	ticks := func(data []byte) time.Duration {
		return time.Duration(little(data)) * time.Duration(math.Pow10(9-c.scale))
	}
	switch end := len(v); {
	case c.kind == dateType:
		return at(1, int64(little(v)), 0).Format(time.DateOnly)
	case c.kind == timeType:
		return at(1, 0, ticks(v)).Format(clock)
	case c.kind == dateTime2Type:
		return at(1, int64(little(v[end-3:])), ticks(v[:end-3])).Format("2006-01-02 " + clock)
	case c.kind == offsetType:
		return at(1, int64(little(v[end-5:end-2])), ticks(v[:end-5])).Format("2006-01-02 " + clock + "-07:00")
	case end == 4:
		return at(1900, int64(little(v[:2])), time.Duration(little(v[2:]))*time.Minute).Format(time.DateTime)
	}
	return at(1900, int64(int32(little(v[:4]))), time.Duration(little(v[4:]))*time.Second/300).Round(time.Millisecond).Format("2006-01-02 " + clock)
}
