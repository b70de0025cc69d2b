package embedded

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// A list, struct or map is JSON in a batch. DuckDB's own casts between the two
// will not do: they drop backslashes, round numbers and widen floats.

type form uint8

const (
	leafForm form = iota
	listForm
	structForm
	mapForm
)

// nestedType is a DuckDB type, taken apart.
type nestedType struct {
	form form
	// native is the whole type in SQL, and name is that of a struct's field.
	native, name string
	// parts are a list's element, a struct's fields, or a map's key and value.
	parts []nestedType
	// length is that of a list of fixed size, or 0.
	length int
}

// parseType reads a type as DESCRIBE prints it.
func parseType(native string) nestedType {
	t := nestedType{native: native}
	body, isClosed := strings.CutSuffix(native, ")")
	keyword, body, _ := strings.Cut(body, "(")
	switch open := strings.LastIndexByte(native, '['); {
	case open > 0 && strings.HasSuffix(native, "]"):
		t.form, t.parts = listForm, []nestedType{parseType(native[:open])}
		t.length, _ = strconv.Atoi(native[open+1 : len(native)-1])
	case isClosed && keyword == "STRUCT":
		t.form = structForm
		for _, field := range splitOutside(body, ',') {
			t.parts = append(t.parts, parseField(field))
		}
	case isClosed && keyword == "MAP":
		if pair := splitOutside(body, ','); len(pair) == 2 {
			t.form, t.parts = mapForm, []nestedType{parseType(pair[0]), parseType(pair[1])}
		}
	}
	return t
}

// parseField reads a name and a type. The fields of a row(...) have no name.
func parseField(field string) nestedType {
	words := splitOutside(field, ' ')
	if len(words) == 1 || words[1] == "WITH" {
		return parseType(field)
	}
	t := parseType(strings.Join(words[1:], " "))
	t.name = words[0]
	if quoted, isQuoted := strings.CutPrefix(t.name, `"`); isQuoted {
		t.name = strings.ReplaceAll(strings.TrimSuffix(quoted, `"`), `""`, `"`)
	}
	return t
}

// splitOutside cuts at the separators that are outside quotes and brackets.
func splitOutside(text string, separator byte) (parts []string) {
	var quote byte
	start, depth := 0, 0
	for at, c := range []byte(text) {
		switch {
		case c == quote:
			quote = 0
		case quote != 0:
		case c == '"' || c == '\'':
			quote = c
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == separator && depth == 0:
			parts, start = append(parts, strings.TrimSpace(text[start:at])), at+1
		}
	}
	return append(parts, strings.TrimSpace(text[start:]))
}

// toJSON returns SQL for the JSON text of a value, or NULL. Depth keeps the names of lambdas apart.
func (t nestedType) toJSON(value string, depth int) string {
	item := fmt.Sprint("vqload_item", depth)
	member := func(part nestedType, value string) string {
		return "coalesce(" + part.toJSON(value, depth+1) + ", 'null')"
	}
	const each = "('%c' || array_to_string(list_transform(%s, lambda %s: %s), ',') || '%c')"
	switch t.form {
	case listForm:
		return fmt.Sprintf(each, '[', value, item, member(t.parts[0], item), ']')
	case mapForm:
		key := t.parts[0].toText("struct_extract("+item+", 'key')", depth+1)
		entry := quoteJSON(key) + " || ':' || " + member(t.parts[1], "struct_extract("+item+", 'value')")
		return fmt.Sprintf(each, '{', "map_entries("+value+")", item, entry, '}')
	case structForm:
		opening, closing := '[', ']'
		fields := make([]string, len(t.parts))
		for at, part := range t.parts {
			fields[at] = member(part, fmt.Sprintf("struct_extract_at(%s, %d)", value, at+1))
			if part.name != "" {
				opening, closing = '{', '}'
				fields[at] = quoteJSON(worker.Enclose(part.name, "'")) + " || ':' || " + fields[at]
			}
		}
		joined := strings.Join(fields, " || ',' || ")
		return fmt.Sprintf("(CASE WHEN %s IS NOT NULL THEN '%c' || %s || '%c' END)", value, opening, joined, closing)
	}
	text := t.toText(value, depth)
	switch typeOf(t.native).Kind {
	case column.Int, column.Long, column.Decimal, column.Boolean:
		return text
	case column.Float, column.Double:
		return fmt.Sprintf(`(CASE WHEN isfinite(%s) THEN %s WHEN isnan(%[1]s) THEN '"NaN"' WHEN %[1]s > 0 THEN '"Infinity"' `+
			`WHEN %[1]s < 0 THEN '"-Infinity"' END)`, value, text)
	}
	return quoteJSON(text)
}

func quoteJSON(text string) string { return "CAST(to_json(" + text + ") AS VARCHAR)" }

// toText returns SQL for a value's text, as the pipeline reads it.
func (t nestedType) toText(value string, depth int) string {
	if t.form != leafForm {
		return t.toJSON(value, depth)
	}
	text := "CAST(" + value + " AS VARCHAR)"
	switch typeOf(t.native).Kind {
	case column.Decimal:
		return `regexp_replace(` + text + `, '^(-?)\.', '\10.')`
	case column.Blob:
		return `('\x' || lower(hex(` + value + `)))`
	case column.Date, column.Timestamp:
		return `regexp_replace(` + text + `, ' \(BC\)(.*)', '\1 BC')`
	case column.TimestampTZ:
		return `regexp_replace(replace(` + text + `, '+00', '+00:00'), ' \(BC\)(.*)', '\1 BC')`
	}
	return text
}

// fromJSON returns SQL for the value of a text that a jsonWriter made. Each leaf passes
// through text, since DuckDB would read a JSON number as a double.
func (t nestedType) fromJSON(text string) string {
	return fmt.Sprintf("CAST(CAST(CAST(%s AS JSON) AS %s) AS %s)", text, t.withTextLeaves(), t.native)
}

func (t nestedType) withTextLeaves() string {
	switch t.form {
	case listForm:
		return t.parts[0].withTextLeaves() + "[]"
	case mapForm:
		return "MAP(VARCHAR, " + t.parts[1].withTextLeaves() + ")"
	case structForm:
		fields := make([]string, len(t.parts))
		for at, part := range t.parts {
			fields[at] = worker.Enclose(part.name, `"`) + " " + part.withTextLeaves()
		}
		return "STRUCT(" + strings.Join(fields, ", ") + ")"
	}
	return "VARCHAR"
}

// mayBeRewritten reports whether DuckDB may give a leaf back in a spelling that only it knows, as it does an interval.
func (t nestedType) mayBeRewritten() bool {
	if t.form != leafForm {
		return slices.ContainsFunc(t.parts, nestedType.mayBeRewritten)
	}
	keepsText := slices.Contains([]string{"VARCHAR", "JSON", "BIT"}, t.native) || strings.HasPrefix(t.native, "ENUM(")
	return typeOf(t.native).Kind == column.Text && !keepsText
}
