package postgresql

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
)

// patience is how long a connection may be silent before the server is
// probed, and how long the probe may take.
const patience = 30 * time.Second

var errSilent = errors.New("the server has stopped answering")

// dialer makes connections that give up on a server which has stopped answering, after
// two to three times its patience. Without the probe such a load hangs: TCP's keep-alives
// miss a frozen server and a stuck proxy, and a plain timeout would cut off slow statements.
type dialer struct{ patience time.Duration }

func (d dialer) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{}).DialContext(ctx, network, address)
	if err != nil {
		return nil, err
	}
	life, end := context.WithCancelCause(context.Background())
	watched := &watchedConn{Conn: conn, life: life, end: end}
	go watched.watch(d.patience, func() bool { return d.isSilent(life, network, address) })
	return watched, nil
}

// isSilent sends an SSLRequest over a new connection, which a live server answers before any login.
func (d dialer) isSilent(ctx context.Context, network, address string) bool {
	deadline := time.Now().Add(d.patience)
	conn, err := (&net.Dialer{Deadline: deadline}).DialContext(ctx, network, address)
	if err == nil {
		defer conn.Close()
		frontend := pgproto3.NewFrontend(conn, conn)
		frontend.Send(&pgproto3.SSLRequest{})
		err = errors.Join(conn.SetDeadline(deadline), frontend.Flush())
		if err == nil {
			_, err = conn.Read(make([]byte, 1))
		}
	}
	failure, ok := errors.AsType[net.Error](err)
	return ok && failure.Timeout()
}

type watchedConn struct {
	net.Conn
	life context.Context
	end  context.CancelCauseFunc
	// begun and ended count reads and writes.
	begun, ended atomic.Int64
}

func (c *watchedConn) watch(patience time.Duration, isSilent func() bool) {
	for {
		ended := c.ended.Load()
		select {
		case <-c.life.Done():
			return
		case <-time.After(patience):
		}
		isStuck := func() bool { return c.ended.Load() == ended && c.begun.Load() > ended }
		if isStuck() && isSilent() && isStuck() {
			c.end(errSilent)
			_ = c.Conn.Close()
		}
	}
}

func (c *watchedConn) Read(p []byte) (int, error) {
	c.begun.Add(1)
	return c.done(c.Conn.Read(p))
}

func (c *watchedConn) Write(p []byte) (int, error) {
	c.begun.Add(1)
	return c.done(c.Conn.Write(p))
}

func (c *watchedConn) done(n int, err error) (int, error) {
	c.ended.Add(1)
	if err != nil && c.life.Err() != nil {
		err = context.Cause(c.life)
	}
	return n, err
}

func (c *watchedConn) Close() error {
	c.end(net.ErrClosed)
	return c.Conn.Close()
}
