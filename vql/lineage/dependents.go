package lineage

import (
	"context"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

// Indirectly returns a test for the origins that read what a load writes through
// their database's own views or partitions. It asks each data source once, and
// is not safe for concurrent use.
func (f *Finder) Indirectly(ctx context.Context, into load.Destination) func(catalog.Origin) bool {
	type answer struct {
		dependents []adapters.TableName
		err        error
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
			found.dependents, found.err = f.dependents(ctx, origin.DataSource, into.Table)
			known[origin.DataSource] = found
		}
		// Where the database cannot be asked, any relation may be built on the table.
		return found.err != nil || slices.ContainsFunc(found.dependents, mayRead)
	}
}

// dependents names the relations of a database that are built on a table.
func (f *Finder) dependents(ctx context.Context, source catalog.Name, table adapters.TableName) ([]adapters.TableName, error) {
	views, err := f.candidateViews(ctx, source, table)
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

// candidateViews asks a database for the relations that may be built on a table, if its dialect says how.
func (f *Finder) candidateViews(ctx context.Context, source catalog.Name, table adapters.TableName) ([]adapters.Relation, error) {
	connection, err := f.Connection(ctx, source)
	if err != nil {
		return nil, err
	}
	database, err := f.Runtime.Connect(ctx, connection)
	if err != nil {
		return nil, err
	}
	// Connect has found the adapter already.
	adapter, _ := f.Runtime.AdapterOf(connection)
	query := strings.ReplaceAll(adapter.QueryDialect().DependentsQuery, "$1", database.Literal(table.Name))
	if query == "" {
		return nil, nil
	}
	rows, err := f.Runtime.Unscoped().OpenRelation(ctx, connection, adapters.Relation{SQL: query}, nil)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var views []adapters.Relation
	err = pipeline.Each(ctx, rows, func(batch *column.Batch) error {
		for row := range batch.Rows {
			text := func(col int) string { return batch.Columns[col].Text(row) }
			views = append(views, adapters.Relation{Table: adapters.TableName{Schema: text(0), Name: text(1)}, SQL: text(2)})
		}
		return nil
	})
	return views, err
}
