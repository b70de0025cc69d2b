package lake

import (
	"context"
	"fmt"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/pipeline"
)

// Receipt is the workflow's part of a receipt. An engine embeds it in its own.
type Receipt struct {
	Swap  *Swap         `json:"swap,omitempty"`
	Added *AddedColumns `json:"added,omitempty"`
}

// AddedColumns are the columns that a load has added to its target ahead of the rows.
type AddedColumns struct {
	Table   adapters.TableName `json:"table"`
	Columns []string           `json:"columns"`
}

// Recover implements pipeline.Target.Recover. Unless the load was a swap, it
// calls recoverCommit for the outcome of the engine's own Commit.
func (r Receipt) Recover(ctx context.Context, c Catalog, recoverCommit func() (pipeline.Outcome, error)) (pipeline.Outcome, error) {
	if r.Swap != nil {
		return r.Swap.Recover(ctx, c)
	}
	outcome, err := recoverCommit()
	if outcome == pipeline.NotPublished && r.Added != nil {
		r.Added.drop(ctx, c)
	}
	return outcome, err
}

// drop removes the columns, unless somebody has filled them since. Not every kind
// of table can drop one, and an empty column changes no row, so a failure is not reported.
func (a *AddedColumns) drop(ctx context.Context, c Catalog) {
	for _, name := range a.Columns {
		table, column := a.Table.SQL(c), c.Quote(name)
		filled, err := c.Rows(ctx, fmt.Sprintf("SELECT 1 FROM %s WHERE %s IS NOT NULL LIMIT 1", table, column))
		if err == nil && filled == nil {
			_ = Define(ctx, c, fmt.Sprintf("ALTER TABLE %s DROP COLUMN %s", table, column))
		}
	}
}
