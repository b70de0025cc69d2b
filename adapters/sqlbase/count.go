package sqlbase

import (
	"context"
	"fmt"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker"
)

// CountKeys is a query for the fewest rows that a standard MERGE of a stage
// changes. Count is the family's aggregate.
func (j *Job) CountKeys(d adapters.Dialect, count string, stage adapters.TableName) string {
	query := fmt.Sprintf("SELECT %s(*) FROM (SELECT DISTINCT %s FROM %s) s", count, adapters.QuoteAll(d, j.KeyNames()), stage.SQL(d))
	if len(j.ValueNames()) > 0 {
		return query
	}
	return fmt.Sprintf("%s WHERE NOT EXISTS (SELECT 1 FROM %s t WHERE %s)", query, j.Table.SQL(d), j.KeysMatch(d))
}

// deleteOld removes the rows that a replace drops, and returns their number.
func (s *script) deleteOld(ctx context.Context, session *Session) (int64, error) {
	if !s.Reacts {
		return s.deleteAlone(ctx, session)
	}
	old, err := session.count(ctx, s.loader.CountRows())
	if err != nil {
		return 0, err
	}
	if err := session.Exec(ctx, s.deletion...); err != nil {
		return 0, err
	}
	left, err := session.count(ctx, s.loader.CountRows())
	if err == nil && left > 0 {
		hint := worker.Hintf("change it, or use %s", adapters.UpsertOption)
		return 0, adapters.Refuse(hint, "a trigger keeps %s from being deleted", worker.Count(left, "old row"))
	}
	return old, err
}

// deleteAlone fails if the deletion is seen to change other tables.
func (s *script) deleteAlone(ctx context.Context, session *Session) (int64, error) {
	before, err := s.countChanges(ctx, session)
	if err != nil {
		return 0, err
	}
	removed, err := session.change(ctx, s.deletion)
	if err != nil {
		return 0, err
	}
	after, err := s.countChanges(ctx, session)
	if err == nil && after-before > removed {
		return 0, adapters.HiddenKeys.RefuseReplace(s.Table)
	}
	return removed, err
}

func (s *script) countChanges(ctx context.Context, session *Session) (sum int64, err error) {
	if s.CountChanges == "" {
		return 0, nil
	}
	var name string
	var count int64
	err = session.EachRow(ctx, s.CountChanges, []any{&name, &count}, func() { sum += count })
	return sum, err
}

// moveIn moves a stage's rows into the table, and checks that it took them all.
func (s *script) moveIn(ctx context.Context, session *Session, staged int64) error {
	last := len(s.move) - 1
	if err := session.Exec(ctx, s.move[:last]...); err != nil {
		return err
	}
	due, err := s.countDue(ctx, session, staged)
	if err != nil {
		return err
	}
	moved, err := s.countMoved(ctx, session, s.move[last:])
	if err == nil && moved < due {
		return adapters.Refuse(worker.Hintf("look for a trigger or a policy that drops rows"),
			"it took %d of %d rows, so nothing was loaded", moved, due)
	}
	return err
}

func (s *script) countDue(ctx context.Context, session *Session, staged int64) (int64, error) {
	if s.Key == nil {
		return staged, nil
	}
	if query := s.loader.CountDue(s.filled); query != "" {
		return session.count(ctx, query)
	}
	return 0, nil
}

func (s *script) countMoved(ctx context.Context, session *Session, statements []string) (int64, error) {
	if !s.Intercepts {
		return session.change(ctx, statements)
	}
	before, err := session.count(ctx, s.loader.CountRows())
	if err != nil {
		return 0, err
	}
	if err := session.Exec(ctx, statements...); err != nil {
		return 0, err
	}
	after, err := session.count(ctx, s.loader.CountRows())
	return after - before, err
}
