package query

import (
	"context"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
)

// watchedTable is a table that a shared result was read from. A later load that may change it makes the result stale.
type watchedTable struct {
	role       adapters.Role
	serverKind string
	name       string
	// standalone says that only a load into the table itself can change it.
	standalone bool
}

func watchTable(ctx context.Context, x *execution, t *table) watchedTable {
	w := watchedTable{role: t.site.Role, serverKind: t.site.database.Identity().Server.Kind, name: t.name}
	switch {
	case t.name == "":
	case t.site.isEmbedded():
		w.standalone = true
	case t.site.StandaloneQuery != "":
		found, err := countRowsOf(ctx, x, t.site, strings.ReplaceAll(t.site.StandaloneQuery, "$1", t.site.Literal(t.from)))
		w.standalone = err == nil && found == 1
	}
	return w
}

// mayBeChangedBy errs towards yes: a table may be the database's own view of
// another, two addresses may be one server, and a lake's tables are files.
func (w watchedTable) mayBeChangedBy(record history.Record) bool {
	kind := adapters.ServerAt(record.Place).Kind
	switch {
	case w.standalone:
		table := adapters.TableName{Name: w.name}
		return kind == w.serverKind && strings.HasSuffix(strings.ToLower("."+record.Target), strings.ToLower("."+table.String()))
	case w.role == adapters.RoleDatabase, w.role == adapters.RoleEmbedded:
		return kind == w.serverKind
	}
	return kind != load.EmbeddedName
}
