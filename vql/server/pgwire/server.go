// Package pgwire serves VQL sessions over the PostgreSQL protocol.
package pgwire

import (
	"bufio"
	"context"
	"crypto/rand"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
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

const (
	loginTime = 30 * time.Second
	// maxStartupMessage bounds what a client may send before it has logged in.
	maxStartupMessage = 10_000
)

// What a first message may have in place of a protocol version.
const (
	cancelCode = 80877102
	tlsCode    = 80877103
	gssCode    = 80877104
)

// serve returns the error that the client is to hear last, if any. It calls
// loggedIn after the login.
func (c *connection) serve(ctx context.Context, loggedIn func()) error {
	startup, err := c.readStartup()
	if startup == nil {
		return err
	}
	c.session, err = c.logIn(ctx, startup.Parameters)
	if err != nil {
		return err
	}
	defer c.session.Close()
	loggedIn()
	var key cancelKey
	_, _ = rand.Read(key[:])
	// Some clients take the process ID for a signed number.
	key[0] &= 0x7F
	defer c.server.connections.Add(key, c)()
	c.send(&pgproto3.AuthenticationOk{})
	for name, value := range c.parameters {
		c.send(&pgproto3.ParameterStatus{Name: name, Value: value})
	}
	c.send(&pgproto3.BackendKeyData{ProcessID: binary.BigEndian.Uint32(key[:]), SecretKey: key[4:]})
	if err := errors.Join(c.ready(), c.conn.SetDeadline(time.Time{})); err != nil {
		return err
	}
	ctx, release := c.session.Within(ctx)
	defer release()
	return c.answerMessages(ctx)
}

// readStartup agrees on encryption. It returns nil for a cancel request.
func (c *connection) readStartup() (*pgproto3.StartupMessage, error) {
	for {
		body, err := readBody(c.in, maxStartupMessage)
		if err != nil || len(body) < 4 {
			return nil, err
		}
		_, isEncrypted := c.conn.(*tls.Conn)
		code := binary.BigEndian.Uint32(body)
		switch {
		case code == cancelCode:
			if len(body) == 4+len(cancelKey{}) {
				c.server.cancel(cancelKey(body[4:]))
			}
			return nil, nil
		case code == tlsCode && c.server.TLS != nil && !isEncrypted:
			_, err = c.conn.Write([]byte{'S'})
			// The reset drops what was sent ahead in the clear.
			c.conn = tls.Server(c.conn, c.server.TLS)
			c.in.Reset(c.conn)
			c.out.Reset(c.conn)
		case code == tlsCode, code == gssCode:
			_, err = c.conn.Write([]byte{'N'})
		case c.server.TLS != nil && !isEncrypted:
			return nil, sessions.Errorf(sessions.NeedsTLS, "this server takes only TLS; connect with sslmode=verify-full")
		default:
			return c.negotiate(body)
		}
		if err != nil {
			return nil, err
		}
	}
}

// negotiate settles on version 3.0, without options.
func (c *connection) negotiate(body []byte) (*pgproto3.StartupMessage, error) {
	var startup pgproto3.StartupMessage
	if err := startup.Decode(body); err != nil {
		return nil, sessions.Errorf(sessions.BadMessage, "%v", err)
	}
	var options []string
	for name := range startup.Parameters {
		if strings.HasPrefix(name, "_pq_.") {
			options = append(options, name)
		}
	}
	if startup.ProtocolVersion != pgproto3.ProtocolVersion30 || options != nil {
		c.send(&pgproto3.NegotiateProtocolVersion{NewestMinorProtocol: pgproto3.ProtocolVersion30, UnrecognizedOptions: options})
	}
	// The commands of earlier releases send this, and then speak a protocol of their own.
	if startup.Parameters["vqload.protocol"] != "" {
		return nil, sessions.Errorf(sessions.Unsupported, "the server is another version of vqload; use the same one on both sides")
	}
	return &startup, nil
}

func (c *connection) logIn(ctx context.Context, parameters map[string]string) (*sessions.Session, error) {
	ctx, cancel := context.WithTimeout(ctx, loginTime)
	defer cancel()
	if c.server.Service.IsStopping() {
		return nil, sessions.ErrStopping
	}
	for _, name := range []string{"client_encoding", "application_name"} {
		if value := parameters[name]; value != "" {
			if err := c.setParameter(name, value); err != nil {
				return nil, err
			}
		}
	}
	user, err := c.authenticate(ctx, parameters["user"])
	if err != nil {
		return nil, err
	}
	entered, err := c.server.Service.Enter(ctx, user, c.conn.RemoteAddr().String(), parameters["database"])
	if errors.Is(err, catalog.ErrNotFound) {
		return nil, sessions.Errorf(sessions.NoSuchDatabase, "%w", err)
	}
	return entered, err
}

func (c *connection) authenticate(ctx context.Context, name string) (auth.User, error) {
	// The connection is either encrypted or on loopback.
	c.send(&pgproto3.AuthenticationCleartextPassword{})
	if err := c.flush(); err != nil {
		return nil, err
	}
	m, err := c.read(maxStartupMessage)
	if err != nil {
		return nil, err
	}
	answer, isPassword := m.body.(*pgproto3.PasswordMessage)
	if !isPassword || m.invalid != nil {
		return nil, sessions.Errorf(sessions.BadMessage, "a password was expected")
	}
	return c.server.Service.Authenticate(ctx, c.conn.RemoteAddr().String(), name, answer.Password)
}
