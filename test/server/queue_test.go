package server

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/jobs"
	"github.com/vqload/vqload/worker/history"
)

const (
	slowAll = "SET 'vqload.limit.rowsPerSecond' = '1000'"
	fastAll = "SET 'vqload.limit.rowsPerSecond' = NULL"
)

func TestTheQueueIsOrderedBoundedAndCancellable(t *testing.T) {
	r := start(t)
	r.table("t")
	r.table("u")
	r.source("many", manyRows)
	r.exec(r.admin, "SET 'vqload.server.queueLength' = '4'")
	slow := r.submit("admin", "INSERT INTO t SELECT * FROM many"+slowly)
	r.exec(r.admin, "INSERT INTO t VALUES (1, 'a') CONTEXT ('cache_wait_for_load' = 'false', 'execution_id' = 'second')")
	dropped := r.submit("admin", "INSERT INTO t VALUES (2, 'b')")
	r.await(r.submit("admin", "INSERT INTO u VALUES (3, 'c')"), history.Done)
	last := r.submit("admin", "INSERT INTO t VALUES (4, 'd')")
	status, _ := r.call("admin", http.MethodPost, "/api/loads", map[string]any{"vql": "INSERT INTO t VALUES (5, 'e')"})
	require.Equal(t, http.StatusTooManyRequests, status)
	require.Equal(t, "second", r.submit("admin", "INSERT INTO t VALUES (1, 'a') CONTEXT ('cache_wait_for_load' = 'false', 'execution_id' = 'second')"))

	r.await(slow, history.Running)
	r.await("second", jobs.Queued)
	r.exec(r.admin, "CANCEL LOAD '"+dropped+"'")
	status, _ = r.call("admin", http.MethodPost, "/api/loads/"+slow+"/cancel", nil)
	require.Equal(t, http.StatusAccepted, status)
	r.await(last, history.Done)
	require.Contains(t, r.await(slow, history.Cancelled).Error, "admin cancelled")
	require.Equal(t, "1|a\n4|d", r.exec(r.admin, "SELECT * FROM t"))
	r.refuses(r.admin, "55000", "CANCEL LOAD 'second'")
	require.Contains(t, r.await(r.submit("admin", "INSERT INTO t SELECT * FROM nothing"), history.Failed).Error, "nothing")
	require.Regexp(t, `"msg":"load ended","execution_id":"second"`, r.Log())
}

func TestLoadsGoOnAfterARestartWithoutDoubling(t *testing.T) {
	for name, signal := range map[string]syscall.Signal{"kill": syscall.SIGKILL, "term": syscall.SIGTERM} {
		t.Run(name, func(t *testing.T) {
			r := start(t)
			r.table("t")
			r.source("many", manyRows)
			r.exec(r.admin, "SET 'vqload.server.drainTime' = '100ms';"+slowAll)
			ids := []string{
				r.submit("admin", "INSERT INTO t SELECT * FROM many"), r.submit("admin", "CREATE REMOTE TABLE made INTO embedded AS SELECT * FROM many"),
				r.submit("admin", "INSERT INTO t VALUES (-1, 'queued')"),
			}
			r.await(ids[0], history.Running)
			r.await(ids[1], history.Running)
			r.Signal(signal)
			r.Wait()
			require.Equal(t, "id,name\n", r.succeeds("run", "--format", "csv", "-e", fastAll+"; SELECT * FROM t").out)
			r.restart()
			for _, id := range ids {
				r.await(id, history.Done)
			}
			require.Equal(t, manyRows+1, r.count("t"))
			r.exec(r.admin, "CREATE TABLE made FROM embedded RELATION 'made'")
			require.Equal(t, manyRows, r.count("made"))
		})
	}
}

func TestCachesLoadInTheBackgroundAndExpire(t *testing.T) {
	r := start(t)
	r.source("many", manyRows)
	state := func() string {
		_, graph := r.call("admin", http.MethodGet, "/api/views", nil)
		return graph
	}
	r.exec(r.admin, "CREATE VIEW v AS SELECT * FROM many; ALTER VIEW v CACHE FULL;"+slowAll)
	r.exec(r.admin, `SELECT * FROM v CONTEXT ('cache_preload' = 'true', 'cache_wait_for_load' = 'false',
		'cache_return_query_results' = 'false', 'execution_id' = 'preload')`)
	r.await("preload", history.Running)
	require.Contains(t, state(), `"state":"loading"`)
	r.exec(r.admin, fastAll)
	r.Signal(syscall.SIGKILL)
	r.Wait()
	r.restart()
	r.await("preload", history.Done)
	require.Contains(t, state(), `"state":"valid","rows":200000`)
	r.file("many.csv", numbers(3))
	require.Equal(t, manyRows, r.count("v"))

	r.exec(r.admin, "CREATE SCHEDULE s CRON '@every 1s' AS SELECT * FROM v CONTEXT ('cache_preload' = 'true', 'cache_invalidate' = 'all_rows')")
	r.until("the scheduled load", func() bool { return r.count("v") == 3 })
	r.exec(r.admin, `DROP SCHEDULE s; SET 'vqload.server.maintenancePeriod' = '1s';
		CREATE VIEW w AS SELECT * FROM many; ALTER VIEW w CACHE PARTIAL TIMETOLIVEINCACHE 1; SELECT * FROM w CONTEXT ('cache_preload' = 'true')`)
	r.until("the clean-up", func() bool { return strings.Contains(state(), `"state":"empty"`) })
}

