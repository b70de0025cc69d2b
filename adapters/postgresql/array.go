package postgresql

import (
	"bytes"
	"errors"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vqload/vqload/worker/column"
)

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
