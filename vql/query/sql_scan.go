package query

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/worker/column"
)

// columnReader writes how a stored column, whose SQL is given, is read as one of the query's.
type columnReader func(sql string, stored column.Column, c *attribute) string

// rawColumn leaves a column in its stored type.
func rawColumn(sql string, _ column.Column, _ *attribute) string { return sql }

// typedColumn gives a column the type that the query computes with.
func (g *generator) typedColumn(sql string, stored column.Column, c *attribute) string {
	isNarrower := isNumber(c.Type) && stored.Type != c.Type && !c.Type.IsUnsized() || c.Type.Kind == column.Int && stored.Native != ""
	switch {
	case !behavesAs(stored, c.Type):
		return g.decline(fmt.Sprintf("column %s, which it does not hold as a plain %s", c.Name, c.Type))
	case isNarrower && !g.LacksStrictCast:
		return g.cast(sql, c.Type)
	}
	return sql
}

// scan reads some columns of a table, with those of an input's filters that the database can apply.
func (g *generator) scan(r *relation, t *table, columns []*attribute, name naming, read columnReader) string {
	filterable := map[*attribute]string{}
	list := selectList(columns, name, func(c *attribute) string {
		sql := "s." + g.Quote(t.columns[c].Name)
		if behavesAs(t.columns[c], c.Type) {
			filterable[c] = sql
		}
		return read(sql, t.columns[c], c)
	})
	sql := "SELECT " + list + " FROM " + t.from + " s"
	if r.input == nil {
		return sql
	}
	separator := " WHERE "
	for _, filter := range r.input.filters {
		// A filter is optional, so one that is declined does not stop the scan.
		trial := &generator{dialect: g.dialect, columnSQL: filterable}
		condition := exprGenerator{generator: trial}.expr(filter)
		if trial.unsupported == "" && (!g.isBasic() || len(filter.args) > 0) {
			sql += separator + condition
			separator = " AND "
		}
	}
	return sql
}

// behavesAs reports whether a stored column computes as a value of a type does.
// Padded text, UUIDs, unsigned numbers and the like do not.
func behavesAs(stored column.Column, t column.Type) bool {
	if !stored.Type.WidensTo(t) || t.Length > 0 && stored.Type.Length > t.Length {
		return false
	}
	_, native, _ := strings.Cut(strings.ToLower(stored.Native), ":")
	name, size, _ := strings.Cut(native, "(")
	size, suffix, _ := strings.Cut(size, ")")
	digits, _ := strconv.Atoi(size)
	isFinerThanMicroseconds := digits > 6 && (t.IsMoment() || t.Kind == column.Time)
	plain := strings.Fields("tinyint smallint mediumint int integer bigint int2 decimal numeric number real float double boolean " +
		"date datetime timestamp timestamp_ntz time varchar string text binary varbinary blob longblob")
	return native == "" || slices.Contains(plain, name) && suffix == "" && !isFinerThanMicroseconds
}
