package sqlite_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/test/testhome"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/state"
	"github.com/vqload/vqload/vql/state/sqlite"
	"github.com/vqload/vqload/vql/state/statetest"
)

func TestConformance(t *testing.T) {
	statetest.Run(t, func(t *testing.T) func() (state.Store, error) {
		home := filepath.Join(t.TempDir(), "odd ?#% name")
		return func() (state.Store, error) { return sqlite.Open(home) }
	})
}

func fileNames(t *testing.T, folder string) (names []string) {
	entries, err := os.ReadDir(folder)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestReadingAndLockingLeaveNoFile(t *testing.T) {
	home := t.TempDir()
	store := testhome.State(t, home)
	databases, err := catalog.New(store.Catalog(), store.Key()).List(t.Context(), catalog.KindDatabase, "")
	require.NoError(t, err)
	require.Len(t, databases, 1)
	require.NoError(t, store.Cache().RetireEntries(t.Context()))

	release, err := store.Locks().Share(t.Context(), "table")
	require.NoError(t, err)
	release()
	release, err = store.Locks().Try("table")
	require.NoError(t, err)
	release()
	require.Equal(t, []string{"locks"}, fileNames(t, home))
	require.Empty(t, fileNames(t, filepath.Join(home, "locks")))
}

func TestANewHomeFolderIsPrivateAndClosedToOlderVersions(t *testing.T) {
	home := t.TempDir()
	require.NoError(t, testhome.State(t, home).History().Open())
	requireMode(t, home, 0o600)
	requireStubs(t, home)
}

func TestANewerFormatIsRefused(t *testing.T) {
	home := t.TempDir()
	_, err := connect(t, filepath.Join(home, "state.db")).Exec("PRAGMA user_version = 99")
	require.NoError(t, err)
	_, err = testhome.State(t, home).History().Latest(1)
	require.ErrorContains(t, err, "upgrade vqload")
}

func TestThePropertiesFileKeepsItsOrderAndComments(t *testing.T) {
	storage := testhome.State(t, t.TempDir()).Properties()
	require.NoError(t, os.WriteFile(storage.Location(), []byte("# why\nz = 1\ny = 2\nx = 3\n"), 0o600))
	require.NoError(t, storage.Update(func(values map[string]string) error {
		values["z"], values["a"] = "4", "5"
		delete(values, "y")
		return nil
	}))
	text, err := os.ReadFile(storage.Location())
	require.NoError(t, err)
	require.Equal(t, "# why\nz = 4\nx = 3\na = 5\n", string(text))
}
