package hive

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

func (j *job) work() adapters.TableName     { return lake.Work(j.name, j.request.Tag) }
func (j *job) external() adapters.TableName { return j.name.Sibling(j.request.Tag + "_files") }

// folder is where the engine finds the staged files.
func (j *job) folder() string { return cmp.Or(j.volume, lake.URI(j.staging.Folder)) }

func (j *job) swap() lake.Swap {
	return lake.Swap{Table: j.name, Tag: j.request.Tag, Replaces: j.table != nil}
}

// statements lists what run issues when all goes well.
func (j *job) statements() []string {
	all := j.defineWork()
	switch {
	case j.adopts && j.Engine == Spark:
		all = append(all, fmt.Sprintf("-- the files in %s are moved to the folder of %s", j.folder(), j.work().SQL(j)))
	case j.adopts:
		all = append(all, loadData(j.Engine, j.folder(), j.work(), false))
	default:
		all = slices.Concat(all, j.expose(), j.fill())
	}
	if !j.countsFooters() {
		all = append(all, j.count())
	}
	switch j.method {
	case bySwap:
		return append(all, j.swap().Statements(j)...)
	case byMove:
		m := j.move(0)
		return slices.Concat(all, j.defineChute(m), j.addColumns(j.name), m.statements(j.Engine, "<the folder of "+j.work().Name+">", m.Overwrites))
	}
	return slices.Concat(all, j.addColumns(j.name), []string{j.commit()})
}

func (j *job) defineWork() []string {
	switch {
	case !j.usesWork():
		return nil
	case j.method == byStatement:
		return []string{j.createTable(nil)}
	case !j.Existing:
		return []string{j.createTable(j.partitions)}
	}
	like := fmt.Sprintf("CREATE TABLE %s LIKE %s%s", j.work().SQL(j), j.name.SQL(j), j.likeOptions)
	return append([]string{like}, j.addColumns(j.work())...)
}

func (j *job) createTable(partitions []string) string {
	data, keys := lake.SplitColumns(j.Schema, partitions)
	if !j.speaksSpark() {
		statement := adapters.CreateTable(j, j.work(), data)
		if keys != nil {
			statement += " PARTITIONED BY (" + adapters.Definitions(j, keys) + ")"
		}
		// Hive 3 may be set to make tables transactional, and those take no files.
		return statement + " STORED AS PARQUET TBLPROPERTIES ('transactional' = 'false')"
	}
	provider, options := "PARQUET", ""
	if keys != nil {
		options = " PARTITIONED BY (" + adapters.QuoteAll(j, partitions) + ")"
	}
	if j.Engine == Databricks {
		provider = "DELTA"
		if strings.ContainsAny(strings.Join(j.Schema.Names(), ""), " ,;{}()\n\t=") {
			options += " TBLPROPERTIES ('delta.columnMapping.mode' = 'name')"
		}
	}
	return adapters.CreateTable(j, j.work(), j.Schema) + " USING " + provider + options
}

func (j *job) addColumns(table adapters.TableName) []string {
	if j.Added == nil {
		return nil
	}
	statement := fmt.Sprintf("ALTER TABLE %s ADD COLUMNS (%s)", table.SQL(j), adapters.Definitions(j, j.Added))
	if j.Engine == Hive && j.partitions != nil {
		statement += " CASCADE"
	}
	return []string{statement}
}

// expose makes a table over the staged files, where the engine needs one.
func (j *job) expose() []string {
	if j.staging == nil || j.Engine == Databricks {
		return nil
	}
	name, columns, folder := j.external().SQL(j), adapters.Definitions(j, j.files()), j.Literal(j.folder())
	if j.Engine == Spark {
		return []string{fmt.Sprintf("CREATE TABLE %s (%s) USING PARQUET LOCATION %s", name, columns, folder)}
	}
	return []string{fmt.Sprintf("CREATE EXTERNAL TABLE %s (%s) STORED AS PARQUET LOCATION %s", name, columns, folder)}
}

// converted spells the list that gives the source's columns the table's names and types.
func (j *job) converted() string {
	from := j.request.Schema
	if j.staging != nil {
		from = j.files()
	}
	var list []string
	for at, col := range j.Batches() {
		expression := j.Quote(from[at].Name)
		// Only Impala needs a cast to put a text into a column with a length.
		if col.Type.Kind != column.Text {
			expression = fmt.Sprintf("CAST(%s AS %s)", expression, cmp.Or(lake.Native(col), j.TypeName(col.Type)))
		} else if col.Type.Length > 0 && j.Engine == Impala {
			expression = fmt.Sprintf("CAST(%s AS %s)", expression, cmp.Or(lake.Native(col), Hive.TypeName(col.Type)))
		}
		list = append(list, expression+" AS "+j.Quote(col.Name))
	}
	return strings.Join(list, ", ")
}

