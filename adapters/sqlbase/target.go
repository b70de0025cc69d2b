package sqlbase

import (
	"context"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/pipeline"
)

// workTables names what a load makes beside its table.
type workTables struct {
	table adapters.TableName
	tag   string
}

// fresh becomes the table, and old is the table that it replaced.
func (w workTables) fresh() adapters.TableName { return w.table.Sibling(w.tag + "_n") }
func (w workTables) old() adapters.TableName   { return w.table.Sibling(w.tag + "_o") }

// withdrawn is the name that recovery gives to fresh, so that it can never become the table.
func (w workTables) withdrawn() adapters.TableName { return w.table.Sibling(w.tag + "_w") }

// stage holds rows on their way into another table.
func (w workTables) stage() adapters.TableName { return w.table.Sibling(w.tag + "_s") }

// marker has one row, which changes in the same transaction as the table.
func (w workTables) marker() adapters.TableName { return w.table.Sibling(w.tag + "_m") }

type target struct {
	*Database
	name adapters.TableName
}

func (t *target) Name() string { return t.name.String() }

func (t *target) Plan(ctx context.Context, request pipeline.Request) (*pipeline.TargetPlan, error) {
	return t.family.Plan(ctx, t.name, request)
}
