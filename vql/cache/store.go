// Package cache keeps the books of the cache: which tables hold which rows of
// which views, what is due for a reload, and in what order. It moves no rows.
package cache

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/state"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/lock"
)

var migrations = []string{`
	CREATE TABLE entries (
		id INTEGER PRIMARY KEY AUTOINCREMENT, relation TEXT NOT NULL UNIQUE,
		db TEXT NOT NULL, name TEXT NOT NULL, live INTEGER NOT NULL, body BLOB NOT NULL);
	CREATE INDEX entries_of_view ON entries (db, name);
	CREATE TABLE dues (
		id INTEGER PRIMARY KEY AUTOINCREMENT, db TEXT NOT NULL, name TEXT NOT NULL, summary INTEGER NOT NULL,
		stage TEXT NOT NULL, owner TEXT NOT NULL, write INTEGER NOT NULL, cause TEXT NOT NULL,
		failure TEXT NOT NULL DEFAULT '', failures INTEGER NOT NULL DEFAULT 0, failed INTEGER NOT NULL DEFAULT 0);
	CREATE INDEX dues_of_view ON dues (db, name);
`, `
	ALTER TABLE dues ADD COLUMN until INTEGER NOT NULL DEFAULT 0;
`}

const fileName = "cache-records.db"

// Store is safe for concurrent use, also by several processes.
type Store struct {
	db    *sql.DB
	locks lock.Locker
	home  string
	loads Loads
}

// Loads is what the books ask of the load history.
type Loads interface {
	// InDoubt names the loads whose publish is begun and not yet decided, and
	// those since a time of which nobody could tell.
	InDoubt(since time.Time) ([]string, error)
	// IsKnown reports whether a load has ended, and somebody could tell how.
	IsKnown(id string) (bool, error)
}

// Exists reports whether anything was ever cached or due in a home folder.
func Exists(home string) bool {
	_, err := os.Stat(filepath.Join(home, fileName))
	return !errors.Is(err, os.ErrNotExist)
}

// Open opens or creates the books of a home folder.
func Open(home string, locks lock.Locker, loads Loads) (*Store, error) {
	db, err := state.Open(filepath.Join(home, fileName), migrations)
	if err != nil {
		return nil, err
	}
	return &Store{db, locks, home, loads}, nil
}

// Close closes the file.
func (s *Store) Close() error { return s.db.Close() }

// Entry is one table of cached rows. Each load of a whole entry fills a new
// table, which takes over from the old one in a single step of the books.
type Entry struct {
	ID int64 `json:"-"`
	// Live is false while the table is being filled, and once it is retired.
	Live bool         `json:"-"`
	View catalog.Name `json:"view"`
	// Conditions are the terms that select the rows. None means all rows.
	Conditions []string `json:"conditions,omitempty"`
	// Definition is a digest of the view and all beneath it.
	Definition string `json:"definition"`
	Invalid    bool   `json:"invalid,omitempty"`

	DataSource catalog.Name       `json:"dataSource"`
	Place      string             `json:"place"`
	Table      adapters.TableName `json:"table"`
	// Columns are the view's. StoredNames has the table's names for them.
	Columns column.Schema `json:"columns"`
	// Rows is the count at the last load of the whole entry.
	Rows int64 `json:"rows"`

	// Loaded is when the time to live began.
	Loaded time.Time `json:"loaded"`
	// AsOf is a moment before which every change is in the table. Increments has
	// a later one for each condition that has been loaded incrementally.
	AsOf       time.Time            `json:"asOf"`
	Increments map[string]time.Time `json:"increments,omitempty"`
}

// IsWhole reports whether the entry has all the rows of its view.
func (e Entry) IsWhole() bool { return len(e.Conditions) == 0 }

func scanEntry(rows *sql.Rows, e *Entry) error {
	var body []byte
	if err := rows.Scan(&e.ID, &e.Live, &body); err != nil {
		return err
	}
	return json.Unmarshal(body, e)
}

