package adapters

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
)

// Table describes a table that exists.
type Table struct {
	Columns    worker.Schema
	PrimaryKey []string
	// Filled names the columns that the database fills when a load leaves
	// them out: those with a default, and identity and generated ones.
	Filled []string
	// Computed names those of them that the database works out for each row.
	Computed []string
	// Reordered says that some columns may have been moved to the end, as a
	// Hive-style table's partitions are.
	Reordered bool
	// Closed says that no column can be added, as to a file.
	Closed bool
	// Equipped says that it has keys, indexes or grants, which a Refresh keeps.
	// Alters says that a load can drop and retype its columns in one transaction.
	Equipped, Alters bool
}

// Binding is how a source's columns meet a table's.
type Binding struct {
	// Mode is what the load comes to: Create for any mode on a missing table,
	// Replace for a Recreate that changes no column, and one of those two for
	// a Refresh. An upsert stays one, because its keys may repeat.
	Mode worker.Mode
	// Existing says that the table exists and keeps its definition.
	Existing bool
	// Schema has the table's column for each source column.
	Schema worker.Schema
	// Added are the columns to add to an existing table.
	Added worker.Schema
	// Dropped and Retyped name the columns that a Refresh changes, if the table Alters.
	Dropped, Retyped []string
	// Key is the positions of an upsert's key columns in Schema.
	Key []int
	// Changes tell the user what a Refresh does to the table's columns.
	Changes []string
}

// Bind matches a request to a table by column name. The table is nil when it
// does not exist. Adapt turns a source column into the column that the
// database would make for it, with the name as the database would keep it.
func Bind(name TableName, table *Table, request worker.Request, adapt func(worker.Column) (worker.Column, error)) (Binding, error) {
	b, err := bind(name, table, request, adapt)
	if err == nil && table != nil && request.Mode == worker.Refresh {
		b.Changes = b.describeChanges(name, table)
	}
	return b, err
}

func bind(name TableName, table *Table, request worker.Request, adapt func(worker.Column) (worker.Column, error)) (Binding, error) {
	if table != nil && request.Mode == worker.Create {
		return Binding{}, fmt.Errorf("table %s %w", name, worker.ErrExists)
	}
	if err := properties.CheckBulk(request.Settings); err != nil {
		return Binding{}, worker.Misuse("%w", err)
	}
	if request.Mode == worker.Refresh {
		if table != nil && table.Equipped {
			return bindRefresh(name, table, request.Schema, adapt)
		}
		request.Mode = worker.Recreate
	}
	b := Binding{Mode: request.Mode, Existing: table != nil && request.Mode != worker.Recreate}
	inOrder := b.Existing && goesByPosition(table, request)
	for i, column := range request.Schema {
		if b.Existing {
			at := table.Columns.Index(column.Name)
			if inOrder {
				at = i
			}
			if at >= 0 {
				b.Schema = append(b.Schema, table.Columns[at])
				continue
			}
		}
		column, err := adapt(column)
		if err != nil {
			return b, err
		}
		if b.Existing {
			// The rows that are there have no value for it.
			column.NotNull = false
			b.Added = append(b.Added, column)
		}
		b.Schema = append(b.Schema, column)
	}
	switch {
	case table == nil && b.Mode != worker.Upsert:
		b.Mode = worker.Create
	case b.Mode == worker.Recreate && slices.EqualFunc(b.Schema, table.Columns, sameColumn):
		b.Mode, b.Existing, b.Schema = worker.Replace, true, slices.Clone(table.Columns)
	}
	if err := b.checkDistinct(request.Schema); err != nil {
		return b, fmt.Errorf("table %s: %w", name, err)
	}
	if b.Existing {
		if err := b.checkCover(name, table, request); err != nil {
			return b, err
		}
	}
	if b.Mode == worker.Upsert {
		return b, b.findKey(name, table, request)
	}
	return b, nil
}

// goesByPosition is for a file that is said to have no header, has not been
// given names either, and has as many columns as the table.
func goesByPosition(table *Table, request worker.Request) bool {
	return isHeaderless(request) && isUnnamed(request.Schema) && hasOwnNames(table) &&
		len(request.Schema) == len(table.Columns) && !table.Reordered
}

// hasOwnNames is false of a table that was made from a file without a header.
// One name such as column1 proves nothing, since a header may have a blank.
func hasOwnNames(table *Table) bool {
	return slices.ContainsFunc(table.Columns.Names(), func(name string) bool {
		number, found := strings.CutPrefix(strings.ToLower(name), "column")
		return !found || number == "" || strings.Trim(number, "0123456789") != ""
	})
}

func isHeaderless(request worker.Request) bool {
	return properties.ReadHeader.IsSet(request.Settings) && !properties.ReadHeader.Of(request.Settings)
}

func isUnnamed(schema worker.Schema) bool {
	for i, column := range schema {
		if !strings.EqualFold(column.Name, fmt.Sprint("column", i+1)) {
			return false
		}
	}
	return len(schema) > 0
}

