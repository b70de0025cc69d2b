package adapters

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/worker"
)

// TableName is a table's name in parts, unquoted. Empty parts take the
// connection's defaults.
type TableName struct {
	Catalog string `json:"catalog,omitempty"`
	Schema  string `json:"schema,omitempty"`
	Name    string `json:"name"`
}

// ParseTableName reads [[catalog.]schema.]table. Double quotes keep dots in a part.
func ParseTableName(text string) (TableName, error) {
	parts, quoted := []string{""}, false
	for i := 0; i < len(text); i++ {
		switch {
		case quoted && strings.HasPrefix(text[i:], `""`):
			parts[len(parts)-1] += `"`
			i++
		case text[i] == '"':
			quoted = !quoted
		case text[i] == '.' && !quoted:
			parts = append(parts, "")
		default:
			parts[len(parts)-1] += text[i : i+1]
		}
	}
	if quoted || len(parts) > 3 || slices.Contains(parts, "") {
		return TableName{}, fmt.Errorf("%q is not a table name; write table, schema.table or catalog.schema.table", text)
	}
	parts = append(make([]string, 3-len(parts)), parts...)
	return TableName{Catalog: parts[0], Schema: parts[1], Name: parts[2]}, nil
}

// String formats the name as ParseTableName reads it.
func (n TableName) String() string {
	return n.join(func(part string) string {
		if strings.ContainsAny(part, `."`) {
			return worker.Enclose(part, `"`)
		}
		return part
	})
}

// SQL formats the name in a dialect.
func (n TableName) SQL(d Dialect) string { return n.join(d.Quote) }

// Sibling returns another table in the same schema.
func (n TableName) Sibling(name string) TableName {
	n.Name = name
	return n
}

// Lower returns the name in lower case, as a database keeps it that ignores case.
func (n TableName) Lower() TableName {
	return TableName{Catalog: strings.ToLower(n.Catalog), Schema: strings.ToLower(n.Schema), Name: strings.ToLower(n.Name)}
}

func (n TableName) join(quote func(string) string) string {
	var parts []string
	for _, part := range []string{n.Catalog, n.Schema, n.Name} {
		if part != "" {
			parts = append(parts, quote(part))
		}
	}
	return strings.Join(parts, ".")
}

// QuoteAll formats a list of names, separated by commas.
func QuoteAll(d Dialect, names []string) string { return EachName(d, names, "%s", ", ") }
