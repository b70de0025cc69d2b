// Package remote holds what the stores on a network share: retries, reads that
// resume, writes in the background, and folders on top of flat object names.
package remote

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/vqload/vqload/storage"
)

// Fault says whether an operation is worth another try.
type Fault int

const (
	// Permanent is a refusal that would only be repeated.
	Permanent Fault = iota
	// Passing is a cut connection or a busy server.
	Passing
	// Unreachable is a failure to connect. It is passing once the server has
	// answered; before that the address is probably wrong, and the user should
	// hear so at once.
	Unreachable
)

const firstContactTries = 4

// Retrier repeats the operations on one server.
type Retrier struct {
	patience time.Duration
	classify func(error) Fault
	answered atomic.Bool
}

// NewRetrier returns a Retrier that tells faults apart with classify.
func NewRetrier(patience storage.Patience, classify func(error) Fault) *Retrier {
	return &Retrier{patience: patience.OrDefault().Retry, classify: classify}
}

// Do runs operation until it succeeds, fails for good or patience runs out.
func (r *Retrier) Do(ctx context.Context, operation func() error) error {
	pauses := backoff.ExponentialBackOff{
		InitialInterval: 100 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: 4 * time.Second,
	}
	var firstFailure time.Time
	for try := 1; ctx.Err() == nil; try++ {
		err := operation()
		if err == nil {
			r.answered.Store(true)
			return nil
		}
		if ctx.Err() != nil {
			break
		}
		if try == 1 {
			firstFailure = time.Now()
		}
		fault, waited := r.classify(err), time.Since(firstFailure)
		switch {
		case fault == Permanent:
			r.answered.Store(true)
			return err
		case fault == Unreachable && !r.answered.Load() && try >= firstContactTries, waited >= r.patience:
			return fmt.Errorf("gave up after %d tries in %s: %w", try, waited.Round(100*time.Millisecond), err)
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// CleanUpContext outlives ctx for long enough to remove what a failure left.
func CleanUpContext(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
}

// Linger ends a few seconds after ctx does.
func Linger(ctx context.Context) (context.Context, context.CancelFunc) {
	lingering, cancel := context.WithCancel(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(3*time.Second, cancel) })
	return lingering, func() {
		stop()
		cancel()
	}
}
