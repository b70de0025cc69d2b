package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// primaryKey returns the key of a view or of its wrapper, or nothing.
func (m *Manager) primaryKey(ctx context.Context, view catalog.View) ([]string, error) {
	if view.Class == catalog.Derived {
		return view.PrimaryKey, nil
	}
	at, err := m.Locate(ctx, view)
	return at.PrimaryKey, err
}

// conflicting returns the entries that hold another version of a row that a new entry has.
func (f filler) conflicting(ctx context.Context, entry Entry) (conflicting []Entry, _ error) {
	key, err := f.primaryKey(ctx, f.cache.view)
	if err != nil || len(key) == 0 || entry.IsWhole() {
		return nil, err
	}
	others, err := f.entries.live(ctx, entry.View)
	if err != nil {
		return nil, err
	}
	others = slices.DeleteFunc(others, func(e Entry) bool {
		isEmpty := e.Rows == 0 && !e.IsWhole()
		return f.cache.stateOf(e, f.scope.activity.began) != Valid || isEmpty || slices.Equal(e.Conditions, entry.Conditions)
	})
	const perQuery = 100
	for some := range slices.Chunk(others, perQuery) {
		found, err := f.compare(ctx, entry, some, key)
		if err != nil {
			// Entries that cannot be compared, as after a change of columns, are loaded again.
			found = some
		}
		conflicting = append(conflicting, found...)
	}
	return conflicting, context.Cause(ctx)
}

// compare runs one query that finds which of some entries conflict with a new one.
func (f filler) compare(ctx context.Context, entry Entry, others []Entry, key []string) (found []Entry, _ error) {
	columns := entry.Columns.Names()
	var numbered []string
	for i := range others {
		const selectNumbered = `SELECT %d AS "vqload entry", %s FROM %s`
		numbered = append(numbered, fmt.Sprintf(selectNumbered, i, joinNames(columns, ", ", "%s"), entryName(i).InVQL()))
	}
	differs := joinNames(columns, " OR ", "fresh.%[1]s IS DISTINCT FROM kept.%[1]s")
	text := fmt.Sprintf(`SELECT DISTINCT "vqload entry" FROM (%s) kept JOIN %s fresh ON %s WHERE %s`,
		strings.Join(numbered, " UNION ALL "), entryName(len(others)).InVQL(), sameKey(key), differs)
	scope := f.scope.naming(append(slices.Clone(others), entry)...)
	rows, err := queryText(ctx, f.Loader, scope, entry.View.Database, text)
	for _, row := range rows {
		at, _ := strconv.Atoi(row[0])
		found = append(found, others[at])
	}
	return found, err
}

// queryText returns the small result of a query as text.
func queryText(ctx context.Context, loader Loader, scope Scope, database, query string) (rows [][]string, _ error) {
	parsed, err := syntax.ParseQuery(query)
	if err != nil {
		return nil, err
	}
	source, err := loader.Query(ctx, scope, database, parsed.Query)
	if err != nil {
		return nil, err
	}
	err = pipeline.Each(ctx, source, func(batch *column.Batch) error {
		for row := range batch.Rows {
			cells := make([]string, len(batch.Columns))
			for at, vector := range batch.Columns {
				cells[at] = vector.Text(row)
			}
			rows = append(rows, cells)
		}
		return nil
	})
	return rows, errors.Join(err, source.Close())
}

// sameKey joins the new rows, named fresh, with the cached ones, named kept.
func sameKey(key []string) string { return joinNames(key, " AND ", "fresh.%[1]s = kept.%[1]s") }

// joinNames formats each name, quoted, with any more arguments, and joins the results.
func joinNames(names []string, separator, format string, more ...any) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = fmt.Sprintf(format, append([]any{syntax.Name(name).Quoted()}, more...)...)
	}
	return strings.Join(parts, separator)
}
