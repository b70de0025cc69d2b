// Package lock declares the named locks by which loads, caches and servers
// take turns and tell whether another process is still alive.
package lock

import "context"

// Locker hands out named locks. A lock excludes goroutines and processes
// alike, so it is not reentrant. A process that dies releases its locks.
// A name may be any text.
type Locker interface {
	// Try takes a lock if nobody holds or shares it. Otherwise release is nil.
	Try(name string) (release func(), err error)
	// Wait takes a lock, and calls waiting once if that takes long enough for a
	// person to notice. If ctx ends first, it returns the context's cause.
	Wait(ctx context.Context, name string, waiting func()) (release func(), err error)
	// Share takes a lock that others may share at the same time. It waits for a
	// holder as Wait does.
	Share(ctx context.Context, name string) (release func(), err error)
}
