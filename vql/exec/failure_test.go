package exec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/exec"
)

func fail(t *testing.T, s *exec.Session, statement, want string) {
	t.Helper()
	_, err := try(t.Context(), s, statement)
	assert.ErrorContains(t, err, want, statement)
}

const notRun = "a CONNECT before it failed"

func TestNothingRunsInTheEarlierDatabaseAfterAFailedConnect(t *testing.T) {
	s := newQuickEngine(t).NewSession(auth.Owner{})
	run(t, s, "CREATE DATABASE east", "CONNECT DATABASE east", "CREATE VIEW fee AS SELECT 1 AS x")
	for _, connect := range []string{
		"CONNECT DATABASE west", "CONNECT west", "CONECT DATABASE west", "CONNECT DATABASE ${name}", "USE west",
		"LIST VIEWS CONNECT DATABASE west", "ENTER SINGLE USER MODE CONNECT DATABASE west",
	} {
		fail(t, s, connect, "")
		for _, statement := range []string{"CREATE OR REPLACE VIEW fee AS SELECT 2 AS x", "DROP VIEW fee", "SELECT * FROM fee"} {
			fail(t, s, statement, notRun)
		}
		fail(t, s, "CREATE OR REPLACE VIEW fee AS SELECT SUM(1) OVER ()", "window functions")
		// The CLOSE is the failed CONNECT's, and leads back to east.
		require.Equal(t, []string{"1"}, run(t, s, "CLOSE", "SELECT * FROM fee"), connect)
	}
	fail(t, s, "CONNECT DATABASE west", "does not exist")
	run(t, s, "LIST DATABASES", "CREATE DATABASE west", "CONNECT DATABASE west", "CREATE VIEW fee AS SELECT 2 AS x")
	require.Equal(t, []string{"1"}, run(t, s, "SELECT * FROM east.fee"))

	fail(t, s, "CLOSE it", "syntax error")
	fail(t, s, "DROP VIEW fee", notRun)
}

func TestNothingRunsAsTheEarlierUserAfterAFailedConnect(t *testing.T) {
	s := newEngine(t).NewSession(auth.Owner{})
	run(t, s, "CREATE USER wren 'pottery-123' GRANT CONNECT ON admin")
	fail(t, s, "CONNECT USER wren PASSWORD 'wrong'", "")
	for _, statement := range []string{"SELECT 1", "CREATE DATABASE d", "CONNECT DATABASE admin", "SELECT 1"} {
		fail(t, s, statement, notRun)
	}
	// A restriction still shuts out.
	fail(t, s, "CREATE GLOBAL_SECURITY_POLICY veil", "WAIVE RESTRICTION veil")
	run(t, s, "CLOSE", "CLOSE", "WAIVE RESTRICTION veil")

	fail(t, s, "CONNECT DATABASE west", "does not exist")
	run(t, s, "CONNECT USER wren PASSWORD 'pottery-123'")
	fail(t, s, "LIST VIEWS", notRun)
	run(t, s, "CONNECT USER wren PASSWORD 'pottery-123' DATABASE admin", "SELECT 1")
}

func TestDroppingTheCurrentDatabaseLeadsToNoOther(t *testing.T) {
	s := newEngine(t).NewSession(auth.Owner{})
	run(t, s, "CREATE VIEW fee AS SELECT 1 AS x", "CREATE DATABASE east", "CONNECT DATABASE east", "DROP DATABASE east")
	fail(t, s, "CREATE OR REPLACE VIEW fee AS SELECT 2 AS x", "database east does not exist")
	require.Equal(t, []string{"1"}, run(t, s, "SELECT * FROM admin.fee"))
}

func TestAReadOnlyTransactionChangesNothing(t *testing.T) {
	s := withTable(t, newQuickEngine(t))
	run(t, s, "BEGIN READ ONLY", "SELECT * FROM t")
	for _, statement := range []string{"INSERT INTO t VALUES (1)", "DROP VIEW t", "CALL DROP_REMOTE_TABLE('admin', 't', false)"} {
		fail(t, s, statement, "READ ONLY")
	}
	require.Equal(t, []string{"2"}, run(t, s, "COMMIT", "INSERT INTO t VALUES (1)", "SELECT COUNT(*) FROM t"))
}

const (
	stub     = "CREATE OR REPLACE VIEW v AS SELECT n FROM t"
	noRows   = "gives no rows"
	replaceV = "CREATE OR REPLACE VIEW v AS "
)

