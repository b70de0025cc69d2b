package oracle

import (
	"database/sql"
	"database/sql/driver"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	ora "github.com/sijms/go-ora/v2"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

const (
	null     = workertest.Null
	password = "dummy p@ss/word"
)

type (
	rows     = workertest.Rows
	settings = map[string]string
)

func TestConformance(t *testing.T) {
	config := adapters.Config{URI: adaptertest.URI(t, "oracle", nil), Bulk: settings{sqlldrKey: os.Getenv("VQLOAD_TEST_SQLLDR")}}
	login, err := readURI(config)
	require.NoError(t, err)
	client := sql.OpenDB(ora.NewConnector(login.url()))
	defer client.Close()
	adaptertest.Run(t, adaptertest.Subject{
		Adapter: Adapter(), Config: config, Query: adaptertest.SQL(client), ListTables: "SELECT table_name FROM user_tables",
		Can: adaptertest.Capabilities{
			PrimaryKey: true, CountsRemoved: true, SeesChanges: true,
			Upsert: true, AddColumns: true, Read: true, Defaults: true, Lengths: true, NotNull: true, Recover: true, NameBytes: 128,
		},
		Refuses: []adaptertest.Trait{
			adaptertest.EmptyText, adaptertest.EmptyBlob, adaptertest.DecimalNotFinite, adaptertest.DecimalPast38,
			adaptertest.InfiniteMoment, adaptertest.YearBC, adaptertest.YearBefore1583, adaptertest.YearPast9999,
		},
	})
}

func newServer(table ...[2]string) *server {
	return &server{table: table, charset: al32utf8, tables: map[string]bool{"T": table != nil}}
}

// open uses sqlldr when the test has called withSQLLoader.
func (s *server) open(t *testing.T) adapters.Database {
	login, err := readURI(adapters.Config{URI: "jdbc:oracle:thin:@127.0.0.1:1521/sales", User: "etl", Password: password})
	require.NoError(t, err)
	program := ""
	if os.Getenv(reportVariable) != "" {
		program, err = os.Executable()
		require.NoError(t, err)
	}
	db := newDatabase(s, login, program)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func withSQLLoader(t *testing.T) { t.Setenv(reportVariable, filepath.Join(t.TempDir(), "report")) }

func (s *server) load(t *testing.T, mode pipeline.Mode, schema string, values rows, set settings) error {
	plan := workertest.Plan(t, workertest.Source(t, schema, values), s.open(t).Table(adapters.TableName{Name: "t"}), mode, "", nil)
	plan.Request.Settings = workertest.Settings(t, "oracle", set)
	if mode == pipeline.Upsert {
		plan.Request.Key = []string{"k"}
	}
	result, err := pipeline.Execute(t.Context(), plan)
	require.True(t, result.Trace.IsClean(), "%+v: %v", result.Trace, err)
	return err
}

func (s *server) script() string { return strings.Join(s.statements, "\n") }

const everyKind = "k int, n decimal, d double, b boolean, v text, r blob(9), born localdate, at timestamp, zoned timestamptz"

// everyValue returns rows of everyKind, and how the server should get them.
func everyValue() (values rows, want [][]string) {
	values = rows{{"1", "-0.00001", "-Infinity", "true", "a", `\x00ff`, "0004-06-15", "2024-03-31 02:15:00", "9999-12-31 23:59:59.999999+00:00"}}
	want = [][]string{{"1", "-0.00001", "-Inf", "1", "a", "00ff", "0004-06-15 00:00:00", "2024-03-31 02:15:00.000000", "9999-12-31 23:59:59.999999 +00:00"}}
	for _, text := range []string{"a\x1eb\x1f", "\x1f", " ", `"x",|`, "up\ndown", strings.Repeat("é", 2000)} {
		values = append(values, []string{"2", null, null, null, text, null, null, null, null})
		want = append(want, []string{"2", "", "", "", text, "", "", "", ""})
	}
	return values, want
}

func TestArrayBinds(t *testing.T) {
	s := newServer()
	values, want := everyValue()
	require.NoError(t, s.load(t, pipeline.Create, everyKind, values, settings{"bulk_batch_size": "4"}))
	require.Equal(t, want, s.rows)
	require.Equal(t, []int{4, 3}, s.arrays)
	require.Equal(t, `CREATE TABLE "work_n" ("K" NUMBER(10,0), "N" NUMBER, "D" BINARY_DOUBLE, "B" NUMBER(1,0), "V" VARCHAR2(4000 CHAR), `+
		`"R" RAW(9), "BORN" DATE, "AT" TIMESTAMP(6), "ZONED" TIMESTAMP(6) WITH TIME ZONE)`, s.statements[0])
	require.Contains(t, s.statements[1], `VALUES (:1, :2, TO_BINARY_DOUBLE(:3), :4, :5, :6, TO_DATE(:7, 'YYYY-MM-DD HH24:MI:SS'), `+
		`TO_TIMESTAMP(:8, 'YYYY-MM-DD HH24:MI:SS.FF6'), TO_TIMESTAMP_TZ(:9, 'YYYY-MM-DD HH24:MI:SS.FF6 TZH:TZM'))`)
	require.Equal(t, `ALTER TABLE "work_n" RENAME TO "T"`, s.statements[3])
}

func TestLongValuesGoAloneAsLOBs(t *testing.T) {
	withSQLLoader(t)
	s, long := newServer(), strings.Repeat("ab", 2001)
	values := rows{{"x", `\x01`}, {long, null}, {null, `\x` + long}, {"y", null}}
	require.NoError(t, s.load(t, pipeline.Create, "v text, b blob", values, settings{"text_as_clob": "true"}))
	require.Equal(t, [][]string{{"x", "01"}, {"clob " + long, ""}, {"", "blob " + long}, {"y", ""}}, s.rows)
}

func TestValuesThatOracleWouldChangeAreBadRows(t *testing.T) {
	const we8mswin1252 = 178
	for _, c := range []struct{ column, good, bad string }{
		{"VARCHAR2(5 BYTE)", "crème", ""},
		{"VARCHAR2(5 BYTE)", "crème", "雪"},
		{"NVARCHAR2(3)", "äöü", "äöüß"},
		{"RAW(2)", `\x01`, `\x`},
		{"NUMBER(3,0)", "-999", "1000"},
		{"NUMBER(5,2)", "1.25", "1.255"},
		{"NUMBER(3,-2)", "12300", "12350"},
		{"NUMBER(2,4)", "0.0012", "0.0123"},
		{"NUMBER", "1" + strings.Repeat("0", 100), "1." + strings.Repeat("1", 38)},
		{"FLOAT(10)", "1.234", "1.2345"},
		{"DATE", "2020-01-01 01:02:03", "2020-01-01 01:02:03.5"},
		{"TIMESTAMP(3)", "1582-10-15 00:00:00.001", "1582-10-10 00:00:00"},
	} {
		s := newServer([2]string{"V", c.column})
		s.charset = we8mswin1252
		var bad *column.RowError
		require.ErrorAs(t, s.load(t, pipeline.Append, "v text", rows{{c.good}, {c.bad}}, nil), &bad, c.column)
		require.Equal(t, "values, row 2", bad.Place, c.column)
		require.NotContains(t, s.script(), "COMMIT")
	}
	require.NoError(t, newServer().load(t, pipeline.Create, "v text", rows{{""}}, settings{"empty_as_null": "true"}))
}

func TestStatementsOfEachMode(t *testing.T) {
	const begun = `BEGIN\nUPDATE "work_m" SET done = 1\n`
	for mode, want := range map[pipeline.Mode]string{
		pipeline.Append:   begun + `INSERT INTO "T" .*\nCOMMIT\nDROP TABLE "work_m" PURGE$`,
		pipeline.Replace:  begun + `LOCK TABLE "T" .*\nDELETE FROM "T"\nINSERT INTO "T" .*\nCOMMIT`,
		pipeline.Upsert:   `(?s)INSERT INTO "work_s" .*` + begun + `LOCK TABLE "T" [^\n]*\nMERGE INTO "T" t USING [^\n]*\nCOMMIT`,
		pipeline.Recreate: `ALTER TABLE "T" RENAME TO "work_o"\nALTER TABLE "work_n" RENAME TO "T"\nDROP TABLE "work_o" PURGE$`,
	} {
		s := newServer([2]string{"K", "NUMBER(5,0)"})
		require.NoError(t, s.load(t, mode, "k int", rows{{"1"}}, nil))
		require.Regexp(t, want, s.script())
	}
}

func TestIdentityMovesBeforeTheRowsArePublished(t *testing.T) {
	with := func(generation, mayAdvance string, restart ...[]driver.Value) *server {
		s := newServer([2]string{"K", "NUMBER(5,0)"})
		s.identity, s.restart = [][]driver.Value{{"K", "ISEQ$$_1", generation, "INCREMENT BY 10", mayAdvance}}, restart
		return s
	}
	for _, mode := range []pipeline.Mode{pipeline.Append, pipeline.Replace, pipeline.Upsert} {
		s := with("BY DEFAULT ON NULL", "1", []driver.Value{"101"})
		require.NoError(t, s.load(t, mode, "k int", rows{{"95"}}, nil))
		require.Regexp(t, `(?s)INSERT INTO "work_s" [^\n]*\nALTER TABLE "T" MODIFY \("K" GENERATED BY DEFAULT ON NULL AS IDENTITY \(START WITH 101 INCREMENT BY 10\)\)\n.*BEGIN\n`, s.script())
	}

	overtaken := with("BY DEFAULT", "1", []driver.Value{"101"})
	overtaken.overtaken = [][]driver.Value{{"1"}}
	require.NoError(t, overtaken.load(t, pipeline.Append, "k int", rows{{"95"}}, nil))
	require.Regexp(t, `(?s)START WITH 101 .*START WITH LIMIT VALUE .*BEGIN\n`, overtaken.script())

	past := with("BY DEFAULT", "1")
	require.NoError(t, past.load(t, pipeline.Append, "k int", rows{{"1"}}, nil))
	require.NotContains(t, past.script(), "MODIFY")

	stuck := with("BY DEFAULT", "1", []driver.Value{"101"})
	stuck.refuse = "MODIFY"
	require.ErrorContains(t, stuck.load(t, pipeline.Append, "k int", rows{{"95"}}, nil), "move the sequence")
	require.NotContains(t, stuck.script(), "COMMIT")

	request := pipeline.Request{Schema: workertest.Schema(t, "k int"), Mode: pipeline.Append}
	load, err := with("BY DEFAULT", "0").open(t).Table(adapters.TableName{Name: "t"}).Plan(t.Context(), request)
	require.NoError(t, err)
	require.Contains(t, load.Notices[0], "START WITH LIMIT VALUE")

	require.ErrorContains(t, with("ALWAYS", "1").load(t, pipeline.Append, "k int", rows{{"1"}}, nil), "GENERATED BY DEFAULT")
}

func TestUTF8OfOracleLacksEmojis(t *testing.T) {
	s := newServer()
	s.charset = cesu8
	var bad *column.RowError
	require.ErrorAs(t, s.load(t, pipeline.Create, "v text", rows{{"雪"}, {"😀"}}, nil), &bad)
	require.Equal(t, "values, row 2", bad.Place)
}

func TestSynonymIsFollowed(t *testing.T) {
	s := newServer([2]string{"K", "NUMBER(5,0)"})
	s.tables["T"], s.synonyms = false, map[string][]driver.Value{"T": {"APP", "PEOPLE", "0"}, "PEOPLE": {"HR", "STAFF", "0"}}
	require.ErrorContains(t, s.load(t, pipeline.Append, "k int", rows{{"1"}}, nil), "HR.STAFF, which does not exist")

	s.tables["STAFF"] = true
	require.NoError(t, s.load(t, pipeline.Append, "k int", rows{{"1"}}, nil))
	require.Contains(t, s.script(), `INSERT INTO "HR"."STAFF"`)

	require.NoError(t, s.load(t, pipeline.Recreate, "k int", rows{{"1"}}, nil))
	require.NotContains(t, s.script(), `ALTER TABLE "HR"`)

	s.tables["T"], s.synonyms["T"] = false, []driver.Value{" ", "STAFF", "1"}
	require.ErrorContains(t, s.load(t, pipeline.Append, "k int", rows{{"1"}}, nil), "another database")
}

func TestTemporaryTableIsRefused(t *testing.T) {
	s := newServer([2]string{"K", "NUMBER(5,0)"})
	s.temporary = 1
	require.ErrorContains(t, s.load(t, pipeline.Append, "k int", rows{{"1"}}, nil), "is temporary")
}

func TestFailedLoadTakesItsColumnsAway(t *testing.T) {
	s := newServer([2]string{"V", "NUMBER(5,0)"})
	s.refuse = "MERGE"
	require.ErrorContains(t, s.load(t, pipeline.Upsert, "k int", rows{{"1"}}, settings{"add_columns": "true"}), "refused")
	require.Regexp(t, `(?s)ALTER TABLE "T" ADD "K" NUMBER\(10,0\)\n.*\nROLLBACK\n.*\nLOCK TABLE "T" [^\n]*\nALTER TABLE "T" DROP COLUMN "K"\n`, s.script())
}

func TestSwapThatStopsHalfwayIsUndone(t *testing.T) {
	s := newServer([2]string{"K", "DATE"})
	s.refuse = `"work_n" RENAME TO "T"`
	require.ErrorContains(t, s.load(t, pipeline.Recreate, "k int", rows{{"1"}}, nil), "refused")
	require.Regexp(t, `ALTER TABLE "work_o" RENAME TO "T"\nDROP TABLE "work_w" PURGE$`, s.script())
}

func TestSQLLoaderReadsBackEveryValue(t *testing.T) {
	withSQLLoader(t)
	values, want := everyValue()
	for _, set := range []settings{
		nil,
		{"DFInsertWorker.encoding": "UTF-16", "DFInsertWorker.fieldSeparator": ",", "DFInsertWorker.quoteCharacter": `"`, "DFInsertWorker.rowSeparator": `\r\n`},
		{"DFInsertWorker.oracle.encoding": "ISO-8859-1", "DFInsertWorker.fieldSeparator": "|§"},
	} {
		require.NoError(t, newServer().load(t, pipeline.Create, everyKind, values, set))
		r, err := readReport()
		require.NoError(t, err)
		require.Equal(t, want, r.Rows)
		require.Contains(t, r.Control, "DIRECT=TRUE, ERRORS=0")
		require.Contains(t, r.Login, `etl/"`+password+`"@(DESCRIPTION=`)
		require.NotContains(t, fmt.Sprint(r.Arguments, r.Environment, r.Control), password)
	}
}

func TestSQLLoaderNeverTouchesTheTableItself(t *testing.T) {
	withSQLLoader(t)
	for code, want := range map[string]string{"0": "", "1": "failed", "2": "rejected", "3": "operating system", "4": "operating system", "9": "unexpectedly"} {
		t.Setenv(exitVariable, code)
		s := newServer([2]string{"K", "NUMBER(5,0)"})
		err := s.load(t, pipeline.Append, "k int", rows{{"1"}}, nil)
		if want == "" {
			require.NoError(t, err)
			require.Contains(t, s.script(), `INSERT INTO "T" ("K") SELECT "K" FROM "work_s" s`+"\nCOMMIT")
			continue
		}
		require.ErrorContains(t, err, want)
		require.ErrorContains(t, err, "ORA-12899")
		require.NotContains(t, err.Error(), password)
		require.NotContains(t, s.script(), `"T"`)
	}
}

func TestWhatSQLLoaderWouldMisreadIsRefused(t *testing.T) {
	withSQLLoader(t)
	var bad *column.RowError
	require.ErrorAs(t, newServer().load(t, pipeline.Create, "v text", rows{{"a\x1e\nb"}}, nil), &bad)
	for key, value := range map[string]string{"fieldSeparator": `\t`, "rowSeparator": "-"} {
		s := newServer()
		require.ErrorContains(t, s.load(t, pipeline.Create, "v text", rows{{"a"}}, settings{"DFInsertWorker." + key: value}), "DFInsertWorker.oracle."+key)
		require.Empty(t, s.statements)
	}
}

func TestRead(t *testing.T) {
	s := newServer([2]string{"N", "NUMBER"}, [2]string{"D", "DATE"}, [2]string{"Z", "TIMESTAMP(9) WITH TIME ZONE"})
	s.answer = append(slices.Repeat([][]driver.Value{{"3", nil, nil}}, 2000), []driver.Value{"3.125", " 2024-03-31 02:15:00", " 2020-01-01 00:00:00.000001000+00:00"})
	read := func() (rows, error) {
		source, err := s.open(t).Read(t.Context(), adapters.Relation{Table: adapters.TableName{Name: "t"}}, nil)
		require.NoError(t, err)
		return workertest.Read(t.Context(), source)
	}
	got, err := read()
	require.NoError(t, err)
	require.Equal(t, []string{"3.125", "2024-03-31 02:15:00", "2020-01-01 00:00:00.000001+00:00"}, got[2000])
	for _, row := range [][]driver.Value{{nil, "-0044-03-15 00:00:00", nil}, {nil, " 1500-02-29 00:00:00", nil}, {nil, nil, " 2020-01-01 00:00:00.000000001+00:00"}} {
		s.answer = [][]driver.Value{row}
		var bad *column.RowError
		_, err = read()
		require.ErrorAs(t, err, &bad, row)
	}
}

func TestURIsReachTheDriver(t *testing.T) {
	for uri, want := range map[string]string{
		"jdbc:oracle:thin:u/p@db:1522/sales":                           "u p db:1522 sales false",
		`jdbc:oracle:thin:u/"a@b"@//db/sales.example`:                  "u a@b db:1521 sales.example false",
		"jdbc:oracle:thin:u/p@db:1521:ORCL":                            "u p db:1521 ORCL false",
		"jdbc:oracle:thin:u/p@tcps://db:2484/s?ssl_server_dn_match=on": "u p db:2484 s true",
		"oracle://u:p%2F@db/sales":                                     "u p/ db:1521 sales false",
		"jdbc:oracle:thin:u/p@(DESCRIPTION=\n(ADDRESS=(PROTOCOL=tcps)(HOST=db)(PORT=1))(CONNECT_DATA=(SERVICE_NAME=s)))": "u p db:1 s true",
	} {
		login, err := readURI(adapters.Config{URI: uri})
		require.NoError(t, err, uri)
		c, err := ora.ParseConfig(login.url())
		require.NoError(t, err, uri)
		require.Equal(t, want, fmt.Sprintf("%s %s %s:%d %s %t", c.UserID, c.Password, c.Servers[0].Addr, c.Servers[0].Port, c.ServiceName+c.SID, c.SSL))
	}
	for _, uri := range []string{"jdbc:oracle:thin:u/hunter2@alias", "jdbc:oracle:oci:u/hunter2@db/s", "jdbc:oracle:thin:u/hunter2@db/s?javax.net.ssl.trustStore=a.jks"} {
		_, err := readURI(adapters.Config{URI: uri})
		require.Error(t, err, uri)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestRowsThatTheTableDropsFailTheLoad(t *testing.T) {
	s := newServer([2]string{"K", "NUMBER(5,0)"}, [2]string{"V", "NUMBER(5,0)"})
	s.drops = 1
	require.ErrorContains(t, s.load(t, pipeline.Upsert, "k int, v int", rows{{"1", "2"}, {"3", "4"}}, nil), "took 1 of 2 rows")

	view := newServer([2]string{"K", "NUMBER(5,0)"})
	view.facts = "hasInsteadOf"
	require.ErrorContains(t, view.load(t, pipeline.Append, "k int", rows{{"1"}}, nil), "took 0 of 1 rows")
	view.held = 2
	require.ErrorContains(t, view.load(t, pipeline.Replace, "k int", rows{{"1"}}, nil), "keeps 2 old rows")
	require.NotContains(t, s.script()+view.script(), "COMMIT")
}

func TestAReplaceCountsTheOldRowsOfAnUnchangedTable(t *testing.T) {
	s := newServer([2]string{"K", "NUMBER(5,0)"})
	s.held = 5
	replace := func(meanwhile func()) (pipeline.Result, error) {
		target := s.open(t).Table(adapters.TableName{Name: "t"})
		plan := workertest.Plan(t, workertest.Source(t, "k int", rows{{"1"}}), target, pipeline.Replace, "", nil)
		adaptertest.AfterPlan(meanwhile)(&plan, nil)
		return pipeline.Execute(t.Context(), plan)
	}
	result, err := replace(func() {})
	require.NoError(t, err)
	require.EqualValues(t, 5, *result.Removed)
	_, err = replace(func() { s.table[0][1] = "NUMBER(5,-1)" })
	require.True(t, worker.HasCode(err, worker.CodeTargetChanged), err)
	require.Equal(t, 1, strings.Count(s.script(), "COMMIT"))
}

func TestATableThatIsPartlyHidden(t *testing.T) {
	s, accept := newServer([2]string{"K", "NUMBER(5,0)"}), settings{"visible_only": "true"}
	s.facts = "hidesRows"
	whole := adapters.Relation{Table: adapters.TableName{Name: "t"}, Whole: true}
	_, err := s.open(t).Read(t.Context(), whole, nil)
	require.ErrorContains(t, err, "--visible-only")
	_, err = s.open(t).Read(t.Context(), whole, workertest.Settings(t, "oracle", accept))
	require.NoError(t, err)
	for _, s.facts = range []string{"keepsRows", "mayHideKeys"} {
		require.ErrorContains(t, s.load(t, pipeline.Replace, "k int", rows{{"1"}}, nil), "--visible-only")
		require.NoError(t, s.load(t, pipeline.Replace, "k int", rows{{"1"}}, accept))
	}
}
