package adapters

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// bindRefresh replaces the rows of a table with keys, indexes or grants, and fits its columns to the source's.
func bindRefresh(name TableName, table *Table, source column.Schema, adapt func(column.Column) (column.Column, error)) (Binding, error) {
	b := Binding{Mode: pipeline.Replace, Existing: true}
	hint := worker.Hintf("alter the table to match the query, or drop it so that it is made anew")
	const reason = "a new table would lack its keys, indexes or grants"
	for _, from := range source {
		col, err := adapt(from)
		if err != nil {
			return b, err
		}
		at := slices.Index(table.Columns.Names(), col.Name)
		switch {
		case at < 0:
			col.NotNull = false
			b.Added = append(b.Added, col)
		case table.CanAlter && isRetyped(table.Columns[at], col):
			col.NotNull = table.Columns[at].NotNull
			b.Retyped = append(b.Retyped, col.Name)
		case differsOnlyInSize(table.Columns[at].Type, col.Type):
			col = table.Columns[at]
		default:
			return b, Refuse(hint, "table %s has the column %s as %s, but the source now has it as %s, and %s",
				name, col.Name, table.Columns[at].Type, col.Type, reason)
		}
		b.Schema = append(b.Schema, col)
	}
	for _, col := range table.Columns.Names() {
		switch {
		case slices.Contains(b.Schema.Names(), col), table.keepsOnRefresh(col):
		case table.CanAlter:
			b.Dropped = append(b.Dropped, col)
		default:
			return b, Refuse(hint, "table %s has the column %s, which the source no longer has, and %s", name, col, reason)
		}
	}
	if err := b.checkDistinct(source); err != nil {
		return b, fmt.Errorf("table %s: %w", name, err)
	}
	return b, nil
}

// keepsOnRefresh is true of a generated column and of a key that fills itself, which the
// user must have added. It is false of a column with a mere default: the query may once
// have had that column, and the default would then be mistaken for its values.
func (t *Table) keepsOnRefresh(col string) bool {
	isOwnKey := slices.Equal(t.PrimaryKey, []string{col}) && slices.Contains(t.Filled, col)
	return isOwnKey || slices.Contains(t.Computed, col)
}

// describeChanges names each column that a refresh adds, retypes or drops.
func (b *Binding) describeChanges(name TableName, table *Table) (changes []string) {
	const retyped = "the column %s of table %s changes from %s to %s"
	for _, col := range b.Schema {
		at := slices.Index(table.Columns.Names(), col.Name)
		switch {
		case at < 0:
			changes = append(changes, fmt.Sprintf("table %s gets the query's new column %s", name, col.Name))
		case table.Columns[at].Type != col.Type:
			changes = append(changes, fmt.Sprintf(retyped, col.Name, name, table.Columns[at].Type, col.Type))
		case slices.Contains(b.Retyped, col.Name):
			changes = append(changes, fmt.Sprintf(retyped, col.Name, name, nativeName(table.Columns[at]), nativeName(col)))
		}
	}
	for _, col := range table.Columns.Names() {
		if slices.Contains(b.Dropped, col) || !b.Existing && !slices.Contains(b.Schema.Names(), col) {
			changes = append(changes, fmt.Sprintf("table %s loses the column %s, which the query does not have", name, col))
		}
	}
	return changes
}

// nativeName is a column's type as its database calls it.
func nativeName(col column.Column) string {
	_, name, _ := strings.Cut(col.Native, ":")
	return name
}

func isRetyped(old, fresh column.Column) bool {
	return old.Type != fresh.Type || old.Native != "" && fresh.Native != "" && old.Native != fresh.Native
}

// differsOnlyInSize is true of types between which a value either stays the same or is a bad row.
func differsOnlyInSize(a, b column.Type) bool {
	isWhole := func(t column.Type) bool { return t.Kind == column.Int || t.Kind == column.Long }
	return a.Kind == b.Kind || isWhole(a) && isWhole(b)
}
