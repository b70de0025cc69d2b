package server

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/test/served"
	"github.com/vqload/vqload/test/testhome"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/server/client"
	"github.com/vqload/vqload/worker/history"
)

// sandbox makes the view admin.hr, a database box, and bob's view box.mine on the first.
func (r *rig) sandbox() {
	r.exec(r.admin, `CREATE SUMMARY VIEW hr INTO embedded AS SELECT 1 AS id; CREATE DATABASE box`)
	r.exec(r.user("bob", "GRANT READ ON admin.hr GRANT ALL PRIVILEGES ON box"), "CREATE VIEW box.mine AS SELECT * FROM admin.hr")
}

func TestAViewHasItsOwnersPresentRights(t *testing.T) {
	r := start(t)
	r.sandbox()
	bob, eve := r.Connect("bob"), r.user("eve", "GRANT CONNECT, READ ON box")
	r.exec(bob, "CREATE VIEW box.kept AS SELECT * FROM admin.hr; ALTER VIEW box.kept CACHE FULL")
	r.exec(r.admin, `CREATE VIEW box.above AS SELECT * FROM mine; ALTER VIEW box.above CACHE FULL;
		CREATE SUMMARY VIEW box.total INTO embedded AS SELECT count(*) AS n FROM mine`)
	reads := []string{"SELECT * FROM box.mine", "SELECT * FROM box.kept", "SELECT * FROM box.above", "SELECT (SELECT max(id) FROM box.kept)"}
	for _, vql := range reads {
		require.Equal(t, "1", r.exec(eve, vql))
	}
	r.exec(bob, "CREATE SCHEDULE tick CRON '@every 1s' AS REFRESH box.total")

	r.exec(r.admin, "ALTER USER bob REVOKE READ ON admin")
	for _, vql := range append(reads, "REFRESH box.kept", "REFRESH box.total", "EXPLAIN SELECT * FROM box.mine", "DESC box.mine") {
		r.refuses(bob, denied, vql)
		r.refuses(eve, denied, vql)
		r.refuses(r.admin, denied, vql)
	}
	r.until("a refused run", func() bool { return strings.Contains(r.exec(bob, "LIST SCHEDULES"), "|failed|") })
	r.exec(bob, "DROP SCHEDULE tick")
	_, err := try(r.admin, "INSERT INTO hr VALUES (2)")
	require.ErrorContains(t, err, "ALTER VIEW box.mine OWNER TO admin")
	require.Equal(t, "1", r.exec(eve, "SELECT * FROM box.total"))

	// A closed view's cache fails nobody's load, and its export is closed too.
	r.exec(r.admin, "DROP VIEW box.total; INSERT INTO hr VALUES (3)")
	r.exec(r.admin, r.exec(r.admin, "DESC VQL VIEW box.above")+"CONNECT DATABASE admin")
	r.refuses(eve, denied, "SELECT * FROM box.above")
	r.exec(r.admin, "ALTER USER bob GRANT READ ON admin.hr")
	require.Equal(t, "3", r.exec(eve, "SELECT count(*) FROM box.kept"))

	require.Contains(t, r.succeeds("run", "-e", "DROP USER bob").err, "view box.mine, view box.kept")
	r.user("bob", "GRANT READ ON admin")
	r.refuses(eve, denied, "SELECT * FROM box.mine")
	r.exec(r.admin, "ALTER VIEW box.mine OWNER TO admin; CREATE OR REPLACE VIEW box.kept AS SELECT * FROM admin.hr")
	for _, vql := range reads {
		r.exec(eve, vql)
	}
	r.exec(r.admin, "ALTER VIEW box.mine OWNER TO nobody")
	r.refuses(eve, denied, "SELECT * FROM box.mine")
}

func TestWhoReplacesAViewOwnsIt(t *testing.T) {
	r := start(t)
	r.sandbox()
	bob := r.Connect("bob")
	r.exec(r.admin, "CREATE VIEW box.theirs AS SELECT 1 AS id")
	r.exec(bob, "CREATE OR REPLACE VIEW box.theirs AS SELECT * FROM admin.hr")
	r.exec(r.admin, "ALTER USER bob REVOKE READ ON admin")
	r.refuses(bob, denied, "SELECT * FROM box.theirs")
}

