package sqlite

import (
	"context"

	"github.com/vqload/vqload/vql/catalog"
)

type catalogStorage struct{ session }

const (
	selectEntries = "SELECT kind, db, name, class, folder, description FROM elements "
	// isRef takes the arguments that refKey returns.
	isRef   = "kind = ? AND db = ? AND name = ?"
	idOfRef = "(SELECT id FROM elements WHERE " + isRef + ")"
)

func refKey(ref catalog.Ref) []any { return []any{ref.Kind, ref.Name.Database, ref.Name.Name} }

func entryColumns(e *catalog.Entry) []any {
	return []any{&e.Kind, &e.Name.Database, &e.Name.Name, &e.Class, &e.Folder, &e.Description}
}

func (s catalogStorage) Transact(ctx context.Context, run func(catalog.Storage) error) error {
	return s.transact(ctx, func(tx session) error { return run(catalogStorage{tx}) })
}

func (s catalogStorage) Entry(ctx context.Context, ref catalog.Ref) (catalog.Entry, bool, error) {
	return one(ctx, s.session, entryColumns, selectEntries+"WHERE "+isRef, refKey(ref)...)
}

func (s catalogStorage) Definition(ctx context.Context, ref catalog.Ref) ([]byte, bool, error) {
	return one(ctx, s.session, plainColumn[[]byte], "SELECT definition FROM elements WHERE "+isRef, refKey(ref)...)
}

func (s catalogStorage) List(ctx context.Context, kind catalog.Kind, database string) ([]catalog.Entry, error) {
	return all(ctx, s.session, entryColumns, selectEntries+"WHERE kind = ? AND ? IN (db, '') ORDER BY db, name", kind, database)
}

func (s catalogStorage) Uses(ctx context.Context, ref catalog.Ref) ([]catalog.Entry, error) {
	const query = selectEntries + "WHERE id IN (SELECT uses FROM dependencies WHERE element = " + idOfRef + ") ORDER BY id"
	return all(ctx, s.session, entryColumns, query, refKey(ref)...)
}

func (s catalogStorage) Downstream(ctx context.Context, ref catalog.Ref) ([]catalog.Entry, error) {
	const query = `WITH RECURSIVE above (id) AS (
		SELECT element FROM dependencies WHERE uses = ` + idOfRef + `
		UNION SELECT element FROM dependencies JOIN above ON uses = above.id)
		` + selectEntries + "WHERE id IN above ORDER BY id"
	return all(ctx, s.session, entryColumns, query, refKey(ref)...)
}

func (s catalogStorage) OwnedBy(ctx context.Context, account int64) ([]catalog.Entry, error) {
	return all(ctx, s.session, entryColumns, selectEntries+"WHERE owner = ? ORDER BY id", account)
}

func (s catalogStorage) Materialized(ctx context.Context) ([][]byte, error) {
	return all(ctx, s.session, plainColumn[[]byte], "SELECT definition FROM elements WHERE materialized ORDER BY id")
}

func (s catalogStorage) Put(ctx context.Context, r catalog.Record) error {
	const upsert = `INSERT INTO elements VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9) ON CONFLICT DO UPDATE
		SET class = ?4, folder = ?5, description = ?6, owner = ?7, materialized = ?8, definition = ?9`
	const link = "INSERT INTO dependencies VALUES (" + idOfRef + ", " + idOfRef + ") ON CONFLICT DO NOTHING"
	return s.transact(ctx, func(tx session) error {
		row := append(refKey(r.Ref()), r.Class, r.Folder, r.Description, r.OwnerID, r.Materialized, r.Definition)
		if err := tx.exec(ctx, upsert, row...); err != nil {
			return err
		}
		if err := tx.exec(ctx, "DELETE FROM dependencies WHERE element = "+idOfRef, refKey(r.Ref())...); err != nil {
			return err
		}
		return each(ctx, tx, r.Uses, func(tx session, used catalog.Ref) error {
			return tx.exec(ctx, link, append(refKey(r.Ref()), refKey(used)...)...)
		})
	})
}

func (s catalogStorage) Delete(ctx context.Context, ref catalog.Ref) error {
	return s.exec(ctx, "DELETE FROM elements WHERE "+isRef, refKey(ref)...)
}
