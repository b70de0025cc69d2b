package mysql

import (
	"context"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/pipeline"
)

// guardAgainstHiddenKeys keeps a replace from cascading unseen. The server shows
// a foreign key only to those who have a right on the table that has it.
func (l *loader) guardAgainstHiddenKeys(ctx context.Context) error {
	if l.Mode != pipeline.Replace || properties.VisibleOnly.Of(l.Request.Settings) || l.seesAllOf(ctx, l.Request.Tag) {
		return nil
	}
	var mayBeReferredTo, hasTriggers bool
	err := l.db.Row(ctx, "SELECT "+l.db.hasIndex(l.Table)+", "+l.db.hasTrigger(l.Table), &mayBeReferredTo, &hasTriggers)
	if err != nil || !mayBeReferredTo {
		return err
	}
	if !l.seesAllOf(ctx, l.Table.Schema) {
		return adapters.HiddenKeys.RefuseReplace(l.Table)
	}
	// A key in another database shows only in the session's counters, which
	// count cascades from version 9.6 on. A trigger's changes would count too.
	var variable, value string
	err = l.db.Row(ctx, "SHOW VARIABLES LIKE 'innodb_native_foreign_keys'", &variable, &value)
	if value == "OFF" && !hasTriggers {
		l.CountChanges = "SHOW SESSION STATUS WHERE variable_name IN ('Handler_delete', 'Handler_update')"
	}
	return err
}

// seesAllOf asks for a table that no database has. Only a user who may read
// every table of that database is told that it is missing.
func (l *loader) seesAllOf(ctx context.Context, database string) bool {
	missing := adapters.TableName{Schema: database, Name: l.Request.Tag}
	return !l.db.IsDenied(l.db.Check(ctx, "SELECT 1 FROM "+missing.SQL(l.db)))
}

// hasIndex spells a condition. It passes over the key that a server may generate.
func (d *database) hasIndex(name adapters.TableName) string {
	return "EXISTS (SELECT 1 FROM information_schema.statistics" + d.about(name) + " AND NOT column_name <=> 'my_row_id')"
}

// hasTrigger spells a condition, which is false of triggers that the user may not see.
func (d *database) hasTrigger(name adapters.TableName) string {
	return "EXISTS (SELECT 1 FROM information_schema.triggers WHERE event_object_schema = " + d.Literal(name.Schema) +
		" AND event_object_table = " + d.Literal(name.Name) + ")"
}
