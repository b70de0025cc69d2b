package sqlbase

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/format/delimited"
	"github.com/vqload/vqload/worker/pipeline"
)

// Session is a connection that never returns to the pool, so that no setting,
// lock or half-sent load outlives it.
type Session struct {
	sqlrows.Session
	Catalog
	// OnClose, if set, runs first in Close.
	OnClose func()
	// open is the driver's own transaction. One of database/sql would keep the
	// connection from being dropped in the middle of a bulk load.
	open driver.Tx
}

// NewSession opens a session and runs the statements that set it up.
func (d *Database) NewSession(ctx context.Context, setup ...string) (*Session, error) {
	conn, err := d.pool.Conn(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", d.place, err)
	}
	session := &Session{Session: sqlrows.Session{Conn: conn}, Catalog: Catalog{conn: conn}}
	return session.setUp(ctx, setup)
}

// Prepared is the family's Connect, followed by more setup.
func (d *Database) Prepared(ctx context.Context, setup ...string) (*Session, error) {
	session, err := d.family.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return session.setUp(ctx, setup)
}

func (s *Session) setUp(ctx context.Context, setup []string) (*Session, error) {
	if err := s.Exec(ctx, setup...); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Exec runs statements until one fails.
func (s *Session) Exec(ctx context.Context, statements ...string) error {
	for _, statement := range statements {
		if _, err := s.Conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// execStep is the session's adapters.Exec.
func (s *Session) execStep(ctx context.Context, statement string) (adapters.Result, error) {
	result, err := s.Conn.ExecContext(ctx, statement)
	if err != nil {
		return adapters.Result{}, err
	}
	changed, err := result.RowsAffected()
	return adapters.Result{Changed: changed}, err
}

func (s *Session) begin(ctx context.Context) error {
	return s.Conn.Raw(func(conn any) (err error) {
		// A commit that has begun is left to finish.
		s.open, err = conn.(driver.ConnBeginTx).BeginTx(context.WithoutCancel(ctx), driver.TxOptions{})
		return err
	})
}

func (s *Session) commit() error {
	open := s.open
	s.open = nil
	return s.Conn.Raw(func(any) error { return open.Commit() })
}

// Drop ends the connection without another word to the server.
func (s *Session) Drop() {
	// This error is how database/sql is told to close a connection.
	_ = s.Conn.Raw(func(any) error { return driver.ErrBadConn })
}

// Close undoes what was not committed, and ends the connection.
func (s *Session) Close() error {
	if s.OnClose != nil {
		s.OnClose()
	}
	if s.open != nil {
		// If this fails the connection is broken, and the server rolls back.
		_ = s.Conn.Raw(func(any) error { return s.open.Rollback() })
	}
	s.Drop()
	return nil
}

// Connections is the most sessions that may fill a table. The one that exists
// changes in one transaction, and so over one session.
func (l *Load) Connections(run *pipeline.Run, into adapters.TableName) int {
	if into == l.Table {
		return 1
	}
	return run.Concurrency()
}

// Stream passes the rows for a table to writers, each in its own session.
func (l *Load) Stream(ctx context.Context, run *pipeline.Run, into adapters.TableName, open func(*Session) pipeline.Writer) error {
	sessions := l.Sessions(ctx)
	defer sessions.Close()
	return run.Stream(ctx, l.Connections(run, into), func(context.Context) (pipeline.Writer, error) {
		session, err := sessions.Take()
		if err != nil {
			return nil, err
		}
		return open(session), nil
	})
}

// Sessions lends a session to each stream of a load: the load's own to the
// first, and a new one to each other. It is safe for concurrent use.
type Sessions struct {
	connect func() (*Session, error)

	mu     sync.Mutex
	first  *Session
	opened []*Session
}

// Sessions runs the setup in each new session. They end with ctx.
func (l *Load) Sessions(ctx context.Context, setup ...string) *Sessions {
	return &Sessions{first: l.Session, connect: func() (*Session, error) { return l.db.Prepared(ctx, setup...) }}
}

// Take returns a session that no other stream has.
func (s *Sessions) Take() (*Session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if first := s.first; first != nil {
		s.first = nil
		return first, nil
	}
	session, err := s.connect()
	if err != nil {
		return nil, err
	}
	s.opened = append(s.opened, session)
	return session, nil
}

// Close ends the sessions that Take opened.
func (s *Sessions) Close() {
	for _, session := range s.opened {
		_ = session.Close()
	}
}

// Feed passes one stream's rows to consume: once for a pipe, or once for each file.
type Feed func(consume func(io.Reader) error) error

// StagedFiles are delimited files that a load sends to its server itself.
type StagedFiles struct {
	Folder  storage.Location
	Files   []pipeline.StagedFile
	Dialect delimited.Dialect
}

// Send calls send on at most n goroutines, whose feeds share the files out and decode them to UTF-8.
func (s StagedFiles) Send(ctx context.Context, n int, send func(ctx context.Context, stream int, feed Feed) error) error {
	group, ctx := errgroup.WithContext(ctx)
	var claimed atomic.Int64
	feed := func(consume func(io.Reader) error) error {
		for {
			at := int(claimed.Add(1)) - 1
			if at >= len(s.Files) {
				return nil
			}
			if err := s.read(ctx, s.Folder.Join(s.Files[at].Name), consume); err != nil {
				return err
			}
		}
	}
	for stream := range min(n, len(s.Files)) {
		group.Go(func() error { return worker.Safely(func() error { return send(ctx, stream, feed) }) })
	}
	return group.Wait()
}

func (s StagedFiles) read(ctx context.Context, file storage.Location, consume func(io.Reader) error) error {
	in, err := file.Store.Open(ctx, file.Path)
	if err != nil {
		return fmt.Errorf("read the staged file %s: %w", file.URI(), err)
	}
	defer in.Close()
	return consume(s.Dialect.Decode(in))
}
