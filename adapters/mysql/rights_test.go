package mysql

import (
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

var verified = adaptertest.Set("verify", "true")

const fewestForUpsert = "GRANT SELECT, INSERT, UPDATE ON t TO @"

// upsertGrants lead to each way of upserting.
var upsertGrants = map[string]string{
	"fewest":         fewestForUpsert,
	"no drop":        "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON * TO @",
	"no stage's use": fewestForUpsert + "; GRANT CREATE, DROP ON * TO @",
	"temporary":      fewestForUpsert + "; GRANT CREATE TEMPORARY TABLES ON * TO @",
	"work table":     "GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP ON * TO @",
	"all":            "GRANT ALL ON * TO @",
}

func TestEveryLoginUpsertsAlikeAndLeavesNothing(t *testing.T) {
	for name, grant := range upsertGrants {
		t.Run(name, func(t *testing.T) {
			f, query := asUser(t, `CREATE TABLE t (k varchar(9) COLLATE utf8mb4_general_ci PRIMARY KEY, v text);
				INSERT INTO t VALUES ('ab', 'old'), ('kept', 'old'); `+grant)
			values := rows{{"é", "first"}, {"AB", "new"}, {"x", "first"}, {"X", "last"}}
			for i := range inlineRows {
				values = append(values, []string{strconv.Itoa(i), null})
			}
			f.Load(pipeline.Upsert, "k text, v text", append(values, []string{"E", "last"}), verified)
			require.Equal(t, "AB new E last kept old X last", query("SELECT k, v FROM t WHERE v IS NOT NULL ORDER BY k"))
			f.Load(pipeline.Upsert, "k text", rows{{"Kept"}}, verified)
			require.Equal(t, "Kept old 504 t", query("SELECT * FROM t WHERE k = 'kept'; SELECT COUNT(*) FROM t; SHOW TABLES"))

			query("ALTER TABLE t ADD UNIQUE (k, v(5)), ADD u int UNIQUE; UPDATE t SET u = 1 WHERE k = 'ab'")
			require.ErrorContains(t, f.Try(pipeline.Upsert, "k text, u int", rows{{"x", "2"}, {"new", "1"}}), "Duplicate entry")
			require.Equal(t, "AB t", query("SELECT k FROM t WHERE u > 0; SHOW TABLES"))
		})
	}
}

func TestAnUpsertInStatementsKeepsEveryType(t *testing.T) {
	changes := append([]change{
		{"float", "0.1", ""}, {"double", "5e-324", ""}, {"tinyint(1)", "true", ""}, {"bit(1)", "true", ""}, {"date", "0001-01-01", ""},
		{"json", `["é"]`, ""}, {"bit(64)", "18446744073709551615", ""}, {"text", "'\\\x00 ", ""}, {"text", "", ""},
		{"decimal(65,30)", strings.Repeat("9", 35) + "." + strings.Repeat("9", 30), ""},
	}, changedByBoth...)
	columns, schema, full, empty := "k int PRIMARY KEY", "k int", []string{"1"}, []string{"2"}
	for i, c := range changes {
		name := ", c" + strconv.Itoa(i)
		columns, schema, full, empty = columns+name+" "+c.column, schema+name+" text", append(full, c.good), append(empty, null)
	}
	f, _ := asUser(t, "CREATE TABLE t ("+columns+") CHARACTER SET utf8mb4; "+fewestForUpsert)
	for _, values := range []rows{{empty, full}, {full}, {empty}} {
		f.Load(pipeline.Upsert, schema, values)
		got, err := workertest.Read(t.Context(), f.Source())
		require.NoError(t, err)
		require.Equal(t, rows{full, empty}, got)
	}
}

func TestAKeyThatMayNotBeUpdatedKeepsItsSpelling(t *testing.T) {
	f, query := asUser(t, `CREATE TABLE t (k varchar(9) PRIMARY KEY, v int); INSERT INTO t VALUES ('ab', 1);
		GRANT SELECT, INSERT, UPDATE (v) ON t TO @`)
	f.Load(pipeline.Upsert, "k text, v int", rows{{"AB", "2"}})
	require.Equal(t, "ab 2", query("SELECT * FROM t"))
}

func TestAMissingRightIsNamed(t *testing.T) {
	for _, grant := range []string{"INSERT ON t", "INSERT, CREATE ON *", "INSERT, CREATE, DROP ON *"} {
		f, query := asUser(t, "CREATE TABLE t (k int, v int); GRANT "+grant+" TO @")
		f.Load(pipeline.Append, "k int, v int", rows{{"1", "2"}})
		require.ErrorContains(t, f.Try(pipeline.Replace, "k int", rows{{"3"}}), "GRANT INSERT, DELETE ON")
		require.ErrorContains(t, f.Try(pipeline.Upsert, "k int, v int", rows{{"1", "3"}}, adaptertest.Key("k")), "GRANT SELECT, INSERT, UPDATE ON")
		f.Name.Name = "other"
		require.ErrorContains(t, f.Try(pipeline.Create, "k int", rows{{"3"}}), "GRANT CREATE, ALTER, DROP, INSERT ON")
		require.Equal(t, "1 2 t", query("SELECT * FROM t; SHOW TABLES"))
	}
}

func TestTheNamedRightsAreEnough(t *testing.T) {
	f, query := asUser(t, "GRANT CREATE, ALTER, DROP, INSERT ON * TO @")
	f.Load(pipeline.Create, "k int", rows{{"1"}})
	require.Equal(t, "1", query("SELECT * FROM t"))
	f, query = asUser(t, "CREATE TABLE t (k int); INSERT INTO t VALUES (1); GRANT INSERT, DELETE, ALTER ON t TO @")
	f.Load(pipeline.Replace, "k int, v int", rows{{"2", "3"}}, adaptertest.Set("add_columns", "true"))
	require.Equal(t, "2 3", query("SELECT * FROM t"))
}
