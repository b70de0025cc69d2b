package trino

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
)

// script writes the job's statements.
func (p *planner) script(ctx context.Context) (err error) {
	work := lake.Work(p.name, p.request.Tag)
	swaps := !p.Existing || p.Mode == pipeline.Replace && !p.merges() && !p.isExternal()
	if swaps && p.filesFit() {
		p.planAdoption(ctx, work)
	}
	if p.table != nil && (swaps || p.Mode == pipeline.Replace) {
		p.countOld = lake.CountAll(p, p.name)
	}
	var rows string
	if p.load.Delegated {
		rows = p.queried()
	} else if rows, err = p.stage(ctx); err != nil {
		return err
	}
	switch {
	case swaps:
		p.receipt.Swap = &lake.Swap{Table: p.name, Tag: p.request.Tag, Replaces: p.table != nil}
		p.temporaries = append(p.temporaries, lake.Aside(p.name, p.request.Tag))
		err = p.defineWork(ctx, work)
	case p.load.Delegated:
		// The query runs once, into a table that can be counted before the target changes.
		p.define = append(p.define, p.createTable(work, nil))
	default:
		p.change(rows)
		return nil
	}
	p.temporaries = append(p.temporaries, work)
	if p.Mode == pipeline.Upsert {
		rows = p.LastOfKeys(p, rows)
	} else {
		p.count = ""
	}
	p.fill = adapters.InsertSelect(p, work, p.Schema.Names(), rows)
	if !swaps {
		p.change(work.SQL(p))
	} else if p.partitions != nil && !p.load.Delegated {
		p.slicing = newSlicing(p, p.partitions, rows)
	}
	return err
}

// filesFit reports whether a new table could take the staged files as they are.
// Hive reads only INT96 timestamps, which Trino shifts by a zone of the server's.
func (p *planner) filesFit() bool {
	hasTimes := slices.ContainsFunc(p.Schema, func(c column.Column) bool { return c.Type.Kind >= column.Time })
	if p.load.Delegated || p.request.Stage == "" || p.isIceberg || p.partitions != nil || hasTimes {
		return false
	}
	return !p.Existing || p.table.isPlainParquet() && lake.Fit(p, p.Schema, slices.Concat(p.table.Columns, p.Added))
}

// planAdoption does so if the schema's folder seems to be on the staging store.
// Trino does not tell a managed table's own, which the metastore names after it.
func (p *planner) planAdoption(ctx context.Context, work adapters.TableName) {
	if uri, _ := p.schemaFolder(); uri != "" {
		if _, found := lake.FindFolder(ctx, p.request.Folder, uri); found {
			p.adoption = &adoption{folder: strings.TrimSuffix(uri, "/") + "/" + work.Name, analyze: "ANALYZE " + work.SQL(p)}
		}
	}
}

func (p *planner) defineWork(ctx context.Context, work adapters.TableName) error {
	if !p.Existing {
		p.define = append(p.define, p.createTable(work, p.partitions))
		return nil
	}
	grants, err := p.session.grants(ctx, p.name, work)
	p.define = slices.Concat(p.define, []string{"CREATE TABLE " + work.SQL(p) + " " + p.table.definition}, p.additions(work), grants)
	return err
}

func (p *planner) additions(table adapters.TableName) (statements []string) {
	for _, col := range p.Added {
		statements = append(statements, adapters.AddColumn(p, table, col))
	}
	return statements
}

func (p *planner) createTable(name adapters.TableName, partitions []string) string {
	columns, options, list := p.Schema, "format = 'PARQUET'", make([]string, len(partitions))
	for i, partition := range partitions {
		if p.isIceberg && !p.session.isPresto {
			partition = p.Quote(partition)
		}
		list[i] = p.Literal(partition)
	}
	switch {
	case partitions == nil:
	case p.isIceberg:
		options += ", partitioning = ARRAY[" + strings.Join(list, ", ") + "]"
	default:
		columns = slices.Concat(lake.SplitColumns(p.Schema, partitions))
		options += ", partitioned_by = ARRAY[" + strings.Join(list, ", ") + "]"
	}
	return adapters.CreateTable(p, name, columns) + " WITH (" + options + ")"
}

// ColumnType implements adapters.ColumnTyper.
func (p *planner) ColumnType(col column.Column) string {
	if native := lake.Native(col); native != "" {
		return native
	}
	return p.TypeName(col.Type)
}

// change writes the one statement that changes a table which stays.
func (p *planner) change(rows string) {
	p.alter, p.added = p.additions(p.name), lake.Added{Table: p.name, Columns: p.Added.Names()}
	p.receipt.Change = &change{Table: p.name, Iceberg: p.isIceberg, Acid: p.merges() && !p.isIceberg}
	behaviour := "APPEND"
	switch {
	case p.Mode == pipeline.Upsert:
		p.commit = p.Merge(p, p.name, p.LastOfKeys(p, rows))
		// Only the last row of a key arrives, and none is reported where there is nothing to update.
		keys := "0"
		if len(p.ValueNames()) > 0 {
			keys = "count(DISTINCT ROW(" + adapters.QuoteAll(p, p.KeyNames()) + "))"
		}
		p.count, p.upserts = fmt.Sprintf("SELECT count(*), %s FROM %s s", keys, rows), true
	case p.Mode == pipeline.Replace && p.merges():
		p.commit = p.replacingMerge(rows)
	default:
		p.commit = adapters.InsertSelect(p, p.name, p.Schema.Names(), rows)
		p.overwrites = p.Mode == pipeline.Replace
		if p.overwrites {
			behaviour = "OVERWRITE"
		}
	}
	if !p.isIceberg {
		// A server may be set to overwrite on every insert.
		p.session = p.session.with(p.name.Catalog+".insert_existing_partitions_behavior", behaviour)
	}
}

