package history

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/state"
)

// oldLoads has a limit, which bounds the time that one load spends on a long history.
const oldLoads = "SELECT record FROM loads WHERE NOT shortened AND NOT unfinished AND started < ? ORDER BY started LIMIT 200"

// Prune forgets loads that ended before a time. It keeps those that are still
// to be cleared up after, and a short record of those that a rerun must know.
func (s *Store) Prune(before time.Time) error {
	old, err := query[Record](s.db, oldLoads, before.UnixMicro())
	old = slices.DeleteFunc(old, func(r Record) bool { return !r.Ended.Before(before) })
	if err != nil || len(old) == 0 {
		return err
	}
	return state.Transact(context.Background(), s.db, func(tx *sql.Tx) error {
		for _, r := range old {
			if err := prune(tx, r); err != nil {
				return fmt.Errorf("prune the load history: %w", err)
			}
		}
		return nil
	})
}

func prune(tx *sql.Tx, r Record) error {
	// A rerun may have taken the ID since the record was read.
	const unchanged = " WHERE id = ? AND started = ? AND NOT unfinished"
	isNeeded, err := mayBeRerun(tx, r)
	if err != nil {
		return err
	}
	if !isNeeded {
		_, err := tx.Exec("DELETE FROM loads"+unchanged, r.ID, r.Started.UnixMicro())
		return err
	}
	r.Schema, r.Settings, r.Statements, r.Rejects, r.Times = nil, nil, nil, nil, nil
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	// This keeps the rowid, so that After does not take the load for a new one.
	_, err = tx.Exec("UPDATE loads SET shortened = true, record = ?"+unchanged, string(text), r.ID, r.Started.UnixMicro())
	return err
}

// mayBeRerun is true of a load that was given its ID, and may have changed its target.
func mayBeRerun(tx *sql.Tx, r Record) (bool, error) {
	wasNamed := slices.ContainsFunc(r.Settings, func(v properties.Value) bool {
		return v.Key == properties.ExecutionID.Key && !IsTemplate(v.Text)
	})
	if !wasNamed || !r.Trace.Published && r.Status != Unknown {
		return false, nil
	}
	if !strings.HasPrefix(r.Trigger, ScheduleTrigger) {
		return true, nil
	}
	// A schedule's runs never overlap, so only its last one can be taken up again.
	var isFollowed bool
	err := tx.QueryRow("SELECT EXISTS (SELECT 1 FROM loads WHERE started > ? AND record ->> 'trigger' = ? AND record ->> 'target' = ?)",
		r.Started.UnixMicro(), r.Trigger, r.Target).Scan(&isFollowed)
	return !isFollowed, err
}

// IsTemplate reports whether an execution ID comes out differently in each run.
func IsTemplate(id string) bool {
	return strings.Contains(id, "{time}") || strings.Contains(id, "{pid}")
}
