// Package soak puts a server under many sessions at once. VQLOAD_SOAK=full is
// the whole size, and go test -race builds the server with the race detector.
package soak

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/test/served"
)

// budget is the most memory that the server may ever hold, as docs/server.md states.
const budget = 2 << 30

// cores is what the budget is stated for, since each load has a worker on each.
const cores = "GOMAXPROCS=2"

var binary string

func TestMain(m *testing.M) {
	os.Exit(served.Build(func(built string) int {
		binary = built
		return m.Run()
	}))
}

// soak is one run. Each loader appends the file to its table, rounds times.
type soak struct {
	*served.Server
	sessions, loaders, rounds, rows int

	loading     atomic.Int64
	reads, sets atomic.Int64
}

func TestManySessionsLoseAndLeakNothing(t *testing.T) {
	s := &soak{Server: served.New(t, binary), sessions: 200, loaders: 20, rounds: 2, rows: 5000}
	if os.Getenv("VQLOAD_SOAK") == "full" {
		s.rounds, s.rows = 5, 300_000
	}
	s.Env = append(s.Env, cores)
	admin := s.Start().Connect("admin")
	s.setUp(t, admin)
	idle := s.resources()

	s.loading.Store(int64(s.loaders))
	group, ctx := errgroup.WithContext(t.Context())
	var conns []*pgx.Conn
	for range s.sessions {
		conns = append(conns, s.Connect("admin"))
	}
	require.EqualValues(t, s.sessions+1, s.Metric("vqload_sessions"))
	for n, conn := range conns {
		group.Go(func() error {
			defer conn.Close(context.Background())
			if n < s.loaders {
				return s.load(ctx, conn, n)
			}
			return s.mix(ctx, conn, n)
		})
	}
	require.NoError(t, group.Wait(), s.Log())

	changes, err := admin.Exec(t.Context(), "LIST PROPERTY CHANGES")
	require.NoError(t, err)
	require.Equal(t, s.sets.Load(), changes.RowsAffected())
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		for name, now := range s.resources() {
			require.LessOrEqual(t, now, idle[name], name)
		}
	}, 30*time.Second, 200*time.Millisecond)
	peak := s.Stop()
	t.Logf("%d loads of %d rows, %d reads, %d SETs; peak memory %d MiB", s.loaders*s.rounds, s.rows, s.reads.Load(), s.sets.Load(), peak>>20)
	if !served.HasRaceDetector() && runtime.GOOS == "linux" {
		require.Less(t, peak, int64(budget))
	}
	for n := range s.loaders {
		require.Equal(t, fmt.Sprintf("%d|%d", s.rounds*s.rows, s.rounds*s.idSum()), engines.DuckDB(t).Query(t, fmt.Sprintf(
			"ATTACH '%s' AS home (READ_ONLY); SELECT count(*), sum(id) FROM home.t%d", filepath.Join(s.Home(), "embedded.duckdb"), n)))
	}
}

func (s *soak) idSum() int { return s.rows * (s.rows - 1) / 2 }

// resources is the least of a few looks, since a look has a connection of its own.
func (s *soak) resources() map[string]float64 {
	held := map[string]float64{}
	for _, name := range []string{"go_goroutines", "process_open_fds", "vqload_sessions", "vqload_loads_running"} {
		held[name] = min(s.Metric(name), s.Metric(name), s.Metric(name))
	}
	return held
}

func (s *soak) setUp(t *testing.T, admin *pgx.Conn) {
	var text strings.Builder
	for id := range s.rows {
		fmt.Fprintf(&text, "%d,%d.%02d,2024-01-%02d,order %d of the customer %x\n", id, id%977, id%100, 1+id%28, id, id*7919)
	}
	path := filepath.Join(s.Folder, "orders.csv")
	require.NoError(t, os.WriteFile(path, []byte(text.String()), 0o600))
	script := fmt.Sprintf(`CREATE DATASOURCE DF file ROUTE LOCAL 'LocalConnection' '%s' COLUMNDELIMITER = ',' HEADER = FALSE;
		CREATE TABLE orders (id:long, total:decimal(9,2), placed:localdate, note:text) FROM file; LIST LOADS;`, path)
	for n := range s.loaders {
		script += fmt.Sprintf("CREATE REMOTE TABLE t%d INTO embedded AS SELECT * FROM orders LIMIT 0; CREATE TABLE t%[1]d FROM embedded RELATION 't%[1]d';", n)
	}
	_, err := admin.Exec(t.Context(), script)
	require.NoError(t, err)
}

func (s *soak) load(ctx context.Context, conn *pgx.Conn, n int) error {
	defer s.loading.Add(-1)
	for range s.rounds {
		if _, err := conn.Exec(ctx, fmt.Sprintf("INSERT INTO t%d SELECT * FROM orders", n)); err != nil {
			return err
		}
	}
	return nil
}

// mix reads and sets for as long as any load runs. A read must see whole loads only.
func (s *soak) mix(ctx context.Context, conn *pgx.Conn, n int) error {
	for turn := n; turn == n || s.loading.Load() > 0; turn++ {
		var err error
		switch turn % 8 {
		case 0:
			_, err = conn.Exec(ctx, fmt.Sprintf("SET 'HdfsInsertWorker.parquet.compression' = '%s'", []string{"snappy", "zstd", "off"}[turn%3]))
			s.sets.Add(1)
		case 1:
			_, err = conn.Exec(ctx, "LIST LOADS LIMIT 20")
		case 2:
			_, err = conn.Exec(ctx, "SELECT * FROM orders LIMIT 100")
		default:
			var count, sum int
			err = conn.QueryRow(ctx, fmt.Sprintf("SELECT count(*), coalesce(sum(id), 0) FROM t%d WHERE id >= $1", turn%s.loaders), 0).Scan(&count, &sum)
			s.reads.Add(1)
			if err == nil && (count%s.rows != 0 || sum != count/s.rows*s.idSum()) {
				err = fmt.Errorf("a read saw part of a load: %d rows", count)
			}
		}
		if err != nil {
			return err
		}
		// A session stands for a person or a dashboard, which pauses.
		time.Sleep(time.Second)
	}
	return nil
}
