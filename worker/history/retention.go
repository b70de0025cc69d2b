package history

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vqload/vqload/properties"
)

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
