package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/vql/state"
)

var migrations = []string{`
	CREATE TABLE loads (id TEXT PRIMARY KEY, started INTEGER NOT NULL, unfinished INTEGER NOT NULL, record TEXT NOT NULL);
	CREATE INDEX loads_by_start ON loads (started);
	CREATE INDEX unfinished_loads ON loads (started) WHERE unfinished;
	CREATE TABLE scratch_tables (name TEXT PRIMARY KEY, place TEXT NOT NULL, record TEXT NOT NULL);
`, `
	ALTER TABLE loads ADD COLUMN shortened INTEGER NOT NULL DEFAULT false;
	CREATE INDEX loads_to_prune ON loads (started) WHERE NOT shortened AND NOT unfinished;
`}

// Store is the history's file.
type Store struct{ db *sql.DB }

// Open opens or creates the history.
func Open(path string) (*Store, error) {
	db, err := state.Open(path, migrations)
	return &Store{db}, err
}

// Close closes the file.
func (s *Store) Close() error { return s.db.Close() }

// Add stores a new record. It reports false when the ID is taken.
func (s *Store) Add(r *Record) (bool, error) {
	return s.write(r, "INSERT INTO loads (id, started, unfinished, record) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING;")
}

// Save stores a record over the one with its ID.
func (s *Store) Save(r *Record) error {
	const save = "REPLACE INTO loads (id, started, unfinished, record) VALUES (?, ?, ?, ?);"
	if r.Trace.Receipt == "" {
		_, err := s.write(r, save)
		return err
	}
	// Were a power cut to lose a receipt, a rerun would double the rows.
	_, err := s.write(r, "PRAGMA synchronous = full;"+save+"PRAGMA synchronous = normal;")
	return err
}

func (s *Store) write(r *Record, statement string) (bool, error) {
	text, err := json.Marshal(r)
	if err != nil {
		return false, err
	}
	result, err := s.db.Exec(statement, r.ID, r.Started.UnixMicro(), r.unfinished(), string(text))
	if err != nil {
		return false, fmt.Errorf("write the load history: %w", err)
	}
	n, err := result.RowsAffected()
	return n > 0, err
}

// ErrNoLoad is wrapped by the error for an ID that the history lacks.
var ErrNoLoad = errors.New("there is no load")

// Get returns one record.
func (s *Store) Get(id string) (Record, error) {
	records, err := query[Record](s.db, "SELECT record FROM loads WHERE id = ?", id)
	if err != nil {
		return Record{}, err
	}
	if len(records) == 0 {
		return Record{}, fmt.Errorf("%w %s; LIST LOADS shows them", ErrNoLoad, id)
	}
	return records[0], nil
}

// Latest returns at most so many records, newest first.
func (s *Store) Latest(n int) ([]Record, error) {
	return query[Record](s.db, "SELECT record FROM loads ORDER BY started DESC LIMIT ?", n)
}

// Unfinished returns the loads that are running, were killed, or left
// something behind, oldest first.
func (s *Store) Unfinished() ([]Record, error) {
	return query[Record](s.db, "SELECT record FROM loads WHERE unfinished = ? AND unfinished ORDER BY started", true)
}

// After returns the loads that are unfinished or were saved after a mark, and
// the mark of now. Each Save gives its record a new, higher rowid.
func (s *Store) After(mark int64) (records []Record, now int64, err error) {
	if err := s.db.QueryRow("SELECT coalesce(max(rowid), 0) FROM loads").Scan(&now); err != nil {
		return nil, 0, fmt.Errorf("read the load history: %w", err)
	}
	records, err = query[Record](s.db, "SELECT record FROM loads WHERE rowid > ? UNION SELECT record FROM loads WHERE unfinished", mark)
	return records, now, err
}

// AddScratch notes a table that is to live for one query only.
func (s *Store) AddScratch(place string, table adapters.TableName) error {
	text, err := json.Marshal(table)
	if err == nil {
		_, err = s.db.Exec("INSERT INTO scratch_tables VALUES (?, ?, ?)", table.Name, place, string(text))
	}
	return err
}

// RemoveScratch forgets a table that has been dropped.
func (s *Store) RemoveScratch(table adapters.TableName) error {
	_, err := s.db.Exec("DELETE FROM scratch_tables WHERE name = ?", table.Name)
	return err
}

// Scratch lists the scratch tables of a database.
func (s *Store) Scratch(place string) ([]adapters.TableName, error) {
	return query[adapters.TableName](s.db, "SELECT record FROM scratch_tables WHERE place = ?", place)
}

func query[T any, A string | int | int64 | bool](db *sql.DB, statement string, argument A) ([]T, error) {
	list, err := state.Collect(context.Background(), db, func(rows *sql.Rows, item *T) error {
		var text []byte
		return errors.Join(rows.Scan(&text), json.Unmarshal(text, item))
	}, statement, argument)
	if err != nil {
		return nil, fmt.Errorf("read the load history: %w", err)
	}
	return list, nil
}