func TestSIGTERMDrains(t *testing.T) {
	r := start(t)
	r.table("t")
	r.table("u")
	r.source("many", manyRows)
	r.exec(r.admin, "SET 'vqload.server.drainTime' = '1m'")
	short, long := r.Command("load", "-", "--table", "t", "--mode", "append", "--execution-id", "short"), r.Connect("admin")
	stdin, err := short.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, short.Start())
	failed := make(chan error)
	go func() {
		_, err := try(long, "INSERT INTO u SELECT * FROM many"+slowly)
		failed <- err
	}()
	r.until("two loads", func() bool { return r.Metric("vqload_loads_running") == 2 })

	r.Signal(syscall.SIGTERM)
	r.until("the drain", func() bool {
		status, _ := r.call("", http.MethodGet, "/readyz", nil)
		return status == http.StatusServiceUnavailable
	})
	r.refuses(r.admin, "57P01", "HELP")
	_, err = stdin.Write([]byte(numbers(3)))
	require.NoError(t, err)
	require.NoError(t, stdin.Close())
	require.NoError(t, short.Wait())
	r.Stop()
	requireCode(t, "57P01", <-failed)
	r.restart()
	require.Equal(t, []int{3, 0}, []int{r.count("t"), r.count("u")})
}

func TestAScheduleRunsWithItsOwnersPresentPrivileges(t *testing.T) {
	r := start(t)
	r.table("t")
	bob, eve := r.user("bob", "GRANT WRITE ON admin"), r.user("eve", "GRANT WRITE ON admin")
	const schedule = "CREATE OR REPLACE SCHEDULE tick CRON '* * * * * *' AS INSERT INTO t VALUES (1, 'a')"
	r.refuses(bob, "38000", strings.Replace(schedule, "* * * * * *", "0 0 31 2 *", 1))
	r.refuses(bob, "38000", strings.Replace(schedule, "* * * * * *", "TZ=UTC", 1))
	r.refuses(r.admin, "38000", "CREATE SCHEDULE never CRON '@daily' AS REFRESH t")
	r.refuses(r.admin, "38000", "CREATE SCHEDULE once CRON '@daily' AS CREATE REMOTE TABLE u INTO embedded AS SELECT * FROM t")
	r.exec(bob, schedule)
	r.refuses(eve, denied, schedule)
	r.refuses(eve, "42P01", "DROP SCHEDULE tick")
	r.until("two runs", func() bool { return r.count("t") >= 2 })
	require.Contains(t, r.exec(bob, "LIST LOADS"), "schedule tick")

	r.exec(r.admin, "ALTER USER bob REVOKE WRITE ON admin")
	r.until("a refused run", func() bool { return strings.Contains(r.exec(bob, "LIST SCHEDULES"), "|failed|") })
	_, loads := r.call("bob", http.MethodGet, "/api/loads", nil)
	require.Contains(t, loads, "permission denied")
	require.Empty(t, r.exec(bob, "DROP SCHEDULE tick; LIST SCHEDULES"))
}

func TestLoadsWaitForTheirTurn(t *testing.T) {
	r := start(t)
	r.table("t")
	r.table("u")
	r.source("many", manyRows)
	r.exec(r.admin, "SET 'vqload.server.loads' = '1'")
	slow := r.await(r.submit("admin", "INSERT INTO t SELECT * FROM many"+slowly), history.Running)
	waiter := r.Command("run", "-e", "INSERT INTO u VALUES (1, 'a')")
	messages, err := waiter.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, waiter.Start())
	first := make([]byte, 100)
	_, err = messages.Read(first)
	require.NoError(t, err)
	require.Contains(t, string(first), "waiting for one of the server's other loads")
	r.exec(r.admin, "SET 'vqload.server.loads' = '2'")
	require.NoError(t, waiter.Wait())
	require.Equal(t, 1, r.count("u"))
	r.exec(r.admin, "CANCEL LOAD '"+slow.ID+"'")
}

