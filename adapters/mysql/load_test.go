package mysql

import (
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/vqload/vqload/adapters/sqlbase"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

const null = workertest.Null

type rows = workertest.Rows

// fixture is a table named @ in the SQL that a test gives.
type fixture struct {
	*adaptertest.Table
	t       *testing.T
	subject adaptertest.Subject
}

func newFixture(t *testing.T, subject adaptertest.Subject, statements ...string) fixture {
	f := fixture{adaptertest.NewTable(t, subject, adaptertest.Open(t, subject)), t, subject}
	f.exec(statements...)
	return f
}

func (f fixture) exec(statements ...string) {
	f.t.Helper()
	for _, statement := range statements {
		require.NoError(f.t, f.DB.Exec(f.t.Context(), strings.ReplaceAll(statement, "@", f.SQL())))
	}
}

type change struct{ column, good, bad string }

var changedByBoth = []change{
	{"tinyint", "-128", "128"},
	{"int unsigned", "4000000000", "-1"},
	{"bigint unsigned", "18446744073709551615", "18446744073709551616"},
	{"decimal(4,1) unsigned", "1.5", "-1.5"},
	{"double(6,2)", "1.25", "1.255"},
	{"bit(9)", "511", "512"},
	{"year", "1901", "69"},
	{"datetime", "2024-03-31 02:15:00", "2023-06-30 23:59:59.999"},
	{"timestamp NULL", "2038-01-19 03:14:07+00:00", "2038-01-19 03:14:08+00:00"},
	{"time(1)", "01:02:03.4", "01:02:03.45"},
	{"binary(2)", `\x0001`, `\x01`},
	{"tinytext CHARACTER SET utf8mb4", strings.Repeat("é", 127), strings.Repeat("é", 128)},
	{"varchar(9) CHARACTER SET latin1", "crème €", "雪"},
	{"varchar(9) CHARACTER SET utf8mb3", "雪", "😀"},
	{"enum('b','it''s')", "it's", "1"},
	{"set('a','b')", "a,b", "3"},
}

func TestValuesThatTheServerWouldChangeAreBadRows(t *testing.T) {
	// MariaDB's JSON is a text.
	changedValuesAreBadRows(t, mysqlSubject(t), append([]change{
		{"json", `[1]`, "[1"},
		{"json", `[18446744073709551615, -0.25, "0.12345678901234567890"]`, `{"fee": 0.12345678901234567890}`},
		{"json", `[1e100]`, `[18446744073709551617]`},
	}, changedByBoth...))
}

func changedValuesAreBadRows(t *testing.T, subject adaptertest.Subject, changes []change) {
	for _, c := range changes {
		t.Run(c.column, func(t *testing.T) {
			f := newFixture(t, subject, "CREATE TABLE @ (v "+c.column+")")
			var bad *column.RowError
			require.ErrorAs(t, f.Try(pipeline.Append, "v text", rows{{c.good}, {c.bad}}), &bad)
			require.Equal(t, "values, row 2", bad.Place)
			f.Load(pipeline.Append, "v text", rows{{c.good}})
			got, err := workertest.Read(t.Context(), f.Source())
			require.NoError(t, err)
			require.Equal(t, rows{{c.good}}, got)
		})
	}
}

func TestRepeatedKeyUndoesTheLoad(t *testing.T) {
	f := newFixture(t, mysqlSubject(t), "CREATE TABLE @ (k int PRIMARY KEY, v varchar(2))", "INSERT INTO @ VALUES (9, 'z')")
	for _, mode := range []pipeline.Mode{pipeline.Append, pipeline.Replace} {
		require.ErrorContains(t, f.Try(mode, "k int, v text", rows{{"1", "ok"}, {"1", "no"}}), "Duplicate entry '1'")
		f.Holds("k int, v text", rows{{"9", "z"}})
	}
}

func TestFileThatBreaksOffMidRowLoadsNothing(t *testing.T) {
	f := newFixture(t, mysqlSubject(t), "CREATE TABLE @ (k int)")
	db, broken := f.DB.(*database), errors.New("the disk failed")
	l := &loader{Load: &sqlbase.Load{}, db: db, columns: []serverColumn{db.newColumn("k", "int")}}
	l.dialect.FieldSeparator, l.dialect.Quote, l.dialect.RowSeparator = ",", `"`, "\n"
	session, err := db.Connect(t.Context())
	require.NoError(t, err)
	require.NoError(t, session.Exec(t.Context(), "BEGIN"))
	l.Request.Tag = f.Name.Name
	cut := io.MultiReader(strings.NewReader("1\n23"), iotest.ErrReader(broken))
	err = l.sendStream(t.Context(), session, l.loadData(f.Name), 0, cut)
	require.ErrorIs(t, err, broken)
	require.NoError(t, session.Close())
	f.Holds("k int", nil)
}

func TestDelimitedPropertiesAreHonoured(t *testing.T) {
	subject := mysqlSubject(t)
	const schema = "id int, a text, b text, at timestamp"
	values := rows{{"-1", null, null, null}, {"2", "", "\n", "2020-01-02 03:04:05"}}
	for i, text := range []string{"\x1e\n", "a|~|b", `"'`, `\`, "é\r\n", "NULL", "\x1f\x1e", `"|~`, "-"} {
		values = append(values, []string{strconv.Itoa(i + 3), text, text, null})
	}
	for _, set := range [][4]string{
		{"UTF-8", `\u001E`, `\u001F`, `\u001E\n`}, {"UTF-16", "|~|", `"`, `\r\n`}, {"ISO-8859-1", "-", "'", ";"}, {"UTF-8", `\t`, "\"", `\n`},
	} {
		f := newFixture(t, subject)
		var options []adaptertest.Option
		for i, key := range []string{"encoding", "fieldSeparator", "quoteCharacter", "rowSeparator"} {
			options = append(options, adaptertest.Set("DFInsertWorker."+key, set[i]))
		}
		staged := false
		f.Load(pipeline.Create, schema, values, append(options, adaptertest.Watch(func(trace pipeline.Trace) error {
			staged = staged || trace.Folder != ""
			return nil
		}))...)
		require.True(t, staged)
		f.Holds(schema, values)
	}
	for key, value := range map[string]string{"fieldSeparator": "§", "quoteCharacter": `\\`, "rowSeparator": "N"} {
		err := newFixture(t, subject).Try(pipeline.Create, schema, values, adaptertest.Set("DFInsertWorker."+key, value))
		require.ErrorContains(t, err, "DFInsertWorker.mysql."+key)
	}
}

func TestTablesThatCannotBeLoadedSafelyAreRefused(t *testing.T) {
	subject := mysqlSubject(t)
	one := rows{{"1"}}
	require.ErrorContains(t, newFixture(t, subject, "CREATE TABLE @ (k int) ENGINE = MyISAM").Try(pipeline.Append, "k int", one), "ENGINE = InnoDB")
	require.ErrorContains(t, newFixture(t, subject, "CREATE TABLE @ (j int, k int AS (j + 1))").Try(pipeline.Append, "k int", one), "computes")

	parent := newFixture(t, subject, "CREATE TABLE @ (k int PRIMARY KEY)", "INSERT INTO @ VALUES (1)")
	child := newFixture(t, subject, "CREATE TABLE @ (k int, FOREIGN KEY (k) REFERENCES "+parent.SQL()+" (k) ON DELETE CASCADE)", "INSERT INTO @ VALUES (1)")
	require.ErrorContains(t, parent.Try(pipeline.Replace, "k int", one), "would delete or change rows of "+child.Name.Name)
	require.ErrorContains(t, parent.Try(pipeline.Recreate, "k long", one), "foreign key")
	child.Holds("k int", one)
}

func TestUpsertGoesByItsKeyAlone(t *testing.T) {
	subject := mysqlSubject(t)
	f := newFixture(t, subject, "CREATE TABLE @ (id int AUTO_INCREMENT PRIMARY KEY, code varchar(9), mail varchar(9) UNIQUE)", "INSERT INTO @ VALUES (1, 'a', 'x')")
	require.ErrorContains(t, f.Try(pipeline.Upsert, "code text, mail text", rows{{"b", "x"}}, adaptertest.Key("code")), "Duplicate entry")
	f.Load(pipeline.Upsert, "id int, code text", rows{{"0", "zero"}})
	f.Holds("id int, code text, mail text", rows{{"0", "zero", null}, {"1", "a", "x"}})

	fresh, keys := newFixture(t, subject), rows{{"a"}, {"A"}, {"a "}, {"á"}, {strings.Repeat("k", 2000) + "1"}, {strings.Repeat("k", 2000) + "2"}}
	for range 2 {
		fresh.Load(pipeline.Upsert, "k text", keys, adaptertest.Key("k"))
		fresh.Holds("k text", keys)
	}
}

func TestManyWideColumnsFitANewTable(t *testing.T) {
	var columns []string
	for i := range 120 {
		columns = append(columns, "c"+strconv.Itoa(i)+[]string{" text(60)", " text(4000)"}[i%2])
	}
	newFixture(t, mysqlSubject(t)).Load(pipeline.Create, strings.Join(columns, ", "), nil)
}

func TestZeroDatesAreBadRowsUnlessTheURISaysOtherwise(t *testing.T) {
	subject := mysqlSubject(t)
	f := newFixture(t, subject, "CREATE TABLE @ (id int, d date NOT NULL)")
	session, err := f.DB.(*database).Connect(t.Context())
	require.NoError(t, err)
	defer session.Close()
	require.NoError(t, session.Exec(t.Context(), "SET sql_mode = ''", "INSERT INTO "+f.SQL()+" VALUES (1, '0004-06-15'), (2, '0000-00-00'), (3, '2019-00-12')"))
	var bad *column.RowError
	_, err = workertest.Read(t.Context(), f.Source())
	require.ErrorAs(t, err, &bad)
	require.Equal(t, "0000-00-00", bad.Fault.Value)

	subject.Config.Driver = map[string]string{"zeroDateTimeBehavior": "CONVERT_TO_NULL"}
	lenient := newFixture(t, subject)
	lenient.Name = f.Name
	_, err = workertest.Read(t.Context(), lenient.Source())
	require.ErrorAs(t, err, &bad)
	require.Equal(t, "2019-00-12", bad.Fault.Value)
}

func TestRangesShareOneSnapshot(t *testing.T) {
	f := newFixture(t, mysqlSubject(t), "CREATE TABLE @ (k int)", "INSERT INTO @ VALUES (-3), (0), (90), (NULL)")
	scan, err := f.Source(adaptertest.Set("split_column", "k")).Scan(t.Context(), pipeline.ScanOptions{Readers: 2, BatchRows: 10})
	require.NoError(t, err)
	defer scan.Close()
	f.exec("DELETE FROM @")
	seen := 0
	for range 2 {
		reader, err := scan.NewReader(t.Context())
		require.NoError(t, err)
		defer reader.Close()
		for range 4 {
			_, err := reader.NextPart(t.Context())
			require.NoError(t, err)
			require.NoError(t, reader.ReadPart(t.Context(), func(b *column.Batch) error { seen += b.Rows; return nil }))
		}
	}
	require.Equal(t, 4, seen)
}

func TestClosingEarlyDoesNotDrainTheResult(t *testing.T) {
	f := newFixture(t, mysqlSubject(t), "CREATE TABLE @ (k int)", "INSERT INTO @ VALUES (0)"+strings.Repeat(", (1)", 999))
	endless := strings.ReplaceAll("SELECT REPEAT('x', 500000) AS x FROM @ a, @ b;", "@", f.SQL())
	source, err := f.DB.Read(t.Context(), adapters.Relation{SQL: endless}, nil)
	require.NoError(t, err)
	require.ErrorIs(t, pipeline.Each(t.Context(), source, func(*column.Batch) error { return io.ErrShortWrite }), io.ErrShortWrite)
}

func TestCancelEndsAStatementOnTheServer(t *testing.T) {
	f := newFixture(t, mysqlSubject(t))
	statement := "DO BENCHMARK(9000000000, LENGTH(CONCAT(RAND(), '" + f.Name.Name + "')))"
	isRunning := func() bool {
		return len(f.subject.Query(t, "SELECT id FROM information_schema.processlist WHERE info LIKE 'DO%"+f.Name.Name+"%'")) > 0
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error)
	go func() { done <- f.DB.Exec(ctx, statement) }()
	require.Eventually(t, isRunning, time.Minute, 10*time.Millisecond)
	cancel()
	require.ErrorIs(t, <-done, context.Canceled)
	require.Eventually(t, func() bool { return !isRunning() }, 20*time.Second, 10*time.Millisecond)
}

func TestTLSOptionsOfJDBC(t *testing.T) {
	server := engines.MySQL(t)
	cipher := func(parameters string) (string, error) {
		uri := "jdbc:mysql://" + server.Address() + "/" + server.Name + "?useUnicode=true&password=" + url.QueryEscape(server.Password) + "&" + parameters
		db, err := open(t.Context(), adapters.Config{URI: uri, User: server.User})
		if err != nil {
			return "", err
		}
		defer db.Close()
		var name, value string
		err = db.(*database).Row(t.Context(), "SHOW STATUS LIKE 'Ssl_cipher'", &name, &value)
		return value, err
	}
	for parameters, encrypted := range map[string]bool{"": true, "sslMode=REQUIRED": true, "useSSL=false": false, "sslMode=DISABLED": false} {
		used, err := cipher(parameters)
		require.NoError(t, err, parameters)
		require.Equal(t, encrypted, used != "", parameters)
	}
	for parameters, want := range map[string]string{
		"sslMode=VERIFY_CA": "sslCa", "sslMode=VERIFY_IDENTITY": "certificate", "useSSL=true&verifyServerCertificate=true": "sslCa",
		"sslMode=maybe": "no sslMode", "trustCertificateKeyStoreUrl=file:a.jks": "PEM",
	} {
		_, err := cipher(parameters)
		require.ErrorContains(t, err, want, parameters)
	}
}

func TestDelegationNeverRoundsOrCopiesAZeroDate(t *testing.T) {
	subject := mysqlSubject(t)
	from := newFixture(t, subject, "CREATE TABLE @ (at datetime(6))", "INSERT INTO @ VALUES ('2023-06-30 23:59:59.999')")
	_, err := newFixture(t, subject, "CREATE TABLE @ (at datetime)").Execute(t.Context(), from.Source(), pipeline.Append)
	require.ErrorContains(t, err, "would be rounded")

	result, err := from.Execute(t.Context(), from.Source(), pipeline.Replace)
	require.NoError(t, err)
	require.Zero(t, result.OutputBytes)
	from.Holds("at timestamp", rows{{"2023-06-30 23:59:59.999"}})

	from.exec("INSERT IGNORE INTO @ VALUES ('0000-00-00')")
	_, err = newFixture(t, subject).Execute(t.Context(), from.Source(), pipeline.Create)
	require.ErrorContains(t, err, "0000-00-00")
}

func TestUpsertByThePrimaryKeyIsOnePass(t *testing.T) {
	upsertByThePrimaryKeyIsOnePass(t, mysqlSubject(t))
}

func upsertByThePrimaryKeyIsOnePass(t *testing.T, subject adaptertest.Subject) {
	values := rows{{"2", "first"}, {"1", "new"}, {"2", "last"}}
	for more, onePass := range map[string]bool{"": true, ", n int NOT NULL DEFAULT 7": false, ", UNIQUE (v)": false, ", n int NULL": false} {
		f := newFixture(t, subject, "CREATE TABLE @ (k int PRIMARY KEY, v varchar(9)"+more+")", "INSERT INTO @ (k, v) VALUES (1, 'old'), (3, 'kept')")
		result, err := f.Execute(t.Context(), workertest.Source(t, "k int, v text", values), pipeline.Upsert)
		require.NoError(t, err)
		require.Equal(t, onePass, strings.Contains(strings.Join(result.Statements, "\n"), "ON DUPLICATE KEY"), more)
		f.Holds("k int, v text", rows{{"1", "new"}, {"2", "last"}, {"3", "kept"}})
	}
}

func TestUpsertFiresNoInsertTriggerForAnUpdate(t *testing.T) {
	subject := mysqlSubject(t)
	log := newFixture(t, subject, "CREATE TABLE @ (k int)")
	f := newFixture(t, subject, "CREATE TABLE @ (k int PRIMARY KEY, v int)", "INSERT INTO @ VALUES (1, 1)",
		"CREATE TRIGGER @ BEFORE INSERT ON @ FOR EACH ROW INSERT INTO "+log.SQL()+" VALUES (NEW.k)")
	f.Load(pipeline.Upsert, "k int, v int", rows{{"1", "2"}, {"3", "4"}})
	log.Holds("k int", rows{{"3"}})
}

func (f fixture) columns() []string { return f.Source().Info().Schema.Names() }

func TestFailedLoadTakesItsColumnsAway(t *testing.T) {
	failedLoadTakesItsColumnsAway(t, mysqlSubject(t))
}

func failedLoadTakesItsColumnsAway(t *testing.T, subject adaptertest.Subject) {
	const wider = `k int, "a ""b""" text, c int`
	adding := adaptertest.Set("add_columns", "true")
	f := newFixture(t, subject, "CREATE TABLE @ (k int PRIMARY KEY)", "INSERT INTO @ VALUES (1)")
	require.ErrorContains(t, f.Try(pipeline.Append, wider, rows{{"1", "x", "2"}}, adding), "Duplicate entry")
	require.Equal(t, []string{"k"}, f.columns())

	// Another writer uses the first column before the second is added.
	var once sync.Once
	meanwhile := adaptertest.Watch(func(trace pipeline.Trace) error {
		if strings.Contains(strings.Join(trace.Temporaries, ""), `"name":"c"`) {
			once.Do(func() { f.exec("UPDATE @ SET b = 5") })
		}
		return nil
	})
	require.ErrorContains(t, f.Try(pipeline.Append, "k int, b int, c int", rows{{"1", "2", "3"}}, adding, meanwhile), "Duplicate entry")
	require.Equal(t, []string{"k", "b"}, f.columns())

	f.Load(pipeline.Append, "k int, empty int", rows{{"2", null}}, adding)
	require.Equal(t, []string{"k", "b", "empty"}, f.columns())
}

func TestALoadThatAnEarlierReleaseLeftIsUndone(t *testing.T) {
	f := newFixture(t, mysqlSubject(t), "CREATE TABLE @ (k int, added int)")
	name, err := f.DB.Resolve(t.Context(), f.Name)
	require.NoError(t, err)
	tag := pipeline.NewTag()
	marker := name.Sibling(tag + "_m")
	f.exec("CREATE TABLE "+marker.SQL(f.DB)+" (done int)", "INSERT INTO "+marker.SQL(f.DB)+" VALUES (0)")

	target := f.DB.Table(f.Name)
	outcome, err := target.Recover(t.Context(), "marker "+tag+" "+name.String())
	require.NoError(t, err)
	require.Equal(t, pipeline.NotPublished, outcome)
	require.NoError(t, target.Discard(t.Context(), `the column "added" that `+tag+` added to "`+name.String()+`"`))
	require.NoError(t, target.Discard(t.Context(), marker.String()))
	require.Equal(t, []string{"k"}, f.columns())
}

func TestFailedLoginSaysWhatToCheck(t *testing.T) {
	server := engines.MySQL(t)
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, closed.Close())
	t.Setenv("MYSQL_PWD", server.Password)
	for uri, want := range map[string]string{
		server.User + ":wrong@" + server.Address():           "check the user and the password",
		server.User + "@" + server.Address() + "/vq_missing": "check the database",
		server.User + "@" + closed.Addr().String():           "check the host and the port",
	} {
		db, err := open(t.Context(), adapters.Config{URI: "mysql://" + uri})
		require.NoError(t, err)
		db.(adapters.EarlyConnector).ConnectEarly()
		require.ErrorContains(t, db.Exec(t.Context(), "DO 1"), want)
		require.NoError(t, db.Close())
	}
}

