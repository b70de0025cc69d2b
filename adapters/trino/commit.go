package trino

import (
	"context"
	"fmt"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/worker/pipeline"
)

// Commit is one INSERT or MERGE, and a check of the number of rows that the server reports for it.
func (p *planner) Commit() lake.Commit {
	rows := p.inputRows()
	if p.UsesWork() {
		rows = p.Work().SQL(p)
	}
	commit := lake.Commit{AddColumns: p.addColumns(p.Target)}
	change := adapters.Step{SQL: adapters.InsertSelect(p, p.Target, p.Schema.Names(), rows), Do: p.sendChange}
	verify := func(context.Context, *pipeline.Run) error { return p.CheckArrived(p.reported, p.Rows) }
	switch {
	case p.Mode == pipeline.Upsert:
		change.SQL = p.Merge(p, p.Target, p.LastOfKeys(p, rows))
		// Each row of a key that the table has twice is reported.
		verify = func(context.Context, *pipeline.Run) error { return p.CheckArrived(min(p.reported, p.keys), p.keys) }
	case p.Mode == pipeline.Replace && p.merges():
		change.SQL, verify = p.replacingMerge(rows), p.verifyReplacingMerge
	case p.Mode == pipeline.Replace:
		change.Explain = adviseOverwrite
		commit.Prepare = []adapters.Step{adapters.Action(p.refuseEmptyOverwrite)}
	}
	commit.Change, commit.Verify = []adapters.Step{change}, []adapters.Step{adapters.Action(verify)}
	return commit
}

func (p *planner) EncodeReceipt() string {
	if p.change != nil {
		p.change.Rows = p.Rows
	}
	return receipts.Encode(receipt{Change: p.change, Receipt: p.Receipt})
}

// sendChange records the ID of the query before the server begins it.
func (p *planner) sendChange(ctx context.Context, run *pipeline.Run, statement string) (err error) {
	p.reported, err = p.session.execWatched(ctx, statement, func(id string) error {
		p.change.Query = id
		return run.Amend(p.EncodeReceipt())
	})
	return err
}

func (p *planner) refuseEmptyOverwrite(context.Context, *pipeline.Run) error {
	if p.Rows == 0 {
		return fmt.Errorf("the source has no rows, and %s cannot empty the external table %s; remove its files yourself",
			p.Product, p.Target)
	}
	return nil
}

// replacingMerge deletes the old rows and inserts the new ones in one commit.
// One extra source row matches every old row, and the others match none. The
// condition is an equality with a value of the table, which makes a hash join.
func (p *planner) replacingMerge(rows string) string {
	const merge = `MERGE INTO %s t USING (SELECT %s, CAST(NULL AS boolean) FROM %s s UNION ALL SELECT %strue) s (%s, vqload_old) ` +
		`ON s.vqload_old = (length(t."$path") > 0) WHEN MATCHED THEN DELETE ` +
		`WHEN NOT MATCHED AND s.vqload_old IS NULL THEN INSERT (%[2]s) VALUES (%[5]s)`
	names := p.Schema.Names()
	return fmt.Sprintf(merge, p.Target.SQL(p), adapters.QuoteAll(p, names), rows,
		strings.Repeat("NULL, ", len(names)), strings.Join(aliases(len(names)), ", "))
}

// verifyReplacingMerge allows for the deleted rows, which a MERGE reports too. If they do not
// make up the difference, they may have changed since they were counted, so the table decides.
func (p *planner) verifyReplacingMerge(ctx context.Context, _ *pipeline.Run) error {
	if p.Removed != nil && p.reported-*p.Removed == p.Rows {
		return nil
	}
	arrived, err := p.CountTarget(ctx)
	if err != nil {
		arrived = min(p.reported, p.Rows)
	}
	return p.CheckArrived(arrived, p.Rows)
}