const selectEntries = "SELECT id, live, body FROM entries "

// Live returns the entries that a view is read from, newest first.
func (s *Store) Live(ctx context.Context, view catalog.Name) ([]Entry, error) {
	return state.Collect(ctx, s.db, scanEntry, selectEntries+"WHERE db = ? AND name = ? AND live ORDER BY id DESC", view.Database, view.Name)
}

// Of returns all entries of a view, oldest first.
func (s *Store) Of(ctx context.Context, view catalog.Name) ([]Entry, error) {
	return state.Collect(ctx, s.db, scanEntry, selectEntries+"WHERE db = ? AND name = ? ORDER BY id", view.Database, view.Name)
}

// All returns every entry, by view.
func (s *Store) All(ctx context.Context) ([]Entry, error) {
	return state.Collect(ctx, s.db, scanEntry, selectEntries+"ORDER BY db, name, id")
}

// Retired returns the entries that no new reader gets.
func (s *Store) Retired(ctx context.Context) ([]Entry, error) {
	return state.Collect(ctx, s.db, scanEntry, selectEntries+"WHERE NOT live")
}

// Register notes a table before it is made, so that a killed load's is dropped.
// It pins the table.
func (s *Store) Register(ctx context.Context, e Entry) (unpin func(), err error) {
	body, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	unpin, err = s.pin(ctx, e)
	if err != nil {
		return nil, err
	}
	_, err = s.db.ExecContext(ctx, "INSERT OR IGNORE INTO entries VALUES (NULL, ?, ?, ?, 0, ?)", e.Table.Name, e.View.Database, e.View.Name, body)
	if err != nil {
		unpin()
		return nil, fmt.Errorf("note a cache table: %w", err)
	}
	return unpin, nil
}

// Publish stores a registered entry as live, and retires others with it.
func (s *Store) Publish(ctx context.Context, e Entry, retired ...Entry) error {
	body, err := json.Marshal(e)
	if err != nil {
		return err
	}
	return state.Transact(ctx, s.db, func(tx *sql.Tx) error {
		if err := retire(tx, retired); err != nil {
			return err
		}
		_, err := tx.Exec("UPDATE entries SET live = 1, body = ? WHERE relation = ?", body, e.Table.Name)
		return err
	})
}

// Amend stores the changes to an entry, and leaves a retired one retired.
func (s *Store) Amend(ctx context.Context, e Entry) error {
	body, err := json.Marshal(e)
	if err == nil {
		_, err = s.db.ExecContext(ctx, "UPDATE entries SET body = ? WHERE relation = ?", body, e.Table.Name)
	}
	return err
}

// Retire hides entries from new readers. Drop removes their tables.
func (s *Store) Retire(ctx context.Context, entries ...Entry) error {
	if len(entries) == 0 {
		return nil
	}
	return state.Transact(ctx, s.db, func(tx *sql.Tx) error { return retire(tx, entries) })
}

func retire(tx *sql.Tx, entries []Entry) error {
	for _, e := range entries {
		if _, err := tx.Exec("UPDATE entries SET live = 0 WHERE relation = ?", e.Table.Name); err != nil {
			return err
		}
	}
	return nil
}

func (s *Store) isLive(ctx context.Context, e Entry) (live bool, err error) {
	err = s.db.QueryRowContext(ctx, "SELECT live FROM entries WHERE relation = ?", e.Table.Name).Scan(&live)
	if errors.Is(err, sql.ErrNoRows) {
		return false, nil
	}
	return live, err
}

// Displaced returns the live entries that a new one makes needless, and the
// oldest of the others, so that at most room remain beside it.
func Displaced(live []Entry, by Entry, room int) []Entry {
	return slices.DeleteFunc(slices.Clone(live), func(old Entry) bool {
		if old.Invalid || old.Definition != by.Definition || by.IsWhole() || slices.Equal(old.Conditions, by.Conditions) {
			return false
		}
		room--
		return room >= 0
	})
}
