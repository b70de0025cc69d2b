package sessions

import (
	"context"
	"slices"
	"sync"
	"time"
)

// turns is a first-come semaphore whose size may change.
type turns struct {
	most func() int

	mu      sync.Mutex
	taken   int
	waiters []chan struct{}
}

func (t *turns) take(ctx context.Context, waiting func()) (leave func(), err error) {
	turn := make(chan struct{})
	t.change(func() { t.waiters = append(t.waiters, turn) })
	leave = func() {
		t.change(func() {
			if at := slices.Index(t.waiters, turn); at >= 0 {
				t.waiters = slices.Delete(t.waiters, at, at+1)
			} else {
				t.taken--
			}
		})
	}
	select {
	case <-turn:
		return leave, nil
	default:
		waiting()
	}
	for {
		select {
		case <-turn:
			return leave, nil
		case <-ctx.Done():
			leave()
			return nil, context.Cause(ctx)
		case <-time.After(time.Second):
			// The size may have been raised, also by another process.
			t.change(func() {})
		}
	}
}

func (t *turns) hasWaiters() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.waiters) > 0
}

// change alters the state, and then lets in whoever fits.
func (t *turns) change(alter func()) {
	most := t.most()
	t.mu.Lock()
	defer t.mu.Unlock()
	for alter(); t.taken < most && len(t.waiters) > 0; t.taken++ {
		close(t.waiters[0])
		t.waiters = t.waiters[1:]
	}
}
