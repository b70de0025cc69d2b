package adapters

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/worker"
)

// bindRefresh replaces the rows of an equipped table, and fits its columns to the source's.
func bindRefresh(name TableName, table *Table, source worker.Schema, adapt func(worker.Column) (worker.Column, error)) (Binding, error) {
	b := Binding{Mode: worker.Replace, Existing: true}
	hint := worker.Hintf("alter the table to match the query, or drop it so that it is made anew")
	const equipped = "a new table would lack its keys, indexes or grants"
	for _, from := range source {
		column, err := adapt(from)
		if err != nil {
			return b, err
		}
		at := slices.Index(table.Columns.Names(), column.Name)
		switch {
		case at < 0:
			column.NotNull = false
			b.Added = append(b.Added, column)
		case table.Alters && isRetyped(table.Columns[at], column):
			column.NotNull = table.Columns[at].NotNull
			b.Retyped = append(b.Retyped, column.Name)
		case isAlike(table.Columns[at].Type, column.Type):
			column = table.Columns[at]
		default:
			return b, Refuse(hint, "table %s has the column %s as %s, but the source now has it as %s, and %s",
				name, column.Name, table.Columns[at].Type, column.Type, equipped)
		}
		b.Schema = append(b.Schema, column)
	}
	for _, column := range table.Columns.Names() {
		switch {
		case slices.Contains(b.Schema.Names(), column), table.computes(column):
		case table.Alters:
			b.Dropped = append(b.Dropped, column)
		default:
			return b, Refuse(hint, "table %s has the column %s, which the source no longer has, and %s", name, column, equipped)
		}
	}
	if err := b.checkDistinct(source); err != nil {
		return b, fmt.Errorf("table %s: %w", name, err)
	}
	return b, nil
}

// computes is true of a generated column and of a key that fills itself, which
// are the user's own. A mere default may be on a column that the query once had,
// and would then pass for its values.
func (t *Table) computes(column string) bool {
	isOwnKey := slices.Equal(t.PrimaryKey, []string{column}) && slices.Contains(t.Filled, column)
	return isOwnKey || slices.Contains(t.Computed, column)
}

// describeChanges names each column that a refresh adds, retypes or drops.
func (b *Binding) describeChanges(name TableName, table *Table) (changes []string) {
	for _, column := range b.Schema {
		at := slices.Index(table.Columns.Names(), column.Name)
		switch {
		case at < 0:
			changes = append(changes, fmt.Sprintf("table %s gets the query's new column %s", name, column.Name))
		case table.Columns[at].Type != column.Type:
			changes = append(changes, fmt.Sprintf("the column %s of table %s changes from %s to %s",
				column.Name, name, table.Columns[at].Type, column.Type))
		case slices.Contains(b.Retyped, column.Name):
			changes = append(changes, fmt.Sprintf("the column %s of table %s changes from %s to %s",
				column.Name, name, nativeName(table.Columns[at]), nativeName(column)))
		}
	}
	for _, column := range table.Columns.Names() {
		if slices.Contains(b.Dropped, column) || !b.Existing && !slices.Contains(b.Schema.Names(), column) {
			changes = append(changes, fmt.Sprintf("table %s loses the column %s, which the query does not have", name, column))
		}
	}
	return changes
}

// nativeName is a column's type as its database calls it.
func nativeName(column worker.Column) string {
	_, name, _ := strings.Cut(column.Native, ":")
	return name
}

func isRetyped(old, fresh worker.Column) bool {
	return old.Type != fresh.Type || old.Native != "" && fresh.Native != "" && old.Native != fresh.Native
}

// isAlike is true of types that differ at most in size, so that a value either stays the same or is a bad row.
func isAlike(a, b worker.Type) bool {
	isWhole := func(t worker.Type) bool { return t.Kind == worker.Int || t.Kind == worker.Long }
	return a.Kind == b.Kind || isWhole(a) && isWhole(b)
}
