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

// edges are values of one type, by trait. Every database holds those of no trait.
type edges struct {
	typeName string
	values   map[Trait][]string
}

func edgeTable() []edges {
	nines := strings.Repeat("9", 18)
	notFinite := []string{"NaN", "Infinity", "-Infinity"}
	return []edges{
		{"int", map[Trait][]string{"": {"0", "-1", "2147483647", "-2147483648"}}},
		{"long", map[Trait][]string{"": {"4000000000", "9007199254740993", "9223372036854775807", "-9223372036854775808"}}},
		{"float", map[Trait][]string{"": {"0", "0.1", "-1.5", "16777215", "1.2345678e-20"},
			FloatExtreme: {"3.4028235e+38", "1e-45"}, FloatNotFinite: notFinite}},
		{"double", map[Trait][]string{"": {"0", "0.1", "0.30000000000000004", "-1.2345678901234567e+100"},
			FloatExtreme: {"1.7976931348623157e+308", "5e-324"}, FloatNotFinite: notFinite}},
		{"decimal(3,0)", map[Trait][]string{"": {"417", "0", "-999"}}},
		{"decimal(9,2)", map[Trait][]string{"": {"0.00", "-0.01", "10000.00", "-8.25", "9999999.99"}}},
		{"decimal(18,7)", map[Trait][]string{"": {"0.0000001", "-99999999999.9999999", "100000000.0001000"}}},
		{"decimal(20,0)", map[Trait][]string{"": {"9223372036854775808", "18446744073709551616", "-1"}}},
		{"decimal(38,20)", map[Trait][]string{
			"": {"0", "-0.00000000000000000007", "3.125", nines + ".99" + nines, "-" + nines + ".99" + nines},
		}},
		{"decimal", map[Trait][]string{"": {"0", "3", "3.125", "-0.00001", "123456789012345678"},
			DecimalPast38: {strings.Repeat("1234567", 10) + ".5"}, DecimalNotFinite: notFinite[:1], DecimalInfinite: notFinite[1:]}},
		{"boolean", map[Trait][]string{"": {"true", "false"}}},
		{"text", map[Trait][]string{"": {
			"NULL", `\N`, `\.`, `x\.y`, "a\n\\.\nb", `D:\new\tmp\`, "a,b,c",
			"a\x1eb\x1fc", "\x1f", "\x1e\n", "up\n8,down", "p\r\nq", "\r", "\ttab",
			`it's "quoted"`, "'); DROP TABLE t; --", " padded ", "00731", "crème 雪 Ċ 😀", "\ufeffmark", strings.Repeat("long ", 390) + "end",
		}, EmptyText: {""}, NULInText: {"ab\x00cd"}}},
		{"blob", map[Trait][]string{"": {`\x00`, `\xff00fe`, `\x5c4e`, `\x1e1f0a0d5c2e27`}, EmptyBlob: {`\x`}}},
		{"localdate", moments("", "")},
		{"time", map[Trait][]string{"": {"00:00:00", "12:34:56.000001", "23:59:59.999999"}}},
		{"timestamp", moments(" 02:15:00", " 23:59:59.999999")},
		{"timestamptz", moments(" 02:15:00+00:00", " 23:59:59.999999+00:00")},
	}
}

// moments has a time that Europe's clocks skip, the days that the Gregorian
// calendar skipped, and years outside the range of 64-bit nanoseconds.
func moments(early, late string) map[Trait][]string {
	return map[Trait][]string{
		"": {
			"1970-01-01" + early, "1969-12-31" + late, "2024-03-31" + early, "2000-02-29" + late,
			"1600-01-01" + early, "3000-01-01" + late, "9999-12-31" + late,
		},
		YearBefore1583: {"1400-06-01" + early, "1582-10-10" + late},
		YearBefore1400: {"0001-01-01" + early, "0004-06-15" + late},
		YearBC:         {"0044-03-15" + early + " BC"},
		YearPast9999:   {"12000-01-01" + early},
		InfiniteMoment: {"infinity", "-infinity"},
	}
}

func (s Subject) refuses(col edges, trait Trait) bool {
	return slices.Contains(s.Refuses, trait) || trait == DecimalInfinite && slices.Contains(s.Refuses, DecimalNotFinite) ||
		strings.HasPrefix(col.typeName, "timestamp") && slices.Contains(s.RefusesTimestamps, trait)
}

