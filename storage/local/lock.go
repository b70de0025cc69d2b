package local

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/vqload/vqload/storage"
)

const pollPause = 10 * time.Millisecond

// TryLock takes the lock that a file stands for, if it is free. Release is nil
// when it is not. The file is there only while the lock is held, or after a kill.
func TryLock(path string) (release func(), err error) {
	for {
		lock := flock.New(path, flock.SetPermissions(0o644))
		if taken, err := lock.TryLock(); err != nil || !taken {
			return nil, err
		}
		// A holder removes the file, so this one may be a file that is gone.
		held, errHeld := lock.Stat()
		named, errNamed := os.Stat(path)
		if errHeld == nil && errNamed == nil && os.SameFile(held, named) {
			return func() {
				_ = os.Remove(path)
				_ = lock.Close()
			}, nil
		}
		if err := lock.Close(); err != nil {
			return nil, err
		}
	}
}

func lockFile(path string) string { return storage.ClaimPath(path, "local") }

// WithLock locks a hidden sibling of path. The system lets go of it when the process dies.
func (Store) WithLock(ctx context.Context, path, _ string, do func(context.Context) error) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return explain("create the folder", filepath.Dir(path), err)
	}
	for {
		release, err := TryLock(lockFile(path))
		switch {
		case errors.Is(err, syscall.ENOLCK), errors.Is(err, errors.ErrUnsupported):
			// This file system has no locks, which leaves the holder's own look at the path.
			_ = os.Remove(lockFile(path))
			return do(ctx)
		case err != nil:
			return explain("lock", path, err)
		case release != nil:
			defer release()
			return do(ctx)
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

func pause(ctx context.Context) error {
	select {
	case <-time.After(pollPause):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
