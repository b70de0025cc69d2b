// Package auth keeps who may log in, what they may do, and which properties
// they changed.
package auth

import (
	"context"
	"time"

	"github.com/vqload/vqload/properties"
)

// Reader is the part of Storage that a Store offers as it is.
type Reader interface {
	// ByID returns a user as it is now, and false once it has been dropped.
	ByID(ctx context.Context, id int64) (_ Account, found bool, _ error)
	// List returns every user, by name.
	List(ctx context.Context) ([]Account, error)
	// Changes returns at most so many changes, newest first.
	Changes(ctx context.Context, most int) ([]PropertyChange, error)
}

// Storage keeps users, restrictions and the log of changed properties. It
// compares and sorts the names of users without regard to ASCII letter case.
type Storage interface {
	Reader
	// Transact runs a function on a Storage whose changes commit together, or not
	// at all if it fails. No other writer comes between its reads and its writes.
	Transact(ctx context.Context, run func(Storage) error) error

	ByName(ctx context.Context, name string) (_ Account, found bool, _ error)
	// SaveAccount replaces the account of the same name, which keeps its ID, or adds one with a new ID.
	SaveAccount(ctx context.Context, account Account) error
	// DeleteAccount also deletes the account's waivers.
	DeleteAccount(ctx context.Context, id int64) error
	AddChange(ctx context.Context, change PropertyChange) error

	// Restrictions returns those that list one of some users, or all if none is
	// given. They are sorted by name and kind, and list only the users asked for.
	Restrictions(ctx context.Context, users ...string) ([]Restriction, error)
	// AddRestriction adds a user to a restriction, which need not exist. The user need not either.
	AddRestriction(ctx context.Context, name, kind, user string) error
	DeleteRestrictions(ctx context.Context, name string) error
	AddWaiver(ctx context.Context, name string, account int64) error
	DeleteWaivers(ctx context.Context, name string) error
}

// Store applies the rules about users to a Storage. It is safe for concurrent use.
type Store struct {
	Reader
	storage Storage
	logins  *logins
}

// NewStore returns the users that a storage holds.
func NewStore(storage Storage) *Store {
	return &Store{Reader: storage, storage: storage, logins: newLogins()}
}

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