func TestAViewWithNoOwnerGivesNothingToWhoCouldHaveWrittenIt(t *testing.T) {
	r := start(t)
	r.sandbox()
	store := testhome.State(t, r.Home())
	stored := catalog.New(store.Catalog(), store.Key())
	require.NoError(t, stored.UpdateView(t.Context(), catalog.Name{Database: "box", Name: "mine"}, func(view *catalog.View) error {
		view.Owner = nil
		return nil
	}))
	bob, eve := r.Connect("bob"), r.user("eve", "GRANT CONNECT, READ ON box")
	require.Equal(t, "1", r.exec(bob, "SELECT * FROM box.mine"))
	r.exec(r.admin, "ALTER USER bob REVOKE READ ON admin")
	r.refuses(bob, denied, "SELECT * FROM box.mine")
	require.Equal(t, "1", r.exec(eve, "SELECT * FROM box.mine"))
	r.exec(r.admin, "ALTER VIEW box.mine OWNER TO admin")
	require.Equal(t, "1", r.exec(bob, "SELECT * FROM box.mine"))
}

func TestOwnersAreAccountsAndNotNames(t *testing.T) {
	r := start(t)
	r.table("t")
	ops := r.user("ops", "GRANT WRITE ON admin")
	r.Env = append(r.Env, "USER=ops")
	r.succeeds("load", r.file("a.csv", numbers(1)), "--table", "t", "--mode", "append", "--execution-id", "system")
	require.Equal(t, "ops", r.await("system", history.Done).User)
	require.Empty(t, r.exec(ops, "LIST LOADS"))
	r.refuses(ops, denied, "DESC LOAD system")
	r.refuses(ops, denied, "CANCEL LOAD system")

	r.exec(ops, "INSERT INTO t VALUES (1, 'a') CONTEXT ('execution_id' = 'own')")
	require.Contains(t, r.exec(ops, "LIST LOADS"), "own|done")
	r.exec(ops, "CREATE SCHEDULE tick CRON '@every 1s' AS INSERT INTO t VALUES (1, 'a')")
	r.exec(r.admin, "DROP USER ops")
	ops = r.user("ops", "GRANT WRITE ON admin")
	before := strings.Count(r.exec(r.admin, "LIST LOADS"), "|failed|")
	r.until("a run of the old schedule", func() bool { return strings.Count(r.exec(r.admin, "LIST LOADS"), "|failed|") > before })
	require.Empty(t, r.exec(ops, "LIST LOADS")+r.exec(ops, "LIST SCHEDULES"))

	// The two names differ for the users' file, though Unicode folds one into the other.
	r.exec(r.admin, `CREATE USER "opſ" '`+served.Password+`' GRANT CONNECT ON admin`)
	r.refuses(r.Connect("opſ"), denied, "ALTER USER ops 'taken'")
}

func TestAPasswordChangeOrADropEndsRunningStatements(t *testing.T) {
	r := start(t)
	r.source("many", manyRows)
	r.table("t")
	r.exec(r.admin, "SET 'vqload.limit.rowsPerSecond' = '1000'")
	for _, change := range []string{"ALTER USER bob 'another'", "DROP USER bob"} {
		r.exec(r.admin, "DROP USER IF EXISTS bob")
		own, doors := r.user("bob", "GRANT READ, WRITE ON admin"), r.doors("bob")
		failures := make(chan error, len(doors))
		for _, open := range doors {
			go func() { failures <- open.attempt("INSERT INTO t SELECT * FROM many") }()
		}
		r.until("the statements", func() bool {
			return r.Metric("vqload_loads_running") == 1 && r.Metric("vqload_sessions") == float64(len(doors)+2)
		})
		if change == "DROP USER bob" {
			queued := r.submit("bob", "INSERT INTO t SELECT * FROM many")
			// Another process makes this change.
			r.succeeds("run", "--no-server", "-e", change)
			require.Contains(t, r.await(queued, history.Failed).Error, "dropped")
		} else {
			r.exec(own, change)
			r.exec(own, "HELP")
		}
		for range doors {
			assert.ErrorContains(t, <-failures, "permission denied")
		}
		_, err := doors["command line"]("HELP")
		require.ErrorIs(t, err, client.ErrLost)
		require.NoError(t, own.Close(context.Background()))
		r.until("the sessions to end", func() bool { return r.Metric("vqload_sessions") == 1 })
		require.Zero(t, r.count("t"))
	}
}

