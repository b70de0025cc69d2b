package embedded

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	duckdb "github.com/duckdb/duckdb-go-bindings"
	"github.com/gofrs/flock"

	"github.com/vqload/vqload/worker"
)

// idleTime is how long an unused file stays open. It spans the gaps between a
// script's statements, and is what another process waits for an idle shell.
const idleTime = 750 * time.Millisecond

// earlyTime is how long a file that was opened early waits for its first use.
// The load may be waiting for a pipe whose writer needs the file.
const earlyTime = 25 * time.Millisecond

// file is a database file, open while it is in use. DuckDB lets only one
// process have it, and fails the others at once, so they queue at our lock.
type file struct {
	path     string
	lockWait time.Duration
	lock     *flock.Flock

	mu sync.Mutex
	db duckdb.Database
	// admin is the connection that changes the file's settings.
	admin connection
	// users has the memory that each open connection needs, or 0 for any amount.
	users map[*connection]int64
	limit limit
	idle  *time.Timer
	// isBroken is set after a fatal error, which lasts until the file is reopened.
	isBroken bool
}

func newFile(path string, lockWait time.Duration) *file {
	return &file{path: path, lockWait: lockWait, lock: flock.New(path + ".lock"), users: map[*connection]int64{}}
}

func (f *file) connect(ctx context.Context) (*connection, error) {
	waiting, cancel := context.WithTimeoutCause(ctx, f.lockWait, &worker.Error{
		Code: worker.CodeUnavailable, Retryable: true,
		Err:  fmt.Errorf("another process has been using the embedded database %s for over %s", f.path, f.lockWait),
		Hint: worker.Hintf("try again when it is done, give this process its own --home, or let both work through 'vqload serve'"),
	})
	defer cancel()
	for {
		if c, err := f.tryConnect(ctx); c != nil || err != nil {
			return c, err
		}
		select {
		case <-waiting.Done():
			return nil, context.Cause(waiting)
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// openEarly leaves a failure to whoever needs the file.
func (f *file) openEarly() {
	if c, _ := f.tryConnect(context.Background()); c != nil {
		c.closeFor(earlyTime)
	}
}

// tryConnect returns nil while another process has the file.
func (f *file) tryConnect(ctx context.Context) (*connection, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.db.Ptr == nil {
		if err := os.MkdirAll(filepath.Dir(f.path), 0o700); err != nil {
			return nil, err
		}
		if locked, err := f.lock.TryLock(); !locked {
			return nil, err
		}
		if err := f.open(ctx); err != nil {
			return nil, errors.Join(fmt.Errorf("open the embedded database: %w", err), f.shut())
		}
	}
	c := &connection{file: f}
	if duckdb.Connect(f.db, &c.handle) != duckdb.StateSuccess {
		return nil, fmt.Errorf("cannot connect to the embedded database %s", f.path)
	}
	f.users[c] = 0
	if err := f.applyLimit(); err != nil {
		delete(f.users, c)
		duckdb.Disconnect(&c.handle)
		return nil, err
	}
	return c, nil
}

func (f *file) open(ctx context.Context) error {
	spill := f.path + ".tmp"
	if err := os.MkdirAll(spill, 0o700); err != nil {
		return err
	}
	var config duckdb.Config
	defer duckdb.DestroyConfig(&config)
	if duckdb.CreateConfig(&config) != duckdb.StateSuccess {
		return errors.New("out of memory")
	}
	for key, value := range map[string]string{
		"autoinstall_known_extensions": "false", "autoload_known_extensions": "false", "allow_community_extensions": "false",
		// Staged files are read once, so caching them only takes memory.
		"enable_external_file_cache": "false",
		// A load writes each row group out when it is full, rather than hold five.
		"write_buffer_row_group_count": "1",
		"temp_directory":               spill,
		// DuckDB 1.5 would apply a join's filter before a LIMIT below it, and so
		// keep other rows (duckdb/duckdb#22924).
		"disabled_optimizers": "join_filter_pushdown",
	} {
		if duckdb.SetConfig(config, key, value) != duckdb.StateSuccess {
			return fmt.Errorf("DuckDB has no setting %s", key)
		}
	}
	var message string
	if duckdb.OpenExt(f.path, &f.db, config, &message) != duckdb.StateSuccess {
		return errors.New(message)
	}
	if duckdb.Connect(f.db, &f.admin.handle) != duckdb.StateSuccess {
		return errors.New("cannot connect")
	}
	_, err := f.admin.exec(ctx, "SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'; "+createReceipts)
	return errors.Join(err, f.makePrivate())
}

// makePrivate corrects the permissions, for which DuckDB has no setting.
func (f *file) makePrivate() error {
	for _, path := range []string{f.path, f.path + ".wal"} {
		if err := os.Chmod(path, 0o600); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// leave ends one use.
func (f *file) leave(c *connection, idle time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.users, c)
	f.isBroken = f.isBroken || c.isBroken
	if f.idle != nil {
		f.idle.Stop()
	}
	// A limit that cannot be changed stays, and a lock that cannot be released goes with the process.
	_ = f.applyLimit()
	if len(f.users) == 0 && f.isBroken {
		_ = f.shut()
	} else if len(f.users) == 0 {
		f.idle = time.AfterFunc(idle, func() { _ = f.close() })
	}
}

// close releases the file unless it is in use.
func (f *file) close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(f.users) > 0 {
		return nil
	}
	return f.shut()
}

func (f *file) shut() error {
	duckdb.Disconnect(&f.admin.handle)
	duckdb.Close(&f.db)
	f.isBroken, f.limit.applied = false, 0
	return f.lock.Unlock()
}
