package column

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/vqload/vqload/worker"
)

// Column is a named type.
type Column struct {
	Name    string `json:"name"`
	Type    Type   `json:"type"`
	NotNull bool   `json:"notNull,omitempty"`
	// Native is the source's own type, such as "postgresql:uuid", for a target
	// of the same family to recreate.
	Native string `json:"native,omitempty"`
}

// Schema is the columns of a source or a table, in order.
type Schema []Column

// Names returns the columns' names.
func (s Schema) Names() []string {
	names := make([]string, len(s))
	for i, column := range s {
		names[i] = column.Name
	}
	return names
}

// String returns the schema as ParseSchema reads it.
func (s Schema) String() string {
	parts := make([]string, len(s))
	for i, column := range s {
		name := column.Name
		if strings.ContainsAny(name, ` ,:"()`) {
			name = worker.Enclose(name, `"`)
		}
		parts[i] = name + " " + column.Type.String()
		if column.NotNull {
			parts[i] += " not null"
		}
	}
	return strings.Join(parts, ", ")
}

// Index finds a column by its exact name, else by the one name that differs
// only in letter case, else in spaces and underscores too. It returns -1 when
// there is none, or more than one.
func (s Schema) Index(name string) int {
	exact := func(name string) string { return name }
	for _, fold := range []func(string) string{exact, strings.ToLower, LooseName} {
		wanted := fold(name)
		matches := func(c Column) bool { return fold(c.Name) == wanted }
		if at := slices.IndexFunc(s, matches); at >= 0 {
			if slices.ContainsFunc(s[at+1:], matches) {
				return -1
			}
			return at
		}
	}
	return -1
}

// LooseName is a name without letter case, spaces, dashes and underscores.
func LooseName(name string) string {
	return strings.Map(func(r rune) rune {
		if r == '_' || r == '-' || unicode.IsSpace(r) {
			return -1
		}
		return unicode.ToLower(r)
	}, name)
}

// ParseSchema reads a list such as `id long not null, "Unit Price" decimal(9,2)`.
func ParseSchema(text string) (Schema, error) {
	var schema Schema
	for _, part := range SplitList(text) {
		name, rest := cutName(strings.TrimSpace(part))
		rest, notNull := strings.CutSuffix(strings.ToLower(strings.Join(strings.Fields(rest), " ")), " not null")
		if name == "" || rest == "" {
			return nil, fmt.Errorf("%q needs a name and a type, as in 'id long, fee decimal(9,2)'", strings.TrimSpace(part))
		}
		t, err := ParseType(rest)
		if err != nil {
			return nil, fmt.Errorf("column %s: %w", name, err)
		}
		if slices.ContainsFunc(schema, func(c Column) bool { return c.Name == name }) {
			return nil, fmt.Errorf("column %s is listed twice", name)
		}
		schema = append(schema, Column{Name: name, Type: t, NotNull: notNull})
	}
	return schema, nil
}

// SplitList cuts at the commas outside quotes and brackets.
func SplitList(text string) (parts []string) {
	start, quoted, nested := 0, false, false
	for i, c := range []byte(text) {
		switch {
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '(' || c == ')':
			nested = c == '('
		case c == ',' && !nested:
			parts, start = append(parts, text[start:i]), i+1
		}
	}
	return append(parts, text[start:])
}

func cutName(part string) (name, rest string) {
	end := strings.IndexFunc(part, func(r rune) bool { return r == ':' || unicode.IsSpace(r) })
	if closing := strings.LastIndexByte(part, '"'); closing > 0 && part[0] == '"' {
		name, end = Unquote(part[:closing+1]), closing+1
	} else if end > 0 {
		name = part[:end]
	}
	return name, strings.TrimLeft(part[max(end, 0):], ": ")
}

// Unquote takes the double quotes off a name, if it has them.
func Unquote(name string) string {
	if len(name) < 2 || name[0] != '"' || name[len(name)-1] != '"' {
		return name
	}
	return strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
}
