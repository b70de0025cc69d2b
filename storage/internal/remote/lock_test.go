package remote_test

import (
	"context"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/storage/internal/remote"
)

// lockInMemory has the times of synctest's clock.
func lockInMemory() remote.Lock {
	var mutex sync.Mutex
	claims := map[string]storage.Entry{}
	all := func(context.Context, string) ([]storage.Entry, error) {
		mutex.Lock()
		defer mutex.Unlock()
		return slices.Collect(maps.Values(claims)), nil
	}
	return remote.Lock{
		Claims: all,
		Stat: func(ctx context.Context, path string) (storage.Entry, error) {
			entries, _ := all(ctx, "")
			if !slices.ContainsFunc(entries, func(entry storage.Entry) bool { return entry.Path == path }) {
				return storage.Entry{}, fs.ErrNotExist
			}
			return storage.Entry{}, nil
		},
		Claim: func(_ context.Context, path string) error {
			mutex.Lock()
			defer mutex.Unlock()
			claims[path] = storage.Entry{Path: path, Modified: time.Now()}
			return nil
		},
		Withdraw: func(_ context.Context, path string) error {
			mutex.Lock()
			defer mutex.Unlock()
			delete(claims, path)
			return nil
		},
	}
}

func waitFor(t *testing.T, lock remote.Lock, tag string) (waited time.Duration) {
	start := time.Now()
	require.NoError(t, lock.Hold(t.Context(), "/t", tag, func(context.Context) error {
		waited = time.Since(start)
		return nil
	}))
	return waited
}

func TestADeadHoldersLockExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock := lockInMemory()
		require.NoError(t, lock.Claim(t.Context(), storage.ClaimPath("/t", "dead")))
		require.Zero(t, waitFor(t, lock, "dead"), "recovery takes its own lock over")
		require.NoError(t, lock.Claim(t.Context(), storage.ClaimPath("/t", "dead")))
		require.InDelta(t, remote.Lease.Seconds()+1, waitFor(t, lock, "next").Seconds(), 1)
		require.Zero(t, waitFor(t, lock, "third"))
	})
}

func TestASlowHolderKeepsItsLock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock, done := lockInMemory(), make(chan error)
		go func() {
			done <- lock.Hold(t.Context(), "/t", "slow", func(ctx context.Context) error {
				time.Sleep(5 * remote.Lease)
				return ctx.Err()
			})
		}()
		synctest.Wait()
		require.GreaterOrEqual(t, waitFor(t, lock, "next"), 5*remote.Lease)
		require.NoError(t, <-done)
	})
}

func TestAHolderThatLostItsLockStops(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		lock := lockInMemory()
		err := lock.Hold(t.Context(), "/t", "late", func(ctx context.Context) error {
			require.NoError(t, lock.Withdraw(ctx, storage.ClaimPath("/t", "late")))
			<-ctx.Done()
			return ctx.Err()
		})
		require.ErrorContains(t, err, "could not be renewed")
	})
}

func TestAPanicInTheBackgroundIsAnError(t *testing.T) {
	_, err := remote.Meanwhile(func() (int, error) { panic("a strange reply") })()
	require.ErrorContains(t, err, "a strange reply")
}
