package query

import (
	"context"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
)

// watch is a table that a shared result was read from.
type watch struct {
	family family
	// kind is that of the table's server.
	kind, name string
	// standalone says that only a load into the table itself can change it.
	standalone bool
}

func (x *execution) watch(ctx context.Context, t *table) watch {
	w := watch{family: t.site.family, kind: t.site.database.Identity().Server.Kind, name: t.name}
	switch {
	case t.name == "":
	case w.family == duckDB:
		w.standalone = true
	case w.family == postgreSQL:
		found, err := x.count(ctx, t.site, "SELECT 1 FROM pg_class WHERE oid = to_regclass("+t.site.database.Literal(t.from)+") "+
			"AND relkind = 'r' AND NOT (relhassubclass OR relispartition OR relhastriggers OR relrowsecurity) "+
			"AND NOT EXISTS (SELECT 1 FROM pg_trigger WHERE NOT tgisinternal) "+
			"AND NOT EXISTS (SELECT 1 FROM pg_depend WHERE classid = 'pg_rewrite'::regclass AND refobjid = pg_class.oid)")
		w.standalone = err == nil && found == 1
	}
	return w
}

// mayBeChangedBy errs towards yes: a table may be the database's own view of
// another, two addresses may be one server, and a lake's tables are files.
func (w watch) mayBeChangedBy(record history.Record) bool {
	kind := adapters.ServerAt(record.Place).Kind
	switch {
	case w.standalone:
		table := adapters.TableName{Name: w.name}
		return kind == w.kind && strings.HasSuffix(strings.ToLower("."+record.Target), strings.ToLower("."+table.String()))
	case w.family.in(duckDB | postgreSQL | mySQL):
		return kind == w.kind
	}
	return kind != load.EmbeddedName
}
