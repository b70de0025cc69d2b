package sessions

import (
	"context"
	"slices"
	"sync"
	"time"
)

// semaphore serves its waiters in order. Its size is a property, so it may change at any time.
type semaphore struct {
	size func() int

	mu      sync.Mutex
	taken   int
	waiters []chan struct{}
}

func (s *semaphore) acquire(ctx context.Context, waiting func()) (release func(), err error) {
	turn := make(chan struct{})
	s.change(func() { s.waiters = append(s.waiters, turn) })
	release = func() {
		s.change(func() {
			if at := slices.Index(s.waiters, turn); at >= 0 {
				s.waiters = slices.Delete(s.waiters, at, at+1)
			} else {
				s.taken--
			}
		})
	}
	select {
	case <-turn:
		return release, nil
	default:
		waiting()
	}
	for {
		select {
		case <-turn:
			return release, nil
		case <-ctx.Done():
			release()
			return nil, context.Cause(ctx)
		case <-time.After(time.Second):
			// The size may have been raised, also by another process.
			s.change(func() {})
		}
	}
}

func (s *semaphore) hasWaiters() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.waiters) > 0
}

// change alters the state, and then lets in whoever fits.
func (s *semaphore) change(alter func()) {
	size := s.size()
	s.mu.Lock()
	defer s.mu.Unlock()
	alter()
	for s.taken < size && len(s.waiters) > 0 {
		s.taken++
		close(s.waiters[0])
		s.waiters = s.waiters[1:]
	}
}
