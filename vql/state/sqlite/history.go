package sqlite

import (
	"context"
	"time"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/history"
)

type historyStorage struct{ session }

const intoLoads = " INTO loads (id, started, unfinished, record) VALUES (?, ?, ?, ?)"

func loadRow(r *history.Record) []any {
	return []any{r.ID, r.Started.UnixMicro(), r.IsUnfinished(), asJSON{r}}
}

func (s historyStorage) records(clauses string, arguments ...any) ([]history.Record, error) {
	return all(context.Background(), s.session, jsonColumn[history.Record], "SELECT record FROM loads "+clauses, arguments...)
}

func (s historyStorage) Open() error {
	_, err := s.db.open()
	return err
}

func (s historyStorage) Transact(run func(history.Storage) error) error {
	return s.transact(context.Background(), func(tx session) error { return run(historyStorage{tx}) })
}

func (s historyStorage) Add(r *history.Record) (bool, error) {
	const insert = "INSERT" + intoLoads + " ON CONFLICT DO NOTHING"
	added, err := s.execCount(context.Background(), insert, loadRow(r)...)
	return added > 0, err
}

// Put gives the record a new, higher rowid, which is the mark of After.
func (s historyStorage) Put(r *history.Record) error {
	return s.exec(context.Background(), "REPLACE"+intoLoads, loadRow(r)...)
}

func (s historyStorage) PutDurably(r *history.Record) error {
	return historyStorage{s.durable()}.Put(r)
}

func (s historyStorage) Find(id string) (history.Record, bool, error) {
	return one(context.Background(), s.session, jsonColumn[history.Record], "SELECT record FROM loads WHERE id = ?", id)
}

func (s historyStorage) Latest(most int) ([]history.Record, error) {
	return s.records("ORDER BY started DESC LIMIT ?", most)
}

func (s historyStorage) Unfinished() ([]history.Record, error) {
	return s.records("WHERE unfinished ORDER BY started")
}

func (s historyStorage) After(mark int64) ([]history.Record, int64, error) {
	now, _, err := one(context.Background(), s.session, plainColumn[int64], "SELECT coalesce(max(rowid), 0) FROM loads")
	if err != nil {
		return nil, 0, err
	}
	records, err := s.records("WHERE rowid > ? UNION SELECT record FROM loads WHERE unfinished", mark)
	return records, now, err
}

func (s historyStorage) Prunable(before time.Time, most int) ([]history.Record, error) {
	return s.records("WHERE NOT shortened AND NOT unfinished AND started < ? ORDER BY started LIMIT ?", before.UnixMicro(), most)
}

func (s historyStorage) HasSuccessor(r *history.Record) (bool, error) {
	const clauses = "WHERE started > ? AND record ->> 'trigger' = ? AND record ->> 'target' = ? LIMIT 1"
	later, err := s.records(clauses, r.Started.UnixMicro(), r.Trigger, r.Target)
	return len(later) > 0, err
}

func (s historyStorage) Shorten(r *history.Record) error {
	return s.exec(context.Background(), "UPDATE loads SET shortened = true, record = ? WHERE id = ?", asJSON{r}, r.ID)
}

func (s historyStorage) Delete(id string) error {
	return s.exec(context.Background(), "DELETE FROM loads WHERE id = ?", id)
}

func (s historyStorage) AddScratch(place string, table adapters.TableName) error {
	return s.exec(context.Background(), "INSERT INTO scratch_tables VALUES (?, ?, ?)", table.Name, place, asJSON{table})
}

func (s historyStorage) RemoveScratch(table adapters.TableName) error {
	return s.exec(context.Background(), "DELETE FROM scratch_tables WHERE name = ?", table.Name)
}

func (s historyStorage) Scratch(place string) ([]adapters.TableName, error) {
	return all(context.Background(), s.session, jsonColumn[adapters.TableName], "SELECT record FROM scratch_tables WHERE place = ?", place)
}
