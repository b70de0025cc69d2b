package postgresql

import (
	"context"
	"fmt"
	"slices"

	"github.com/vqload/vqload/worker/format/pgbinary"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
)

// A fresh connection is slow to plan each join, aggregate and operator that it
// meets, so these queries ask for no more than a read needs.
const (
	// sizeQuery takes a condition on the OID.
	sizeQuery = `SELECT relkind, pg_table_size(oid), reltuples::bigint, pg_relation_size(oid), current_setting('block_size'),
	relam, relhassubclass,
	(pg_identify_object_as_address(tableoid, oid, 0)).object_names[1], has_table_privilege(oid, 'SELECT'), row_security_active(oid)
FROM pg_class WHERE oid %s`
	columnsQuery = `SELECT attname, atttypid, atttypmod, format_type(atttypid, atttypmod), attnotnull,
	has_column_privilege(attrelid, attnum, 'SELECT') FROM pg_attribute
WHERE attrelid = to_regclass(%s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum`
)

func (src *source) describeTable(ctx context.Context, s *session, from adapters.Relation, settings *properties.Settings) error {
	name := from.Table
	if err := checkName(name); err != nil {
		return err
	}
	literal := literalOf(name)
	results, err := s.exec(ctx, fmt.Sprintf(sizeQuery, "= to_regclass("+literal+")"), fmt.Sprintf(columnsQuery, literal))
	if err != nil {
		return fmt.Errorf("look up table %s: %w", name, err)
	}
	if len(results[0].Rows) == 0 {
		return fmt.Errorf("table %s %w in %s; letter case counts", name, adapters.ErrNoTable, src.db.place)
	}
	table := row(results[0].Rows[0])
	kind, mayRead := table.text(0), table.flag(8)
	name = adapters.TableName{Schema: table.text(7), Name: name.Name}
	src.info.Name, src.from = "table "+name.String(), name.SQL(src.db)
	src.lockable = mayRead && (kind == plainTable || kind == partitionedTable)
	columns := results[1].Rows
	visible := slices.DeleteFunc(slices.Clone(columns), func(found [][]byte) bool { return !row(found).flag(5) })
	switch hidesColumns := 0 < len(visible) && len(visible) < len(columns); {
	case from.NeedsAll(settings) && table.flag(9):
		return adapters.HiddenRows.RefuseCopy(name)
	case from.NeedsAll(settings) && hidesColumns:
		return adapters.HiddenColumns.RefuseCopy(name)
	case from.Whole && hidesColumns:
		columns = visible
	}
	src.needsAll = from.NeedsAll(settings) && src.lockable
	if err := src.takeColumns(ctx, s, columns); err != nil {
		return fmt.Errorf("look up the columns of %s: %w", name, err)
	}
	if kind == partitionedTable {
		results, err = s.exec(ctx, fmt.Sprintf(sizeQuery, "IN (SELECT relid FROM pg_partition_tree(to_regclass("+literal+")))"))
		if err != nil {
			return fmt.Errorf("look up the size of %s: %w", name, err)
		}
	}
	// Before version 14 each range would scan the whole table. The right to
	// some columns does not cover ctid.
	src.takeSizes(results[0].Rows, s.version() >= 14 && mayRead)
	return nil
}

// takeColumns takes the answer to columnsQuery.
func (src *source) takeColumns(ctx context.Context, s *session, columns [][][]byte) error {
	for _, found := range columns {
		src.types = append(src.types, typeIn(found))
	}
	if err := src.resolveTypes(ctx, s); err != nil {
		return err
	}
	for at, t := range src.types {
		f := row(columns[at])
		src.columns = append(src.columns, src.db.Quote(f.text(0)))
		src.info.Schema = append(src.info.Schema, t.column(f.text(0), f.flag(4) || t.required))
	}
	return nil
}

// takeSizes takes the answer to sizeQuery, for a table with its partitions.
// Inheritance and other storage than the heap rule ranges of pages out.
func (src *source) takeSizes(tables [][][]byte, hasRanges bool) {
	const heap = 2
	info, pages := &src.info, int64(1)
	for _, found := range tables {
		if f := row(found); f.text(0) != partitionedTable {
			info.Bytes, info.Rows = info.Bytes+f.number(1), info.Rows+max(f.number(2), 0)
			pages = max(pages, f.number(3)/f.number(4))
			hasRanges = hasRanges && (f.text(0) == plainTable || f.text(0) == materializedView) && f.number(5) == heap && !f.flag(6)
		}
	}
	if hasRanges {
		src.pages = pages
	}
	if info.Rows > 0 {
		info.RowBytes = int(min(info.Bytes/info.Rows, pgbinary.MaxBatchBytes))
	}
}
