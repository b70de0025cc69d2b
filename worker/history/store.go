package history

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
)

// Log is the part of Storage that a Store offers as it is. Its calls take no
// context, since a load that was cancelled must still be recorded.
type Log interface {
	// Open does the slow part of the first write ahead of time. No call needs it.
	Open() error
	// Add stores a new record. It reports false when the ID is taken.
	Add(r *Record) (bool, error)
	// Latest returns at most so many records, the latest start first.
	Latest(most int) ([]Record, error)
	// Unfinished returns the records of which IsUnfinished is true, the earliest start first.
	Unfinished() ([]Record, error)
	// After returns the records that are unfinished or were added or saved after
	// a mark, and the current mark.
	After(mark int64) (records []Record, now int64, err error)

	// AddScratch notes a table that is to live for one query only.
	AddScratch(place string, table adapters.TableName) error
	// RemoveScratch forgets a table that has been dropped.
	RemoveScratch(table adapters.TableName) error
	// Scratch lists the scratch tables of a database.
	Scratch(place string) ([]adapters.TableName, error)
}

// Storage keeps the records of loads, and the names of scratch tables.
type Storage interface {
	Log
	// Transact runs a function on a Storage whose changes commit together, or not
	// at all if it fails. No other writer comes between its reads and its writes.
	Transact(run func(Storage) error) error

	Find(id string) (_ Record, found bool, _ error)
	// Put adds or replaces a record. PutDurably also makes it outlive a power cut.
	Put(r *Record) error
	PutDurably(r *Record) error

	// Prunable returns at most so many records that started before a time, and are
	// neither unfinished nor shortened, the earliest start first.
	Prunable(before time.Time, most int) ([]Record, error)
	// HasSuccessor reports whether a load with the same Trigger and Target started later.
	HasSuccessor(r *Record) (bool, error)
	// Shorten replaces a record, and marks it as shortened. After does not see the change.
	Shorten(r *Record) error
	Delete(id string) error
}

// Store applies the rules of the history to a Storage.
type Store struct {
	Log
	storage Storage
}

// NewStore returns the history that a storage holds.
func NewStore(storage Storage) *Store { return &Store{Log: storage, storage: storage} }

// Save stores a record over the one with its ID.
func (s *Store) Save(r *Record) error {
	if r.Trace.Receipt == "" {
		return s.storage.Put(r)
	}
	// If a power cut lost a receipt, a rerun would double the rows.
	return s.storage.PutDurably(r)
}

// ErrNoLoad is wrapped by the error for an ID that the history lacks.
var ErrNoLoad = errors.New("there is no load")

// Get returns one record.
func (s *Store) Get(id string) (Record, error) {
	record, found, err := s.storage.Find(id)
	if err == nil && !found {
		err = fmt.Errorf("%w %s; LIST LOADS shows them", ErrNoLoad, id)
	}
	return record, err
}

// Prune forgets loads that ended before a time. It keeps those that are still
// to be cleared up after, and a short record of those that a rerun must know.
func (s *Store) Prune(before time.Time) error {
	// Most calls find nothing, and so need no transaction.
	old, err := endedBefore(s.storage, before)
	if len(old) == 0 {
		return err
	}
	return s.storage.Transact(func(tx Storage) error {
		// A rerun may have taken one of the IDs in the meantime.
		old, err := endedBefore(tx, before)
		for _, r := range old {
			if err := prune(tx, &r); err != nil {
				return fmt.Errorf("prune the load history: %w", err)
			}
		}
		return err
	})
}

func endedBefore(storage Storage, before time.Time) ([]Record, error) {
	// The limit bounds the time that one load spends on a long history.
	const most = 200
	started, err := storage.Prunable(before, most)
	return slices.DeleteFunc(started, func(r Record) bool { return !r.Ended.Before(before) }), err
}

func prune(tx Storage, r *Record) error {
	isNeeded, err := mayBeRerun(tx, r)
	if err != nil {
		return err
	}
	if !isNeeded {
		return tx.Delete(r.ID)
	}
	r.Schema, r.Settings, r.Statements, r.Rejects, r.Times = nil, nil, nil, nil, nil
	return tx.Shorten(r)
}

// mayBeRerun is true of a load that was given its ID, and may have changed its target.
func mayBeRerun(tx Storage, r *Record) (bool, error) {
	wasNamed := slices.ContainsFunc(r.Settings, func(v properties.Value) bool {
		return v.Key == properties.ExecutionID.Key && !IsTemplate(v.Text)
	})
	if !wasNamed || !r.Trace.Published && r.Status != Unknown {
		return false, nil
	}
	if !strings.HasPrefix(r.Trigger, ScheduleTrigger) {
		return true, nil
	}
	// A schedule's runs never overlap, so only its last one can be resumed.
	hasSuccessor, err := tx.HasSuccessor(r)
	return !hasSuccessor, err
}

// IsTemplate reports whether an execution ID comes out differently in each run.
func IsTemplate(id string) bool {
	return strings.Contains(id, "{time}") || strings.Contains(id, "{pid}")
}
