package mysql

import (
	"context"
	"fmt"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
)

// fitRights chooses the fastest way that the login's rights allow. It makes no
// table that the login could not drop again.
func (l *loader) fitRights(ctx context.Context, found table) error {
	// No table has this name, so the server only checks the right.
	missing := l.Table.Sibling(l.Request.Tag).SQL(l.db)
	l.Unmarked = l.db.IsDenied(l.db.Row(ctx, "TRUNCATE TABLE "+missing))
	if l.Unmarked && !l.Existing {
		return adapters.Refuse(l.rightsHint(), "this user lacks the right DROP in %s, so it cannot make the table %s", l.Table.Schema, l.Table)
	}
	l.onePass = l.goesByPrimaryKey(found) && l.mayMakeTemporary(ctx)
	l.temporary, l.Delegated = l.onePass, l.mayDelegate()
	needsStage := l.Key != nil || len(l.Added) > 0 || l.Delegated
	if !l.Existing || l.onePass || !needsStage || l.mayMakeStage(ctx, missing) {
		return nil
	}
	l.temporary = l.Key != nil && l.mayMakeTemporary(ctx)
	l.Unstaged, l.Delegated = !l.temporary, false
	return nil
}

// mayMakeStage has the server check CREATE, and then SELECT, INSERT and DELETE.
func (l *loader) mayMakeStage(ctx context.Context, missing string) bool {
	return !l.Unmarked && !l.db.IsDenied(l.db.Check(ctx, "CREATE TABLE "+missing+" (k int PRIMARY KEY)")) &&
		!l.db.IsDenied(l.db.Check(ctx, fmt.Sprintf("REPLACE INTO %s SELECT * FROM %[1]s", missing)))
}

// mayMakeTemporary has the server check the privilege. The rows of a temporary
// table are written to no log, but one statement cannot read it twice.
func (l *loader) mayMakeTemporary(ctx context.Context) bool {
	create := "CREATE TEMPORARY TABLE " + l.Table.Sibling(l.Request.Tag).SQL(l.db) + " (k int PRIMARY KEY)"
	return l.db.Check(ctx, create) == nil
}

// rightsHint names the fewest rights with which the load works.
func (l *loader) rightsHint() worker.Hint {
	rights, on := "INSERT", l.Table.SQL(l.db)
	switch {
	case !l.Existing && l.Key != nil:
		rights, on = "CREATE, ALTER, DROP, SELECT, INSERT, UPDATE, DELETE", l.db.Quote(l.Table.Schema)+".*"
	case !l.Existing:
		rights, on = "CREATE, ALTER, DROP, INSERT", l.db.Quote(l.Table.Schema)+".*"
	case l.Key != nil:
		rights = "SELECT, INSERT, UPDATE"
	case l.Mode == pipeline.Replace:
		rights = "INSERT, DELETE"
	}
	if len(l.Added) > 0 {
		rights += ", ALTER"
	}
	return worker.Hintf("have an administrator GRANT %s ON %s to this user", rights, on)
}

func (l *loader) adviseOnRights(err error) error {
	if !l.db.IsDenied(err) && !isError(err, columnDenied) {
		return err
	}
	return &worker.Error{Code: worker.CodeRefused, Err: err, Hint: l.rightsHint()}
}
