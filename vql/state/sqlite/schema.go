package sqlite

import (
	"database/sql"
	"fmt"
	"path/filepath"
)

// format is the user_version of state.db.
const format = 1

const schema = `
	CREATE TABLE elements (
		id INTEGER PRIMARY KEY, kind TEXT NOT NULL, db TEXT NOT NULL, name TEXT NOT NULL,
		class TEXT NOT NULL, folder TEXT NOT NULL, description TEXT NOT NULL,
		owner INTEGER, materialized INTEGER NOT NULL DEFAULT false, definition BLOB NOT NULL,
		UNIQUE (kind, db, name));
	CREATE INDEX materialized_views ON elements (id) WHERE materialized;
	CREATE TABLE dependencies (
		element INTEGER NOT NULL REFERENCES elements ON DELETE CASCADE,
		uses INTEGER NOT NULL REFERENCES elements ON DELETE CASCADE,
		PRIMARY KEY (element, uses)) WITHOUT ROWID;
	CREATE INDEX dependents ON dependencies (uses);

	CREATE TABLE loads (
		id TEXT PRIMARY KEY, started INTEGER NOT NULL, unfinished INTEGER NOT NULL,
		shortened INTEGER NOT NULL DEFAULT false, record TEXT NOT NULL);
	CREATE INDEX loads_by_start ON loads (started);
	CREATE INDEX unfinished_loads ON loads (started) WHERE unfinished;
	CREATE INDEX loads_to_prune ON loads (started) WHERE NOT shortened AND NOT unfinished;
	CREATE TABLE scratch_tables (name TEXT PRIMARY KEY, place TEXT NOT NULL, record TEXT NOT NULL);

	CREATE TABLE users (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE COLLATE NOCASE, account TEXT NOT NULL);
	CREATE TABLE property_changes (id INTEGER PRIMARY KEY, at INTEGER NOT NULL, user TEXT NOT NULL, key TEXT NOT NULL, old TEXT, new TEXT);
	CREATE TABLE restrictions (name TEXT NOT NULL, kind TEXT NOT NULL, user TEXT NOT NULL COLLATE NOCASE, PRIMARY KEY (name, kind, user));
	CREATE TABLE waivers (name TEXT NOT NULL, user_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE, PRIMARY KEY (name, user_id));

	CREATE TABLE jobs (position INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE, pending INTEGER NOT NULL, job TEXT NOT NULL);
	CREATE INDEX pending_jobs ON jobs (position) WHERE pending;
	CREATE TABLE schedules (name TEXT PRIMARY KEY, next INTEGER NOT NULL, schedule TEXT NOT NULL);

	CREATE TABLE cache_entries (
		id INTEGER PRIMARY KEY AUTOINCREMENT, relation TEXT NOT NULL UNIQUE,
		db TEXT NOT NULL, name TEXT NOT NULL, live INTEGER NOT NULL, body TEXT NOT NULL);
	CREATE INDEX entries_of_view ON cache_entries (db, name);
	CREATE TABLE pending_reloads (
		id INTEGER PRIMARY KEY AUTOINCREMENT, db TEXT NOT NULL, name TEXT NOT NULL, summary INTEGER NOT NULL,
		stage TEXT NOT NULL, owner TEXT NOT NULL, cause TEXT NOT NULL,
		failure TEXT NOT NULL, failures INTEGER NOT NULL, failed INTEGER NOT NULL, until INTEGER NOT NULL DEFAULT 0);
	CREATE INDEX reloads_of_view ON pending_reloads (db, name);
`

// migrate brings state.db to the current format. The caller holds its file
// lock, since switching to WAL does not wait for other processes.
func migrate(pool *sql.DB, home string) error {
	if err := createFile(filepath.Join(home, databaseName), initialMode(home)); err != nil {
		return err
	}
	var version int
	if err := pool.QueryRow("PRAGMA user_version").Scan(&version); err != nil {
		return err
	}
	if version > format {
		return fmt.Errorf("a newer vqload wrote it (format %d; this one reads up to %d); upgrade vqload", version, format)
	}
	if version == 0 {
		if err := initialize(home); err != nil {
			return err
		}
	}
	// This comes last, since in WAL mode a transaction over several files is not atomic.
	_, err := pool.Exec("PRAGMA journal_mode = WAL")
	return err
}
