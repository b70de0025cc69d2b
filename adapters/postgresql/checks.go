package postgresql

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5/pgtype"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/ianaindex"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/pgbinary"
	"github.com/vqload/vqload/worker/pipeline"
)

// checks lists what the columns and this server ask of the values.
func (p *plan) checks(serverEncoding string) (checks []pipeline.Check) {
	encodable := inEncoding(serverEncoding)
	for at, col := range p.columns {
		tests := col.tests()
		switch inBatch := col.batchType(); {
		case inBatch.Kind == column.Text && encodable != nil:
			tests = append(tests, encodable)
		case inBatch == column.Type{Kind: column.Decimal} && p.version < 14:
			tests = append(tests, column.EachValue(func(text []byte) bool { return !bytes.HasSuffix(text, []byte("Infinity")) },
				"is infinite, which a numeric holds only from PostgreSQL 14 on"))
		}
		checks = append(checks, adapters.Checks(at, tests...)...)
	}
	return checks
}

// tests reject what a column of this type would round, cut or refuse, beyond
// what its column.Type says.
func (t sqlType) tests() []column.Test {
	var tests []column.Test
	switch inBatch := t.batchType(); inBatch.Kind {
	case column.Text:
		tests = append(tests, withoutNUL)
	case column.Decimal:
		if inBatch.Precision == 0 {
			tests = append(tests, column.EachValue(fitsNumeric, "has more digits than PostgreSQL's numeric holds"))
		}
		if _, scale := t.digits(); scale < 0 {
			tests = append(tests, endsInZeros(-scale))
		}
	case column.Date:
		tests = append(tests, withinCalendar(column.Days(-4713, 11, 24), column.Days(5_874_897, 12, 31)))
	case column.Timestamp, column.TimestampTZ:
		tests = append(tests, withinCalendar(column.Days(-4713, 11, 24)*column.MicrosPerDay, math.MaxInt64))
	}
	if test := t.ownTest(); test != nil {
		tests = append(tests, test)
	}
	return tests
}

const moneyOID = 790

func (t sqlType) ownTest() column.Test {
	switch t.oid {
	case pgtype.Int2OID:
		return column.Within(math.MinInt16, math.MaxInt16, "does not fit a smallint; widen the column")
	case pgtype.TimeOID, pgtype.TimestampOID, pgtype.TimestamptzOID:
		if 0 <= t.modifier && t.modifier < 6 {
			return column.FractionDigits(int(t.modifier))
		}
	case pgtype.TimetzOID:
		digits := min(int(uint16(t.modifier)), 6)
		return matching(fmt.Sprintf(`^ *\d\d?:\d\d(:[0-5]\d(\.\d{0,%d}0*)?)? *([-+][\d:]+|Z|UTC|GMT) *$`, digits),
			fmt.Sprintf("is not a time such as 14:25:30+02 with at most %d digits after the second", digits))
	case pgtype.IntervalOID:
		return column.EachValue(intervalOf(t.modifier).keeps,
			"is not an interval that the column holds exactly; "+
				"write it like '1 year 2 mons 3 days 04:05:06', or give the column more fields or digits")
	case moneyOID:
		return moneyTest(t.sample)
	case pgtype.NameOID:
		return column.MostBytes(maxNameBytes)
	case pgtype.QCharOID:
		return column.MostBytes(1)
	case pgtype.UUIDOID:
		return column.EachValue(func(text []byte) bool { _, ok := pgbinary.ParseUUID(text); return ok }, "is not a UUID")
	case pgtype.JSONOID:
		return column.EachValue(json.Valid, "is not JSON")
	case pgtype.JSONBOID:
		return column.EachValue(func(text []byte) bool { return jsontext.Value(text).IsValid() },
			"is not JSON, or repeats a key, of which jsonb would keep one value; mend it, or use a json column")
	}
	if test := parserTest(t.parser); test != nil {
		return test
	}
	if t.labels == nil {
		return t.partsTest()
	}
	labels := map[string]bool{}
	for _, label := range t.labels {
		labels[label] = true
	}
	return column.EachValue(func(text []byte) bool { return labels[string(text)] }, "is not a value of the enum; add it with ALTER TYPE")
}

func matching(pattern, reason string) column.Test {
	return column.EachValue(regexp.MustCompile(pattern).Match, reason)
}

// moneyTest takes amounts as the server's locale formats them. The server rounds
// to the locale's digits, and skips its group separator wherever it stands.
func moneyTest(sample string) column.Test {
	found := regexp.MustCompile(`^(\D*).*?(\D*)(1+)(?:(\D+)(0+))?(\D*)$`).FindStringSubmatch(sample)
	symbol, separator, group, point, digits := strings.TrimSpace(found[1]+found[6]), found[2], len(found[3]), found[4], len(found[5])
	if point == "" && separator != "." {
		point = "."
	}
	around := `(?:[-+() ]|` + regexp.QuoteMeta(symbol) + `)*`
	amount := regexp.MustCompile(fmt.Sprintf(`^%s(?:\d+|\d{1,%d}(?:%s\d{%[2]d})+)(?:%[4]s\d{0,%d}0*)?%[1]s$`,
		around, group, regexp.QuoteMeta(separator), regexp.QuoteMeta(point), digits))
	// Where a full stop sets off thousands, a plain 1.250 or 1.0 would grow.
	isPlain := regexp.MustCompile(`^[-+ \d]*\.[ \d]*$`).Match
	return column.EachValue(func(text []byte) bool { return amount.Match(text) && (separator != "." || !isPlain(text)) },
		"is not an amount that the server's money holds exactly, written like "+sample+"; mend it, or use a numeric column")
}

