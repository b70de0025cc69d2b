// Package remote holds what the stores on a network share: retries, reads that
// resume, writes in the background, and folders on top of flat object names.
package remote

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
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

// Dialer opens connections that fail when nothing moves on them for too long.
func Dialer(patience storage.Patience) func(ctx context.Context, network, address string) (net.Conn, error) {
	stall := patience.OrDefault().Stall
	dialer := &net.Dialer{Timeout: min(stall, 10*time.Second)}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dialer.DialContext(ctx, network, address)
		if err != nil {
			return nil, err
		}
		return &watchedConn{Conn: conn, stall: stall}, nil
	}
}

// watchedConn moves both deadlines on each call, because a read waits for the
// reply all through a long upload.
type watchedConn struct {
	net.Conn
	stall time.Duration
}

func (c *watchedConn) Read(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.stall)); err != nil {
		return 0, err
	}
	return c.Conn.Read(p)
}

func (c *watchedConn) Write(p []byte) (int, error) {
	if err := c.SetDeadline(time.Now().Add(c.stall)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}

// HTTPClient returns a client that notices stalls, hands over stored bytes
// without unzipping them, and follows no redirect with a signed request.
func HTTPClient(patience storage.Patience, security *tls.Config) *http.Client {
	return &http.Client{
		Transport: &http.Transport{
			Proxy:                 http.ProxyFromEnvironment,
			DialContext:           Dialer(patience),
			TLSClientConfig:       security,
			DisableCompression:    true,
			MaxIdleConnsPerHost:   32,
			IdleConnTimeout:       20 * time.Second,
			ExpectContinueTimeout: time.Second,
			WriteBufferSize:       64 << 10,
		},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// ClassifyHTTP judges a failed request by its status, which is zero when no
// reply came. A failure after a good status is a reply that was cut short.
func ClassifyHTTP(status int, err error) Fault {
	var network *net.OpError
	var certificate *tls.CertificateVerificationError
	switch {
	case errors.Is(err, storage.ErrChanged), errors.As(err, &certificate), errors.Is(err, http.ErrSchemeMismatch):
		return Permanent
	case errors.As(err, &network) && (network.Op == "dial" || network.Op == "proxyconnect"):
		return Unreachable
	case status < http.StatusMultipleChoices, status == http.StatusRequestTimeout, status == http.StatusTooManyRequests,
		status >= http.StatusInternalServerError && status != http.StatusNotImplemented && status != http.StatusInsufficientStorage:
		return Passing
	}
	return Permanent
}
