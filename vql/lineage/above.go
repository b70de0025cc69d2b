package lineage

import (
	"context"
	"fmt"
	"slices"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

// Each of these lists relations by schema, name and definition. One with an
// empty definition counts as built on the table.
const (
	// A table's rows are also those of its partitions, and of its parents.
	abovePostgreSQL = `WITH RECURSIVE below(id) AS (
		SELECT oid FROM pg_class WHERE relname IN (%s, lower(%[1]s))
		UNION SELECT inhrelid FROM below JOIN pg_inherits ON inhparent = id
	), above(id) AS (
		SELECT id FROM below UNION SELECT up FROM above JOIN (
			SELECT inhrelid, inhparent FROM pg_inherits UNION ALL
			SELECT refobjid, ev_class FROM pg_depend JOIN pg_rewrite r ON r.oid = objid
			WHERE classid = 'pg_rewrite'::regclass AND refclassid = 'pg_class'::regclass
		) edges(down, up) ON down = id
	) SELECT nspname::text, relname::text, '' AS definition FROM above JOIN pg_class c ON c.oid = id JOIN pg_namespace n ON n.oid = relnamespace
	WHERE relname NOT IN (%[1]s, lower(%[1]s)) OR relkind = 'v'`
	// MySQL shows a definition only to those with SHOW VIEW.
	aboveMySQL = `SELECT table_schema, table_name, view_definition FROM information_schema.views WHERE table_schema NOT IN ('sys', 'mysql')`
)

// Indirectly returns a test for the origins that read what a load writes through
// their database's own views or partitions. It asks each data source once, and
// is not safe for concurrent use.
func (f *Finder) Indirectly(ctx context.Context, into load.Destination) func(catalog.Origin) bool {
	type answer struct {
		above []adapters.TableName
		err   error
	}
	known := map[catalog.Name]answer{}
	return func(origin catalog.Origin) bool {
		mayRead := func(table adapters.TableName) bool {
			return f.MayRead(ctx, origin, load.Destination{Connection: into.Connection, Table: table})
		}
		// Under its own name, an origin matches just when it is in the same database.
		if into.Connection == nil || origin.Table.Name+origin.SQL == "" || !mayRead(origin.Table) {
			return false
		}
		found, asked := known[origin.DataSource]
		if !asked {
			found.above, found.err = f.above(ctx, origin.DataSource, into.Table)
			known[origin.DataSource] = found
		}
		// Where the database cannot be asked, any relation may be built on the table.
		return found.err != nil || slices.ContainsFunc(found.above, mayRead)
	}
}

// above names the relations of a database that are built on a table.
func (f *Finder) above(ctx context.Context, source catalog.Name, table adapters.TableName) ([]adapters.TableName, error) {
	views, err := f.viewsNear(ctx, source, table)
	reached := []adapters.TableName{table}
	for at := 0; at < len(reached); at++ {
		for _, view := range views {
			if (view.SQL == "" || mayName(view, reached[at])) && !slices.Contains(reached, view.Table) {
				reached = append(reached, view.Table)
			}
		}
	}
	return reached[1:], err
}

func (f *Finder) viewsNear(ctx context.Context, source catalog.Name, table adapters.TableName) (views []adapters.Relation, _ error) {
	connection, err := f.Connection(ctx, source)
	if err != nil {
		return nil, err
	}
	database, err := f.Runtime.Connect(ctx, connection)
	if err != nil {
		return nil, err
	}
	var query string
	switch database.Identity().Server.Kind {
	case "postgresql":
		query = fmt.Sprintf(abovePostgreSQL, database.Literal(table.Name))
	case "mysql":
		query = aboveMySQL
	default:
		return nil, nil
	}
	rows, err := f.Runtime.OpenRelation(ctx, connection, adapters.Relation{SQL: query}, nil)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	err = pipeline.Each(ctx, rows, func(batch *column.Batch) error {
		for row := range batch.Rows {
			text := func(col int) string { return batch.Columns[col].Text(row) }
			views = append(views, adapters.Relation{Table: adapters.TableName{Schema: text(0), Name: text(1)}, SQL: text(2)})
		}
		return nil
	})
	return views, err
}