func sameColumn(a, b worker.Column) bool { return a.Name == b.Name && a.Type == b.Type }

func (b *Binding) checkDistinct(source worker.Schema) error {
	seen := map[string]int{}
	for i, column := range b.Schema {
		first, found := seen[column.Name]
		if found && source[first].Name == source[i].Name {
			return fmt.Errorf("the source's columns number %d and %d would both go to the column %q, as far as the target keeps a name; rename one",
				first+1, i+1, column.Name)
		}
		if found {
			return fmt.Errorf("the source columns %q and %q would both go to the column %q; rename one",
				source[first].Name, source[i].Name, column.Name)
		}
		seen[column.Name] = i
	}
	return nil
}

var schemaOption = worker.Hint{CommandLine: "--schema", VQL: "the view's column list"}

func headerOption(value string) worker.Hint {
	return worker.Option(properties.ReadHeader.Declaration, value)
}

// checkNames refuses a source that has none of the table's columns, and may have no header.
func checkNames(name TableName, table *Table, request worker.Request) error {
	has := strings.Join(table.Columns.Names(), ", ")
	if !isUnnamed(request.Schema) {
		if !request.IsText || len(request.Schema) != len(table.Columns) || properties.ReadHeader.IsSet(request.Settings) {
			return nil
		}
		hint := worker.Hintf("if the first row is data, give %s; if it is a header, give %s", headerOption("false"), headerOption("true"))
		return Refuse(hint, "table %s has no column %s (it has %s)", name, strings.Join(request.Schema.Names(), ", "), has)
	}
	hint := worker.Hintf("say %s if it has them all in that order, %s if it has others, or %s if its first row names them",
		headerOption("false"), schemaOption, headerOption("true"))
	if isHeaderless(request) {
		hint = worker.Hintf("name its %s with %s", worker.Count(len(request.Schema), "column"), schemaOption)
	}
	if len(request.Schema) == 1 {
		hint = worker.Hintf("%s; it was read as one column, so check %s too", hint, worker.Option(properties.ReadDelimiter.Declaration, ""))
	}
	return Refuse(hint, "table %s has the columns %s, but the source names none", name, has)
}

func (b *Binding) checkCover(name TableName, table *Table, request worker.Request) error {
	if len(b.Added) == len(request.Schema) || len(b.Added) > 0 && isUnnamed(request.Schema) && hasOwnNames(table) {
		if err := checkNames(name, table, request); err != nil {
			return err
		}
	}
	if len(b.Added) > 0 && (table.Closed || !properties.AddColumns.Of(request.Settings)) {
		other := worker.Hintf("add it with %s", worker.Option(properties.AddColumns.Declaration, "true"))
		if table.Closed {
			other = worker.Hintf("load into a new target, since columns cannot be added to files")
		}
		hint := worker.Hintf("rename what it lacks, leave that out with %s, or %s", worker.HintToLeaveOut(b.Added.Names()...), other)
		return Refuse(hint, "table %s has no column %s (it has %s)",
			name, strings.Join(b.Added.Names(), ", "), strings.Join(table.Columns.Names(), ", "))
	}
	// An upsert may only update, and then needs no value for the others.
	if b.Mode == worker.Upsert {
		return nil
	}
	loaded := b.Schema.Names()
	for _, column := range table.Columns {
		if column.NotNull && !slices.Contains(loaded, column.Name) && !slices.Contains(table.Filled, column.Name) {
			return fmt.Errorf("table %s needs a value for the column %s, which the source lacks", name, column.Name)
		}
	}
	return nil
}

func (b *Binding) findKey(name TableName, table *Table, request worker.Request) error {
	key := request.Key
	if len(key) == 0 && table != nil {
		key = table.PrimaryKey
	}
	if len(key) == 0 {
		option := worker.Hint{CommandLine: "with --key", VQL: "after ON DUPLICATE KEY"}
		return Refuse(worker.Hintf("name the key of the upsert %s", option), "table %s has no primary key", name)
	}
	for _, column := range key {
		at := b.Schema.Index(column)
		if at < 0 {
			return fmt.Errorf("the key column %s is not among the source's columns (%s)", column, strings.Join(b.Schema.Names(), ", "))
		}
		if !slices.Contains(b.Key, at) {
			b.Key = append(b.Key, at)
		}
	}
	return nil
}

// Load starts the plan of a bound load.
func (b *Binding) Load() *worker.Load {
	load := &worker.Load{Schema: b.Schema, Key: b.Key, Existing: b.Existing, Fixed: make([]bool, len(b.Schema))}
	load.Notices = slices.Clone(b.Changes)
	for i, column := range b.Schema {
		load.Fixed[i] = b.Existing && !slices.Contains(b.Added, column)
	}
	return load
}

// Batches returns the schema of the batches that the load will get.
func (b *Binding) Batches() worker.Schema {
	if b.Key != nil {
		return worker.WithOrdinal(b.Schema)
	}
	return b.Schema
}
