// Package testhome opens home folders for tests.
package testhome

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/vql/state"
	"github.com/vqload/vqload/vql/state/sqlite"
	"github.com/vqload/vqload/worker/load"
)

// State opens the state of a home folder until the test ends.
func State(t testing.TB, home string) state.Store {
	t.Helper()
	store, err := sqlite.Open(home)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, store.Close()) })
	return store
}

// Open opens a home folder as a process does, until the test ends.
func Open(t testing.TB, home string, all ...adapters.Adapter) (*load.Runtime, state.Store) {
	t.Helper()
	store := State(t, home)
	runtime, err := load.Open(home, store, all)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, runtime.Close()) })
	return runtime, store
}
