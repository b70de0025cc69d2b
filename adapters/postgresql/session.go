package postgresql

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// localSettings follow each BEGIN. They fix how values are written, let a
// transaction wait for a slow partner, and have the server notice a dead client.
const localSettings = `; SET LOCAL IntervalStyle = postgres; SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex` +
	`; SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL tcp_keepalives_idle = 60; SET LOCAL jit = off`

const (
	// beginWriting has each statement see what was committed while it waited for a lock.
	beginWriting = "BEGIN; SET TRANSACTION ISOLATION LEVEL READ COMMITTED" + localSettings
	beginReading = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY" + localSettings + inUTC
	// inUTC is for queries and conditions. Without it, a table's defaults and
	// triggers get the time zone that they get from any other client.
	inUTC = "; SET LOCAL TimeZone = 'UTC'"

	releaseTime = 5 * time.Second
	// spareTime bounds the wait for a connection that a load can do without.
	spareTime = 5 * time.Second
)

// session is one connection from the pool.
type session struct {
	*pgconn.PgConn
	pooled *pgxpool.Conn
}

func (db *database) connect(ctx context.Context) (*session, error) {
	pooled, err := db.pool.Acquire(ctx)
	if err != nil {
		return nil, fmt.Errorf("connect to %s: %w", db.place, explainConnect(ctx, err))
	}
	s := &session{pooled.Conn().PgConn(), pooled}
	if version := s.version(); version != 0 && version < 12 {
		s.release()
		return nil, fmt.Errorf("%s is PostgreSQL %d, but 12 or later is needed", db.place, version)
	}
	return s, nil
}

// spare opens one more session, and starts its transaction. It returns nil when
// there is none to be had: a server says so, but a pooler just keeps us waiting.
func (db *database) spare(ctx context.Context, statements ...string) *session {
	ctx, cancel := context.WithTimeout(ctx, spareTime)
	defer cancel()
	s, err := db.connect(ctx)
	if err != nil {
		return nil
	}
	if _, err := s.exec(ctx, statements...); err != nil {
		if s.IsClosed() {
			// The driver would otherwise wait for the pooler to close its end.
			_ = s.Conn().Close()
		}
		s.release()
		return nil
	}
	return s
}

// release undoes what was not committed, and gives the connection back.
func (s *session) release() {
	ctx, cancel := context.WithTimeout(context.Background(), releaseTime)
	defer cancel()
	if !s.IsClosed() && s.TxStatus() != 'I' {
		// If this fails the pool closes the connection, to the same effect.
		_, _ = s.exec(ctx, "ROLLBACK")
	}
	if s.IsClosed() {
		// The driver is asking the server to cancel; the process must not exit before.
		select {
		case <-s.CleanupDone():
		case <-ctx.Done():
		}
	}
	s.pooled.Release()
}

// version is the server's major version.
func (s *session) version() int {
	text := s.ParameterStatus("server_version")
	major, _ := strconv.Atoi(text[:len(text)-len(strings.TrimLeft(text, "0123456789"))])
	return major
}

var errNUL = errors.New("PostgreSQL takes no NUL character in a name or a statement")

// exec runs statements in one round trip, and returns their results in order.
func (s *session) exec(ctx context.Context, statements ...string) ([]*pgconn.Result, error) {
	sql := strings.Join(statements, ";\n")
	if strings.ContainsRune(sql, 0) {
		return nil, errNUL
	}
	results, err := s.Exec(ctx, sql).ReadAll()
	return results, explain(ctx, err)
}

// row is one row of a result, as text.
type row [][]byte

// query runs statements, and returns the first row of the last.
func (s *session) query(ctx context.Context, statements ...string) (row, error) {
	results, err := s.exec(ctx, statements...)
	if err != nil {
		return nil, err
	}
	return results[len(results)-1].Rows[0], nil
}

func (r row) text(at int) string { return string(r[at]) }
func (r row) flag(at int) bool   { return r.text(at) == "t" }

// number is 0 for NULL.
func (r row) number(at int) int64 {
	n, _ := strconv.ParseInt(r.text(at), 10, 64)
	return n
}

// list reads a JSON array of texts. It is nil for NULL.
func (r row) list(at int) (texts []string) {
	_ = json.Unmarshal(r[at], &texts)
	return texts
}

// fields describes a query's columns without running it. A domain shows as its base type.
func (s *session) fields(ctx context.Context, query string) ([]pgconn.FieldDescription, error) {
	if strings.ContainsRune(query, 0) {
		return nil, errNUL
	}
	description, err := s.Prepare(ctx, "", query, nil)
	if err != nil {
		return nil, explain(ctx, err)
	}
	return description.Fields, nil
}
