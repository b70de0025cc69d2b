// Package pgwire serves VQL sessions over the PostgreSQL protocol.
package pgwire

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/vqload/vqload/vql/server/sessions"
)

// mostStrangers bounds the connections that have yet to log in.
const mostStrangers = 1024

// Server is one port.
type Server struct {
	Service *sessions.Service
	// TLS may be nil on loopback only.
	TLS *tls.Config
	// Token logs the home folder's owner in.
	Token string

	mu          sync.Mutex
	connections map[cancelKey]*connection
}

// cancelKey is a process ID and a secret to clients, and all secret here.
type cancelKey [8]byte

// Serve takes connections until ctx ends. Then it tells them the cause, and
// waits for their sessions.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	s.connections = map[cancelKey]*connection{}
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	var open sync.WaitGroup
	defer open.Wait()
	strangers := make(chan struct{}, mostStrangers)
	for {
		conn, err := listener.Accept()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			// Such as too many open files, which passes.
			s.Service.Log.Error("cannot accept a connection", "error", err)
			time.Sleep(100 * time.Millisecond)
			continue
		}
		strangers <- struct{}{}
		open.Go(func() {
			known := sync.OnceFunc(func() { <-strangers })
			defer known()
			defer conn.Close()
			defer context.AfterFunc(ctx, func() { hangUp(conn) })()
			c := newConnection(s, conn)
			if err := s.Service.Guard(func() error { return c.serve(ctx, known) }); err != nil {
				c.fail("FATAL", err)
				_ = c.flush()
			}
		})
	}
}

// hangUp ends reading, but lets the answer to a last statement get out.
func hangUp(conn net.Conn) {
	_ = conn.SetReadDeadline(time.Now())
	_ = conn.SetWriteDeadline(time.Now().Add(2 * time.Second))
}

func (s *Server) register(c *connection) (key cancelKey, forget func()) {
	_, _ = rand.Read(key[:])
	// Some clients take the process ID for a signed number.
	key[0] &= 0x7F
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connections[key] = c
	return key, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.connections, key)
	}
}

func (s *Server) cancel(key cancelKey) {
	s.mu.Lock()
	c := s.connections[key]
	s.mu.Unlock()
	if c == nil {
		return
	}
	if cancel := c.cancel.Load(); cancel != nil {
		(*cancel)(cancelled("the client cancelled the statement"))
	}
}

// cancelled says why a statement was cancelled.
type cancelled string

func (c cancelled) Error() string { return string(c) }
func (cancelled) Unwrap() error   { return context.Canceled }
