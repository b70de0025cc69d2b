package mysql

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

func TestAnAlterWhileRowsAreStaged(t *testing.T) {
	subject := mysqlSubject(t)
	for _, change := range []string{"MODIFY v decimal(10,1)", "ADD UNIQUE (v)"} {
		// The index makes the upsert join, where it would take one pass.
		for _, index := range []string{"", ", UNIQUE (k, v)"} {
			f := newFixture(t, subject, "CREATE TABLE @ (k int PRIMARY KEY, v decimal(10,3)"+index+")", "INSERT INTO @ VALUES (1, 1.234)")
			source := adaptertest.Interrupt(workertest.Source(t, "k int, v decimal(10,3)", rows{{"2", "1.234"}}), 1, func() error {
				return f.DB.Exec(t.Context(), "ALTER TABLE "+f.SQL()+" "+change)
			})
			_, err := f.Execute(t.Context(), source, pipeline.Upsert)
			require.True(t, worker.HasCode(err, worker.CodeTargetChanged), "%s%s: %v", change, index, err)
			f.Holds("k int", rows{{"1"}})
		}
	}
}

// asUser runs statements in a new database, in which @ stands for a new user.
// It returns the table t as that user, and a query as the administrator.
func asUser(t *testing.T, statements string) (fixture, func(string) string) {
	server, user := engines.MySQL(t).NewDatabase(t), engines.UniqueName("u")
	server.Query(t, "CREATE USER "+user+" IDENTIFIED BY 'dummy'; "+strings.ReplaceAll(statements, "@", user))
	t.Cleanup(func() { server.Query(t, "DROP USER "+user) })
	subject := subjectAt(t, Adapter(), server.URI())
	subject.Config.User, subject.Config.Password = user, "dummy"
	f := newFixture(t, subject)
	f.Name.Name = "t"
	return f, func(query string) string { return strings.Join(strings.Fields(server.Query(t, query)), " ") }
}

func TestColumnGrantsHideNoColumnUnasked(t *testing.T) {
	for _, grant := range []string{"SELECT (k)", "SELECT (k), INSERT"} {
		f, _ := asUser(t, "CREATE TABLE t (k int, pay int); INSERT INTO t VALUES (1, 2); GRANT "+grant+" ON t TO @")
		whole := adapters.Relation{Table: f.Name, Whole: true}
		_, err := f.DB.Read(t.Context(), whole, nil)
		require.ErrorContains(t, err, "--visible-only")
		source, err := f.DB.Read(t.Context(), whole, workertest.Settings(t, "mysql", map[string]string{"visible_only": "true"}))
		require.NoError(t, err)
		got, err := workertest.Read(t.Context(), source)
		require.NoError(t, err)
		require.Equal(t, rows{{"1"}}, got)
	}
}

func TestAHiddenForeignKeyDoesNotCascade(t *testing.T) {
	f, query := asUser(t, `CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t VALUES (1); GRANT SELECT, INSERT, DELETE ON t TO @;
		CREATE TABLE child (k int, FOREIGN KEY (k) REFERENCES t (k) ON DELETE CASCADE); INSERT INTO child VALUES (1)`)
	require.ErrorContains(t, f.Try(pipeline.Replace, "k int", rows{{"1"}}), "cannot see")
	require.Equal(t, "1", query("SELECT k FROM child"))
	query("DROP TABLE child")
	f.Load(pipeline.Replace, "k int", rows{{"2"}}, adaptertest.Set("visible_only", "true"))
	require.Equal(t, "2", query("SELECT k FROM t"))
}

