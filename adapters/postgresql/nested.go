package postgresql

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/vqload/vqload/worker/column"
)

// partsTest holds each value inside an array, a range or a row to the rules of
// a column of its type, since the server would round it without a word. It is
// nil when no part could change.
func (t sqlType) partsTest() column.Test {
	tests := make([]column.Test, len(t.parts))
	for at, part := range t.parts {
		tests[at] = part.textTest()
	}
	if !slices.ContainsFunc(tests, func(test column.Test) bool { return test != nil }) {
		return nil
	}
	scratch := sync.Pool{New: func() any { return new(make([]items, len(tests))) }}
	return func(v *column.Vector, reject column.Reject) {
		borrowed := scratch.Get().(*[]items)
		defer scratch.Put(borrowed)
		found := *borrowed
		for row := range v.Present {
			t.form.split(v.Bytes(row), func(at int, item []byte) {
				if at < len(tests) && tests[at] != nil {
					found[at].add(item, row)
				}
			})
		}
		for at, f := range found {
			if len(f.rows) > 0 {
				tests[at](f.vector(), func(item int, reason string) { reject(f.rows[item], reason) })
			}
			found[at] = items{f.data[:0], f.spans[:0], f.rows[:0]}
		}
	}
}

// items are values that were found inside others, each with the row that it came from.
type items struct {
	data  []byte
	spans []column.Span
	rows  []int
}

func (f *items) add(item []byte, row int) {
	f.spans = append(f.spans, column.Span{Start: uint32(len(f.data)), End: uint32(len(f.data) + len(item))})
	f.data, f.rows = append(f.data, item...), append(f.rows, row)
}

func (f *items) vector() *column.Vector {
	v := &column.Vector{Spans: f.spans}
	v.Reset(column.Type{Kind: column.Text}, len(f.rows))
	v.Spans, v.Data = f.spans, f.data
	return v
}

// textTest rejects the texts that the server would not read exactly as this
// type. It is nil where the server itself refuses them.
func (t sqlType) textTest() column.Test {
	inBatch, test := t.batchType(), t.ownTest()
	switch {
	case t.parts != nil:
		return test
	case inBatch.Length > 0:
		test = column.EachValue(func(text []byte) bool { return utf8.RuneCount(text) <= inBatch.Length },
			fmt.Sprintf("is longer than %d characters; widen the type", inBatch.Length))
	case inBatch.Precision > 0:
		// Its reason names the value already.
		return t.parsedTest()
	case inBatch.Kind == column.TimestampTZ:
		// The server would supply its own zone.
		parsed, zoned := t.parsedTest(), matching(`(?i)infinity|:[\d.]+ *([-+]\d|Z|UTC|GMT)`, "has no zone; add one, such as +00")
		test = func(v *column.Vector, reject column.Reject) {
			parsed(v, reject)
			zoned(v, reject)
		}
	case slices.Contains([]column.Kind{column.Float, column.Double, column.Date, column.Time, column.Timestamp}, inBatch.Kind):
		test = t.parsedTest()
	case inBatch.Kind != column.Text || test == nil:
		return nil
	}
	return func(v *column.Vector, reject column.Reject) {
		test(v, func(row int, reason string) { reject(row, fmt.Sprintf("holds %.80q, which %s", v.Bytes(row), reason)) })
	}
}

// parsedTest reads texts as the pipeline would for a column of this type.
func (t sqlType) parsedTest() column.Test {
	inBatch, tests := t.batchType(), t.tests()
	return func(v *column.Vector, reject column.Reject) {
		var parsed column.Vector
		parsed.Reset(inBatch, v.Len())
		// Every type can be read from text.
		parse, _ := column.NewCast(v.Type, inBatch)
		parse(v, &parsed, func(row int, reason string) {
			// The server's numeric(p,s) holds a NaN, which a batch's does not.
			if inBatch.Kind != column.Decimal || string(v.Bytes(row)) != "NaN" {
				reject(row, reason)
			}
		})
		for _, test := range tests {
			test(&parsed, reject)
		}
	}
}

// split passes on the values in a text without their quotes, each with the index
// of its part, and leaves out NULLs. A malformed text is the server's to refuse.
func (f form) split(text []byte, take func(at int, item []byte)) {
	text = bytes.TrimSpace(text)
	marks, nothing := "{}[]()<>,;", "empty"
	switch f {
	case composite:
		marks, nothing, text = ",)", "", bytes.TrimPrefix(text, []byte("("))
	case array:
		marks, nothing = "{},", "NULL"
		if bytes.HasPrefix(text, []byte("[")) {
			// These are its bounds.
			_, text, _ = bytes.Cut(text, []byte("="))
		}
	}
	for at := 0; len(text) > 0; {
		var item []byte
		item, text = cutItem(text, marks)
		if f != composite {
			item = bytes.TrimSpace(item)
		}
		if len(item) > 0 && !bytes.EqualFold(item, []byte(nothing)) {
			take(at, unquote(item))
		}
		if f == composite {
			at++
		}
	}
}

// cutItem cuts at the first mark that is neither quoted nor escaped.
func cutItem(text []byte, marks string) (item, rest []byte) {
	quoted := false
	for at := 0; at < len(text); at++ {
		switch c := text[at]; {
		case c == '\\':
			at++
		case c == '"':
			quoted = !quoted
		case !quoted && (c < '0' || c > '9') && strings.IndexByte(marks, c) >= 0:
			return text[:at], text[at+1:]
		}
	}
	return text, nil
}

func unquote(item []byte) []byte {
	if !bytes.ContainsAny(item, `"\`) {
		return item
	}
	plain, quoted := make([]byte, 0, len(item)), false
	for at := 0; at < len(item); at++ {
		switch c, more := item[at], at+1 < len(item); {
		case more && (c == '\\' || c == '"' && quoted && item[at+1] == '"'):
			at++
			plain = append(plain, item[at])
		case c == '"':
			quoted = !quoted
		default:
			plain = append(plain, c)
		}
	}
	return plain
}
