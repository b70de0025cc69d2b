// Package pgwire serves VQL sessions over the PostgreSQL protocol.
package pgwire

import (
	"bufio"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/vqload/vqload/vql/server/sessions"
)

// maxPendingLogins bounds the connections that have yet to log in.
const maxPendingLogins = 1024

// Server is one port.
type Server struct {
	Service *sessions.Service
	// TLS may be nil on loopback only.
	TLS *tls.Config
	// HandOver takes the connections that speak another protocol.
	HandOver func(net.Conn)

	connections sessions.Registry[cancelKey, *connection]
}

// cancelKey is a process ID and a secret to clients, and all secret here.
type cancelKey [8]byte

// Serve takes connections until ctx ends. Then it tells them the cause, and
// waits for their sessions.
func (s *Server) Serve(ctx context.Context, listener net.Listener) {
	context.AfterFunc(ctx, func() { _ = listener.Close() })
	var open sync.WaitGroup
	defer open.Wait()
	pending := make(chan struct{}, maxPendingLogins)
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
		pending <- struct{}{}
		open.Go(func() { s.handle(ctx, conn, sync.OnceFunc(func() { <-pending })) })
	}
}

// handle calls identified once the client has logged in, gone elsewhere or left.
func (s *Server) handle(ctx context.Context, conn net.Conn, identified func()) {
	defer identified()
	_ = conn.SetDeadline(time.Now().Add(loginTime))
	defer context.AfterFunc(ctx, func() { hangUp(conn) })()
	c := newConnection(s, conn)
	// PostgreSQL's first message starts with its length, whose first byte is zero.
	first, err := c.in.Peek(1)
	if err == nil && first[0] != 0 {
		_ = conn.SetDeadline(time.Time{})
		s.HandOver(peekedConn{conn, c.in})
		return
	}
	defer conn.Close()
	if err == nil {
		err = s.Service.Guard(func() error { return c.serve(ctx, identified) })
	}
	if err != nil {
		c.fail("FATAL", err)
		_ = c.flush()
	}
}

// peekedConn is a connection whose first bytes are in a buffer.
type peekedConn struct {
	net.Conn
	in *bufio.Reader
}

func (c peekedConn) Read(p []byte) (int, error) { return c.in.Read(p) }

// hangUp ends reading, but lets the answer to a last statement get out.
func hangUp(conn net.Conn) {
	_ = conn.SetReadDeadline(time.Now())
	_ = conn.SetWriteDeadline(time.Now().Add(2 * time.Second))
}

func (s *Server) cancel(key cancelKey) {
	c, found := s.connections.Get(key)
	if !found {
		return
	}
	if cancel := c.cancel.Load(); cancel != nil {
		(*cancel)(sessions.ErrClientCancelled)
	}
}