func TestAUsedExecutionIDHoldsInTheBackgroundToo(t *testing.T) {
	r := start(t)
	r.table("t")
	r.source("s", 2)
	refused := func(vql, reason string) {
		t.Helper()
		_, err := try(r.admin, vql)
		require.ErrorContains(t, err, reason)
		status, answer := r.call("admin", http.MethodPost, "/api/loads", map[string]any{"vql": vql})
		require.Equal(t, http.StatusUnprocessableEntity, status, answer)
	}
	under := func(id string) string {
		return " CONTEXT ('cache_wait_for_load' = 'false', 'execution_id' = '" + id + "')"
	}
	long := "INSERT INTO t VALUES (1, '" + strings.Repeat("a", 3000)
	r.exec(r.admin, "SET 'vqload.server.backgroundLoads' = '0';"+long+"')"+under("long"))
	refused(long+"b')"+under("long"), "belongs to another load")
	r.refuses(r.admin, "38000", "INSERT INTO t VALUES (2, 'b') CONTEXT ('execution_id' = 'long')")
	r.exec(r.admin, "SET 'vqload.server.backgroundLoads' = NULL")
	r.await("long", history.Done)
	refused(long+"b')"+under("long"), "belongs to another load")

	const fromFile = "INSERT INTO t SELECT * FROM s"
	r.await(r.submit("admin", fromFile+under("file")), history.Done)
	r.exec(r.admin, fromFile+" CONTEXT ('execution_id' = 'waited')")
	for _, id := range []string{"file", "waited"} {
		require.Equal(t, id, r.submit("admin", fromFile+under(id)))
		r.exec(r.admin, fromFile+under(id))
	}
	r.file("s.csv", numbers(3))
	refused(fromFile+under("file"), "already done")
	refused(fromFile+under("waited"), "already done")
	require.Equal(t, 5, r.count("t"))
}

func TestAPendingLoadIsKnownHoweverItIsSpelt(t *testing.T) {
	r := start(t)
	r.table("t")
	r.exec(r.admin, `SET 'vqload.server.backgroundLoads' = '0';
		INSERT INTO t VALUES (42, 'a') CONTEXT ('cache_wait_for_load' = 'false', 'execution_id' = 'y1')`)
	const respelt = "insert  into admin.T values(42,'a') context('EXECUTION_ID'='y1'"
	r.exec(r.admin, respelt+", 'cache_wait_for_load' = 'FALSE')")
	require.Equal(t, "y1", r.submit("admin", respelt+")"))
	for vql, reason := range map[string]string{
		respelt + ")":                     "load y1 is queued, and will load these rows",
		respelt + ", 'max_errors' = '1')": "load y1 is queued with other CONTEXT keys",
		"INSERT INTO t VALUES (42, 'A') CONTEXT ('execution_id' = 'y1')": "belongs to another load, which is queued",
	} {
		_, err := try(r.admin, vql)
		require.ErrorContains(t, err, reason)
	}
	r.exec(r.admin, "SET 'vqload.server.backgroundLoads' = NULL")
	r.await("y1", history.Done)
	r.exec(r.admin, respelt+")")
	require.Equal(t, 1, r.count("t"))
}

func TestAScheduleThatCanNeverRunIsRefused(t *testing.T) {
	r := start(t)
	r.table("t")
	r.source("s", 1)
	r.exec(r.admin, `CREATE VIEW v AS SELECT * FROM s; CREATE DATASOURCE JDBC down DATABASEURI = 'jdbc:postgresql://127.0.0.1:1/d';
		CREATE TABLE away (id:long, name:text) FROM down`)
	const schedule = "CREATE OR REPLACE SCHEDULE x CRON '@yearly' AS "
	for vql, reason := range map[string]string{
		"CREATE OR REPLACE REMOTE TABLE u INTO s_file AS SELECT * FROM t":      "s_file",
		"CREATE OR REPLACE REMOTE TABLE u INTO nowhere AS SELECT * FROM t":     "nowhere",
		"CREATE OR REPLACE REMOTE TABLE u INTO embedded AS SELECT * FROM none": "none",
		"CREATE OR REPLACE SUMMARY VIEW u INTO s_file AS SELECT * FROM t":      "s_file",
		"INSERT INTO s SELECT * FROM t":                                        "s_file",
		"INSERT INTO v SELECT * FROM t":                                        "derived",
		"INSERT INTO t SELECT wrong FROM s":                                    "wrong",
		"INSERT INTO t SELECT id AS wrong FROM s":                              "wrong",
		"INSERT INTO t VALUES (1, 'a', 'b')":                                   "3 values",
		"SELECT * FROM v CONTEXT ('cache_preload' = 'true')":                   "no cache",
	} {
		_, err := try(r.admin, schedule+vql)
		require.ErrorContains(t, err, reason, vql)
	}
	require.Empty(t, r.exec(r.admin, "LIST SCHEDULES"))
	require.Contains(t, r.succeeds("run", "-e", schedule+"INSERT INTO away SELECT * FROM t").err, "a run would fail now")
}
