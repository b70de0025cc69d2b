package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/vqload/vqload/storage"
)

// Lease is how long a lock outlasts a holder that has stopped renewing it.
const Lease = 20 * time.Second

// Lock excludes processes that share nothing but a store. Each contender makes a
// claim, which is a hidden sibling of the path, and then lists the claims. One
// that finds itself alone holds the lock, since any later one will see it.
type Lock struct {
	Stat func(ctx context.Context, path string) (storage.Entry, error)
	// Claim makes a claim, or gives it a new time. Claims lists the entries whose
	// paths start with a prefix. Their times are by the store's own clock.
	Claim  func(ctx context.Context, path string) error
	Claims func(ctx context.Context, prefix string) ([]storage.Entry, error)
	// Withdraw removes a claim, if it is there.
	Withdraw func(ctx context.Context, path string) error
}

var errLockLost = errors.New("the lock could not be renewed in time; check the connection to the store, and run the load again")

// Hold is storage.Store's WithLock.
func (l Lock) Hold(ctx context.Context, path, tag string, do func(context.Context) error) error {
	own := storage.ClaimPath(path, tag)
	err := l.acquire(ctx, path, own)
	if err == nil {
		held, stop := context.WithCancelCause(ctx)
		renewing := Meanwhile(func() (struct{}, error) {
			defer stop(errLockLost)
			return struct{}{}, l.renew(held, own)
		})
		err = do(held)
		if err != nil && errors.Is(context.Cause(held), errLockLost) {
			err = fmt.Errorf("%s: %w", path, errLockLost)
		}
		stop(nil)
		_, _ = renewing() // Its failure has ended held.
	}
	ctx, cancel := CleanUpContext(ctx)
	defer cancel()
	return errors.Join(err, l.withdraw(ctx, own))
}

// withdraw leaves a claim to expire where this user may not delete.
func (l Lock) withdraw(ctx context.Context, claim string) error {
	if err := l.Withdraw(ctx, claim); !errors.Is(err, fs.ErrPermission) {
		return UnlessNoRoot(err)
	}
	return nil
}

// claim sees its request through, lest the claim arrive after it was withdrawn.
func (l Lock) claim(ctx context.Context, own string) error {
	ctx, cancel := Linger(ctx)
	defer cancel()
	return l.Claim(ctx, own)
}

func (l Lock) acquire(ctx context.Context, path, own string) error {
	// Contenders that saw each other must try again at different times.
	pauses := backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.9, Multiplier: 2, MaxInterval: time.Second,
	}
	for {
		if err := l.claim(ctx, own); err != nil {
			return err
		}
		alone, err := l.isAlone(ctx, path, own)
		if err != nil || alone {
			return err
		}
		if err := l.withdraw(ctx, own); err != nil {
			return err
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// isAlone removes the claims that have expired, and looks for others.
func (l Lock) isAlone(ctx context.Context, path, own string) (bool, error) {
	claims, err := l.Claims(ctx, storage.SiblingPrefix(path))
	if err != nil {
		return false, err
	}
	mine := slices.IndexFunc(claims, func(claim storage.Entry) bool { return claim.Path == own })
	if mine < 0 {
		return false, fmt.Errorf("cannot lock %s, as the store does not list a file that was just written; run the load again", path)
	}
	for _, claim := range claims {
		if claim.Path == own || !storage.IsClaim(claim.Path) {
			continue
		}
		if claims[mine].Modified.Sub(claim.Modified) <= Lease {
			return false, nil
		}
		if err := l.withdraw(ctx, claim.Path); err != nil {
			return false, err
		}
	}
	return true, nil
}

// renew returns when ctx ends, or before the claim can have expired.
func (l Lock) renew(ctx context.Context, own string) error {
	for {
		select {
		case <-time.After(Lease / 5):
		case <-ctx.Done():
			return nil
		}
		limited, cancel := context.WithTimeout(ctx, 2*Lease/5)
		// A process that was suspended may have lost its claim.
		_, err := l.Stat(limited, own)
		if err == nil {
			err = l.claim(limited, own)
		}
		cancel()
		if err != nil {
			return err
		}
	}
}

// WithLock makes a claim as a small object.
func (f Folders) WithLock(ctx context.Context, path, tag string, do func(context.Context) error) error {
	claims := func(ctx context.Context, prefix string) (entries []storage.Entry, err error) {
		err = f.Objects.Scan(ctx, prefix, func(entry storage.Entry) bool {
			entries = append(entries, entry)
			return true
		})
		return entries, err
	}
	return Lock{Stat: f.Objects.Head, Claim: f.Objects.Touch, Claims: claims, Withdraw: f.Objects.Delete}.Hold(ctx, path, tag, do)
}
