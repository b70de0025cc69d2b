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
	"github.com/vqload/vqload/vql/exec"
)

const (
	// supervisionPeriod is how soon a stalled client or a changed password is noticed.
	supervisionPeriod = 200 * time.Millisecond
	// A stalled client gets less time while others wait for its turn, or for the server to stop.
	busyPatience     = 5 * time.Second
	stoppingPatience = 2 * time.Second
	// writePiece is how much a client must take to count as reading.
	writePiece = 64 << 10
)

var errStalled = &CodedError{
	Code:    Cancelled,
	Message: "the client took no rows for too long, so the session has ended; read results at once, or raise 'vqload.server.clientTimeout'",
}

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

// registry is a set that is safe for concurrent use.
type registry[T any] struct {
	mu    sync.Mutex
	items map[*T]bool
}

func (r *registry[T]) add(item T) (remove func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.items == nil {
		r.items = map[*T]bool{}
	}
	r.items[&item] = true
	return func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.items, &item)
	}
}

func (r *registry[T]) all() []*T {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.items))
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

func repeat(ctx context.Context, look func()) {
	ticker := time.NewTicker(supervisionPeriod)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			look()
		case <-ctx.Done():
			return
		}
	}
}

// endStaleLogins checks each login if the passwords differ from those that are
// known, and returns the ones that it has dealt with.
func (s *Service) endStaleLogins(ctx context.Context, known map[int64]string) map[int64]string {
	store, err := s.Engine.Users()
	if err != nil || len(s.logins.all()) == 0 {
		return nil
	}
	passwords, err := store.Hashes(ctx)
	if err != nil || maps.Equal(passwords, known) {
		return known
	}
	for _, l := range s.logins.all() {
		if err := l.check(ctx); errors.Is(err, exec.ErrDenied) {
			l.end(err)
		} else if err != nil {
			passwords = nil
		}
	}
	return passwords
}

func (s *Service) awaitClient(host string, cutOff func()) (done func()) {
	return s.stalls.add(stall{time.Now(), sync.OnceFunc(func() {
		s.Log.Warn("a client that takes no rows is cut off", "host", host)
		cutOff()
	})})
}

func (s *Service) cutOffStalls() {
	stalls := s.stalls.all()
	if len(stalls) == 0 {
		return
	}
	patience := properties.ServerClientTimeout.Of(s.Settings())
	if s.IsStopping() {
		patience = min(patience, stoppingPatience)
	} else if s.queries.hasWaiters() {
		patience = min(patience, busyPatience)
	}
	for _, waiting := range stalls {
		if time.Since(waiting.since) > patience {
			waiting.cutOff()
		}
	}
}

// Impatient closes each connection of a listener whose client stops reading.
// That cancels its statement, which frees its memory and its data sources.
func (s *Service) Impatient(listener net.Listener) net.Listener {
	return impatientListener{listener, s}
}

type impatientListener struct {
	net.Listener
	service *Service
}

func (l impatientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return impatientConn{conn, l.service, conn.RemoteAddr().String()}, nil
}

type impatientConn struct {
	net.Conn
	service *Service
	host    string
}

func (c impatientConn) Write(p []byte) (written int, _ error) {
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
