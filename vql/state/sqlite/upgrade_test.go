package sqlite_test

import (
	"database/sql"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/test/testhome"
	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/cache/cachestate"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/state"
	"github.com/vqload/vqload/vql/state/sqlite"
)

var oldFiles = []string{"catalog.db", "history.db", "users.db", "jobs.db", "cache.db"}

func connect(t *testing.T, path string) *sql.DB {
	db, err := sql.Open("sqlite", path+"?_pragma=synchronous(off)")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func number(t *testing.T, path, query string) (n int) {
	db := connect(t, path)
	require.NoError(t, db.QueryRow(query).Scan(&n))
	require.NoError(t, db.Close())
	return n
}

// oldHome returns a home folder as a killed process leaves it, with all rows still in the WALs.
func oldHome(t *testing.T) string {
	running, home := t.TempDir(), t.TempDir()
	for _, name := range oldFiles {
		script, err := os.ReadFile(filepath.Join("testdata", name+".sql"))
		require.NoError(t, err)
		_, err = connect(t, filepath.Join(running, name)).Exec("PRAGMA journal_mode = WAL;" + string(script))
		require.NoError(t, err)
	}
	require.NoError(t, os.CopyFS(home, os.DirFS(running)))
	return home
}

func requireMode(t *testing.T, home string, want fs.FileMode) {
	info, err := os.Stat(filepath.Join(home, "state.db"))
	require.NoError(t, err)
	require.Equal(t, want, info.Mode().Perm())
}

// requireStubs checks that the old files hold nothing, and have a format that no older vqload reads.
func requireStubs(t *testing.T, home string) {
	for _, name := range oldFiles {
		path := filepath.Join(home, name)
		for _, suffix := range []string{"-wal", "-shm", "-journal"} {
			require.NoFileExists(t, path+suffix)
		}
		require.Greater(t, number(t, path, "PRAGMA user_version"), 2)
		require.Zero(t, number(t, path, "SELECT count(*) FROM sqlite_schema WHERE name != 'sqlite_sequence'"))
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NotContains(t, string(content), "secret-hash")
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// requireOldRows checks for the rows in testdata.
func requireOldRows(t *testing.T, store state.Store) {
	ctx, elements := t.Context(), catalog.New(store.Catalog(), store.Key())
	require.Len(t, must(elements.Materialized(ctx)), 2)
	owned := must(elements.OwnedBy(ctx, 4))
	require.Len(t, owned, 1)
	require.Equal(t, "cached", must(elements.Uses(ctx, owned[0]))[0].Name.Name)

	loads, mark, err := store.History().After(40)
	require.NoError(t, err)
	require.EqualValues(t, 50, mark)
	require.Equal(t, "a", loads[0].ID)
	require.Equal(t, loads, must(store.History().Prunable(time.Now(), 10)))
	require.Len(t, must(store.History().Scratch("place")), 1)

	require.NoError(t, store.Auth().SaveAccount(ctx, auth.Account{Name: "bob"}))
	require.Equal(t, []auth.Account{{ID: 4, Name: "ann", Hash: "secret-hash"}, {ID: 10, Name: "bob"}}, must(store.Auth().List(ctx)))
	require.Equal(t, []string{"ann"}, must(store.Auth().Restrictions(ctx))[0].WaivedFor)
	require.Equal(t, "value", *must(store.Auth().Changes(ctx, 1))[0].New)

	require.Equal(t, "first", must(store.Jobs().Pending(ctx))[0].ID)
	require.Len(t, must(store.Jobs().DueSchedules(ctx, time.Now())), 1)

	require.Equal(t, []cachestate.Entry{{ID: 3, Live: true, Rows: 12}}, must(store.Cache().Entries(ctx, cachestate.EntryFilter{})))
	reloads := []cachestate.PendingReload{{
		ID: 20, Node: cachestate.Node{View: catalog.Name{Database: "admin", Name: "cached"}}, State: cachestate.Repeating,
		Owner: "load", Cause: "a write", Failure: "why", Failures: 2, Failed: time.Unix(100, 0), Until: time.Unix(200, 0),
	}}
	require.Equal(t, reloads, must(store.Cache().Reloads(ctx, cachestate.ReloadFilter{})))
	require.Equal(t, []int64{22}, must(store.Cache().AddReloads(ctx, reloads)))
}

func TestOldFilesMoveIntoOneWhoeverComesFirst(t *testing.T) {
	home := oldHome(t)
	for i, name := range oldFiles {
		require.NoError(t, os.Chmod(filepath.Join(home, name), []fs.FileMode{0o660, 0o664}[i%2]))
	}
	var openers errgroup.Group
	for range 4 {
		openers.Go(testhome.State(t, home).History().Open)
	}
	require.NoError(t, openers.Wait())
	requireOldRows(t, testhome.State(t, home))
	requireStubs(t, home)
	requireMode(t, home, 0o660)
}

func TestAFailedMoveLeavesEveryOldFileWhole(t *testing.T) {
	home := oldHome(t)
	change := func(statement string) {
		db := connect(t, filepath.Join(home, "cache.db"))
		must(db.Exec(statement))
		require.NoError(t, db.Close())
	}
	change("CREATE TABLE unknown (a)")
	store := testhome.State(t, home)
	require.ErrorContains(t, store.History().Open(), "move the contents of cache.db")
	require.Equal(t, 2, number(t, filepath.Join(home, "history.db"), "PRAGMA user_version"))
	require.Equal(t, 2, number(t, filepath.Join(home, "history.db"), "SELECT count(*) FROM loads"))

	change("DROP TABLE unknown")
	requireOldRows(t, store)
}

func TestNothingMovesWhileAnOldFileIsOpen(t *testing.T) {
	if testing.Short() {
		t.Skip("waits for the file to be closed")
	}
	home := oldHome(t)
	older := connect(t, filepath.Join(home, "jobs.db"))
	must(older.Exec("SELECT * FROM jobs"))
	store := testhome.State(t, home)
	require.ErrorContains(t, store.History().Open(), "an older vqload is still using")
	must(older.Exec("UPDATE jobs SET pending = pending"))

	require.NoError(t, older.Close())
	requireOldRows(t, store)
}

func upgradedHome(t *testing.T) string {
	home := oldHome(t)
	store := must(sqlite.Open(home))
	require.NoError(t, store.History().Open())
	require.NoError(t, store.Close())
	return home
}

func TestABackupOfOnlyTheStubsIsRefused(t *testing.T) {
	home := upgradedHome(t)
	require.NoError(t, os.Remove(filepath.Join(home, "state.db")))
	store := testhome.State(t, home)
	require.ErrorContains(t, store.History().Open(), "it is missing")
	require.ErrorContains(t, store.History().Open(), "it is missing")

	for _, name := range oldFiles {
		require.NoError(t, os.Remove(filepath.Join(home, name)))
	}
	require.NoError(t, store.History().Open())
	require.Empty(t, must(store.History().Latest(1)))
}

func TestAnOldBackupThatIsRestoredOverAnUpgradeIsNotIgnored(t *testing.T) {
	home := upgradedHome(t)
	for _, name := range oldFiles {
		require.NoError(t, os.Remove(filepath.Join(home, name)))
	}
	backup := oldHome(t)
	for _, path := range must(filepath.Glob(filepath.Join(backup, "*"))) {
		require.NoError(t, os.Rename(path, filepath.Join(home, filepath.Base(path))))
	}
	store := testhome.State(t, home)
	require.ErrorContains(t, store.History().Open(), "an older vqload's state is in this folder too")

	require.NoError(t, os.Remove(filepath.Join(home, "state.db")))
	requireOldRows(t, store)
}
