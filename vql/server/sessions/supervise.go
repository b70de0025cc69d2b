package sessions

import (
	"context"
	"errors"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/auth"
)

const (
	// supervisionPeriod is how soon a stalled client or a changed password is noticed.
	supervisionPeriod = 200 * time.Millisecond
	// A stalled client gets less time while others wait for its turn, or for the server to stop.
	busyTimeout     = 5 * time.Second
	stoppingTimeout = 2 * time.Second
	// writePiece is how much a client must take to count as reading.
	writePiece = 64 << 10
)

var errStalled = Errorf(Cancelled,
	"the client took no rows for too long, so the session has ended; read results at once, or raise 'vqload.server.clientTimeout'")

// stall is a wait for a client to take rows.
type stall struct {
	since  time.Time
	cutOff func()
}

// login is a session or a job, which must end with its user's password or account.
type login struct {
	check func(context.Context) error
	end   context.CancelCauseFunc
}

// Supervise ends the sessions that must not go on, until ctx ends. It polls,
// since another process may change a password or a property.
func (s *Service) Supervise(ctx context.Context) {
	var parts sync.WaitGroup
	defer parts.Wait()
	// The users' file may be locked for a while, which must not hold up the deadlines.
	parts.Go(func() { repeat(ctx, s.cutOffStalls) })
	var passwords map[int64]string
	repeat(ctx, func() { passwords = s.endStaleLogins(ctx, passwords) })
}

func repeat(ctx context.Context, check func()) {
	ticker := time.NewTicker(supervisionPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			check()
		case <-ctx.Done():
			return
		}
	}
}

// endStaleLogins checks each login if the passwords differ from those that are
// known, and returns the ones that it has dealt with.
func (s *Service) endStaleLogins(ctx context.Context, known map[int64]string) map[int64]string {
	if len(s.logins.keys()) == 0 {
		return nil
	}
	passwords, err := s.Engine.Users.Hashes(ctx)
	if err != nil || maps.Equal(passwords, known) {
		return known
	}
	for _, l := range s.logins.keys() {
		err := l.check(ctx)
		if errors.Is(err, auth.ErrDenied) {
			l.end(err)
		} else if err != nil {
			// Returning none makes the next round check again.
			passwords = nil
		}
	}
	return passwords
}

func (s *Service) awaitClient(host string, cutOff func()) (done func()) {
	return s.stalls.Add(&stall{time.Now(), sync.OnceFunc(func() {
		s.Log.Warn("a client that takes no rows is cut off", "host", host)
		cutOff()
	})}, true)
}

func (s *Service) cutOffStalls() {
	stalls := s.stalls.keys()
	if len(stalls) == 0 {
		return
	}
	timeout := properties.ServerClientTimeout.Of(s.Settings())
	if s.IsStopping() {
		timeout = min(timeout, stoppingTimeout)
	} else if s.queries.hasWaiters() {
		timeout = min(timeout, busyTimeout)
	}
	for _, waiting := range stalls {
		if time.Since(waiting.since) > timeout {
			waiting.cutOff()
		}
	}
}

// WithWriteTimeout closes each connection of a listener whose client stops reading.
// That cancels its statement, which frees its memory and its data sources.
func (s *Service) WithWriteTimeout(listener net.Listener) net.Listener {
	return timedListener{listener, s}
}

type timedListener struct {
	net.Listener
	service *Service
}

func (l timedListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return timedConn{conn, l.service, conn.RemoteAddr().String()}, nil
}

type timedConn struct {
	net.Conn
	service *Service
	host    string
}

func (c timedConn) Write(p []byte) (written int, _ error) {
	for piece := range slices.Chunk(p, writePiece) {
		done := c.service.awaitClient(c.host, func() { _ = c.Close() })
		n, err := c.Conn.Write(piece)
		done()
		written += n
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
