package sqlite

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
	"github.com/zeebo/xxh3"

	"github.com/vqload/vqload/storage/local"
)

// lockFolder has a file for each lock. Releasing a lock removes its file,
// unless the lock was shared.
type lockFolder string

func (f lockFolder) path(name string) string {
	return filepath.Join(string(f), fmt.Sprintf("%x", xxh3.HashString128(name).Bytes()))
}

func (f lockFolder) Try(name string) (release func(), err error) { return local.TryLock(f.path(name)) }

func (f lockFolder) Wait(ctx context.Context, name string, waiting func()) (release func(), err error) {
	return poll(ctx, waiting, func() (func(), error) { return f.Try(name) })
}

func (f lockFolder) Share(ctx context.Context, name string) (release func(), err error) {
	return poll(ctx, func() {}, func() (func(), error) { return tryShare(f.path(name)) })
}

func tryShare(path string) (release func(), err error) {
	lock := flock.New(path)
	taken, err := lock.TryRLock()
	if !taken {
		return nil, err
	}
	// The last holder may have removed the file since it was opened.
	held, errHeld := lock.Stat()
	named, errNamed := os.Stat(path)
	if errHeld != nil || errNamed != nil || !os.SameFile(held, named) {
		return nil, lock.Close()
	}
	return func() { _ = lock.Close() }, nil
}

// poll calls try until it gets a lock, since a blocking flock cannot be cancelled.
func poll(ctx context.Context, waiting func(), try func() (func(), error)) (release func(), err error) {
	const pause, triesBeforeNotice = 10 * time.Millisecond, 50
	for tries := 0; ; tries++ {
		release, err := try()
		if release != nil || err != nil {
			return release, err
		}
		if tries == triesBeforeNotice {
			waiting()
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}

// lockFile takes the lock that guards a file, which older versions take too.
func lockFile(path string) (*flock.Flock, error) {
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	return lock, nil
}

func withFileLock(path string, run func() error) error {
	lock, err := lockFile(path)
	if err != nil {
		return err
	}
	defer lock.Close()
	return run()
}
