package adapters

import (
	"context"
	"sync/atomic"
)

// EarlyConnector is a Database that can log in, or open its file, while its caller does other work.
type EarlyConnector interface {
	// ConnectEarly returns at once. A failure is left to the first use.
	ConnectEarly()
}

// EarlyLogin puts a first connection into a pool in the background. A small load
// between two databases then logs in to both at once. The zero value is ready.
type EarlyLogin struct {
	// outcome is set while a login is under way that nobody waits for yet.
	outcome atomic.Pointer[chan error]
}

// Start calls logIn on a goroutine of its own, unless a login is under way.
func (e *EarlyLogin) Start(logIn func(context.Context) error) {
	outcome := make(chan error, 1)
	if !e.outcome.CompareAndSwap(nil, &outcome) {
		return
	}
	go func() {
		err := logIn(context.Background())
		e.outcome.CompareAndSwap(&outcome, nil)
		outcome <- err
	}()
}

// Wait returns the outcome of a login that is under way, which ends sooner than a second one would.
func (e *EarlyLogin) Wait(ctx context.Context) error {
	outcome := e.outcome.Swap(nil)
	if outcome == nil {
		return nil
	}
	select {
	case err := <-*outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}
