package sqlbase

import (
	"context"
	"maps"

	"github.com/vqload/vqload/adapters"
)

// Catalog is where a table is looked up: the pool, or a load's own session.
type Catalog interface {
	// EachRow runs a query, and calls visit after each row is scanned into fields.
	EachRow(ctx context.Context, query string, fields []any, visit func()) error
}

// Shape is all that a load's plan assumes of a table. It has an entry for each
// column, by name. A family may keep other facts under the empty name.
type Shape map[string]string

// checkShape fails if the table's definition is not the plan's. Until its
// transaction ends, a session that has written to the table keeps it from changing.
func (s *script) checkShape(ctx context.Context, catalog Catalog) error {
	now, err := s.loader.Shape(ctx, catalog)
	if err != nil {
		return s.failure(err)
	}
	for _, column := range s.Added {
		delete(now, column.Name)
	}
	if !maps.Equal(now, s.Shape) {
		return adapters.TableChanged(s.Table)
	}
	_, err = s.checkReferrers(ctx, catalog)
	return err
}
