package auth

import (
	"context"
	"database/sql"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/state"
)

// PropertyChange is one SET. Secret values are masked, and nil is no value.
type PropertyChange struct {
	At   time.Time `json:"at"`
	User string    `json:"user"`
	Key  string    `json:"key"`
	Old  *string   `json:"old"`
	New  *string   `json:"new"`
}

// RecordChange notes who changed a property.
func (s *Store) RecordChange(ctx context.Context, user string, change properties.Change) error {
	_, err := s.db.ExecContext(ctx, "INSERT INTO property_changes (at, user, key, old, new) VALUES (?, ?, ?, ?, ?)",
		time.Now().UnixMicro(), user, change.Key, change.Old, change.New)
	return err
}

// Changes returns at most so many changes, newest first.
func (s *Store) Changes(ctx context.Context, most int) ([]PropertyChange, error) {
	return state.Collect(ctx, s.db, func(rows *sql.Rows, c *PropertyChange) error {
		var at int64
		err := rows.Scan(&at, &c.User, &c.Key, &c.Old, &c.New)
		c.At = time.UnixMicro(at)
		return err
	}, "SELECT at, user, key, old, new FROM property_changes ORDER BY id DESC LIMIT ?", most)
}
