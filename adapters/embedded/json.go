package embedded

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// nestedColumn checks the JSON for a list, struct or map column, and gives it
// one spelling: every field in its place, and every leaf a string that DuckDB
// reads exactly. Many goroutines may use it.
type nestedColumn struct{ writers sync.Pool }

func newNestedColumn(t nestedType) *nestedColumn {
	return &nestedColumn{sync.Pool{New: func() any { return &jsonText{root: newJSONWriter(t)} }}}
}

func (c *nestedColumn) cast(from, to *column.Vector, reject column.Reject) {
	j := c.writers.Get().(*jsonText)
	defer c.writers.Put(j)
	copy(to.Nulls, from.Nulls)
	to.NullCount = from.NullCount
	for row := range from.Present {
		var text []byte
		if from.Type.Layout() == column.InSpans {
			text = from.Bytes(row)
		}
		switch data, err := j.rewrite(to.Data, text); {
		case err != nil:
			to.SetNull(row)
			reject(row, err.Error())
		case string(data[len(to.Data):]) == "null":
			to.SetNull(row)
		default:
			to.SetAppended(row, data)
		}
	}
}

func (c *nestedColumn) normalize(text []byte) []byte {
	j := c.writers.Get().(*jsonText)
	defer c.writers.Put(j)
	if data, err := j.rewrite(nil, text); err == nil {
		return data
	}
	return text
}

// jsonText rewrites one text at a time.
type jsonText struct {
	root    *jsonWriter
	in      bytes.Buffer
	decoder jsontext.Decoder
}

var errNotJSON = errors.New("is not JSON with distinct keys, which a list, struct or map column needs; " +
	`spell it as in ["a", null] or {"a": 1}`)

func (j *jsonText) rewrite(to, text []byte) ([]byte, error) {
	j.in = *bytes.NewBuffer(text)
	j.decoder.Reset(&j.in)
	to, err := j.root.append(to, &j.decoder)
	if err == nil && len(bytes.TrimSpace(text[j.decoder.InputOffset():])) > 0 {
		return nil, errNotJSON
	}
	return to, err
}

// jsonWriter rewrites the values at one place of a type.
type jsonWriter struct {
	nestedType
	members []*jsonWriter
	leaf    *leaf
	// field is the value that this field has in the current struct.
	field, text []byte
	keys        map[string]bool
}

func newJSONWriter(t nestedType) *jsonWriter {
	w := &jsonWriter{nestedType: t, keys: map[string]bool{}}
	for _, part := range t.parts {
		w.members = append(w.members, newJSONWriter(part))
	}
	if t.form == leafForm {
		w.leaf = newLeaf(t.native)
	}
	return w
}

func (w *jsonWriter) append(to []byte, in *jsontext.Decoder) ([]byte, error) {
	switch kind := in.PeekKind(); {
	case kind == '[' && w.form == listForm:
		return w.appendList(to, in)
	case kind == '{' && w.form == structForm:
		return w.appendStruct(to, in)
	case kind == '{' && w.form == mapForm:
		return w.appendMap(to, in)
	}
	value, err := in.ReadValue()
	switch {
	case err != nil:
		return nil, errNotJSON
	case value.Kind() == 'n':
		return append(to, "null"...), nil
	case w.form != leafForm:
		return nil, fmt.Errorf("has %s in the place of a %s; mend the value, or change the column's type", value, w.native)
	case value.Kind() == '"':
		// The decoder has passed it.
		w.text, _ = jsontext.AppendUnquote(w.text[:0], value)
		return w.leaf.append(to, w.text, true)
	}
	return w.leaf.append(to, value, false)
}

// eachMember visits what is between the next brackets.
func eachMember(in *jsontext.Decoder, visit func(at int) error) (count int, err error) {
	if _, err := in.ReadToken(); err != nil {
		return 0, errNotJSON
	}
	for ; in.PeekKind() != ']' && in.PeekKind() != '}'; count++ {
		if err := visit(count); err != nil {
			return 0, err
		}
	}
	if _, err := in.ReadToken(); err != nil {
		return 0, errNotJSON
	}
	return count, nil
}

func separated(to []byte, at int) []byte {
	if at == 0 {
		return to
	}
	return append(to, ',')
}

func (w *jsonWriter) appendList(to []byte, in *jsontext.Decoder) ([]byte, error) {
	to = append(to, '[')
	count, err := eachMember(in, func(at int) (err error) {
		to, err = w.members[0].append(separated(to, at), in)
		return err
	})
	if err == nil && w.length > 0 && count != w.length {
		return nil, fmt.Errorf("has %s in the place of a %s; give the column a list of any length",
			worker.Count(count, "element"), w.native)
	}
	return append(to, ']'), err
}

func (w *jsonWriter) appendMap(to []byte, in *jsontext.Decoder) ([]byte, error) {
	to = append(to, '{')
	clear(w.keys)
	_, err := eachMember(in, func(at int) (err error) {
		to = separated(to, at)
		start := len(to)
		to, err = w.members[0].append(to, in)
		if err != nil {
			return err
		}
		// Two spellings of a number or a date are one key.
		if w.members[0].native != "VARCHAR" {
			if w.keys[string(to[start:])] {
				return fmt.Errorf("has the key %s twice; give the map text keys", to[start:])
			}
			w.keys[string(to[start:])] = true
		}
		to, err = w.members[1].append(append(to, ':'), in)
		return err
	})
	return append(to, '}'), err
}

