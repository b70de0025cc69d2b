package adaptertest

import (
	"slices"
	"strconv"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// pairs is the schema of most tests.
const pairs = "id long, name text"

func oldRows() workertest.Rows { return workertest.Rows{{"1", "a"}, {"2", null}} }
func newRows() workertest.Rows { return workertest.Rows{{"2", "b"}, {"3", "c"}} }

// manyRows spans several parts of a source.
func manyRows() workertest.Rows {
	rows := make(workertest.Rows, 5000)
	for i := range rows {
		rows[i] = []string{strconv.Itoa(i), "row " + strconv.Itoa(i)}
	}
	return rows
}

// isRefused checks that a load fails in its plan.
func (tb *Table) isRefused(mode pipeline.Mode, schema string, rows workertest.Rows, options ...Option) {
	tb.t.Helper()
	result, err := tb.Execute(tb.t.Context(), workertest.Source(tb.t, schema, rows), mode, options...)
	require.Error(tb.t, err)
	require.Nil(tb.t, result.Schema, "the plan was accepted, and then: %v", err)
}

func plainModes(tb *Table) {
	tb.Load(pipeline.Append, pairs, oldRows())
	require.True(tb.t, tb.isListed(tb.Name.Name), "ListTables misses the table")
	require.ErrorIs(tb.t, tb.Try(pipeline.Create, pairs, newRows()), pipeline.ErrExists)
	tb.Load(pipeline.Append, pairs, newRows())
	tb.Load(pipeline.Append, pairs, newRows())
	tb.Holds(pairs, slices.Concat(oldRows(), newRows(), newRows()))
	tb.Load(pipeline.Replace, pairs, newRows())
	tb.Holds(pairs, newRows())
	tb.Load(pipeline.Replace, "id int", workertest.Rows{{"7"}})
	tb.Holds(pairs, workertest.Rows{{"7", null}})
}

func recreate(tb *Table) {
	tb.Load(pipeline.Recreate, pairs, oldRows())
	tb.Load(pipeline.Recreate, pairs, newRows())
	tb.Holds(pairs, newRows())
	const other = "id text, fee decimal(5,2), born localdate"
	rows := workertest.Rows{{"x", "1.50", "2020-01-01"}}
	tb.Load(pipeline.Recreate, other, rows)
	tb.Holds(other, rows)
	require.Len(tb.t, tb.subject.Query(tb.t, "SELECT * FROM "+tb.SQL())[0], 3)
}

func upsert(tb *Table) {
	const schema, loaded = "region text(9), id long, name text, note text", "name text, id long, region text(9)"
	old := workertest.Rows{{"north", "1", "a", "kept"}, {"south", "1", "b", "untouched"}, {"north", "2", "c", "kept too"}}
	tb.Load(pipeline.Create, schema, old)
	key := Key("region", "id")
	rows := workertest.Rows{
		{"first", "1", "north"}, {"old", "5", "north"}, {"last", "1", "north"}, {"new", "5", "north"}, {null, "2", "north"},
	}
	if !tb.subject.Can.Upsert {
		tb.isRefused(pipeline.Upsert, loaded, rows, key)
		tb.Holds(schema, old)
		return
	}
	tb.isRefused(pipeline.Upsert, loaded, rows)
	rows = append(rows, []string{"no key", null, "north"})
	var bad *column.RowError
	require.ErrorAs(tb.t, tb.Try(pipeline.Upsert, loaded, rows, key), &bad)
	want := workertest.Rows{{"north", "1", "last", "kept"}, old[1], {"north", "2", null, "kept too"}, {"north", "5", "new", null}}
	for range 2 {
		tb.Load(pipeline.Upsert, loaded, rows, key, Set("max_errors", "1"))
		tb.Holds(schema, want)
	}
	tb.Load(pipeline.Upsert, "region text(9), id long", workertest.Rows{{"north", "1"}, {"west", "1"}}, key)
	tb.Holds(schema, append(want, []string{"west", "1", null, null}))
}

func upsertIntoNothing(tb *Table) {
	tb.needs(tb.subject.Can.Upsert, "upsert")
	rows := manyRows()
	for i, row := range rows {
		row[0] = strconv.Itoa(i % 700)
	}
	tb.Load(pipeline.Upsert, pairs, rows, Key("id"), Set("concurrency", "3"))
	tb.Holds(pairs, rows[len(rows)-700:])
}

func emptySources(tb *Table) {
	tb.Load(pipeline.Create, pairs, nil)
	tb.Holds(pairs, nil)
	tb.Load(pipeline.Append, pairs, oldRows())
	tb.Load(pipeline.Append, pairs, nil)
	if tb.subject.Can.Upsert {
		tb.Load(pipeline.Upsert, pairs, nil, Key("id"))
	}
	tb.Holds(pairs, oldRows())
	tb.Load(pipeline.Replace, pairs, nil)
	tb.Holds(pairs, nil)
	if tb.subject.Can.Read {
		tb.yields(tb.Source(), pairs, nil)
	}
}

// large claims a size that is worth several connections.
type large struct{ pipeline.Source }

func (l large) Info() pipeline.SourceInfo {
	info := l.Source.Info()
	info.Bytes = 1 << 30
	return info
}

func manyParts(tb *Table) {
	rows := manyRows()
	for _, mode := range []pipeline.Mode{pipeline.Create, pipeline.Replace, pipeline.Append} {
		result, err := tb.Execute(tb.t.Context(), large{workertest.Source(tb.t, pairs, rows)}, mode, Set("concurrency",
			"3"), Set("file_size", "16KiB"))
		require.NoError(tb.t, err, "mode %s", mode)
		require.EqualValues(tb.t, len(rows), result.Written)
	}
	tb.Holds(pairs, slices.Concat(rows, rows))
}

func bindByName(tb *Table) {
	const schema = "zone int, amount int, unit_price int"
	tb.Load(pipeline.Create, schema, workertest.Rows{{"1", "2", "3"}})
	tb.Load(pipeline.Append, `"Unit Price" long, ZONE int`, workertest.Rows{{"6", "4"}})
	want := workertest.Rows{{"1", "2", "3"}, {"4", null, "6"}}
	const wider = "extra text, zone int"
	rows := workertest.Rows{{"x", "7"}}
	require.ErrorContains(tb.t, tb.Try(pipeline.Append, wider, rows), "--add-columns")
	if !tb.subject.Can.AddColumns {
		tb.isRefused(pipeline.Append, wider, rows, Set("add_columns", "true"))
		tb.Holds(schema, want)
		return
	}
	tb.Load(pipeline.Append, wider, rows, Set("add_columns", "true"))
	tb.Holds(schema+", extra text", workertest.Rows{append(want[0], null), append(want[1], null), {"7", null, null, "x"}})
}

func defaults(tb *Table) {
	tb.needs(tb.subject.Can.Defaults, "defaults")
	const schema = "id int, level int"
	number := tb.DB.TypeName(column.Type{Kind: column.Int})
	require.NoError(tb.t, tb.DB.Exec(tb.t.Context(),
		"CREATE TABLE "+tb.SQL()+" ("+tb.column("id")+" "+number+", "+tb.column("level")+" "+number+" DEFAULT 7)"))
	tb.Load(pipeline.Replace, "id int", workertest.Rows{{"1"}})
	tb.Load(pipeline.Append, "id int", workertest.Rows{{"2"}})
	tb.Load(pipeline.Append, schema, workertest.Rows{{"3", null}})
	want := workertest.Rows{{"1", "7"}, {"2", "7"}, {"3", null}}
	if tb.subject.Can.Upsert {
		tb.Load(pipeline.Upsert, "id int", workertest.Rows{{"3"}, {"4"}}, Key("id"))
		want = append(want, []string{"4", "7"})
	}
	tb.Holds(schema, want)
}

func awkwardNames(tb *Table) {
	schema := "order int, select int, s int, t int"
	if tb.subject.Can.AnyName {
		schema += `, "Unit Price" int, "it's; -- 100%s?" int, "größe" int, "a""b` + "`c]\\" + `" int`
		tb = namedTable(tb.t, tb.subject, tb.DB, "it's a `table`; %s ")
	}
	row := func(value string) workertest.Rows {
		return workertest.Rows{append([]string{"1"}, slices.Repeat([]string{value}, len(workertest.Schema(tb.t, schema))-1)...)}
	}
	tb.Load(pipeline.Create, schema, row("2"))
	tb.Load(pipeline.Replace, schema, row("3"))
	want := row("3")
	if tb.subject.Can.Upsert {
		want = row("4")
		tb.Load(pipeline.Upsert, schema, want, Key("order"))
	}
	tb.Holds(schema, want)
	if tb.subject.Can.Read {
		tb.yields(tb.Source(), schema, want)
	}
}

func longNames(tb *Table) {
	tb.needs(tb.subject.Can.NameBytes > 0, "limit on names")
	longest := strings.Repeat("n", tb.subject.Can.NameBytes)
	tb.isRefused(pipeline.Create, longest+"a int, "+longest+"b int", workertest.Rows{{"1", "2"}})
	tb.Load(pipeline.Create, longest+" int", workertest.Rows{{"1"}})
	tb.Holds(longest+" int", workertest.Rows{{"1"}})
}
