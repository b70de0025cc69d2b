package auth

import (
	"context"
	"time"

	"github.com/vqload/vqload/properties"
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
	return s.storage.AddChange(ctx, PropertyChange{At: time.Now(), User: user, Key: change.Key, Old: change.Old, New: change.New})
}
