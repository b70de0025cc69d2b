package statetest

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/state"
)

// isFree reports whether both stores can take a lock. They must agree.
func (s subject) isFree(name string) bool {
	s.Helper()
	var free []bool
	for _, store := range []state.Store{s.store, s.other} {
		release := must(store.Locks().Try(name))
		free = append(free, release != nil)
		if release != nil {
			release()
		}
	}
	require.Equal(s, free[0], free[1])
	return free[0]
}

func (s subject) lockExclusion() {
	for _, name := range []string{"table", "", "../a\x00b\xff", strings.Repeat("long", 1000)} {
		release := must(s.store.Locks().Try(name))
		require.False(s, s.isFree(name))
		require.True(s, s.isFree(name+"2"))
		release()
		require.True(s, s.isFree(name))
	}
}

func (s subject) lockWaiting() {
	release := must(s.store.Locks().Wait(s.Context(), "table", func() { s.Error("a free lock had to be waited for") }))
	ctx, cancel := context.WithCancelCause(s.Context())
	cancel(errUndo)
	_, err := s.other.Locks().Wait(ctx, "table", func() {})
	require.ErrorIs(s, err, errUndo)
	_, err = s.other.Locks().Share(ctx, "table")
	require.ErrorIs(s, err, errUndo)

	// The holder lets go once the other has said that it waits.
	notices := 0
	releaseNext := must(s.other.Locks().Wait(s.Context(), "table", func() {
		notices++
		release()
	}))
	require.Equal(s, 1, notices)
	require.False(s, s.isFree("table"))
	releaseNext()
	require.True(s, s.isFree("table"))
}

func (s subject) lockSharing() {
	var releases []func()
	for _, store := range []state.Store{s.store, s.store, s.other} {
		releases = append(releases, must(store.Locks().Share(s.Context(), "table")))
	}
	for _, release := range releases {
		require.False(s, s.isFree("table"))
		release()
	}
	require.True(s, s.isFree("table"))
}

func (s subject) lockContention() {
	// A holder counts as much as all who may share the lock.
	var weight atomic.Int32
	s.concurrently(func(store state.Store, i int) error {
		for round := range 30 {
			var release func()
			mine := int32(1)
			if (i+round)%3 == 0 {
				release = must(store.Locks().Share(s.Context(), "table"))
			} else {
				release, mine = must(store.Locks().Wait(s.Context(), "table", func() {})), writers
			}
			isAlone := weight.Add(mine) <= writers
			runtime.Gosched()
			weight.Add(-mine)
			release()
			if !isAlone {
				return errors.New("a holder of the lock was not alone")
			}
		}
		return nil
	})
}
