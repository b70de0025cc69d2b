package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// maxDeparted is the most rows that a preload asks its view for by their keys.
const maxDeparted = 10_000

// primaryKey returns the key of a view or of its wrapper, or nothing.
func (m *Manager) primaryKey(ctx context.Context, view catalog.View) ([]string, error) {
	if view.Class == catalog.Derived {
		return view.PrimaryKey, nil
	}
	at, err := m.Locate(ctx, view)
	return at.PrimaryKey, err
}

// mergeByKey is merge for a view with a primary key. A row that has come to meet
// the WHERE replaces its old version, and one that has ceased to is read again.
func (p *Preload) mergeByKey(ctx context.Context, whole Entry, key []string, revise func(*Entry)) error {
	departed, obstacle, err := p.departed(ctx, whole, key, p.where)
	if err != nil {
		return err
	}
	if obstacle != "" {
		return p.loadAll(ctx, obstacle)
	}
	wanted, staying := p.where, syntax.Expr(nil)
	if departed != nil {
		wanted, staying = &syntax.Logical{Op: "OR", Terms: []syntax.Expr{p.where, departed}}, &syntax.Unary{Op: "NOT", Operand: departed}
	}
	// The join reads the view once, so no change in between can double or lose a row.
	const pick = "CASE WHEN fresh.%[2]s IS NULL AND kept.%[2]s IS NOT NULL THEN kept.%[1]s ELSE fresh.%[1]s END AS %[1]s"
	picks := eachName(whole.Columns.Names(), ", ", pick, syntax.Name(key[0]).Quoted())
	merged, err := syntax.ParseQuery(fmt.Sprintf("SELECT %s FROM (%s) fresh FULL JOIN (%s) kept ON %s",
		picks, p.query(whole.View, wanted), p.query(keptRows(0), staying), eachName(key, " AND ", "fresh.%[1]s = kept.%[1]s")))
	if err != nil {
		return err
	}
	return p.fillWithKept(ctx, whole, merged.Query, revise)
}

// departed returns a condition on the key that covers the cached rows which meet
// a WHERE, if there is one, but no longer do in the view. It is nil when there
// are none. An obstacle says why rows cannot be told by their keys.
func (p *Preload) departed(ctx context.Context, whole Entry, key []string, where syntax.Expr) (
	_ syntax.Expr, obstacle string, _ error,
) {
	frame := frameOf(ctx).holding(p.cache.node)
	frame.kept = []Entry{whole}
	ctx = frame.enter(ctx)
	list := eachName(key, ", ", "%s")
	repeated, err := p.answer(ctx, p.database, fmt.Sprintf("SELECT %s FROM %s GROUP BY %[1]s HAVING COUNT(*) > 1 OR %[3]s LIMIT 1",
		list, keptRows(0).InVQL(), eachName(key, " OR ", "%s IS NULL")))
	if err != nil || len(repeated) > 0 {
		return nil, "its primary key repeats or is NULL", err
	}
	keys, err := p.answer(ctx, p.database, fmt.Sprintf("SELECT %s FROM (%s) kept EXCEPT SELECT %[1]s FROM (%[3]s) fresh LIMIT %[4]d",
		list, p.query(keptRows(0), where), p.query(whole.View, where), maxDeparted+1))
	_, isBadRow := errors.AsType[*column.RowError](err)
	isBlob := func(name string) bool { return whole.Columns[whole.Columns.Index(name)].Type.Kind == column.Blob }
	switch {
	case isBadRow:
		return nil, "a bad row hides which of them have changed", nil
	case err != nil || len(keys) == 0:
		return nil, "", err
	case len(keys) > maxDeparted || slices.ContainsFunc(key, isBlob):
		return nil, "cached rows have left the view or no longer meet the WHERE", nil
	}
	// With several columns this covers more rows than it must, which does no harm.
	covering := &syntax.Logical{Op: "AND"}
	for at, name := range key {
		among := &syntax.In{Operand: &syntax.ColumnRef{Name: syntax.Name(name)}}
		for _, row := range keys {
			among.List = append(among.List, &syntax.Literal{Kind: syntax.String, Value: row[at]})
		}
		covering.Terms = append(covering.Terms, among)
	}
	return covering, "", nil
}

// contradicted returns the entries that hold another version of a row of a new one.
func (x *Statement) contradicted(ctx context.Context, c *viewCache, entry Entry) (outdated []Entry, _ error) {
	key, err := x.primaryKey(ctx, c.view)
	if err != nil || len(key) == 0 || entry.IsWhole() {
		return nil, err
	}
	others, err := c.books.Live(ctx, c.view.Name)
	if err != nil {
		return nil, err
	}
	others = slices.DeleteFunc(others, func(e Entry) bool {
		return c.stateOf(e, frameOf(ctx).began) != cacheValid || e.Rows == 0 && !e.IsWhole() || slices.Equal(e.Conditions, entry.Conditions)
	})
	const perQuery = 100
	for some := range slices.Chunk(others, perQuery) {
		found, err := x.differing(ctx, entry, some, key)
		if err != nil {
			// Entries that cannot be compared, as after a change of columns, are loaded again.
			found = some
		}
		outdated = append(outdated, found...)
	}
	return outdated, context.Cause(ctx)
}

func (x *Statement) differing(ctx context.Context, entry Entry, others []Entry, key []string) (found []Entry, _ error) {
	frame := frameOf(ctx)
	frame.kept = append(slices.Clone(others), entry)
	columns := entry.Columns.Names()
	list := eachName(columns, ", ", "%s")
	var numbered []string
	for i := range others {
		numbered = append(numbered, fmt.Sprintf(`SELECT %d AS "vqload entry", %s FROM %s`, i, list, keptRows(i).InVQL()))
	}
	text := fmt.Sprintf(`SELECT DISTINCT "vqload entry" FROM (%s) kept JOIN %s fresh ON %s WHERE %s`,
		strings.Join(numbered, " UNION ALL "), keptRows(len(others)).InVQL(),
		eachName(key, " AND ", "fresh.%[1]s = kept.%[1]s"), eachName(columns, " OR ", "fresh.%[1]s IS DISTINCT FROM kept.%[1]s"))
	rows, err := x.answer(frame.enter(ctx), entry.View.Database, text)
	for _, row := range rows {
		at, _ := strconv.Atoi(row[0])
		found = append(found, others[at])
	}
	return found, err
}

// answer returns the text of a small result. The statement's options are for its
// load, so the query takes none of them.
func (x *Statement) answer(ctx context.Context, database, text string) (rows [][]string, _ error) {
	parsed, err := syntax.ParseQuery(text)
	if err != nil {
		return nil, err
	}
	reader := x.Unasked("a comparison of cached rows")
	// Only the load may set a row aside, whatever value is stored.
	reader.Overrides[properties.MaxErrors.Key] = "0"
	source, err := reader.LoadFrom(cacheOperation, database, parsed.Query).Open(ctx)
	if err != nil {
		return nil, err
	}
	err = pipeline.Each(ctx, source, func(batch *column.Batch) error {
		for row := range batch.Rows {
			cells := make([]string, len(batch.Columns))
			for at, col := range batch.Columns {
				cells[at] = col.Text(row)
			}
			rows = append(rows, cells)
		}
		return nil
	})
	return rows, errors.Join(err, source.Close())
}

// eachName formats each name, quoted, with any more arguments, and joins the results.
func eachName(names []string, separator, format string, more ...any) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = fmt.Sprintf(format, append([]any{syntax.Name(name).Quoted()}, more...)...)
	}
	return strings.Join(parts, separator)
}