// input is the staged files or the delegated query, as it follows FROM.
func (j *job) input() string {
	switch {
	case j.staging == nil:
		return "(" + j.request.Query + "\n)"
	case j.Engine == Databricks:
		return "parquet." + j.Quote(j.folder())
	}
	return j.external().SQL(j)
}

func (j *job) rows() string { return fmt.Sprintf("(SELECT %s FROM %s q)", j.converted(), j.input()) }

// fill has the engine write the rows to the work table.
func (j *job) fill() []string {
	switch {
	case !j.usesWork():
		return nil
	case j.Mode == pipeline.Upsert:
		return []string{adapters.InsertSelect(j, j.work(), j.Schema.Names(), j.LastOfKeys(j, j.rows()))}
	case j.Engine == Databricks && j.staging != nil:
		return []string{j.copyInto(j.work())}
	case j.method == byStatement:
		return []string{adapters.InsertSelect(j, j.work(), j.Schema.Names(), j.rows())}
	}
	return []string{j.insert("INTO", j.work(), j.rows())}
}

func (j *job) copyInto(table adapters.TableName) string {
	return fmt.Sprintf("COPY INTO %s FROM (SELECT %s FROM %s) FILEFORMAT = PARQUET", table.SQL(j), j.converted(), j.Literal(j.folder()))
}

// insert spells INSERT INTO or INSERT OVERWRITE for a table with the target's columns.
func (j *job) insert(how string, table adapters.TableName, rows string) string {
	names := j.Schema.Names()
	if j.speaksSpark() || j.isTransactional() && how == "INTO" {
		return fmt.Sprintf("INSERT %s %s (%s) %s", how, table.SQL(j), adapters.QuoteAll(j, names), adapters.Select(j, names, rows))
	}
	// Hive and Impala put a list of columns in different places, so every column is given.
	var list []string
	for _, col := range slices.Concat(lake.SplitColumns(j.allColumns(), j.partitions)) {
		if slices.Contains(names, col.Name) {
			list = append(list, j.Quote(col.Name))
		} else {
			list = append(list, "NULL")
		}
	}
	partition := ""
	if j.partitions != nil {
		partition = " PARTITION (" + adapters.QuoteAll(j, j.partitions) + ")"
	}
	return fmt.Sprintf("INSERT %s TABLE %s%s SELECT %s FROM %s s", how, table.SQL(j), partition, strings.Join(list, ", "), rows)
}

// count counts the rows before they are published. That reads only the files'
// footers, so for a codec that the engine may lack it reads a column too.
func (j *job) count() string {
	from, first := j.work().SQL(j), j.Schema[0].Name
	if !j.usesWork() || j.Mode == pipeline.Upsert {
		from, first = j.input(), j.files()[0].Name
	}
	if j.staging != nil && lake.IsRare(properties.Compression.Of(j.request.Settings)) {
		return fmt.Sprintf("SELECT count(*), count(%s) FROM %s", j.Quote(first), from)
	}
	return "SELECT count(*) FROM " + from
}

// commit is the one statement that changes the target.
func (j *job) commit() string {
	rows := j.work().SQL(j)
	if !j.usesWork() {
		rows = j.rows()
	}
	switch {
	case j.Mode == pipeline.Upsert:
		return j.merge(j.LastOfKeys(j, rows))
	case j.Mode == pipeline.Replace:
		return j.insert("OVERWRITE", j.name, rows)
	case j.copies():
		return j.copyInto(j.name)
	}
	return j.insert("INTO", j.name, rows)
}

// merge leaves out the list of inserted columns where it can for Hive, which
// takes one only from version 4, as it does Iceberg tables.
func (j *job) merge(rows string) string {
	statement := j.Merge(j, j.name, rows)
	all := slices.Concat(lake.SplitColumns(j.allColumns(), j.partitions))
	if j.Engine != Hive || j.format() == formatIceberg || len(all) != len(j.Schema) {
		return statement
	}
	const insert = " WHEN NOT MATCHED THEN INSERT "
	return statement[:strings.LastIndex(statement, insert)] + insert + "VALUES (" + adapters.EachName(j, all.Names(), "s.%s", ", ") + ")"
}

func (j *job) copies() bool {
	return j.Engine == Databricks && j.Mode == pipeline.Append && j.staging != nil
}

func loadData(e Engine, folder string, into adapters.TableName, overwrites bool) string {
	how := "INTO"
	if overwrites {
		how = "OVERWRITE INTO"
	}
	return fmt.Sprintf("LOAD DATA INPATH %s %s TABLE %s", e.Literal(folder), how, into.SQL(e))
}