func TestNoHiddenValueReachesAUser(t *testing.T) {
	r := start(t)
	r.table("t")
	r.exec(r.admin, `CREATE DATASOURCE DF pay_file ROUTE LOCAL 'LocalConnection' '`+
		r.file("pay.csv", "id,name,amount\n1,ann,10\n2,bea,SECRET\n")+`' COLUMNDELIMITER = ',' HEADER = TRUE;
		CREATE TABLE pay (id:long, name:text, amount:long) FROM pay_file; CREATE TABLE guessed FROM pay_file;
		CREATE VIEW typed AS SELECT id, name FROM pay WHERE amount < 50;
		CREATE VIEW casting AS SELECT id, name FROM guessed WHERE CAST(amount AS int) + 1 < 50;
		CREATE VIEW fine AS SELECT id, name FROM guessed WHERE amount <> 'SECRET';
		CREATE VIEW kept AS SELECT * FROM typed; ALTER VIEW kept CACHE FULL;
		CREATE SUMMARY VIEW total INTO embedded AS
			SELECT t.id FROM t JOIN guessed g ON t.id = g.id WHERE t.id = 2 AND CAST(g.amount AS int) + t.id > 0`)
	r.user("bob", `GRANT READ ON admin.typed GRANT READ ON admin.casting GRANT READ ON admin.fine GRANT READ ON admin.kept
		GRANT READ, WRITE ON admin.t`)
	_, err := try(r.admin, "SELECT * FROM typed")
	require.ErrorContains(t, err, "SECRET")

	doors := r.doors("bob")
	for _, c := range []struct{ vql, failure string }{
		{"SELECT * FROM typed", "a row is bad"},
		{"SELECT * FROM casting", "withheld"},
		{"SELECT * FROM kept", "withheld"},
		{"SELECT * FROM fine", ""},
		{"SELECT nothing FROM fine", "nothing"},
		{"INSERT INTO t SELECT id, name, 1 FROM fine", "has no column"},
		{"INSERT INTO t SELECT * FROM typed", "a row is bad"},
		{"INSERT INTO t SELECT * FROM typed CONTEXT ('max_errors' = '5')", ""},
		{"INSERT INTO t SELECT * FROM typed CONTEXT ('dry_run' = 'true')", "withheld"},
		{"INSERT INTO t SELECT * FROM fine CONTEXT ('dry_run' = 'true')", ""},
		{"INSERT INTO t VALUES ((SELECT max(id) FROM typed), 'a')", "withheld"},
		{"EXPLAIN SELECT * FROM fine", ""},
		{"EXPLAIN INSERT INTO t SELECT * FROM fine", ""},
		{"SELECT * FROM CACHE_CONTENT('admin', 'kept')", ""},
		{"INSERT INTO t VALUES ('mine', 'a')", `"mine"`},
		{"INSERT INTO t VALUES (2, 'sets off the summary')", "must not be loaded again"},
	} {
		for name, open := range doors {
			shown, err := open(c.vql)
			if c.failure == "" {
				assert.NoError(t, err, "%s, through the %s", c.vql, name)
			} else if assert.ErrorContains(t, err, c.failure, "%s, through the %s", c.vql, name) {
				shown += err.Error()
			}
			assert.NotContains(t, shown, "SECRET", "%s, through the %s", c.vql, name)
		}
	}
	queued := r.submit("bob", "INSERT INTO t SELECT * FROM typed")
	require.Contains(t, r.await(queued, history.Failed).Error, "SECRET")
	_, loads := r.call("bob", http.MethodGet, "/api/loads?limit=1000", nil)
	_, graph := r.call("bob", http.MethodGet, "/api/views", nil)
	described, err := doors["psql"]("DESC LOAD '" + queued + "'")
	require.NoError(t, err)
	require.Contains(t, described, "withheld")
	require.Contains(t, loads, `\"mine\"`)
	require.NotContains(t, loads+graph+described, "SECRET")
}

func TestAFailureQuotesNothingThatALoadMeets(t *testing.T) {
	database := engines.Postgres(t).NewDatabase(t)
	database.Query(t, `CREATE TABLE staff (id int PRIMARY KEY, age int CHECK (age > 0), note text);
		INSERT INTO staff VALUES (1, 30, 'SECRET')`)
	r := start(t)
	r.table("t")
	r.exec(r.admin, `CREATE DATASOURCE JDBC pg DATABASEURI = '`+database.URI()+`'; CREATE TABLE staff (id:int, age:int) FROM pg;
		CREATE SUMMARY VIEW total INTO embedded AS SELECT count(*) AS n FROM t WHERE name = 'SECRET'`)
	bob := r.user("bob", "GRANT READ, WRITE ON admin.staff GRANT WRITE ON admin.total")
	r.exec(bob, "REFRESH total CONTEXT ('execution_id' = 'used')")
	for _, vql := range []string{
		"INSERT INTO staff ON DUPLICATE KEY (id) UPDATE VALUES (1, -1)",
		"INSERT INTO staff VALUES (2, 20) CONTEXT ('execution_id' = 'used')",
	} {
		_, err := try(r.admin, vql)
		require.ErrorContains(t, err, "SECRET")
		_, err = try(bob, vql)
		require.ErrorContains(t, err, "withheld")
		require.NotContains(t, err.Error(), "SECRET")
	}
}