func TestAStubDoesNotAnswerForAnUnsupportedDefinition(t *testing.T) {
	engine := newEngine(t)
	s := withTable(t, engine)
	run(t, s, stub, "CREATE VIEW above AS SELECT * FROM v", "ALTER VIEW above CACHE FULL",
		"CREATE SUMMARY VIEW kept INTO embedded AS SELECT * FROM v")
	fail(t, s, "CREATE VIEW lacking AS SELECT GETWEEK(NOW()) AS n", "GETWEEK")
	for _, definition := range []string{
		replaceV + "SELECT n FROM t WHERE n = p USING PARAMETERS (p : int)",
		replaceV + "SELECT SUM(n) OVER () AS n FROM t",
		replaceV + "SELECT SIN(n) AS n FROM t",
		replaceV + "SELECT * FROM lacking",
		"CREATE OR REPLACE TABLE v (n:long) ADD SEARCHMETHOD m (WRAPPER (json w))",
		"CREATE OR REPLACE MATERIALIZED TABLE v (n:long)",
	} {
		require.Equal(t, []string{"0"}, run(t, s, stub, "SELECT * FROM kept", "SELECT * FROM above"))
		fail(t, s, definition, noRows)
		for _, view := range []string{"v", "above", "kept"} {
			fail(t, engine.NewSession(auth.Owner{}), "SELECT * FROM "+view, noRows)
		}
	}
	script := run(t, s, "DESC VQL VIEW v ('includeDependencies' = 'no')")
	require.Contains(t, script, "-- CREATE OR REPLACE VIEW v\n--     AS SELECT n FROM t;")
}

func TestAMistakeInAReplaceLeavesTheViewWorking(t *testing.T) {
	engine := newEngine(t)
	s := withTable(t, engine)
	run(t, s, stub, "CREATE USER wren 'pottery-123' GRANT CONNECT, READ ON admin")
	for _, definition := range []string{
		replaceV + "SELEC n FROM t", replaceV + "SELECT m FROM t", replaceV + "SELECT n FROM tt", replaceV + "SELECT ABSS(n) FROM t",
		"CREATE VIEW v AS SELECT SIN(n) FROM t", "CREATE OR REPLACE DATASOURCE JSON v",
		"CREATE OR REPLACE SUMMARY VIEW v INTO embedded AS SELECT SIN(n) FROM t CONTEXT ('dry_run' = 'true')",
	} {
		fail(t, s, definition, "")
		require.Equal(t, []string{"0"}, run(t, s, "SELECT * FROM v"), definition)
	}
	// Whoever may not replace a view may not withdraw it either.
	run(t, s, "CONNECT USER wren PASSWORD 'pottery-123'")
	fail(t, s, replaceV+"SELECT SUM(n) OVER () FROM t", "window functions")
	require.Equal(t, []string{"0"}, run(t, s, "SELECT * FROM v"))
}

func TestAnExportHasNoMistakesInTyping(t *testing.T) {
	s := withTable(t, newEngine(t))
	run(t, s, "ENTER SINGLE USER MODE", stub)
	fail(t, s, replaceV+"SELECT n FROM t WHERE n CONTAINS 1", "syntax error")
	fail(t, s, "SELECT * FROM v", noRows)
}

func TestARefusedWrapperOrDataSourceGivesNoRows(t *testing.T) {
	s := newEngine(t).NewSession(auth.Owner{})
	withFile(t, s, "f.csv", "7\n")
	const source, wrapper = "CREATE OR REPLACE DATASOURCE DF f ROUTE LOCAL 'f.csv'", "CREATE OR REPLACE WRAPPER DF w DATASOURCENAME = f"
	run(t, s, source, wrapper, "CREATE TABLE b (n:long) CACHE FULL ADD SEARCHMETHOD m (WRAPPER (df w))")
	for _, definition := range []string{source + " TUPLEPATTERN = 'a'", wrapper + " OUTPUTSCHEMA (n EXTERN)"} {
		require.Equal(t, []string{"7"}, run(t, s, source, wrapper, "SELECT * FROM b"))
		fail(t, s, definition, noRows)
		fail(t, s, "SELECT * FROM b", noRows)
		fail(t, s, "SELECT * FROM b CONTEXT ('cache' = 'off')", noRows)
	}
}
