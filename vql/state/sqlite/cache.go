package sqlite

import (
	"context"
	"time"

	"github.com/vqload/vqload/vql/cache/cachestate"
)

type cacheStorage struct{ session }

// where is a WHERE clause under construction.
type where struct {
	text      string
	arguments []any
}

func (w *where) and(condition string, arguments ...any) {
	w.text += " AND " + condition
	w.arguments = append(w.arguments, arguments...)
}

func cacheEntryColumns(e *cachestate.Entry) []any { return []any{&e.ID, &e.Live, asJSON{e}} }

func (s cacheStorage) Entries(ctx context.Context, filter cachestate.EntryFilter) ([]cachestate.Entry, error) {
	w := where{text: "WHERE true"}
	if filter.View != nil {
		w.and("db = ? AND name = ?", filter.View.Database, filter.View.Name)
	}
	if filter.Live != nil {
		w.and("live = ?", *filter.Live)
	}
	if filter.Table != "" {
		w.and("relation = ?", filter.Table)
	}
	query := "SELECT id, live, body FROM cache_entries " + w.text + " ORDER BY db, name, id"
	return all(ctx, s.session, cacheEntryColumns, query, w.arguments...)
}

func (s cacheStorage) AddEntry(ctx context.Context, e cachestate.Entry) error {
	const insert = "INSERT OR IGNORE INTO cache_entries VALUES (NULL, ?, ?, ?, false, ?)"
	return s.exec(ctx, insert, e.Table.Name, e.View.Database, e.View.Name, asJSON{e})
}

func (s cacheStorage) UpdateEntry(ctx context.Context, e cachestate.Entry) error {
	return s.exec(ctx, "UPDATE cache_entries SET body = ? WHERE relation = ?", asJSON{e}, e.Table.Name)
}

func (s cacheStorage) PublishEntry(ctx context.Context, e cachestate.Entry, retired ...cachestate.Entry) error {
	return s.transact(ctx, func(tx session) error {
		if err := (cacheStorage{tx}).RetireEntries(ctx, retired...); err != nil {
			return err
		}
		return tx.exec(ctx, "UPDATE cache_entries SET live = true, body = ? WHERE relation = ?", asJSON{e}, e.Table.Name)
	})
}

func (s cacheStorage) RetireEntries(ctx context.Context, entries ...cachestate.Entry) error {
	return each(ctx, s.session, entries, func(tx session, e cachestate.Entry) error {
		return tx.exec(ctx, "UPDATE cache_entries SET live = false WHERE relation = ?", e.Table.Name)
	})
}

func (s cacheStorage) DeleteEntry(ctx context.Context, e cachestate.Entry) error {
	return s.exec(ctx, "DELETE FROM cache_entries WHERE relation = ?", e.Table.Name)
}

// reloadColumns lists all columns of pending_reloads, in order.
func reloadColumns(r *cachestate.PendingReload) []any {
	return []any{
		&r.ID, &r.View.Database, &r.View.Name, &r.Summary, &r.State, &r.Owner, &r.Cause,
		&r.Failure, &r.Failures, asTime{&r.Failed, time.Second}, asTime{&r.Until, time.Second},
	}
}

func (s cacheStorage) Reloads(ctx context.Context, filter cachestate.ReloadFilter) ([]cachestate.PendingReload, error) {
	w := where{text: "WHERE true"}
	if filter.IDs != nil {
		w.and("id IN (SELECT value FROM json_each(?))", asJSON{filter.IDs})
	}
	if filter.Node != nil {
		w.and("db = ? AND name = ? AND summary = ?", filter.Node.View.Database, filter.Node.View.Name, filter.Node.Summary)
	}
	if filter.Owner != "" {
		w.and("owner = ?", filter.Owner)
	}
	if filter.States != nil {
		w.and("stage IN (SELECT value FROM json_each(?))", asJSON{filter.States})
	}
	return all(ctx, s.session, reloadColumns, "SELECT * FROM pending_reloads "+w.text+" ORDER BY id", w.arguments...)
}

func (s cacheStorage) AddReloads(ctx context.Context, reloads []cachestate.PendingReload) (ids []int64, err error) {
	err = each(ctx, s.session, reloads, func(tx session, r cachestate.PendingReload) error {
		const insert = "INSERT INTO pending_reloads VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) RETURNING id"
		id, _, err := one(ctx, tx, plainColumn[int64], insert, reloadColumns(&r)[1:]...)
		ids = append(ids, id)
		return err
	})
	return ids, err
}

func (s cacheStorage) UpdateReloads(ctx context.Context, filter cachestate.ReloadFilter, change func(*cachestate.PendingReload)) error {
	return s.transact(ctx, func(tx session) error {
		reloads, err := cacheStorage{tx}.Reloads(ctx, filter)
		if err != nil {
			return err
		}
		return each(ctx, tx, reloads, func(tx session, r cachestate.PendingReload) error {
			change(&r)
			return tx.exec(ctx, "REPLACE INTO pending_reloads VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", reloadColumns(&r)...)
		})
	})
}

func (s cacheStorage) DeleteReloads(ctx context.Context, ids []int64) error {
	return each(ctx, s.session, ids, func(tx session, id int64) error {
		return tx.exec(ctx, "DELETE FROM pending_reloads WHERE id = ?", id)
	})
}