func TestASharedResultDoesNotOutliveARevoke(t *testing.T) {
	r := start(t)
	r.sandbox()
	r.exec(r.Connect("bob"), "CREATE VIEW box.sums AS SELECT id, count(*) AS n FROM admin.hr GROUP BY id")
	script := r.file("loads.vql", `CREATE REMOTE TABLE a INTO embedded AS SELECT * FROM box.sums;
		CREATE REMOTE TABLE b INTO embedded AS SELECT * FROM box.sums;
		ALTER USER bob REVOKE READ ON admin;
		CREATE REMOTE TABLE c INTO embedded AS SELECT * FROM box.sums;`)
	r.Stop()
	o := finish(r.Command("run", script))
	require.Equal(t, 1, o.status)
	require.Regexp(t, `(?s)reusing the rows of box.sums.*line 4: permission denied`, o.err)
}

func TestARestrictionThatCannotBeEnforcedShutsUsersOut(t *testing.T) {
	r := start(t)
	r.source("s", 1)
	bob := r.user("bob", "GRANT READ ON admin")
	for name, vql := range map[string]string{
		"veil":   "CREATE GLOBAL_SECURITY_POLICY veil ENABLED = TRUE AUDIENCE (ALL) ELEMENTS (ALL VIEWS) RESTRICTION (DENY)",
		"both":   "CREATE GLOBAL_SECURITY_POLICIES (both ENABLED = TRUE AUDIENCE (ALL) ELEMENTS (ALL VIEWS) RESTRICTION (DENY))",
		"guests": "CREATE RESOURCE_MANAGER RULE guests CONDITION admin_user = false RESOURCE_MANAGER PLAN few",
		"bob":    "ALTER USER bob GRANT EXECUTE (id) ON admin.s",
	} {
		_, err := try(r.admin, vql)
		require.ErrorContains(t, err, "WAIVE RESTRICTION "+name)
		_, err = try(bob, "SELECT * FROM s")
		require.ErrorContains(t, err, "WAIVE RESTRICTION "+name+" FOR USER bob")
		require.Equal(t, 1, r.count("s"))
		r.exec(r.admin, "WAIVE RESTRICTION "+name)
		r.exec(bob, "SELECT * FROM s")
	}

	const policy = "CREATE OR REPLACE GLOBAL_SECURITY_POLICY veil ENABLED = TRUE AUDIENCE (ALL) ELEMENTS (ALL VIEWS) RESTRICTION (DENY)"
	r.refuses(r.admin, "38000", policy)
	later := r.user("eve", "GRANT READ ON admin")
	r.exec(r.admin, "WAIVE RESTRICTION veil FOR USER bob")
	r.exec(bob, "SELECT * FROM s")
	r.refuses(later, denied, "SELECT * FROM s")
	require.Equal(t, "veil|global security policy|everyone who is no administrator|bob", r.exec(r.admin, "LIST RESTRICTIONS"))
	r.refuses(r.admin, "38000", policy)
	r.refuses(bob, denied, "SELECT * FROM s")
	r.refuses(r.admin, "42P01", "WAIVE RESTRICTION other")
}

func TestARevokeThatWouldTakeNothingAwayIsRefused(t *testing.T) {
	r := start(t)
	r.user("bob", "GRANT READ, WRITE ON admin")
	for revoked, holder := range map[string]string{"INSERT": "WRITE", "METADATA": "READ"} {
		_, err := try(r.admin, "ALTER USER bob REVOKE "+revoked+" ON admin")
		require.ErrorContains(t, err, "bob has "+holder)
		r.exec(r.admin, "ALTER USER bob REVOKE "+holder+", "+revoked+" ON admin")
	}
}

func TestTheConsoleRefusesToChangeItsUser(t *testing.T) {
	r := start(t)
	r.user("bob", "")
	const script = "CONNECT USER bob PASSWORD '" + served.Password + "'; LIST USERS"
	_, err := r.consoleDoor("admin")(script)
	require.ErrorContains(t, err, "sign out")
	_, err = r.httpDoor("admin", http.DefaultClient)(script)
	require.ErrorContains(t, err, "permission denied")
}
