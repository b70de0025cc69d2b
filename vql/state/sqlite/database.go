package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
	_ "modernc.org/sqlite" // the driver
)

// database is state.db, which is opened on first use.
type database struct {
	home string
	// writer queues this process's writers, which is fairer than SQLite's retries.
	writer *semaphore.Weighted
	// statements maps the text of each statement that has run to its *sql.Stmt.
	statements sync.Map

	mu   sync.Mutex
	pool *sql.DB
}

func newDatabase(home string) *database {
	return &database{home: home, writer: semaphore.NewWeighted(1)}
}

// isBlank reports whether nothing was ever stored, by this version or an older one.
func (d *database) isBlank() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	mayExist := func(name string) bool {
		_, err := os.Stat(filepath.Join(d.home, name))
		return !errors.Is(err, fs.ErrNotExist)
	}
	return d.pool == nil && !mayExist(databaseName) && !slices.ContainsFunc(oldFiles, mayExist)
}

// open returns the connections. After a failure, the next call tries again.
func (d *database) open() (*sql.DB, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pool != nil {
		return d.pool, nil
	}
	path := filepath.Join(d.home, databaseName)
	pool, err := connect(path, "_pragma=busy_timeout(60000)&_pragma=synchronous(normal)&_pragma=foreign_keys(on)")
	if err != nil {
		return nil, err
	}
	// The pool hands out the connection that was used last. So a command that does one thing
	// at a time keeps one connection and its page cache, and no reader waits for a writer.
	const connections = 4
	pool.SetMaxOpenConns(connections)
	pool.SetMaxIdleConns(connections)
	if err := withFileLock(path, func() error { return migrate(pool, d.home) }); err != nil {
		_ = pool.Close()
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	d.pool = pool
	return pool, nil
}

// connect touches no file yet. Transactions take the write lock as they begin.
func connect(path, options string) (*sql.DB, error) {
	address := url.URL{Scheme: "file", Path: path, RawQuery: "_txlock=immediate&" + options}
	return sql.Open("sqlite", address.String())
}

// prepare compiles a statement once.
func (d *database) prepare(ctx context.Context, text string) (*sql.Stmt, error) {
	known, found := d.statements.Load(text)
	if found {
		return known.(*sql.Stmt), nil
	}
	pool, err := d.open()
	if err != nil {
		return nil, err
	}
	statement, err := pool.PrepareContext(ctx, text)
	if err == nil {
		d.statements.Store(text, statement)
	}
	return statement, err
}

func (d *database) close() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.pool == nil {
		return nil
	}
	return d.pool.Close()
}
