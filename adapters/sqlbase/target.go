package sqlbase

import (
	"context"
	"fmt"
	"strings"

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

// withdrawn is fresh, once it is sure never to become the table.
func (w workTables) withdrawn() adapters.TableName { return w.table.Sibling(w.tag + "_w") }

// stage holds rows on their way into another table.
func (w workTables) stage() adapters.TableName { return w.table.Sibling(w.tag + "_s") }

// marker has one row, which changes in the same transaction as the table.
func (w workTables) marker() adapters.TableName { return w.table.Sibling(w.tag + "_m") }

// evidence is what shows whether a publish took effect.
type evidence string

const (
	byRename  evidence = "rename"
	byMarker  evidence = "marker"
	byNothing evidence = "nothing"
)

func (w workTables) receipt(by evidence) string { return fmt.Sprintf("%s %s %s", by, w.tag, w.table) }

type target struct {
	*Database
	name adapters.TableName
}

func (t *target) Name() string { return t.name.String() }

func (t *target) Plan(ctx context.Context, request pipeline.Request) (*pipeline.TargetPlan, error) {
	return t.family.Plan(ctx, t.name, request)
}

func (t *target) Discard(ctx context.Context, name string) error {
	var column, tag, of string
	if family, ok := t.family.(CommitsDefinitions); ok {
		if _, err := fmt.Sscanf(name, addedColumn, &column, &tag, &of); err == nil {
			table, err := adapters.ParseTableName(of)
			if err != nil {
				return err
			}
			return t.discardColumn(ctx, family, workTables{table, tag}, column)
		}
	}
	table, err := adapters.ParseTableName(name)
	if err != nil || !strings.HasPrefix(table.Name, "vqload_") {
		return fmt.Errorf("%s is not a work table of vqload", name)
	}
	if exists, err := t.Exists(ctx, table); err != nil || !exists {
		return err
	}
	return t.Exec(ctx, t.family.DropTable(table))
}

func (t *target) Recover(ctx context.Context, receipt string) (pipeline.Outcome, error) {
	by, rest, _ := strings.Cut(receipt, " ")
	tag, name, _ := strings.Cut(rest, " ")
	table, err := adapters.ParseTableName(name)
	if err != nil {
		return pipeline.Unknown, fmt.Errorf("the receipt %q is not of this database", receipt)
	}
	switch evidence(by) {
	case byRename:
		return t.recoverRename(ctx, workTables{table, tag})
	case byMarker:
		return t.recoverCommit(ctx, workTables{table, tag}.marker())
	}
	return pipeline.Unknown, nil
}

func (t *target) recoverCommit(ctx context.Context, marker adapters.TableName) (pipeline.Outcome, error) {
	if exists, err := t.Exists(ctx, marker); err != nil || !exists {
		return pipeline.Unknown, err
	}
	// The update waits for the load's transaction, which may still be ending.
	if err := t.Exec(ctx, "UPDATE "+marker.SQL(t.family)+" SET done = done"); err != nil {
		return pipeline.Unknown, err
	}
	var done bool
	if err := t.Row(ctx, "SELECT done FROM "+marker.SQL(t.family), &done); err != nil {
		return pipeline.Unknown, err
	}
	if done {
		return pipeline.Published, nil
	}
	return pipeline.NotPublished, nil
}

func (t *target) recoverRename(ctx context.Context, names workTables) (pipeline.Outcome, error) {
	// The server may still be about to run the load's rename. Only one of the
	// two can succeed, so what exists afterwards is final.
	withdrawal := t.Exec(ctx, t.family.Rename(names.fresh(), names.withdrawn()))
	exists := map[adapters.TableName]bool{}
	for _, table := range []adapters.TableName{names.fresh(), names.withdrawn(), names.old(), names.table} {
		var err error
		exists[table], err = t.Exists(ctx, table)
		if err != nil {
			return pipeline.Unknown, err
		}
	}
	switch withdrawn := exists[names.withdrawn()]; {
	case exists[names.fresh()] && t.family.IsDenied(withdrawal):
		// The load had no more right to rename it.
		return pipeline.NotPublished, nil
	case exists[names.fresh()]:
		return pipeline.Unknown, withdrawal
	case withdrawn && exists[names.old()] && !exists[names.table]:
		return pipeline.NotPublished, t.Exec(ctx, t.family.Rename(names.old(), names.table))
	case withdrawn:
		return pipeline.NotPublished, nil
	case exists[names.table]:
		return pipeline.Published, nil
	}
	return pipeline.Unknown, nil
}
