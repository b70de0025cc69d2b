package postgresql

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5/pgtype"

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
		test = both(t.parsedTest(), matching(`(?i)infinity|:[\d.]+ *([-+]\d|Z|UTC|GMT)`, "has no zone; add one, such as +00"))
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

// An array is JSON in a batch, as a Parquet list is. Numbers and booleans are
// JSON's own, and any other element is a string that holds its text.

// appendJSON formats an array's literal as JSON. One whose indexes do not start
// at 1, such as [0:1]={a,b}, stays a literal, since JSON has no place for them.
func (t *sqlType) appendJSON(to, text []byte) []byte {
	if !bytes.HasPrefix(text, []byte("{")) {
		return append(to, text...)
	}
	marks := "{}" + t.delimiter
	for len(text) > 0 {
		if at := strings.IndexByte(marks, text[0]); at >= 0 {
			to, text = append(to, "[],"[at]), text[1:]
			continue
		}
		item, _ := cutItem(text, marks)
		to, text = t.parts[0].appendElement(to, item), text[len(item):]
	}
	return to
}

func (t *sqlType) appendElement(to, item []byte) []byte {
	if string(item) == "NULL" {
		return append(to, "null"...)
	}
	item = unquote(item)
	switch t.oid {
	case pgtype.BoolOID:
		if string(item) == "t" || string(item) == "true" {
			return append(to, "true"...)
		}
		return append(to, "false"...)
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID:
		// JSON has no NaN and no Infinity.
		if !bytes.ContainsAny(item, "NI") {
			return append(to, item...)
		}
	}
	// Only text that is not UTF-8 fails, and a batch has none.
	to, _ = jsontext.AppendQuote(to, item)
	return to
}

const maxDimensions = 6

var (
	errNotArray = errors.New("is neither a JSON array nor a literal such as {a,b}")
	errRagged   = errors.New("is not a PostgreSQL array, whose inner lists are all of one length above 0, and at most 6 deep; " +
		"use a jsonb column")
)

// castToArray turns JSON arrays into literals, and leaves literals as they are.
func (t *sqlType) castToArray(from, to *column.Vector, reject column.Reject) {
	copy(to.Nulls, from.Nulls)
	to.NullCount = from.NullCount
	w := literalWriter{delimiter: t.delimiter}
	for row := range from.Present {
		text := from.Bytes(row)
		if !isJSONArray(text) {
			to.SetBytes(row, text)
			continue
		}
		if err := w.write(to.Data, text); err != nil {
			to.SetNull(row)
			reject(row, err.Error())
			continue
		}
		to.SetAppended(row, w.to)
	}
}

// isJSONArray tells it from a literal with bounds, which starts alike but ends in a brace.
func isJSONArray(text []byte) bool {
	text = bytes.Trim(text, spaces)
	return bytes.HasPrefix(text, []byte("[")) && !bytes.HasSuffix(text, []byte("}"))
}

// literalWriter formats one JSON array at a time.
type literalWriter struct {
	delimiter string
	in        bytes.Buffer
	decoder   jsontext.Decoder
	to, text  []byte
	// lengths has that of the first list at each depth. Dimensions is the depth
	// of the first element, or 0.
	lengths    [maxDimensions]int
	dimensions int
}

func (w *literalWriter) write(to, text []byte) error {
	w.in = *bytes.NewBuffer(text)
	w.decoder.Reset(&w.in, jsontext.AllowDuplicateNames(true))
	w.to, w.lengths, w.dimensions = to, [maxDimensions]int{}, 0
	if err := w.list(0); err != nil {
		return err
	}
	if len(bytes.Trim(text[w.decoder.InputOffset():], spaces)) > 0 {
		return errNotArray
	}
	return nil
}

func (w *literalWriter) list(depth int) error {
	if depth == maxDimensions {
		return errRagged
	}
	if _, err := w.decoder.ReadToken(); err != nil {
		return errNotArray
	}
	w.to = append(w.to, '{')
	length := 0
	for ; w.decoder.PeekKind() != ']'; length++ {
		if length > 0 {
			w.to = append(w.to, w.delimiter...)
		}
		if err := w.member(depth + 1); err != nil {
			return err
		}
	}
	if _, err := w.decoder.ReadToken(); err != nil {
		return errNotArray
	}
	if depth > 0 && (length == 0 || w.lengths[depth] != 0 && w.lengths[depth] != length) {
		return errRagged
	}
	w.to, w.lengths[depth] = append(w.to, '}'), length
	return nil
}

func (w *literalWriter) member(depth int) error {
	if w.decoder.PeekKind() == '[' {
		return w.list(depth)
	}
	value, err := w.decoder.ReadValue()
	if err != nil {
		return errNotArray
	}
	if w.dimensions != 0 && w.dimensions != depth {
		return errRagged
	}
	w.dimensions = depth
	switch value.Kind() {
	case 'n':
		w.to = append(w.to, "NULL"...)
	case '"':
		// The decoder has passed it.
		w.text, _ = jsontext.AppendUnquote(w.text[:0], value)
		w.quote(w.text)
	case '{':
		w.quote(value)
	default:
		w.to = append(w.to, value...)
	}
	return nil
}

func (w *literalWriter) quote(text []byte) {
	w.to = append(w.to, '"')
	for _, c := range text {
		if c == '"' || c == '\\' {
			w.to = append(w.to, '\\')
		}
		w.to = append(w.to, c)
	}
	w.to = append(w.to, '"')
}