func withoutNUL(v *column.Vector, reject column.Reject) {
	// One search of values that lie close together is quicker than one of each.
	const closeBytes = 256
	start, end := uint32(len(v.Data)), uint32(0)
	for row := range v.Present {
		start, end = min(start, v.Spans[row].Start), max(end, v.Spans[row].End)
	}
	if start >= end || int(end-start) <= closeBytes*(v.Len()-v.NullCount) && bytes.IndexByte(v.Data[start:end], 0) < 0 {
		return
	}
	for row := range v.Present {
		if bytes.IndexByte(v.Bytes(row), 0) >= 0 {
			reject(row, "has a NUL character, which PostgreSQL's text cannot hold; remove it, or use a bytea column")
		}
	}
}

// inEncoding covers the usual encodings of one byte. With the others, the
// server's own refusal fails the load.
func inEncoding(serverEncoding string) column.Test {
	name := strings.NewReplacer("WIN", "windows-", "LATIN9", "ISO-8859-15", "_", "-").Replace(serverEncoding)
	encoding, _ := ianaindex.IANA.Encoding(name)
	table, ok := encoding.(*charmap.Charmap)
	if !ok {
		return nil
	}
	lacks := func(r rune) bool { _, ok := table.EncodeRune(r); return !ok }
	return column.EachValue(func(text []byte) bool { return !bytes.ContainsFunc(text, lacks) },
		"has a character that the database's encoding "+serverEncoding+" lacks; use a database in UTF8")
}

func fitsNumeric(text []byte) bool {
	const maxWhole, maxFraction = 131_072, 16_383
	whole, fraction, _ := bytes.Cut(bytes.TrimPrefix(text, []byte("-")), []byte("."))
	return len(whole) <= maxWhole && len(fraction) <= maxFraction
}

// endsInZeros is for a numeric with a negative scale.
func endsInZeros(zeros int) column.Test {
	suffix := strings.Repeat("0", zeros)
	return sqlbase.RowTest(func(v *column.Vector, row int) bool {
		whole, _, _ := strings.Cut(v.Text(row), ".")
		return whole == "0" || strings.HasSuffix(whole, suffix)
	}, "would be rounded to a multiple of 1"+suffix+"; raise the column's scale")
}

func withinCalendar(least, most int64) column.Test {
	return func(v *column.Vector, reject column.Reject) {
		for row := range v.Present {
			if value := v.Ints[row]; (value < least || value > most) && !column.IsInfinite(value) {
				reject(row, "is outside the years that PostgreSQL holds")
			}
		}
	}
}

// normalizer lets a verification compare what a source's column gave with what a
// column of this type gives back. It is nil when only the server could tell.
func (t *sqlType) normalizer(from column.Column) pipeline.Normalizer {
	switch {
	case t.form == array && t.keepsElementsOf(from):
		return func(text []byte) []byte { return t.appendJSON(nil, text) }
	case t.oid == pgtype.UUIDOID:
		return func(text []byte) []byte {
			id, _ := pgbinary.ParseUUID(text)
			return id[:]
		}
	case t.oid == pgtype.JSONBOID:
		return func(text []byte) []byte {
			// The checks have passed it. Numbers are compared as doubles.
			value := jsontext.Value(bytes.Clone(text))
			_ = value.Canonicalize()
			return value
		}
	case t.oid == pgtype.BitOID, t.oid == pgtype.VarbitOID:
		return bitsOf
	case t.labels != nil, slices.Contains([]uint32{pgtype.JSONOID, pgtype.NameOID, pgtype.TextOID, pgtype.VarcharOID}, t.oid):
		return func(text []byte) []byte { return text }
	}
	return nil
}

// keepsElementsOf reports whether an array gives its elements back as a source wrote them.
func (t *sqlType) keepsElementsOf(from column.Column) bool {
	isList := from.Native == "parquet:list" || strings.HasSuffix(from.Native, "[]")
	oneSpelling := []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.TextOID, pgtype.VarcharOID}
	return from.Native == nativePrefix+t.name || isList && slices.Contains(oneSpelling, t.parts[0].oid)
}

// bitsOf undoes the server's other spellings of a bit string, such as b101 and x1F.
func bitsOf(text []byte) []byte {
	text = bytes.ToLower(text)
	digits, isHex := bytes.CutPrefix(text, []byte("x"))
	if !isHex {
		return bytes.TrimPrefix(text, []byte("b"))
	}
	var bits []byte
	for _, digit := range digits {
		n := byte(strings.IndexByte("0123456789abcdef", digit))
		bits = append(bits, '0'+n>>3&1, '0'+n>>2&1, '0'+n>>1&1, '0'+n&1)
	}
	return bits
}