// replacingMerge deletes the old rows and inserts the new ones in one commit.
// One extra source row matches every old row, and the others match none. The
// condition is an equality with a value of the table, which makes a hash join.
func (p *planner) replacingMerge(rows string) string {
	aliases := aliases(len(p.Schema))
	return fmt.Sprintf("MERGE INTO %s t USING (SELECT %s, CAST(NULL AS boolean) FROM %s s UNION ALL SELECT %strue) s (%s, vqload_old) "+
		"ON s.vqload_old = (%s) WHEN MATCHED THEN DELETE WHEN NOT MATCHED AND s.vqload_old IS NULL THEN INSERT (%[2]s) VALUES (%[5]s)",
		p.name.SQL(p), adapters.QuoteAll(p, p.Schema.Names()), rows, strings.Repeat("NULL, ", len(aliases)), strings.Join(aliases, ", "), `length(t."$path") > 0`)
}

// aliases names columns by position.
func aliases(columns int) []string {
	names := make([]string, columns)
	for at := range names {
		names[at] = fmt.Sprintf("vqload_%d", at)
	}
	return names
}

// converted spells, in brackets, a query that gives each column of a table or a
// query by position the name and the type that it has in the target.
func (p *planner) converted(from string, expression func(alias string, col column.Column) string) string {
	batches := p.Batches()
	list := aliases(len(batches))
	for at, col := range batches {
		list[at] = fmt.Sprintf("CAST(%s AS %s) AS %s", expression(list[at], col), p.ColumnType(col), p.Quote(col.Name))
	}
	return fmt.Sprintf("(SELECT %s FROM %s q (%s))", strings.Join(list, ", "), from, strings.Join(aliases(len(list)), ", "))
}

// queried returns the rows of a delegated load. Its times may be finer than
// their type here tells, so the query fails rather than round one.
func (p *planner) queried() string {
	return p.converted("("+p.request.Query+"\n)", func(alias string, col column.Column) string {
		if col.Type.Kind < column.Time || p.digits == 0 {
			return alias
		}
		return fmt.Sprintf("if(CAST(%[1]s AS %[2]s) <> %[1]s, fail(%[3]s), %[1]s)", alias, p.ColumnType(col),
			p.Literal("a value of "+col.Name+" would be rounded; round it or cast it to text in the query"))
	})
}

// stage plans the files and the external table over them, and returns its rows.
func (p *planner) stage(ctx context.Context) (rows string, err error) {
	// A Hive table has neither times nor zones, so those travel as their numbers.
	files := slices.Clone(p.Batches())
	for at, alias := range aliases(len(files)) {
		t := files[at].Type
		t.Length = 0
		switch t.Kind {
		case column.Time, column.TimestampTZ:
			t.Kind = column.Timestamp
		}
		// A Hive table does not take every name that an Iceberg one does.
		if !p.isIceberg {
			alias = files[at].Name
		}
		files[at] = column.Column{Name: alias, Type: t}
	}
	options := parquet.OptionsOf(p.settings)
	// Trino writes these, since Hive reads no others.
	options.FixedDecimals = p.adoption != nil
	staging, err := lake.Staging(p.session.engine, p.request, p.load, files, options)
	if err != nil {
		return "", err
	}
	staging.Lasting = staging.Lasting || p.adoption != nil
	external, err := p.stagingTable(ctx)
	if err != nil {
		return "", err
	}
	p.staging, p.count, p.external = &staging, "SELECT count(*) FROM "+external.SQL(p), external
	p.expose = fmt.Sprintf("%s WITH (external_location = %s, format = 'PARQUET')",
		adapters.CreateTable(p.hiveDialect(), external, files), p.Literal(lake.URI(staging.Folder)+"/"))
	// The session's zone is UTC, so a plain cast gives them back.
	return p.converted(external.SQL(p), func(alias string, _ column.Column) string { return alias }), nil
}

// stagingTable finds a place in a Hive catalog: the given schema, the target's,
// one of the same name, or else a temporary one.
func (p *planner) stagingTable(ctx context.Context) (adapters.TableName, error) {
	name := p.name.Sibling(p.request.Tag + "_files")
	if given := properties.StagingSchema.Of(p.settings); given != "" {
		name.Catalog, name.Schema, _ = strings.Cut(strings.ToLower(given), ".")
		if name.Schema == "" || !slices.Contains(p.known.hive, name.Catalog) {
			return name, fmt.Errorf("'%s' takes catalog.schema, in one of the Hive catalogs: %s", properties.StagingSchema.Key, strings.Join(p.known.hive, ", "))
		}
		return name, nil
	}
	if !p.isIceberg {
		return name, nil
	}
	if len(p.known.hive) == 0 {
		return name, errors.New("an Iceberg table is loaded through an external table in a Hive catalog, and the server has none; add one")
	}
	for _, name.Catalog = range p.known.hive {
		if found, err := p.session.hasSchema(ctx, name); err != nil || found {
			return name, err
		}
	}
	name.Catalog, name.Schema = p.known.hive[0], p.request.Tag
	p.schema = &temporarySchema{Schema: name.Catalog, Name: name.Schema}
	return name, nil
}
