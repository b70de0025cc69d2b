package sqlbase

import (
	"context"
	"fmt"
	"slices"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/pipeline"
)

// CommitsDefinitions is a Family in which ALTER TABLE commits by itself, so that
// a failed load must drop the columns that it added.
type CommitsDefinitions interface {
	// LockOutWriters waits for those who write to a table, and keeps others
	// from it until the session's next ALTER TABLE.
	LockOutWriters(table adapters.TableName) []string
}

// addedColumn spells a column as a temporary.
const addedColumn = "the column %q that %s added to %q"

// discardColumn drops a column unless its load was published, or someone else
// has put a value in it since.
func (t *target) discardColumn(ctx context.Context, family CommitsDefinitions, names workTables, column string) error {
	if outcome, err := t.recoverCommit(ctx, names.marker()); err != nil || outcome != pipeline.NotPublished {
		return err
	}
	if exists, err := t.Exists(ctx, names.table); err != nil || !exists {
		return err
	}
	session, err := t.family.Connect(ctx)
	if err != nil {
		return err
	}
	defer session.Close()
	table, quoted := names.table.SQL(t.family), t.family.Quote(column)
	var guard []string
	if err := session.Exec(ctx, family.LockOutWriters(names.table)...); t.family.IsDenied(err) {
		// Without the lock, a constraint keeps values out. It goes with its column.
		guard = []string{fmt.Sprintf("ALTER TABLE %s ADD CHECK (%s IS NULL)", table, quoted)}
	} else if err != nil {
		return err
	}
	if columns, err := session.columnsOf(ctx, table); err != nil || !slices.Contains(columns, column) {
		return err
	}
	values, err := session.count(ctx, fmt.Sprintf("SELECT COUNT(*) FROM %s WHERE %s IS NOT NULL", table, quoted))
	if err != nil || values > 0 {
		return err
	}
	return session.Exec(ctx, append(guard, fmt.Sprintf("ALTER TABLE %s DROP COLUMN %s", table, quoted))...)
}

func (s *Session) columnsOf(ctx context.Context, table string) ([]string, error) {
	rows, err := s.Conn.QueryContext(ctx, "SELECT * FROM "+table+" WHERE 1 = 0")
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	if err := rows.Err(); err != nil {
		return nil, err
	}
	return rows.Columns()
}
