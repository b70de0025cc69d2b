// Package auth keeps who may log in, what they may do, and which properties
// they changed.
package auth

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/state"
)

// Admin is the first administrator, who cannot be dropped or demoted.
const Admin = "admin"

// Grant is a privilege on a view or, when On has no Name, on a whole database.
type Grant struct {
	Privilege string       `json:"privilege"`
	On        catalog.Name `json:"on"`
}

// Account is a user.
type Account struct {
	// ID is never reused, so a new user inherits nothing from one of the same name.
	ID          int64     `json:"-"`
	Name        string    `json:"-"`
	Admin       bool      `json:"admin,omitempty"`
	Description string    `json:"description,omitempty"`
	Created     time.Time `json:"created"`
	Grants      []Grant   `json:"grants,omitempty"`
	// Hash is empty while the user has no password, and so cannot log in.
	Hash string `json:"hash,omitempty"`
}

// Has reports whether a privilege was granted on a view or on its database.
func (a *Account) Has(privilege string, on catalog.Name) bool {
	return a.Admin || slices.Contains(a.Grants, Grant{privilege, on}) ||
		slices.Contains(a.Grants, Grant{privilege, catalog.Name{Database: on.Database}})
}

// Store is the users of a home folder. It is safe for concurrent use.
type Store struct {
	db     *sql.DB
	logins *logins
}

var migrations = []string{`
	CREATE TABLE users (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE COLLATE NOCASE, account TEXT NOT NULL);
	CREATE TABLE property_changes (id INTEGER PRIMARY KEY, at INTEGER NOT NULL, user TEXT NOT NULL, key TEXT NOT NULL, old TEXT, new TEXT);`,
	restrictionTables,
}

// Open opens the users of a home folder.
func Open(home string) (*Store, error) {
	db, err := state.Open(filepath.Join(home, "users.db"), migrations)
	if err != nil {
		return nil, err
	}
	return &Store{db: db, logins: newLogins()}, nil
}

// Close closes the file.
func (s *Store) Close() error { return s.db.Close() }

func find(ctx context.Context, db state.Querier, where string, arguments ...any) ([]Account, error) {
	return state.Collect(ctx, db, func(rows *sql.Rows, a *Account) error {
		var text []byte
		if err := rows.Scan(&a.ID, &a.Name, &text); err != nil {
			return err
		}
		return json.Unmarshal(text, a)
	}, "SELECT id, name, account FROM users WHERE "+where+" ORDER BY name", arguments...)
}

func named(ctx context.Context, db state.Querier, name string) (Account, error) {
	found, err := find(ctx, db, "name = ?", name)
	if err != nil {
		return Account{}, err
	}
	if len(found) == 0 {
		return Account{}, fmt.Errorf("user %s %w", name, catalog.ErrNotFound)
	}
	return found[0], nil
}

// Get finds a user by name, in any letter case.
func (s *Store) Get(ctx context.Context, name string) (Account, error) { return named(ctx, s.db, name) }

// ByID returns a user as it is now, and false once it has been dropped.
func (s *Store) ByID(ctx context.Context, id int64) (Account, bool, error) {
	found, err := find(ctx, s.db, "id = ?", id)
	if len(found) == 0 {
		return Account{}, false, err
	}
	return found[0], true, err
}

// List returns every user, by name.
func (s *Store) List(ctx context.Context) ([]Account, error) { return find(ctx, s.db, "true") }

// Hashes returns each user's password hash, by ID.
func (s *Store) Hashes(ctx context.Context) (map[int64]string, error) {
	accounts, err := s.List(ctx)
	hashes := map[int64]string{}
	for _, account := range accounts {
		hashes[account.ID] = account.Hash
	}
	return hashes, err
}

// Put changes a user, or makes one: then change is given an account with no ID.
func (s *Store) Put(ctx context.Context, name string, change func(*Account) error) error {
	return state.Transact(ctx, s.db, func(tx *sql.Tx) error {
		account, err := named(ctx, tx, name)
		if errors.Is(err, catalog.ErrNotFound) {
			account, err = Account{Name: name, Created: time.Now()}, nil
		}
		if err != nil {
			return err
		}
		if err := change(&account); err != nil {
			return err
		}
		return save(ctx, tx, account)
	})
}

func save(ctx context.Context, tx *sql.Tx, account Account) error {
	account.Admin = account.Admin || account.Name == Admin
	text, err := json.Marshal(account)
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, "INSERT INTO users (name, account) VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET account = excluded.account",
		account.Name, string(text))
	return err
}

// Drop removes a user.
func (s *Store) Drop(ctx context.Context, account Account) error {
	if account.Name == Admin {
		return errors.New("the user admin cannot be dropped; give it a password that nobody knows instead")
	}
	_, err := s.db.ExecContext(ctx, "DELETE FROM users WHERE id = ?", account.ID)
	return err
}

// Forget takes back the grants on views and databases that were dropped, so
// that they do not pass to others of the same name.
func (s *Store) Forget(ctx context.Context, dropped []catalog.Ref) error {
	isGone := func(g Grant) bool {
		return slices.Contains(dropped, catalog.DatabaseRef(g.On.Database)) || slices.Contains(dropped, catalog.Ref{Kind: catalog.KindView, Name: g.On})
	}
	return state.Transact(ctx, s.db, func(tx *sql.Tx) error {
		accounts, err := find(ctx, tx, "true")
		for _, account := range accounts {
			if err == nil && slices.ContainsFunc(account.Grants, isGone) {
				account.Grants = slices.DeleteFunc(account.Grants, isGone)
				err = save(ctx, tx, account)
			}
		}
		return err
	})
}