// withDefault is the subject as if its server had another default.
func withDefault(t *testing.T, subject adaptertest.Subject, variable, value string) adaptertest.Subject {
	subject.Adapter.Open = func(_ context.Context, config adapters.Config) (adapters.Database, error) {
		options, err := readURI(config)
		require.NoError(t, err)
		options.driver.Params = map[string]string{variable: value}
		return options.open()
	}
	return subject
}

func TestSmallNewTableTakesOneConnection(t *testing.T) {
	subject := mysqlSubject(t)
	var dials atomic.Int32
	subject.Adapter.Open = func(_ context.Context, config adapters.Config) (adapters.Database, error) {
		options, err := readURI(config)
		require.NoError(t, err)
		options.driver.DialFunc = func(ctx context.Context, network, address string) (net.Conn, error) {
			dials.Add(1)
			return new(net.Dialer).DialContext(ctx, network, address)
		}
		return options.open()
	}
	f := newFixture(t, subject)
	_, err := pipeline.Execute(t.Context(), workertest.Plan(t, workertest.Source(t, "k int", rows{{"1"}}), f.DB.Table(f.Name), pipeline.Create, "", nil))
	require.NoError(t, err)
	require.EqualValues(t, 1, dials.Load())
}

func TestUncommittedRowsAreNeverRead(t *testing.T) {
	f := newFixture(t, withDefault(t, mysqlSubject(t), "transaction_isolation", "'READ-UNCOMMITTED'"), "CREATE TABLE @ (k int)")
	writer, err := f.DB.(*database).Prepared(t.Context(), "BEGIN", "INSERT INTO "+f.SQL()+" VALUES (1)")
	require.NoError(t, err)
	defer writer.Close()
	got, err := workertest.Read(t.Context(), f.Source())
	require.NoError(t, err)
	require.Empty(t, got)

	// The server copies the table itself, without waiting for the writer.
	copied := newFixture(t, f.subject)
	_, err = copied.Execute(t.Context(), f.Source(), pipeline.Create)
	require.NoError(t, err)
	copied.Holds("k int", nil)
}

