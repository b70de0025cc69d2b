package auth

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/state"
)

// A restriction has a row for each user's name, since the user may be made
// later, or one row with no name for everyone. A waiver is for one account.
const restrictionTables = `
	CREATE TABLE restrictions (name TEXT NOT NULL, kind TEXT NOT NULL, user TEXT NOT NULL COLLATE NOCASE, PRIMARY KEY (name, kind, user));
	CREATE TABLE waivers (name TEXT NOT NULL, user_id INTEGER NOT NULL REFERENCES users ON DELETE CASCADE, PRIMARY KEY (name, user_id));`

// Restriction is a policy or a rule that vqload cannot enforce. It shuts users
// out until it is waived.
type Restriction struct {
	Name, Kind string
	// Users is empty for everyone who is no administrator.
	Users     []string
	WaivedFor []string
}

// Restrict stores a restriction. Earlier waivers of its name lapse.
func (s *Store) Restrict(ctx context.Context, r Restriction) error {
	if len(r.Users) == 0 {
		r.Users = []string{""}
	}
	return state.Transact(ctx, s.db, func(tx *sql.Tx) error {
		for _, user := range r.Users {
			if _, err := tx.ExecContext(ctx, "INSERT OR IGNORE INTO restrictions VALUES (?, ?, ?)", r.Name, r.Kind, user); err != nil {
				return err
			}
		}
		_, err := tx.ExecContext(ctx, "DELETE FROM waivers WHERE name = ?", r.Name)
		return err
	})
}

func findRestrictions(ctx context.Context, db state.Querier, where string, arguments ...any) ([]Restriction, error) {
	return state.Collect(ctx, db, func(rows *sql.Rows, r *Restriction) error {
		var restricted, waived []byte
		if err := rows.Scan(&r.Name, &r.Kind, &restricted, &waived); err != nil {
			return err
		}
		return errors.Join(json.Unmarshal(restricted, &r.Users), json.Unmarshal(waived, &r.WaivedFor))
	}, `SELECT name, kind, iif(min(user) = '', '[]', json_group_array(user)),
		(SELECT json_group_array(users.name) FROM waivers JOIN users ON id = user_id WHERE waivers.name = r.name)
		FROM restrictions r WHERE `+where+" GROUP BY name, kind ORDER BY name, kind", arguments...)
}

// Restrictions returns them all, by name.
func (s *Store) Restrictions(ctx context.Context) ([]Restriction, error) {
	return findRestrictions(ctx, s.db, "true")
}

// RestrictionsOn returns those that shut a user out, unless it is an administrator.
func (s *Store) RestrictionsOn(ctx context.Context, account Account) ([]Restriction, error) {
	const shutsOut = "user IN ('', ?) AND name NOT IN (SELECT name FROM waivers WHERE user_id = ?)"
	return findRestrictions(ctx, s.db, shutsOut, account.Name, account.ID)
}

// Waive lifts the restrictions of a name for one user, or for all when that is empty.
func (s *Store) Waive(ctx context.Context, name, user string) error {
	return state.Transact(ctx, s.db, func(tx *sql.Tx) error {
		found, err := findRestrictions(ctx, tx, "name = ?", name)
		if err != nil {
			return err
		}
		if len(found) == 0 {
			return fmt.Errorf("restriction %s %w; LIST RESTRICTIONS names those that do", name, catalog.ErrNotFound)
		}
		if user == "" {
			_, err := tx.ExecContext(ctx, "DELETE FROM restrictions WHERE name = ?", name)
			return err
		}
		account, err := named(ctx, tx, user)
		if err == nil {
			_, err = tx.ExecContext(ctx, "INSERT OR IGNORE INTO waivers VALUES (?, ?)", name, account.ID)
		}
		return err
	})
}
