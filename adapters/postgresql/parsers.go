package postgresql

import (
	"bytes"
	"cmp"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters/sqlbase"

	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vqload/vqload/worker/column"
)

// parserTest rejects the texts of which one of the server's parsers would
// silently drop, wrap or round a part. Malformed texts are the server's to
// refuse. Comparing a text with what the server makes of it cannot stand in
// for this, since many types rewrite what they keep whole.
func parserTest(parser string) column.Test {
	const plain, number = `(0|[1-9]\d*)`, `[-+]?[\d.]+(?:[eE][-+]?\d+)?`
	switch parser {
	case "tsvectorin":
		return column.EachValue(keepsPositions,
			"is not a tsvector that the server keeps whole: a word has at most 256 positions, each up to 16383 and with one weight; "+
				"mend it, or use a text column")
	case "hstore_in":
		return column.EachValue(keepsPairs, "gives a key two values, of which hstore would keep one; mend it, or use a text column")
	case "cube_in":
		return numbersTest(pgtype.Float8OID)
	case "vector_in":
		return numbersTest(pgtype.Float4OID)
	case "halfvec_in":
		return sqlType{form: geometry, parts: []*sqlType{{oid: pgtype.Float4OID, modifier: -1, parser: halfParser}}}.partsTest()
	case halfParser:
		return sqlbase.RowTest(fitsHalf, "would be rounded to 16 bits; use a vector column")
	case "sparsevec_in":
		return foundNumbersTest(`:\s*(`+number+`)`, pgtype.Float4OID)
	case "geometry_in", "geography_in":
		// Hexadecimal WKB has no number after a space, a comma or a bracket.
		return foundNumbersTest(`[\s,(\[](`+number+`)`, pgtype.Float8OID)
	case "line_in":
		braced := matching(`^\s*\{`, "is not a line written {A,B,C}; the server keeps no points of one")
		return both(braced, numbersTest(pgtype.Float8OID))
	case "seg_in":
		return lacking(`[1-9](\.?\d){5}(\.?0)*\.?[1-9]|\+-`, "is not a seg with its ends written out in at most 6 digits each")
	case "oidin", "xidin", "xid8in", "cidin":
		return matching(`^`+plain+`$`, "is not a number in plain digits")
	case "oidvectorin":
		return matching(`^ *(`+plain+`( +|$))*$`, "is not a list of numbers in plain digits")
	case "tidin":
		return matching(`^\(\d+, *\d+\)$`, "is not a row's address such as (0,1)")
	case "lquery_in":
		return lacking(`[{,]0*[1-9]\d{5}`, "has a count that is too large for an lquery")
	case "macaddr_in":
		return column.EachValue(func(text []byte) bool {
			return len(bytes.TrimSpace(text)) <= len("08:00:2b:01:02:03")
		}, "is not a MAC address")
	case "inet_in", "cidr_in":
		return column.EachValue(func(text []byte) bool {
			_, bits, _ := bytes.Cut(text, []byte("/"))
			return len(bits) <= len("128")
		}, "has more bits in its mask than an address has")
	}
	return nil
}

func both(first, second column.Test) column.Test {
	return func(v *column.Vector, reject column.Reject) {
		first(v, reject)
		second(v, reject)
	}
}

func lacking(pattern, reason string) column.Test {
	has := regexp.MustCompile(pattern).Match
	return column.EachValue(func(text []byte) bool { return !has(text) }, reason)
}

// numbersTest is for a type that is numbers of another, between brackets and commas.
func numbersTest(oid uint32) column.Test {
	return sqlType{form: geometry, parts: []*sqlType{{oid: oid, modifier: -1}}}.partsTest()
}

// foundNumbersTest is for a type with numbers of another, which a pattern's group finds.
func foundNumbersTest(pattern string, oid uint32) column.Test {
	find, test := regexp.MustCompile(pattern).FindAllSubmatch, sqlType{oid: oid, modifier: -1}.textTest()
	return func(v *column.Vector, reject column.Reject) {
		var found items
		for row := range v.Present {
			for _, match := range find(v.Bytes(row), -1) {
				found.add(match[1], row)
			}
		}
		test(found.vector(), func(item int, reason string) { reject(found.rows[item], reason) })
	}
}

// halfParser marks the floats in a halfvec, which are no type of their own.
const halfParser = "half"

