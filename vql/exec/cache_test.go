package exec_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
)

// withCaches makes the table t, and fully cached views given as "name AS query".
func withCaches(t *testing.T, engine *exec.Engine, views ...string) *exec.Session {
	t.Helper()
	s := withTable(t, engine)
	for _, view := range views {
		run(t, s, "CREATE VIEW "+view, "ALTER VIEW "+strings.Fields(view)[0]+" CACHE FULL")
	}
	return s
}

// cachedView names the view whose cache a load fills, or is empty.
func cachedView(load history.Record) string {
	if rest, is := strings.CutPrefix(load.Target, "vqload_cache_"); is {
		return rest[:strings.LastIndex(rest, "_")]
	}
	return ""
}

// watchCacheLoads returns a function that takes the views loaded since its last call.
func watchCacheLoads(engine *exec.Engine) (take func() []string) {
	var mu sync.Mutex
	var views []string
	engine.Runtime.Watch = func(load history.Record) {
		mu.Lock()
		defer mu.Unlock()
		if view := cachedView(load); view != "" && load.Status == history.Done {
			views = append(views, view)
		}
	}
	return func() (taken []string) {
		mu.Lock()
		defer mu.Unlock()
		taken, views = views, nil
		return taken
	}
}

func withDiamond(t *testing.T, engine *exec.Engine) *exec.Session {
	return withCaches(t, engine, "a AS SELECT * FROM t", "b AS SELECT n + 10 AS n FROM a", "c AS SELECT n + 20 AS n FROM a",
		"d AS SELECT * FROM b UNION ALL SELECT * FROM c")
}

func TestManyReadersLoadEachCacheOnce(t *testing.T) {
	engine := newEngine(t)
	s := withDiamond(t, engine)
	loaded := watchCacheLoads(engine)
	readAll := func() {
		var readers errgroup.Group
		for i := range 12 {
			readers.Go(func() error {
				view := "dcba"[i%4 : i%4+1]
				_, err := try(t.Context(), engine.NewSession(auth.Owner{}), "SELECT * FROM "+view)
				return err
			})
		}
		require.NoError(t, readers.Wait())
	}
	readAll()
	require.ElementsMatch(t, []string{"a", "b", "c", "d"}, loaded())
	run(t, s, "INSERT INTO t VALUES (1) CONTEXT ('cache_triggers' = 'defer')")
	require.Empty(t, loaded())
	readAll()
	require.ElementsMatch(t, []string{"a", "b", "c", "d"}, loaded())
	require.Equal(t, []string{"10", "11", "20", "21"}, run(t, s, "SELECT * FROM d ORDER BY n"))
}

func TestADiamondReloadsInOrderAndItsSidesAtOnce(t *testing.T) {
	engine := newEngine(t)
	s := withDiamond(t, engine)
	loaded := watchCacheLoads(engine)
	note := engine.Runtime.Watch
	var sides sync.WaitGroup
	sides.Add(2)
	engine.Runtime.Watch = func(load history.Record) {
		if view := cachedView(load); load.Status == history.Running && (view == "b" || view == "c") {
			// Neither goes on until both have started.
			sides.Done()
			sides.Wait()
		}
		note(load)
	}
	run(t, s, "INSERT INTO t VALUES (1) CONTEXT ('execution_id' = 'mine', 'max_rows' = '1')")
	require.Contains(t, []string{"a b c d", "a c b d"}, strings.Join(loaded(), " "))
	loads, err := engine.Runtime.Loads(4)
	require.NoError(t, err)
	for _, load := range loads {
		require.Equal(t, "load mine into t", load.Trigger)
		require.Empty(t, load.Settings)
	}
}

// pauseCacheLoad holds the next cache load after it has read its rows.
func pauseCacheLoad(engine *exec.Engine) (paused <-chan struct{}, resume func()) {
	reached, resumed := make(chan struct{}), make(chan struct{})
	var once sync.Once
	engine.Runtime.Watch = func(load history.Record) {
		if cachedView(load) != "" && load.Status == history.Done {
			once.Do(func() {
				close(reached)
				<-resumed
			})
		}
	}
	return reached, func() { close(resumed) }
}

func TestAWriteDuringACacheLoadIsNotLost(t *testing.T) {
	for _, loader := range []string{"SELECT * FROM v CONTEXT ('cache_preload' = 'true')", "INSERT INTO t SELECT * FROM t WHERE n > 5"} {
		engine := newEngine(t)
		s := withCaches(t, engine, "v AS SELECT * FROM t")
		run(t, s, "SELECT * FROM v", "INSERT INTO t VALUES (1) CONTEXT ('cache_triggers' = 'off')")
		paused, resume := pauseCacheLoad(engine)
		var loading errgroup.Group
		loading.Go(func() error {
			_, err := try(t.Context(), engine.NewSession(auth.Owner{}), loader)
			return err
		})
		<-paused
		run(t, s, "INSERT INTO t VALUES (2) CONTEXT ('cache_triggers' = 'defer')")
		require.Equal(t, []string{"0"}, run(t, s, "SELECT * FROM v"), "readers keep the old rows")
		require.Equal(t, []string{"stale", "processing"}, run(t, s, "SELECT status FROM CACHE_CONTENT('admin', 'v')"))
		resume()
		require.NoError(t, loading.Wait())
		require.Equal(t, []string{"0", "1", "2"}, run(t, s, "SELECT * FROM v ORDER BY n"), loader)
	}
}

