package adapters

import (
	"fmt"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
)

// How each interface asks for a mode.
var (
	UpsertOption  = worker.Hint{CommandLine: "--mode upsert", VQL: "ON DUPLICATE KEY UPDATE"}
	ReplaceOption = worker.Hint{CommandLine: "--mode replace", VQL: "a query that has the table's columns"}
)

// Refuse is the error for a load that a table does not allow.
func Refuse(hint worker.Hint, format string, arguments ...any) error {
	return &worker.Error{Code: worker.CodeRefused, Err: fmt.Errorf(format, arguments...), Hint: hint}
}

// NoTable is the error for a source that does not exist.
func NoTable(table TableName) error { return fmt.Errorf("table %s %w", table, ErrNoTable) }

// RefuseComputed is the error for a source that has values for a generated column.
func RefuseComputed(table TableName, column string) error {
	hint := worker.Hintf("leave it out with %s", pipeline.HintToLeaveOut(column))
	return Refuse(hint, "table %s computes its column %s itself", table, column)
}

// TableChanged is the error for a table whose definition is no longer the one
// that the load's rows were checked for.
func TableChanged(table TableName) error {
	return &worker.Error{
		Code: worker.CodeTargetChanged, Retryable: true, Hint: worker.Hintf("run the load again"),
		Err: fmt.Errorf("table %s was created, changed or dropped during the load, so the load was undone", table),
	}
}

// TableAppeared is the error for a table that another session made during the load.
func TableAppeared(table TableName, mode pipeline.Mode) error {
	if mode != pipeline.Create {
		return TableChanged(table)
	}
	return worker.Errorf(worker.CodeTargetChanged, "table %s %w, since another session has just made it", table, pipeline.ErrExists)
}

// Hidden is what a database may keep from a login, in words that follow a table's name.
type Hidden string

// What may be hidden.
const (
	HiddenRows    Hidden = "has a row policy, so this user may not see all its rows"
	HiddenColumns Hidden = "has columns that this user may not read"
	HiddenValues  Hidden = "has columns that are masked for this user"
	HiddenKeys    Hidden = "may be referred to by tables that this user cannot see, whose rows would be deleted or changed with its own"
)

// RefuseCopy is the error for a source of which only a part would be copied.
func (h Hidden) RefuseCopy(table TableName) error {
	hint := worker.Hintf("connect as a user who sees all of it, or copy what this one sees with %s", visibleOnly())
	return Refuse(hint, "table %s %s", table, h)
}

// RefuseReplace is the error for a replace that could leave old rows, or change other tables.
func (h Hidden) RefuseReplace(table TableName) error {
	hint := worker.Hintf("connect as a user who sees more, use %s, or replace its rows anyway with %s", UpsertOption, visibleOnly())
	return Refuse(hint, "table %s %s", table, h)
}

func visibleOnly() worker.Hint { return worker.Option(properties.VisibleOnly.Declaration, "true") }

// NeedsAll reports whether a read fails when the login sees only a part of the table.
func (r Relation) NeedsAll(settings *properties.Settings) bool {
	return r.Whole && !properties.VisibleOnly.Of(settings)
}

// SetOption names a property that has no flag of its own, with a value.
func SetOption(property *properties.Declaration, value string) worker.Hint {
	return worker.Hint{CommandLine: "--set " + property.Alias + "=" + value, VQL: worker.Option(property, value).VQL}
}