func (w *jsonWriter) appendStruct(to []byte, in *jsontext.Decoder) ([]byte, error) {
	for _, member := range w.members {
		member.field = member.field[:0]
	}
	if _, err := eachMember(in, func(int) error { return w.readField(in) }); err != nil {
		return nil, err
	}
	to = append(to, '{')
	for at, member := range w.members {
		if len(member.field) == 0 {
			member.field = append(member.field, "null"...)
		}
		to, _ = jsontext.AppendQuote(separated(to, at), member.name)
		to = append(append(to, ':'), member.field...)
	}
	return append(to, '}'), nil
}

// readField ignores the letter case of a name, as DuckDB does.
func (w *jsonWriter) readField(in *jsontext.Decoder) error {
	name, err := in.ReadValue()
	if err != nil {
		return errNotJSON
	}
	w.text, _ = jsontext.AppendUnquote(w.text[:0], name)
	at := slices.IndexFunc(w.members, func(m *jsonWriter) bool { return len(m.field) == 0 && strings.EqualFold(m.name, string(w.text)) })
	if at < 0 {
		return fmt.Errorf("has the field %s, for which %s has no place; add it to the column's type", name, w.native)
	}
	member := w.members[at]
	member.field, err = member.append(member.field, in)
	return err
}

// leaf puts a value inside a nested one through the rules of a column of its type.
type leaf struct {
	native string
	// fromString rejects codes such as "007" too.
	fromString, fromBare column.Cast
	test                 column.Test
	print                column.Printer
	reject               column.Reject

	in, out column.Vector
	printed []byte
	reason  string
}

func newLeaf(native string) *leaf {
	text, t := column.Type{Kind: column.Text}, typeOf(native)
	l := &leaf{native: native, test: narrowingTest(native), print: column.NewPrinter(t)}
	// Every type can be read from text.
	l.fromString, _ = column.Codes{}.NewCast(text, t)
	l.fromBare, _ = column.NewCast(text, t)
	l.out.Type, l.reject = t, func(_ int, reason string) { l.reason = reason }
	return l
}

func (l *leaf) append(to, text []byte, isString bool) ([]byte, error) {
	kind := l.out.Type.Kind
	if kind == column.Text {
		return jsontext.AppendQuote(to, text)
	}
	l.in.Reset(column.Type{Kind: column.Text}, 1)
	l.in.SetBytes(0, fromDuckDB(kind, text))
	l.out.Reset(l.out.Type, 1)
	l.reason = ""
	if isString {
		l.fromString(&l.in, &l.out, l.reject)
	} else {
		l.fromBare(&l.in, &l.out, l.reject)
	}
	if l.test != nil {
		l.test(&l.out, l.reject)
	}
	if l.reason != "" {
		return nil, fmt.Errorf("has a part that is no exact %s: %q %s", l.native, text, l.reason)
	}
	l.printed = l.print(l.printed[:0], &l.out, 0)
	return jsontext.AppendQuote(to, forDuckDB(kind, l.printed))
}

// forDuckDB rewrites blobs and years before the common era, and fromDuckDB undoes that.
func forDuckDB(kind column.Kind, text []byte) []byte {
	if kind == column.Blob {
		var escaped []byte
		for pair := range slices.Chunk(text[len(`\x`):], 2) {
			escaped = append(append(escaped, `\x`...), pair...)
		}
		return escaped
	}
	moment, isBC := bytes.CutSuffix(text, []byte(" BC"))
	if !isBC {
		return text
	}
	date, clock, _ := bytes.Cut(moment, []byte(" "))
	return bytes.TrimSpace(slices.Concat(date, []byte(" (BC) "), clock))
}

func fromDuckDB(kind column.Kind, text []byte) []byte {
	if digits, isHex := bytes.CutPrefix(text, []byte(`\x`)); isHex && kind == column.Blob {
		return append([]byte(`\x`), bytes.ReplaceAll(digits, []byte(`\x`), nil)...)
	}
	if date, clock, isBC := bytes.Cut(text, []byte(" (BC)")); isBC && kind != column.Blob {
		return slices.Concat(date, clock, []byte(" BC"))
	}
	return text
}

var integerRanges = map[string][2]int64{
	"TINYINT": {math.MinInt8, math.MaxInt8}, "SMALLINT": {math.MinInt16, math.MaxInt16},
	"UTINYINT": {0, math.MaxUint8}, "USMALLINT": {0, math.MaxUint16}, "UINTEGER": {0, math.MaxUint32},
}

// narrowingTest finds the values of our type that a DuckDB type cannot hold, or is nil.
func narrowingTest(native string) column.Test {
	if ends, found := integerRanges[native]; found {
		return column.Within(ends[0], ends[1], fmt.Sprintf("is outside the range %d to %d; widen the column", ends[0], ends[1]))
	}
	return roundingTest(native)
}

// roundingTest finds the values that DuckDB would round, or is nil.
func roundingTest(native string) column.Test {
	switch native {
	case "TIMESTAMP_S":
		return column.FractionDigits(0)
	case "TIMESTAMP_MS":
		return column.FractionDigits(3)
	}
	return nil
}