// meddler runs a function between a result's columns and its rows.
type meddler struct {
	firstColumn
	meddle func()
}

func (m *meddler) Columns(column.Schema) error {
	m.meddle()
	return nil
}

func cacheTables(t *testing.T, s *exec.Session) string {
	return run(t, s, "CREATE OR REPLACE WRAPPER JDBC w DATASOURCENAME = embedded "+
		"SQLSENTENCE = 'SELECT count(*) AS n FROM duckdb_tables() WHERE table_name LIKE ''vqload_cache%'''",
		"CREATE OR REPLACE TABLE tables (n:long) ADD SEARCHMETHOD m (WRAPPER (jdbc w))", "SELECT * FROM tables")[0]
}

func TestAReaderKeepsItsTableUntilItEnds(t *testing.T) {
	engine := newEngine(t)
	s := withCaches(t, engine, "v AS SELECT * FROM t")
	run(t, s, "SELECT * FROM v")
	sink := &meddler{meddle: func() {
		run(t, s, "INSERT INTO t VALUES (1)", "CALL CLEAN_CACHE_DATABASE()")
		require.Equal(t, "2", cacheTables(t, s))
	}}
	_, err := engine.NewSession(auth.Owner{}).Execute(t.Context(), syntax.Raw{Text: "SELECT * FROM v"}, sink)
	require.NoError(t, err)
	require.Equal(t, []string{"0"}, sink.values)
	require.Equal(t, "1", cacheTables(t, s))
}

func TestAnOldDefinitionDoesNotBringItsRowsBack(t *testing.T) {
	s := withCaches(t, newEngine(t), "mid AS SELECT * FROM t", "v AS SELECT * FROM mid")
	got := run(t, s, "SELECT * FROM v", "CREATE OR REPLACE VIEW mid AS SELECT 5 AS n", "INSERT INTO t VALUES (1)",
		"CREATE OR REPLACE VIEW mid AS SELECT * FROM t", "SELECT * FROM v ORDER BY n")
	require.Equal(t, []string{"0", "1"}, got)
}

func TestLoadsThatReadWhatTheyChangeEnd(t *testing.T) {
	s := withCaches(t, newEngine(t), "v AS SELECT * FROM t")
	require.Equal(t, []string{"0", "1"}, run(t, s, "INSERT INTO t SELECT n + 1 AS n FROM v", "SELECT * FROM v ORDER BY n"))
	run(t, s, "CREATE SUMMARY VIEW total INTO embedded AS SELECT SUM(n) AS n FROM v",
		"INSERT INTO t VALUES (2) CONTEXT ('cache_triggers' = 'defer')", "INSERT INTO total SELECT * FROM total")
	require.Equal(t, []string{"3"}, run(t, s, "SELECT * FROM total"))
	// This summary's table is the one that it reads.
	run(t, s, "CREATE SUMMARY VIEW loop INTO embedded RELATIONNAME = 't' IF RELATION EXISTS REPLACE AS SELECT * FROM v",
		"INSERT INTO t VALUES (3)")
	require.Equal(t, []string{"6"}, run(t, s, "SELECT * FROM total"))
}

func TestMaintenanceRunsDeferredReloads(t *testing.T) {
	engine := newEngine(t)
	s := withCaches(t, engine, "v AS SELECT * FROM t")
	view, err := engine.Catalog.View(t.Context(), catalog.Name{Database: catalog.Admin, Name: "v"})
	require.NoError(t, err)
	status := func() string {
		status, err := engine.Caches.Status(t.Context(), view)
		require.NoError(t, err)
		return fmt.Sprint(status.State, " ", status.Rows)
	}
	require.Equal(t, "empty 0", status())
	run(t, s, "SELECT * FROM v", "INSERT INTO t VALUES (1) CONTEXT ('cache_triggers' = 'defer')")
	require.Equal(t, "stale 1", status())
	require.NoError(t, engine.MaintainCaches(t.Context(), exec.Discard{}))
	require.Equal(t, "valid 2", status())
	run(t, s, "ALTER VIEW v CACHE INVALIDATE")
	require.Equal(t, "invalid 0", status())
	require.NoError(t, engine.MaintainCaches(t.Context(), exec.Discard{}))
	require.Equal(t, "0", cacheTables(t, s))
}

