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

// maxMessage leaves room for a statement and its framing.
const maxMessage = syntax.MaxStatementSize + 1<<16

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
	mu  sync.Mutex
	out *bufio.Writer
}

// message is a client's message. If it is invalid, its body may be nil.
type message struct {
	body    pgproto3.FrontendMessage
	invalid error
}

var messageTypes = map[byte]func() pgproto3.FrontendMessage{
	'p': func() pgproto3.FrontendMessage { return &pgproto3.PasswordMessage{} },
	'Q': func() pgproto3.FrontendMessage { return &pgproto3.Query{} },
	'P': func() pgproto3.FrontendMessage { return &pgproto3.Parse{} },
	'B': func() pgproto3.FrontendMessage { return &pgproto3.Bind{} },
	'D': func() pgproto3.FrontendMessage { return &pgproto3.Describe{} },
	'E': func() pgproto3.FrontendMessage { return &pgproto3.Execute{} },
	'C': func() pgproto3.FrontendMessage { return &pgproto3.Close{} },
	'H': func() pgproto3.FrontendMessage { return &pgproto3.Flush{} },
	'S': func() pgproto3.FrontendMessage { return &pgproto3.Sync{} },
	'X': func() pgproto3.FrontendMessage { return &pgproto3.Terminate{} },
}

func newConnection(server *Server, conn net.Conn) *connection {
	return &connection{
		server: server, conn: conn, in: bufio.NewReader(conn), out: bufio.NewWriter(conn),
		parameters: fixedParameters(), statements: map[string]*prepared{}, portals: map[string]*portal{},
	}
}

// readBody reads a length, and the bytes that it counts after itself.
func readBody(in io.Reader, limit uint32) ([]byte, error) {
	var length [4]byte
	if _, err := io.ReadFull(in, length[:]); err != nil {
		return nil, err
	}
	size := binary.BigEndian.Uint32(length[:]) - 4
	if size > limit {
		return nil, sessions.Errorf(sessions.BadMessage, "a message is longer than %d bytes, or is not of the PostgreSQL protocol", limit)
	}
	body := make([]byte, size)
	_, err := io.ReadFull(in, body)
	return body, err
}

// read makes a new message each time. A pgproto3.Backend reuses its own, so it cannot read ahead.
func (c *connection) read(limit uint32) (message, error) {
	kind, err := c.in.ReadByte()
	if err != nil {
		return message{}, err
	}
	text, err := readBody(c.in, limit)
	if err != nil {
		return message{}, err
	}
	if messageTypes[kind] == nil {
		return message{invalid: sessions.Errorf(sessions.BadMessage, "vqload takes no message of type %q", kind)}, nil
	}
	m := message{body: messageTypes[kind]()}
	if err := m.body.Decode(text); err != nil {
		m.invalid = sessions.Errorf(sessions.BadMessage, "%w", err)
	}
	return m, nil
}

// listen reads ahead, so that a client that goes away cancels its statement.
// One that says goodbye first has its statements finished.
func (c *connection) listen(ctx context.Context, leave context.CancelCauseFunc) {
	// Parse, Bind, Describe, Execute and Sync arrive together.
	messages := make(chan message, 4)
	c.messages = messages
	go func() {
		for {
			m, err := c.read(maxMessage)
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
			if _, isGoodbye := m.body.(*pgproto3.Terminate); isGoodbye {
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

// Write takes whole messages.
func (c *connection) Write(messages []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.out.Write(messages)
}

// send leaves a failure to write to the next flush.
func (c *connection) send(messages ...pgproto3.BackendMessage) {
	for _, m := range messages {
		encoded, err := m.Encode(nil)
		if err != nil {
			// The client would be out of step without the message.
			_ = c.conn.Close()
		}
		_, _ = c.Write(encoded)
	}
}

func (c *connection) flush() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.out.Flush()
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
	code, text := sessions.Code(err), cString(err.Error())
	c.send(&pgproto3.ErrorResponse{Severity: severity, SeverityUnlocalized: severity, Code: string(code), Message: text})
}

func (c *connection) notify(text string) {
	code := string(sessions.Success)
	c.send(&pgproto3.NoticeResponse{Severity: "NOTICE", SeverityUnlocalized: "NOTICE", Code: code, Message: cString(text)})
	_ = c.flush()
}