func TestAForeignKeyInAnotherDatabaseDoesNotCascade(t *testing.T) {
	f, query := asUser(t, "CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t VALUES (1); GRANT ALL ON * TO @")
	f.Load(pipeline.Replace, "k int", rows{{"1"}, {"2"}})
	other := engines.MySQL(t).NewDatabase(t)
	for _, rule := range []string{"CASCADE", "SET NULL"} {
		other.Query(t, "CREATE TABLE child (k int, FOREIGN KEY (k) REFERENCES "+query("SELECT DATABASE()")+".t (k) ON DELETE "+rule+
			"); INSERT INTO child VALUES (1)")
		require.ErrorContains(t, f.Try(pipeline.Replace, "k int", rows{{"1"}}), "cannot see")
		require.Equal(t, "1", strings.TrimSpace(other.Query(t, "SELECT k FROM child; DROP TABLE child")))
	}
}

func TestAHiddenInsertTriggerDoesNotFireForAnUpdate(t *testing.T) {
	f, query := asUser(t, `CREATE TABLE t (k int PRIMARY KEY, v int); INSERT INTO t VALUES (1, 1); CREATE TABLE log (k int);
		CREATE TRIGGER logs BEFORE INSERT ON t FOR EACH ROW INSERT INTO log VALUES (NEW.k);
		GRANT SELECT, INSERT, UPDATE, DELETE, CREATE, DROP, CREATE TEMPORARY TABLES ON * TO @`)
	f.Load(pipeline.Upsert, "k int, v int", rows{{"1", "2"}, {"3", "4"}})
	require.Equal(t, "3", query("SELECT k FROM log"))
}

func TestAddedColumnsGoWithoutTheRightToLock(t *testing.T) {
	f, query := asUser(t, `CREATE TABLE t (k int PRIMARY KEY); INSERT INTO t VALUES (1);
		GRANT SELECT, INSERT, UPDATE, CREATE, DROP, ALTER ON * TO @`)
	before := query("SHOW CREATE TABLE t")
	err := f.Try(pipeline.Append, "k int, v int", rows{{"1", "2"}}, adaptertest.Set("add_columns", "true"))
	require.ErrorContains(t, err, "Duplicate entry")
	require.Equal(t, before, query("SHOW CREATE TABLE t"))
}

func TestACascadeWithinTheTableIsCounted(t *testing.T) {
	f := newFixture(t, mysqlSubject(t),
		"CREATE TABLE @ (k int PRIMARY KEY, boss int, FOREIGN KEY (boss) REFERENCES @ (k) ON DELETE CASCADE)",
		"INSERT INTO @ VALUES (1, NULL), (2, 1), (3, 2)")
	result, err := f.Execute(t.Context(), workertest.Source(t, "k int", rows{{"4"}}), pipeline.Replace)
	require.NoError(t, err)
	require.EqualValues(t, 3, *result.Removed)
}

func TestBadValuesNameTheParameterThatMendsThem(t *testing.T) {
	subject := mysqlSubject(t)
	tiny := newFixture(t, subject, "CREATE TABLE @ (v tinyint(1))", "INSERT INTO @ VALUES (5)")
	_, err := workertest.Read(t.Context(), tiny.Source())
	require.ErrorContains(t, err, "tinyInt1isBit=false")
	require.ErrorContains(t, tiny.Try(pipeline.Append, "v int", rows{{"5"}}), "tinyInt1isBit=false")

	zero := newFixture(t, subject, "CREATE TABLE @ (v date)", "INSERT IGNORE INTO @ VALUES ('0000-00-00')")
	_, err = workertest.Read(t.Context(), zero.Source())
	require.ErrorContains(t, err, "zeroDateTimeBehavior=CONVERT_TO_NULL")
	_, err = newFixture(t, subject).Execute(t.Context(), zero.Source(), pipeline.Create)
	require.ErrorContains(t, err, "zeroDateTimeBehavior=CONVERT_TO_NULL")

	subject.Config.Driver = map[string]string{"tinyInt1isBit": "false", "zeroDateTimeBehavior": "CONVERT_TO_NULL"}
	for from, want := range map[*fixture]string{&tiny: "5", &zero: null} {
		lenient := newFixture(t, subject)
		lenient.Name = from.Name
		got, err := workertest.Read(t.Context(), lenient.Source())
		require.NoError(t, err)
		require.Equal(t, rows{{want}}, got)
	}
}
