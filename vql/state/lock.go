package state

import (
	"context"
	"fmt"
	"path/filepath"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/vqload/vqload/storage/local"
)

// Locks is a folder of named locks. They exclude goroutines and processes
// alike, and a process that dies lets go of them.
type Locks string

// Try takes a lock if it is free. Release is nil when it is not.
func (l Locks) Try(name string) (release func(), err error) {
	return local.TryLock(filepath.Join(string(l), fmt.Sprintf("%x", xxh3.HashString128(name).Bytes())))
}

// Wait takes a lock, and calls waiting once if it has to wait for long.
func (l Locks) Wait(ctx context.Context, name string, waiting func()) (release func(), err error) {
	const pause, patience = 10 * time.Millisecond, 50
	for tries := 0; ; tries++ {
		if release, err := l.Try(name); release != nil || err != nil {
			return release, err
		}
		if tries == patience {
			waiting()
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(pause):
		}
	}
}
