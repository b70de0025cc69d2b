package load

import (
	"context"
	"errors"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

// Scratch names a table that is to live for one query. The caller creates it,
// with Load, and calls drop when done. After a kill, the next load into that
// database drops it.
func (r *Runtime) Scratch(ctx context.Context, c Connection) (table adapters.TableName, drop func() error, err error) {
	database, err := r.Connect(ctx, c)
	if err != nil {
		return table, nil, err
	}
	table = c.Qualify(adapters.TableName{Name: pipeline.NewTag() + "_moved"})
	release, err := r.Locks.Wait(ctx, table.Name, func() {})
	if err != nil {
		return table, nil, err
	}
	if err := r.History.AddScratch(database.Place(), table); err != nil {
		release()
		return table, nil, err
	}
	return table, func() error {
		defer release()
		return dropScratch(context.WithoutCancel(ctx), r.History, database, table)
	}, nil
}

// sweepScratch leaves what it cannot drop for the next time.
func (r *Runtime) sweepScratch(ctx context.Context, store *history.Store, database adapters.Database) {
	tables, _ := store.Scratch(database.Place())
	for _, table := range tables {
		if release, _ := r.Locks.Try(table.Name); release != nil {
			_ = dropScratch(ctx, store, database, table)
			release()
		}
	}
}

func dropScratch(ctx context.Context, store *history.Store, database adapters.Database, table adapters.TableName) error {
	ctx, cancel := context.WithTimeout(ctx, sweepTime)
	defer cancel()
	if err := DropTable(ctx, database, table); err != nil {
		return err
	}
	return store.RemoveScratch(table)
}

// DropTable drops a table if it exists, which not every dialect can say.
func DropTable(ctx context.Context, database adapters.Database, table adapters.TableName) error {
	failure := database.Exec(ctx, "DROP TABLE "+table.SQL(database))
	if failure == nil {
		return nil
	}
	source, err := database.Read(ctx, adapters.Relation{Table: table}, nil)
	if errors.Is(err, adapters.ErrNoTable) {
		return nil
	}
	if err == nil {
		_ = source.Close()
	}
	return failure
}