// edgeValues gives each value a row of its own, so that a bad one takes no other with it.
func edgeValues(tb *Table) {
	table := slices.DeleteFunc(edgeTable(), func(e edges) bool {
		return slices.Contains(tb.subject.Lacks, workertest.Schema(tb.t, "c "+e.typeName)[0].Type.Kind)
	})
	schema := "id int"
	blank := slices.Repeat([]string{null}, len(table)+1)
	all, kept := workertest.Rows{blank}, workertest.Rows{blank}
	for at, col := range table {
		schema += ", c" + strconv.Itoa(at) + " " + col.typeName
		for trait, values := range col.values {
			for _, value := range values {
				row := slices.Clone(blank)
				row[0], row[at+1] = strconv.Itoa(len(all)), value
				all = append(all, row)
				if !tb.subject.refuses(col, trait) {
					kept = append(kept, row)
				}
			}
		}
	}
	// A table that exists may be described, and loaded, in another way than a new one.
	for _, mode := range []pipeline.Mode{pipeline.Create, pipeline.Replace} {
		result, err := tb.Execute(tb.t.Context(), workertest.Source(tb.t, schema, all), mode, Set("max_errors", "100%"))
		require.NoError(tb.t, err, "mode %s", mode)
		tb.t.Logf("mode %s rejected, among others: %v", mode, result.Rejects)
		tb.Holds(schema, kept)
		require.EqualValues(tb.t, len(all)-len(kept), result.Rejected)
	}
	if tb.subject.Can.Read {
		tb.yields(tb.Source(), schema, kept)
	}
}

func lackedKinds(tb *Table) {
	for _, kind := range tb.subject.Lacks {
		require.ErrorContains(tb.t, tb.Try(pipeline.Create, "id int, lacked "+kind.String(), workertest.Rows{{"1", null}}), "lacked")
	}
	tb.isMissing()
}

// rejects checks that the last row fails an append, and is placed by row and column.
func (tb *Table) rejects(col, schema string, rows workertest.Rows) {
	tb.t.Helper()
	var bad *column.RowError
	require.ErrorAs(tb.t, tb.Try(pipeline.Append, schema, rows), &bad)
	require.Equal(tb.t, col, bad.Fault.Column)
	require.Equal(tb.t, "values, row "+strconv.Itoa(len(rows)), bad.Place)
}

func changedValues(tb *Table) {
	const schema, wider = "n int, fee decimal(5,2), born localdate", "n text, fee decimal(9,3), born timestamp"
	old := workertest.Rows{{"1", "1.50", "2020-01-01"}}
	tb.Load(pipeline.Create, schema, old)
	good := []string{"2", "999.990", "2020-01-02 00:00:00"}
	tb.rejects("fee", wider, workertest.Rows{good, {"3", "1.005", null}})
	tb.Holds(schema, old)
	tb.Load(pipeline.Append, wider, workertest.Rows{
		good, {"abc", null, null}, {"1.5", null, null}, {"99999999999", null, null},
		{"4", "1000", null}, {"5", "0.001", null}, {"6", null, "2020-01-02 00:00:01"},
	}, Set("max_errors", "6"))
	tb.Holds(schema, append(old, []string{"2", "999.99", "2020-01-02"}))
}

func lengths(tb *Table) {
	tb.needs(tb.subject.Can.Lengths, "lengths")
	rows := workertest.Rows{{"äöü"}, {"a,b"}, {"雪雪雪"}}
	tb.Load(pipeline.Create, "code text(3)", rows)
	tb.rejects("code", "code text", workertest.Rows{{"ok"}, {"long"}})
	tb.rejects("code", "code text", workertest.Rows{{"abc "}})
	tb.Holds("code text", rows)
}

func neededValues(tb *Table) {
	tb.needs(tb.subject.Can.NotNull, "NOT NULL")
	tb.Load(pipeline.Create, "id long not null, name text", oldRows())
	tb.rejects("id", pairs, workertest.Rows{{"3", "c"}, {null, "d"}})
	require.ErrorContains(tb.t, tb.Try(pipeline.Append, "name text", workertest.Rows{{"e"}}), "needs a value")
	tb.Holds(pairs, oldRows())
}
