package load_test

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

func TestQueriesPastTheCapWaitAndThenFail(t *testing.T) {
	w, pg := newWorld(t), engines.Postgres(t).NewDatabase(t)
	c := at(pg.URI())
	c.Properties = map[string]string{properties.MaxConnections.Key: "4", properties.ConnectionWait.Key: "50ms"}
	open := func() (pipeline.Source, error) {
		return w.Unscoped().OpenRelation(t.Context(), c, adapters.Relation{SQL: "SELECT 1 AS n"}, nil)
	}
	var scans []pipeline.Scan
	for range 4 {
		source, err := open()
		require.NoError(t, err)
		t.Cleanup(func() { require.NoError(t, source.Close()) })
		scan, err := source.Scan(t.Context(), pipeline.ScanOptions{Readers: 1})
		require.NoError(t, err)
		scans = append(scans, scan)
	}
	_, err := open()
	require.True(t, worker.HasCode(err, worker.CodeUnavailable), err)
	require.ErrorContains(t, err, "all 4 connections")
	_, err = w.Runtime.Run(t.Context(), w.into(c, "dst", "", "1"))
	require.True(t, worker.HasCode(err, worker.CodeUnavailable), err)

	for _, scan := range scans {
		require.NoError(t, scan.Close())
	}
	w.load(w.into(c, "dst", "", "1"))
	require.Equal(t, "1", pg.Query(t, "SELECT count(*) FROM dst"))
}

// The server refuses the user a fifth connection, so a load that opened one would fail.
func TestLoadsWithinOneDataSourceKeepToItsCap(t *testing.T) {
	const rows = 100_000
	w, admin := newWorld(t), engines.Postgres(t).NewDatabase(t)
	pg := admin
	pg.User = engines.UniqueName("u")
	admin.Query(t, fmt.Sprintf("CREATE USER %[1]s PASSWORD '%[2]s' CONNECTION LIMIT 4; GRANT ALL ON SCHEMA public TO %[1]s",
		pg.User, pg.Password))
	t.Cleanup(func() { admin.Query(t, fmt.Sprintf("DROP OWNED BY %[1]s; DROP USER %[1]s", pg.User)) })
	pg.Query(t, fmt.Sprintf("CREATE TABLE src AS SELECT n::bigint FROM generate_series(1, %d) n; ANALYZE src", rows))
	c := at(pg.URI())
	c.Properties = map[string]string{properties.MaxConnections.Key: "4", properties.Concurrency.Key: "8", properties.Verify.Key: "true"}
	var loads sync.WaitGroup
	failures := make([]error, 6)
	for i := range failures {
		load := w.copying(c, adapters.Relation{Table: adapters.TableName{Name: "src"}}, c, fmt.Sprint("dst", i))
		loads.Go(func() { _, failures[i] = w.Runtime.Run(t.Context(), load) })
	}
	loads.Wait()
	for i, failure := range failures {
		require.NoError(t, failure)
		require.Equal(t, strconv.Itoa(rows), admin.Query(t, fmt.Sprint("SELECT count(DISTINCT n) FROM dst", i)))
	}
}

func TestPoolsAreLetGo(t *testing.T) {
	pg := engines.Postgres(t).NewDatabase(t)
	closes := func(application string) {
		require.Eventually(t, func() bool {
			const sessions = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = '%s'"
			return pg.Query(t, fmt.Sprintf(sessions, application)) == "0"
		}, 50*time.Second, 20*time.Millisecond)
	}
	connect := func(w world, application string) adapters.Database {
		c := at(pg.URI() + "&application_name=" + application)
		c.Name = "shop"
		database, err := w.Connect(t.Context(), c)
		require.NoError(t, err)
		require.NoError(t, database.Exec(t.Context(), "SELECT 1"))
		return database
	}

	changing := newWorld(t)
	changing.PoolIdleTime = time.Hour
	connect(changing, "before")
	connect(changing, "after")
	closes("before")

	idle := newWorld(t)
	idle.PoolIdleTime = time.Millisecond
	database := connect(idle, "idle")
	closes("idle")
	// Whoever still has the database can use it, and a source keeps it open.
	source, err := database.Read(t.Context(), adapters.Relation{SQL: "SELECT 1 AS n FROM pg_sleep(0.05)"}, nil)
	require.NoError(t, err)
	for range 2 {
		require.NoError(t, pipeline.Each(t.Context(), source, func(*column.Batch) error { return nil }))
	}
	require.NoError(t, source.Close())
	closes("idle")
}
