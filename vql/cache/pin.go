package cache

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// A pin is a shared lock on a table's file in the folder of locks. It keeps a
// retired table until its last reader, in any process, has ended or died.

func (s *Store) pinPath(e Entry) string { return filepath.Join(s.home, "locks", e.Table.Name) }

func (s *Store) pin(ctx context.Context, e Entry) (unpin func(), err error) {
	for {
		lock := flock.New(s.pinPath(e))
		if _, err := lock.TryRLockContext(ctx, 5*time.Millisecond); err != nil {
			return nil, err
		}
		// Drop removes the file, so this one may be a file that is gone.
		held, errHeld := lock.Stat()
		named, errNamed := os.Stat(s.pinPath(e))
		if errHeld == nil && errNamed == nil && os.SameFile(held, named) {
			return func() { _ = lock.Close() }, nil
		}
		if err := lock.Close(); err != nil {
			return nil, err
		}
	}
}

// Pin keeps an entry's table for a reader. Unpin is nil when the entry has
// been retired since it was looked up.
func (s *Store) Pin(ctx context.Context, e Entry) (unpin func(), err error) {
	unpin, err = s.pin(ctx, e)
	if err != nil {
		return nil, err
	}
	if live, err := s.isLive(ctx, e); err != nil || !live {
		unpin()
		return nil, err
	}
	return unpin, nil
}

// IsFilling reports whether an entry's first load is running.
func (s *Store) IsFilling(e Entry) bool {
	if e.Live || !e.Loaded.IsZero() {
		return false
	}
	lock := flock.New(s.pinPath(e), flock.SetFlag(os.O_RDONLY))
	defer lock.Close()
	free, err := lock.TryLock()
	return !free && err == nil
}

// Drop calls dropTable for a retired entry and forgets it, unless it is pinned.
func (s *Store) Drop(ctx context.Context, e Entry, dropTable func() error) (dropped bool, err error) {
	lock := flock.New(s.pinPath(e))
	defer lock.Close()
	if free, err := lock.TryLock(); err != nil || !free {
		return false, err
	}
	// It may have been a table that was being filled.
	if live, err := s.isLive(ctx, e); err != nil || live {
		return false, err
	}
	if err := dropTable(); err != nil {
		return false, err
	}
	if _, err := s.db.ExecContext(ctx, "DELETE FROM entries WHERE relation = ?", e.Table.Name); err != nil {
		return false, err
	}
	_ = os.Remove(s.pinPath(e))
	return true, nil
}