// fitsHalf is true of the floats that 16 bits hold.
func fitsHalf(v *column.Vector, row int) bool {
	const largest, digits, leastExponent = 65504, 11, -24
	f := v.Floats[row]
	_, exponent := math.Frexp(f)
	units := math.Ldexp(f, -max(exponent-digits, leastExponent))
	return math.Abs(f) <= largest && units == math.Trunc(units)
}

const spaces = " \t\n\v\f\r"

// cutWord takes the next word of a tsvector or an hstore, without its quotes and
// escapes. Unless it is quoted, it ends at a space, or at a stop after its first byte.
func cutWord(text []byte, quote, stop byte) (word, rest []byte) {
	text = bytes.TrimLeft(text, spaces)
	text, quoted := bytes.CutPrefix(text, []byte{quote})
	from := 0
	for at := 0; at < len(text); at++ {
		switch c, more := text[at], at+1 < len(text); {
		case more && (c == '\\' || quoted && c == quote && text[at+1] == quote):
			word, from = append(word, text[from:at]...), at+1
			at++
		case quoted && c == quote:
			return joined(word, text[from:at]), text[at+1:]
		case !quoted && (c == stop && at > 0 || c <= ' ' && strings.IndexByte(spaces, c) >= 0):
			return joined(word, text[from:at]), text[at:]
		}
	}
	return joined(word, text[from:]), nil
}

// joined copies nothing when there is no start.
func joined(start, end []byte) []byte {
	if len(start) == 0 {
		return end
	}
	return append(start, end...)
}

// keepsPairs reports whether no key of an hstore has two different values.
func keepsPairs(text []byte) bool {
	type pair struct{ key, value []byte }
	pairs := make([]pair, 0, 16)
	for {
		key, rest := cutWord(text, '"', '=')
		rest, found := bytes.CutPrefix(bytes.TrimLeft(rest, spaces), []byte("=>"))
		if !found {
			break
		}
		// The value stays as it is written, since quotes tell NULL from a text.
		_, after := cutWord(rest, '"', ',')
		pairs = append(pairs, pair{key, bytes.TrimLeft(rest[:len(rest)-len(after)], spaces)})
		text = bytes.TrimPrefix(bytes.TrimLeft(after, spaces), []byte(","))
	}
	slices.SortFunc(pairs, func(a, b pair) int { return bytes.Compare(a.key, b.key) })
	for at := 1; at < len(pairs); at++ {
		if bytes.Equal(pairs[at].key, pairs[at-1].key) && !bytes.Equal(pairs[at].value, pairs[at-1].value) {
			return false
		}
	}
	return true
}

// occurrence is a word of a tsvector at one of its positions.
type occurrence struct {
	word     []byte
	position int
	weight   byte
}

// keepsPositions reports whether a tsvector keeps every position, with its weight.
func keepsPositions(text []byte) bool {
	const maxPositions = 256
	all, ok := appendOccurrences(make([]occurrence, 0, 64), text)
	slices.SortFunc(all, func(a, b occurrence) int { return cmp.Or(bytes.Compare(a.word, b.word), a.position-b.position) })
	for at, positions := 1, 1; ok && at < len(all); at++ {
		switch this, before := all[at], all[at-1]; {
		case !bytes.Equal(this.word, before.word):
			positions = 1
		case this.position == before.position:
			ok = this.weight == before.weight
		default:
			positions++
			ok = positions <= maxPositions
		}
	}
	return ok
}

func appendOccurrences(all []occurrence, text []byte) (_ []occurrence, ok bool) {
	const lastPosition = 16383
	for len(text) > 0 {
		var word []byte
		word, text = cutWord(text, '\'', ':')
		for mark := byte(':'); len(text) > 0 && text[0] == mark; mark = ',' {
			o := occurrence{word: word, weight: 'd'}
			for text = text[1:]; len(text) > 0 && '0' <= text[0] && text[0] <= '9'; text = text[1:] {
				o.position = min(o.position*10+int(text[0]-'0'), lastPosition+1)
			}
			if len(text) > 0 && strings.IndexByte("ABCDabcd", text[0]) >= 0 {
				o.weight, text = text[0]|('a'-'A'), text[1:]
			}
			// The server would skip digits after a weight.
			if o.position > lastPosition || len(text) > 0 && strings.IndexByte(spaces+",", text[0]) < 0 {
				return nil, false
			}
			all = append(all, o)
		}
	}
	return all, true
}
