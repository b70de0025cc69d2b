package sqlserver

import (
	"database/sql"
	"io"
	"slices"
	"strings"
	"testing"

	mssql "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/msdsn"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

const null = workertest.Null

type rows = workertest.Rows

func TestConformance(t *testing.T) {
	config := adapters.Config{URI: adaptertest.URI(t, "sqlserver", nil)}
	login, _, err := readURI(config)
	require.NoError(t, err)
	client := sql.OpenDB(mssql.NewConnectorConfig(login))
	defer client.Close()
	adaptertest.Run(t, adaptertest.Subject{
		Adapter: Adapter(), Config: config, Query: adaptertest.SQL(client), ListTables: "SELECT name FROM sys.tables",
		Can: adaptertest.Capabilities{
			PrimaryKey: true, CountsRemoved: true, SeesChanges: true,
			Upsert: true, AddColumns: true, Read: true, Defaults: true, NotNull: true, Recover: true, AnyName: true, NameBytes: 128,
		},
		Refuses: []adaptertest.Trait{
			adaptertest.FloatNotFinite, adaptertest.DecimalNotFinite, adaptertest.DecimalPast38,
			adaptertest.InfiniteMoment, adaptertest.YearBC, adaptertest.YearPast9999,
		},
	})
}

func (e *endpoint) open(t *testing.T) adapters.Database {
	uri := "jdbc:sqlserver://" + e.address + ";databaseName=sales;encrypt=false;user=etl;password={dum;my}"
	return adaptertest.Open(t, adaptertest.Subject{Adapter: Adapter(), Config: adapters.Config{URI: uri}})
}

func (e *endpoint) load(t *testing.T, source pipeline.Source, mode pipeline.Mode, settings map[string]string) (notices string, err error) {
	plan := workertest.Plan(t, source, e.open(t).Table(adapters.TableName{Name: "t"}), mode, "", nil)
	plan.Request.Settings, plan.Notify = workertest.Settings(t, "sqlserver", settings), func(notice string) { notices += notice }
	if mode == pipeline.Upsert {
		plan.Request.Key = []string{"k"}
	}
	result, err := pipeline.Execute(t.Context(), plan)
	require.True(t, result.Trace.IsClean(), "%+v: %v", result.Trace, err)
	return notices, err
}

func TestEveryKindArrivesInANewTable(t *testing.T) {
	const schema = "a int, b long, c float, d double, e decimal(9,2), f decimal(38,20), g boolean, h text, i text(2), j blob, k localdate, l time, m timestamp, n timestamptz"
	values := rows{
		slices.Repeat([]string{null}, 14),
		{"-2147483648", "9223372036854775807", "0.1", "0.30000000000000004", "5.00", "-0.00000000000000000007", "true", "", "", `\x`,
			"0001-01-01", "00:00:00", "1582-10-10 23:59:59.999999", "1969-12-31 23:59:59.000001+00:00"},
		{"0", "-1", "-1.5", "1e+300", "-0.01", "999999999999999999.99999999999999999999", "false", strings.Repeat("雪\x00\x1e", 9000), "😀😀", `\x00ff`,
			"9999-12-31", "23:59:59.999999", "9999-12-31 23:59:59.999999", "2024-03-31 02:15:00+00:00"},
	}
	e := newEndpoint(t)
	_, err := e.load(t, workertest.Source(t, schema, values), pipeline.Create, nil)
	require.NoError(t, err)
	script, got := e.script()
	require.Equal(t, values, rows(got))
	require.Regexp(t, `^CREATE TABLE \[dbo\]\.\[work_n\] .*\nINSERT BULK \[dbo\]\.\[work_n\] .* WITH \(KEEP_NULLS,TABLOCK\)\nEXEC sys.sp_rename N'\[dbo\]\.\[work_n\]', N't', N'OBJECT'$`, script)
}

func TestValuesThatTheDriverWouldChangeAreBadRows(t *testing.T) {
	for _, c := range []struct{ column, good, bad string }{
		{"tinyint", "255", "300"},
		{"smallint", "-32768", "32768"},
		{"decimal(5,2)", "5.00", "1.005"},
		{"money", "-922337203685477.5808", "922337203685477.5808"},
		{"float", "1.5", "NaN"},
		{"varchar(5)", "crème", "雪"},
		{"varchar(max)", "", "雪"},
		{"varchar(5) unpadded", " a", "a "},
		{"varbinary(5) unpadded", `\x0001`, `\x0100`},
		{"nvarchar(2)", "😀", "a😀"},
		{"datetime", "2023-06-30 23:59:59.997", "2023-06-30 23:59:59.999"},
		{"datetime", "1753-01-01 00:00:00.003", "1752-12-31 00:00:00"},
		{"smalldatetime", "2079-06-06 23:59:00", "2020-01-01 00:00:30"},
		{"datetime2(3)", "2023-06-30 23:59:59.999", "2023-06-30 23:59:59.9991"},
		{"datetime2(7)", "2023-06-30 23:59:59.999999", "12000-01-01 00:00:00"},
		{"time(1)", "23:59:59.9", "00:00:00.55"},
		{"time(4)", "23:59:59.9999", "00:00:00.55555"},
		{"time(5)", "23:59:59.99999", "00:00:00.555555"},
		{"time(0)", "23:59:59", "00:00:00.5"},
		{"datetimeoffset(2)", "2020-01-01 00:00:00.01+00:00", "infinity"},
		{"uniqueidentifier", "01234567-89ab-cdef-0123-456789abcdef", "0123"},
	} {
		t.Run(c.column, func(t *testing.T) {
			e := newEndpoint(t, "v "+c.column)
			var bad *column.RowError
			_, err := e.load(t, workertest.Source(t, "v text", rows{{c.good}, {c.bad}}), pipeline.Append, nil)
			require.ErrorAs(t, err, &bad)
			require.Equal(t, "values, row 2", bad.Place)

			want := rows{{c.good}, {null}}
			_, err = e.load(t, workertest.Source(t, "v text", want), pipeline.Append, nil)
			require.NoError(t, err)
			_, sent := e.script()
			require.Equal(t, want, rows(sent))

			source, err := e.open(t).Read(t.Context(), adapters.Relation{Table: adapters.TableName{Name: "t"}}, nil)
			require.NoError(t, err)
			read, err := workertest.Read(t.Context(), source)
			require.NoError(t, err)
			require.Equal(t, want, read)
		})
	}
}

func TestColumnsOfFixedLength(t *testing.T) {
	var table, schema []string
	for i, declared := range []string{"tinyint", "smallint", "int", "bigint", "bit", "real", "float", "money", "smalldatetime", "datetime"} {
		name := string(rune('a' + i))
		table, schema = append(table, name+" "+declared+" required"), append(schema, name+" text")
	}
	values := rows{{"255", "-2", "-3", "-4", "true", "0.1", "-0.2", "-1.2345", "2020-01-01 00:01:00", "1753-01-01 00:00:00.997"}}
	e := newEndpoint(t, table...)
	_, err := e.load(t, workertest.Source(t, strings.Join(schema, ", "), values), pipeline.Append, nil)
	require.NoError(t, err)
	_, sent := e.script()
	require.Equal(t, values, rows(sent))
}

func TestWhatTheServerWouldRefuseOrCutIsRefusedFirst(t *testing.T) {
	e := newEndpoint(t, "k int", "v int identity")
	_, err := e.load(t, workertest.Source(t, "k int, v int", nil), pipeline.Upsert, nil)
	require.ErrorContains(t, err, "cannot update the identity column v")

	e.hiddenReferrer = true
	_, err = e.load(t, workertest.Source(t, "k int", nil), pipeline.Replace, nil)
	require.ErrorContains(t, err, "cannot see")

	_, err = e.open(t).Table(adapters.TableName{Name: strings.Repeat("n", 129)}).Plan(t.Context(), pipeline.Request{})
	require.ErrorContains(t, err, "128 characters")
}

func TestCodePage950LacksTheHongKongSupplement(t *testing.T) {
	_, err := newEndpoint(t, "v varchar(9) cp950").load(t, workertest.Source(t, "v text", rows{{"a雪"}, {"a嘅"}}), pipeline.Append, nil)
	require.ErrorContains(t, err, "row 2")
}

func TestNewTableKeepsPaddedKeysApart(t *testing.T) {
	e := newEndpoint(t)
	_, err := e.load(t, workertest.Source(t, "k text", rows{{"a"}, {"a "}}), pipeline.Upsert, nil)
	require.NoError(t, err)
	script, _ := e.script()
	require.Contains(t, script, "PARTITION BY DATALENGTH([k]), [k] ORDER BY")
}

func pairs(t *testing.T, n int) pipeline.Source {
	return workertest.Source(t, "k int, v text", slices.Repeat(rows{{"1", "д"}}, n))
}

func TestStatementsOfEachMode(t *testing.T) {
	const marked = `CREATE TABLE \S+work_m.*\nINSERT INTO \S+work_m.*\nBEGIN\nUPDATE \S+work_m\] SET done = 1\n`
	const staged = `^CREATE TABLE \S+work_s.*\nINSERT BULK \S+work_s.*\n` + marked
	plain := []string{"k int", "v nvarchar(9)"}
	for name, c := range map[string]struct {
		table    []string
		mode     pipeline.Mode
		settings map[string]string
		want     string
	}{
		"append":  {plain, pipeline.Append, nil, "^" + marked + `INSERT BULK \[dbo\]\.\[t\] .* WITH \(CHECK_CONSTRAINTS,KEEP_NULLS,TABLOCK\)\nCOMMIT\nDROP`},
		"batches": {plain, pipeline.Append, map[string]string{"bulk_batch_size": "2", "table_lock": "off", "keep_nulls": "off"}, `(INSERT BULK .* WITH \(CHECK_CONSTRAINTS\)\n){2}COMMIT`},
		"replace": {plain, pipeline.Replace, nil, staged + `DELETE FROM \[dbo\]\.\[t\] WITH \(TABLOCKX\)\nINSERT INTO \[dbo\]\.\[t\] .* FROM \S+work_s\] s; IF ROWCOUNT_BIG\(\) < .* THROW .*\nCOMMIT`},
		"upsert":  {plain, pipeline.Upsert, nil, staged + `MERGE INTO \[dbo\]\.\[t\] WITH \(HOLDLOCK\) AS t USING .*ORDER BY \[vqload_ordinal\] DESC.*;\nCOMMIT`},
		"recreate": {plain, pipeline.Recreate, nil,
			`BEGIN TRANSACTION\nEXEC sys.sp_rename N'\[dbo\]\.\[t\]', N'work_o', N'OBJECT'\nEXEC sys.sp_rename \S+work_n\]', N't', N'OBJECT'\nCOMMIT TRANSACTION`},
		"added column":    {plain[:1], pipeline.Append, map[string]string{"add_columns": "true"}, staged + `ALTER TABLE \[dbo\]\.\[t\] ADD \[v\] nvarchar\(max\) NULL\nINSERT INTO`},
		"identity":        {[]string{"k int identity", "v nvarchar(9)"}, pipeline.Append, nil, staged + `SET IDENTITY_INSERT \[dbo\]\.\[t\] ON\nINSERT INTO`},
		"other code page": {[]string{"k int", "v varchar(9) cp1251"}, pipeline.Append, nil, `INSERT BULK \S+work_s\] \(\[k\] int, \[v\] nvarchar\(9\)\)`},
	} {
		t.Run(name, func(t *testing.T) {
			e := newEndpoint(t, c.table...)
			_, err := e.load(t, pairs(t, 3), c.mode, c.settings)
			require.NoError(t, err)
			script, sent := e.script()
			require.Regexp(t, c.want, script)
			require.Len(t, sent, 3)
			require.Equal(t, []string{"1", "д"}, sent[2][:2])
		})
	}
}

func TestFailuresCommitNothing(t *testing.T) {
	e := newEndpoint(t, "k int", "v nvarchar(9)")
	_, err := e.load(t, adaptertest.Interrupt(pairs(t, 9000), 5000, func() error { return io.ErrUnexpectedEOF }), pipeline.Append, nil)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	script, sent := e.script()
	require.Empty(t, sent, "the half-sent batch was ended")
	require.NotContains(t, script, "COMMIT")

	e = newEndpoint(t, "k int", "v nvarchar(9)")
	e.refuse = "INSERT INTO [dbo].[t]"
	_, err = e.load(t, pairs(t, 1), pipeline.Replace, nil)
	require.ErrorContains(t, err, "refused by the endpoint")
	script, _ = e.script()
	require.Regexp(t, `\nROLLBACK\nDROP TABLE \S+work_s\]\nDROP TABLE \S+work_m\]$`, script)
}

func TestCutConnectionFailsARead(t *testing.T) {
	// One of these widths ends the first packet between two rows.
	for width := range 12 {
		e := newEndpoint(t, "v nvarchar(20)")
		values := append(rows{{strings.Repeat("x", width)}}, slices.Repeat(rows{{"a"}}, 2000)...)
		_, err := e.load(t, workertest.Source(t, "v text", values), pipeline.Append, nil)
		require.NoError(t, err)
		source, err := e.open(t).Read(t.Context(), adapters.Relation{SQL: "SELECT v FROM t"}, nil)
		require.NoError(t, err)
		e.hangUp.Store(true)
		_, err = workertest.Read(t.Context(), source)
		require.Error(t, err)
	}
}

func TestNotices(t *testing.T) {
	e := newEndpoint(t)
	e.recovery = "FULL"
	notices, err := e.load(t, pairs(t, 1), pipeline.Create, map[string]string{"DFInsertWorker.encoding": "UTF-16"})
	require.NoError(t, err)
	require.Contains(t, notices, "recovery model is FULL")
	require.Contains(t, notices, "uses no file")
}

func TestURIs(t *testing.T) {
	login, place, err := readURI(adapters.Config{URI: `jdbc:sqlserver://db\main;databaseName=sales;user=etl;password={a;b};hostNameInCertificate=x;sendStringParametersAsUnicode=false`})
	require.NoError(t, err)
	require.Equal(t, "sqlserver://db/main;databaseName=sales", place)
	require.Equal(t, []string{"db", "main", "sales", "etl", "a;b", "x"}, []string{login.Host, login.Instance, login.Database, login.User, login.Password, login.TLSConfig.ServerName})
	require.EqualValues(t, msdsn.EncryptionRequired, login.Encryption)
	require.False(t, login.TLSConfig.InsecureSkipVerify)

	login, _, err = readURI(adapters.Config{URI: "jdbc:sqlserver://;serverName=db;portNumber=14;trustServerCertificate=true;integratedSecurity=true;authenticationScheme=NTLM;domain=corp;user=u"})
	require.NoError(t, err)
	require.Equal(t, []any{"db", uint64(14), `corp\u`, true}, []any{login.Host, login.Port, login.User, login.TLSConfig.InsecureSkipVerify})

	login, _, err = readURI(adapters.Config{URI: "jdbc:sqlserver://db;databaseName=sales;encrypt=false;applicationIntent=readonly"})
	require.NoError(t, err)
	require.True(t, login.TLSConfig.InsecureSkipVerify, "a server's own certificate would fail the login")
	require.True(t, login.ReadOnlyIntent)

	for parameter, want := range map[string]string{"trustStore=a.jks": "PEM", "integratedSecurity=true": "password only", "encrypt=maybe": "encrypt"} {
		_, _, err := readURI(adapters.Config{URI: "jdbc:sqlserver://db;password=hunter2;" + parameter})
		require.ErrorContains(t, err, want)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestRowsThatTheTableDropsFailTheLoad(t *testing.T) {
	for _, c := range []struct {
		facts string
		mode  pipeline.Mode
		want  string
	}{
		{"", pipeline.Upsert, "took 2 of 3 rows"},
		{"", pipeline.Replace, "took 2 of 3 rows"},
		{"hasTriggers hasInsteadOf", pipeline.Append, "took 2 of 3 rows"},
		{"hasTriggers hasInsteadOf", pipeline.Replace, "took 2 of 3 rows"},
		{"hasTriggers hasInsteadOf", pipeline.Upsert, "INSTEAD OF trigger"},
	} {
		e := newEndpoint(t, "k int", "v nvarchar(9)")
		e.facts, e.held, e.drops = c.facts, 5, 1
		_, err := e.load(t, pairs(t, 3), c.mode, nil)
		require.ErrorContains(t, err, c.want)
		script, _ := e.script()
		require.NotContains(t, script, "COMMIT")
	}
}

func TestAReplaceCountsTheOldRows(t *testing.T) {
	for _, facts := range []string{"", "hasTriggers"} {
		e := newEndpoint(t, "k int", "v nvarchar(9)")
		e.facts, e.held = facts, 5
		target := e.open(t).Table(adapters.TableName{Name: "t"})
		result, err := pipeline.Execute(t.Context(), workertest.Plan(t, pairs(t, 3), target, pipeline.Replace, "", nil))
		require.NoError(t, err)
		require.EqualValues(t, 5, *result.Removed)
	}
}

func TestAChangedDefinitionFailsTheLoad(t *testing.T) {
	for _, mode := range []pipeline.Mode{pipeline.Append, pipeline.Replace, pipeline.Upsert, pipeline.Recreate} {
		e := newEndpoint(t, "k int", "v nvarchar(9)")
		_, err := e.load(t, adaptertest.Interrupt(pairs(t, 1), 1, func() error {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.table = []string{"k int", "v nvarchar(5)"}
			return nil
		}), mode, nil)
		require.True(t, worker.HasCode(err, worker.CodeTargetChanged), "%s: %v", mode, err)
		script, _ := e.script()
		require.NotContains(t, script, "COMMIT")
	}
}

func TestATableThatIsPartlyHidden(t *testing.T) {
	accept, whole := map[string]string{"visible_only": "true"}, adapters.Relation{Table: adapters.TableName{Name: "t"}, Whole: true}
	for _, fact := range []string{"hidesRows", "masksValues"} {
		e := newEndpoint(t, "k int")
		e.facts = fact
		_, err := e.open(t).Read(t.Context(), whole, nil)
		require.ErrorContains(t, err, "--visible-only")
		_, err = e.open(t).Read(t.Context(), whole, workertest.Settings(t, "sqlserver", accept))
		require.NoError(t, err)
	}
	for _, fact := range []string{"hidesRows", "mayHideKeys"} {
		e := newEndpoint(t, "k int", "v nvarchar(9)")
		e.facts = fact
		_, err := e.load(t, pairs(t, 1), pipeline.Replace, nil)
		require.ErrorContains(t, err, "--visible-only")
		_, err = e.load(t, pairs(t, 1), pipeline.Replace, accept)
		require.NoError(t, err)
	}
}

func TestAWorkTableRefusesWhatItCannotHonour(t *testing.T) {
	for _, key := range []string{"keep_nulls", "check_constraints"} {
		_, err := newEndpoint(t, "k int identity", "v nvarchar(9)").load(t, pairs(t, 1), pipeline.Append, map[string]string{key: "false"})
		require.ErrorContains(t, err, "--set "+key+"=true")
	}
}
