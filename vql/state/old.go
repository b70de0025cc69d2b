package state

import (
	"context"
	"database/sql"
	"fmt"
	"net/url"
	"os"

	"github.com/gofrs/flock"
	_ "modernc.org/sqlite" // the driver
)

// Open opens a database that several processes may share, and brings it to
// the newest version. Migration i takes it from version i to i+1, so released
// migrations never change. Transactions take the write lock at once.
func Open(path string, migrations []string) (*sql.DB, error) {
	// SQLite would make the file readable by all.
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err == nil {
		err = file.Close()
	}
	if err != nil && !os.IsExist(err) {
		return nil, err
	}
	options := "_txlock=immediate&_pragma=busy_timeout(60000)&_pragma=synchronous(normal)&_pragma=foreign_keys(on)"
	db, err := sql.Open("sqlite", (&url.URL{Scheme: "file", Path: path, RawQuery: options}).String())
	if err != nil {
		return nil, err
	}
	// One connection queues this process's writers more fairly than SQLite's retries.
	db.SetMaxOpenConns(1)
	if err := migrate(db, path, migrations); err != nil {
		_ = db.Close()
		return nil, fmt.Errorf("open %s: %w", path, err)
	}
	return db, nil
}

func migrate(db *sql.DB, path string, migrations []string) error {
	// Switching to WAL does not wait for other processes, as other statements do.
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	var version int
	if err := db.QueryRow("PRAGMA user_version").Scan(&version); err != nil {
		return err
	}
	if version > len(migrations) {
		return fmt.Errorf("a newer vqload wrote it (format %d; this one reads up to %d); upgrade vqload", version, len(migrations))
	}
	if version == len(migrations) {
		return nil
	}
	if _, err := db.Exec("PRAGMA journal_mode = WAL"); err != nil {
		return err
	}
	return Transact(context.Background(), db, func(tx *sql.Tx) error {
		for _, migration := range migrations[version:] {
			if _, err := tx.Exec(migration); err != nil {
				return err
			}
		}
		_, err := tx.Exec(fmt.Sprintf("PRAGMA user_version = %d", len(migrations)))
		return err
	})
}

// Transact runs a function in a transaction, which an error rolls back.
func Transact(ctx context.Context, db *sql.DB, run func(*sql.Tx) error) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	if err := run(tx); err != nil {
		_ = tx.Rollback()
		return err
	}
	return tx.Commit()
}