func TestServerThatLogsStatementsCopiesATable(t *testing.T) {
	from := newFixture(t, withDefault(t, mysqlSubject(t), "binlog_format", "STATEMENT"), "CREATE TABLE @ (k int)", "INSERT INTO @ VALUES (1)")
	to := newFixture(t, from.subject)
	_, err := to.Execute(t.Context(), from.Source(), pipeline.Create)
	require.NoError(t, err)
	to.Holds("k int", rows{{"1"}})
}

func TestServerRulesAboutKeys(t *testing.T) {
	subject := mysqlSubject(t)
	with := func(variable string) adaptertest.Subject { return withDefault(t, subject, variable, "ON") }
	for _, variable := range []string{"sql_require_primary_key", "sql_safe_updates"} {
		f := newFixture(t, with(variable), "CREATE TABLE @ (k int PRIMARY KEY)", "INSERT INTO @ VALUES (1)")
		f.Load(pipeline.Replace, "k int, v int", rows{{"2", "3"}}, adaptertest.Set("add_columns", "true"))
		f.Holds("k int, v int", rows{{"2", "3"}})
	}
	f := newFixture(t, with("sql_generate_invisible_primary_key"))
	f.Load(pipeline.Create, "k int", rows{{"1"}})
	require.Equal(t, []string{"k"}, f.columns())
}

func TestQueriesOfOddKinds(t *testing.T) {
	subject := mysqlSubject(t)
	f := newFixture(t, subject, "CREATE TABLE @ (d decimal(4,1) unsigned, v varchar(3)) ENGINE = MyISAM", "INSERT INTO @ VALUES (999.9, 'a')")
	source, err := f.DB.Read(t.Context(), adapters.Relation{SQL: "SELECT d FROM " + f.SQL() + " WHERE BINARY v = 'a'"}, nil)
	require.NoError(t, err)
	got, err := workertest.Read(t.Context(), source)
	require.NoError(t, err)
	require.Equal(t, rows{{"999.9"}}, got)
	// The server warns that BINARY is deprecated.
	_, err = newFixture(t, subject).Execute(t.Context(), source, pipeline.Create)
	require.NoError(t, err)

	require.NotEmpty(t, f.Source(adaptertest.Set("split_column", "d")).Info().Notices, "MyISAM has no snapshot")
}
