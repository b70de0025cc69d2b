package embedded

import (
	"context"
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/vqload/vqload/test/engines"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// loadVerified loads a source into the table t.
func loadVerified(t *testing.T, db *database, source pipeline.Source, mode pipeline.Mode) error {
	name := adapters.TableName{Name: "t"}
	plan := workertest.Plan(t, source, db.Table(name), mode, "", nil)
	plan.Request.Settings = workertest.Settings(t, Name, map[string]string{"verify": "true"})
	plan.ReadBack = func(ctx context.Context) (pipeline.Source, error) {
		return db.Read(ctx, adapters.Relation{Table: name}, nil)
	}
	_, err := pipeline.Execute(t.Context(), plan)
	return err
}

func TestNestedValuesAreExactJSONBothWays(t *testing.T) {
	engines.SkipIfShort(t)
	db := openNew(t)
	for _, c := range []struct{ native, json, sql string }{
		{"TEXT[]", `["a\nb","\\ \"'[,]","NULL","",null," é\u0000"]`, `[E'a\nb', '\ "''[,]', 'NULL', '', NULL, ' é' || chr(0)]`},
		{"INT[][]", `[[1,null],[],null]`, `[[1, NULL], [], NULL]`},
		{"INT[2]", `[1,2]`, `[1, 2]`},
		{"DECIMAL(38,18)[]", `[12345678901234567890.123456789012345678]`, `['12345678901234567890.123456789012345678']`},
		{"DECIMAL(2,2)[]", `[-0.50]`, `[-0.5]`},
		{"UBIGINT[]", `[18446744073709551615]`, `[18446744073709551615]`},
		{"FLOAT[]", `[0.1,"NaN","-Infinity",null]`, `['0.1', 'nan', '-inf', NULL]`},
		{"BOOLEAN[]", `[true,false]`, `[true, false]`},
		{"BLOB[]", `["\\x005c61","\\x"]`, `['\x00\x5Ca', '']`},
		{"DATE[]", `["0044-03-15 BC","infinity"]`, `['0044-03-15 (BC)', 'infinity']`},
		{"TIMESTAMPTZ[]", `["2020-01-01 00:00:00.5+00:00","0044-03-15 01:00:00+00:00 BC"]`,
			`['2020-01-01 02:00:00.5+02', '0044-03-15 (BC) 01:00:00+00']`},
		{"BIT[]", `["0010"]`, `['0010']`},
		{"JSON[]", `["{\"a\": 1.10}"]`, `['{"a": 1.10}']`},
		{"INTERVAL[]", `["1 day"]`, `['1 day']`},
		{"MAP(INT, TEXT[])", `{"2":["\t"],"1":null}`, `MAP {2: [E'\t'], 1: NULL}`},
		{"MAP(TEXT, INT)[]", `[{},{"":1,"a\"":2}]`, `[MAP {}, MAP {'': 1, 'a"': 2}]`},
		{`STRUCT("a ""b" TIMESTAMPTZ, e ENUM('x, y', ')'''), s STRUCT(n INT)[])`, `{"a \"b":null,"e":")'","s":[{"n":null},null]}`,
			`{'a "b': NULL, e: ')''', s: [{n: NULL}, NULL]}`},
	} {
		t.Run(c.native, func(t *testing.T) {
			require.NoError(t, db.Exec(t.Context(), "CREATE OR REPLACE TABLE t (k INT PRIMARY KEY, v "+c.native+")"))
			rows := workertest.Rows{{"1", c.json}, {"2", workertest.Null}}
			for _, mode := range []pipeline.Mode{pipeline.Append, pipeline.Upsert} {
				require.NoError(t, loadVerified(t, db, workertest.Source(t, "k int, v text", rows), mode))
			}
			require.NoError(t, loadVerified(t, db, read(t, db, "FROM t"), pipeline.Replace))
			require.Equal(t, workertest.Rows{{"1"}}, rowsOf(t, db, "SELECT k FROM t WHERE v = CAST("+c.sql+" AS "+c.native+")"))
			require.Equal(t, rows, rowsOf(t, db, "FROM t ORDER BY k"))
		})
	}
	require.Equal(t, workertest.Rows{{`[1,"a"]`, `{"[1]":2}`}}, rowsOf(t, db, "SELECT row(1, 'a'), MAP {[1]: 2}"))
}

func TestNestedValuesThatWouldChangeAreBadRows(t *testing.T) {
	db := openNew(t)
	for _, c := range []struct{ native, json, reason string }{
		{"DECIMAL(9,2)[]", `[1.255]`, `: "1.255" `},
		{"INT[]", `[1.5]`, `: "1.5" `},
		{"INT[]", `["007"]`, "like a code"},
		{"TINYINT[]", `[128]`, "-128 to 127"},
		{"FLOAT[]", `[16777217]`, `: "16777217" `},
		{"TIMESTAMP_S[]", `["2020-01-01 00:00:00.5"]`, "rounded"},
		{"DATE[]", `["2020-01-01 10:00:00"]`, "time of day"},
		{"INT[2]", `[1]`, "1 element"},
		{"INT[][]", `[1]`, "in the place of a INTEGER[]"},
		{"STRUCT(a INT)", `{"a":1,"b":2}`, `the field "b"`},
		{"STRUCT(a INT)", `{"a":1,"A":2}`, `the field "A"`},
		{"MAP(DECIMAL(3,1), INT)", `{"1":1,"1.0":2}`, "twice"},
		{"TEXT[]", `[a, b]`, "is not JSON"},
		{"TEXT[]", `["a"] x`, "is not JSON"},
	} {
		require.NoError(t, db.Exec(t.Context(), "CREATE OR REPLACE TABLE t (v "+c.native+")"))
		var bad *column.RowError
		require.ErrorAs(t, loadVerified(t, db, workertest.Source(t, "v text", workertest.Rows{{c.json}}), pipeline.Append), &bad, c.json)
		require.Equal(t, "v", bad.Fault.Column)
		require.Contains(t, bad.Fault.Reason, c.reason)
	}
}

// FuzzNested asserts that respelt JSON is valid, and stays as it is when respelt again.
func FuzzNested(f *testing.F) {
	f.Add(`STRUCT("a,""" BLOB[], m MAP(INTEGER, DATE))`, `{"m":{"1":"0044-03-15 BC"},"a,\"":["\\x0001"]}`)
	f.Add("DECIMAL(9,2)[2][]", `[[1, "2.5"], null]`)
	f.Fuzz(func(t *testing.T, native, text string) {
		j := jsonText{root: newJSONWriter(parseType(native))}
		once, err := j.rewrite(nil, []byte(text))
		if err != nil || !utf8.ValidString(native) {
			return
		}
		require.True(t, json.Valid(once), "%s", once)
		if twice, err := j.rewrite(nil, once); err == nil {
			require.Equal(t, string(once), string(twice))
		}
	})
}