func TestCachePrivileges(t *testing.T) {
	engine := newEngine(t)
	owner := withCaches(t, engine, "secret AS SELECT * FROM t", "shown AS SELECT * FROM secret")
	on := func(name string) catalog.Name { return catalog.Name{Database: catalog.Admin, Name: name} }
	needs := limited{{Privilege: auth.Connect, On: on("")}, {Privilege: auth.Read, On: on("shown")}}
	reader := engine.NewSession(needs)
	writer := engine.NewSession(append(needs, auth.Need{Privilege: auth.Write, On: on("shown")}))
	require.Equal(t, []string{"0"}, run(t, reader, "SELECT * FROM shown"))
	require.Equal(t, []string{"shown"}, run(t, reader, "SELECT viewname FROM CACHE_CONTENT('admin', NULL)"))
	for s, statements := range map[*exec.Session][]string{
		reader: {
			"SELECT * FROM secret", "CALL CACHE_CONTENT('admin', 'secret')", "CALL CLEAN_CACHE_DATABASE('admin', 'shown')",
			"ALTER VIEW shown CACHE INVALIDATE", "SELECT * FROM shown CONTEXT ('cache_preload' = 'true')",
		},
		writer: {
			"ALTER VIEW shown CACHE INVALIDATE ON CASCADE", "ALTER DATABASE admin CACHE OFF",
			"SELECT * FROM shown WHERE n IN (SELECT n FROM secret) CONTEXT ('cache_preload' = 'true')",
			"SELECT * FROM shown CONTEXT ('cache_preload' = 'true', 'cache_triggers' = 'off')",
		},
	} {
		for _, statement := range statements {
			_, err := try(t.Context(), s, statement)
			require.ErrorIs(t, err, errDenied, statement)
		}
	}
	run(t, owner, "ALTER VIEW shown CACHE INVALIDATE ON CASCADE")
	require.Empty(t, run(t, reader, "CALL CLEAN_CACHE_DATABASE('admin')"))
	require.Equal(t, []string{"shown"}, run(t, writer, "CALL CLEAN_CACHE_DATABASE('admin')"))
}

func TestAPartialCacheAnswersOnlyWhatItCovers(t *testing.T) {
	engine := newEngine(t)
	s := withTable(t, engine)
	run(t, s, "INSERT INTO t VALUES (1), (2), (3), (NULL)", "CREATE VIEW v AS SELECT * FROM t", "ALTER VIEW v CACHE PARTIAL")
	loaded := watchCacheLoads(engine)
	expect := func(where, rows string, loads int) {
		t.Helper()
		require.Equal(t, strings.Fields(rows), append([]string{},
			run(t, s, "SELECT COALESCE(n, -1) AS m FROM v WHERE "+where+" ORDER BY m")...), where)
		require.Len(t, loaded(), loads, where)
	}
	expect("n > 1", "2 3", 1)
	expect("v.n > 1", "2 3", 0)
	expect("n = 3", "3", 0)
	expect("n > 1 AND ABS(n) = 2", "2", 0)
	expect("n >= 1", "1 2 3", 1)
	expect("n IS NULL", "-1", 1)
	expect("n > 1 OR n = 0", "0 2 3", 1)
	run(t, s, "INSERT INTO t VALUES (4)")
	require.Equal(t, "0", cacheTables(t, s))
	expect("n > 1", "2 3 4", 1)

	run(t, s, "ALTER VIEW v CACHE PARTIAL EXACT", "SET 'vqload.cache.partialEntries' = '2'")
	expect("n > 1", "2 3 4", 0)
	expect("n = 3", "3", 1)
	expect("n = 4", "4", 1)
	require.Equal(t, "2", cacheTables(t, s))

	// Only preloads fill this one, and a write loads them again.
	run(t, s, "ALTER VIEW v CACHE OFF", "ALTER VIEW v CACHE PARTIAL PRELOAD",
		"SELECT * FROM v WHERE n > 3 CONTEXT ('cache_preload' = 'true')")
	expect("n = 1", "1", 1)
	run(t, s, "INSERT INTO t VALUES (5)", "INSERT INTO t VALUES (6) CONTEXT ('cache_triggers' = 'off')")
	expect("n > 4", "5", 1)
}

func TestACacheSwitchedOffDuringItsLoadKeepsNothing(t *testing.T) {
	engine := newEngine(t)
	s := withCaches(t, engine, "v AS SELECT * FROM t")
	paused, resume := pauseCacheLoad(engine)
	var reading errgroup.Group
	reading.Go(func() error {
		_, err := try(t.Context(), engine.NewSession(auth.Owner{}), "SELECT * FROM v")
		return err
	})
	<-paused
	run(t, s, "ALTER VIEW v CACHE OFF", "INSERT INTO t VALUES (1)")
	resume()
	require.NoError(t, reading.Wait())
	require.Equal(t, "0", cacheTables(t, s))
	require.Equal(t, []string{"0", "1"}, run(t, s, "ALTER VIEW v CACHE FULL", "SELECT * FROM v ORDER BY n"))
}

func TestAPreloadDoesNotMixRowsOfDifferentColumns(t *testing.T) {
	s := withCaches(t, newEngine(t), "v AS SELECT * FROM t")
	got := run(t, s, "SELECT * FROM v", "CREATE OR REPLACE REMOTE TABLE t INTO embedded AS SELECT 7 AS m, "+
		"1 AS n CONTEXT ('cache_triggers' = 'off')",
		"SELECT * FROM v WHERE n = 5 CONTEXT ('cache_preload' = 'true')", "SELECT * FROM v")
	require.Equal(t, []string{"7"}, got)
}
