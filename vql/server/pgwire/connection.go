package pgwire

import (
	"bufio"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/vqload/vqload/vql/server/sessions"
	"github.com/vqload/vqload/vql/syntax"
)

const (
	// longestMessage leaves room for a statement and its framing.
	longestMessage = syntax.MaxStatementSize + 1<<16
	// flushAt is how much output is held back for one write.
	flushAt = 64 << 10
)

// connection is one client.
type connection struct {
	server  *Server
	conn    net.Conn
	in      *bufio.Reader
	session *sessions.Session
	// cancel ends the latest statement.
	cancel atomic.Pointer[context.CancelCauseFunc]

	messages <-chan message
	// putBack is a message that was looked at too early.
	putBack    *message
	parameters map[string]string
	statements map[string]*prepared
	portals    map[string]*portal

	// mu guards the output, since notices come from any goroutine.
	mu     sync.Mutex
	out    []byte
	broken error
}

type message struct {
	kind byte
	body []byte
}

func newConnection(server *Server, conn net.Conn) *connection {
	return &connection{
		server: server, conn: conn, in: bufio.NewReader(conn),
		parameters: fixedParameters(), statements: map[string]*prepared{}, portals: map[string]*portal{},
	}
}

// readBody reads a length, and the bytes that it counts after itself.
func readBody(in io.Reader, most uint32) ([]byte, error) {
	var length [4]byte
	if _, err := io.ReadFull(in, length[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(length[:]) - 4
	if size > most {
		return nil, sessions.Errorf(sessions.BadMessage, "a message is longer than %d bytes, or is not of the PostgreSQL protocol", most)
	}
	body := make([]byte, size)
	_, err := io.ReadFull(in, body)
	return body, err
}

func (c *connection) read(most uint32) (m message, err error) {
	m.kind, err = c.in.ReadByte()
	if err == nil {
		m.body, err = readBody(c.in, most)
	}
	return m, err
}

// listen reads ahead, so that a client that goes away cancels its statement.
// One that says goodbye first has its statements finished.
func (c *connection) listen(ctx context.Context, leave context.CancelCauseFunc) {
	// Parse, Bind, Describe, Execute and Sync arrive together.
	messages := make(chan message, 4)
	c.messages = messages
	go func() {
		for {
			m, err := c.read(longestMessage)
			if _, isRefusal := errors.AsType[*sessions.CodedError](err); isRefusal {
				leave(err)
			}
			if err != nil {
				leave(sessions.ErrClientGone)
				return
			}
			select {
			case messages <- m:
			case <-ctx.Done():
				return
			}
			if m.kind == 'X' {
				return
			}
		}
	}()
}

func (c *connection) next(ctx context.Context) (message, error) {
	if m := c.putBack; m != nil {
		c.putBack = nil
		return *m, nil
	}
	select {
	case m := <-c.messages:
		return m, nil
	case <-ctx.Done():
		return message{}, context.Cause(ctx)
	}
}

// begin starts a statement that a cancel request can end.
func (c *connection) begin(ctx context.Context) (_ context.Context, end func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	c.cancel.Store(&cancel)
	return ctx, func() { cancel(nil) }
}

// write appends to the output. A failure shows here or at the next flush.
func (c *connection) write(appendTo func([]byte) ([]byte, error)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.broken == nil {
		c.out, c.broken = appendTo(c.out)
	}
	if c.broken == nil && len(c.out) >= flushAt {
		_, c.broken = c.conn.Write(c.out)
		c.out = c.out[:0]
	}
	return c.broken
}

func (c *connection) send(messages ...pgproto3.BackendMessage) {
	for _, m := range messages {
		_ = c.write(m.Encode)
	}
}

func (c *connection) flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.broken == nil && len(c.out) > 0 {
		_, c.broken = c.conn.Write(c.out)
	}
	// An idle session keeps no large buffer.
	c.out = c.out[:0]
	if cap(c.out) > flushAt/4 {
		c.out = nil
	}
	return c.broken
}

func (c *connection) ready() error {
	// Each statement commits on its own, so there is never a transaction.
	c.send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
	return c.flush()
}

// cString keeps text from ending its field early.
func cString(text string) string {
	return strings.ToValidUTF8(strings.ReplaceAll(text, "\x00", `\0`), "\uFFFD")
}

func (c *connection) fail(severity string, err error) {
	c.send(&pgproto3.ErrorResponse{Severity: severity, SeverityUnlocalized: severity, Code: string(sessions.Code(err)), Message: cString(err.Error())})
}

func (c *connection) notify(text string) {
	c.send(&pgproto3.NoticeResponse{Severity: "NOTICE", SeverityUnlocalized: "NOTICE", Code: string(sessions.Success), Message: cString(text)})
	_ = c.flush()
}
