package query

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/embedded"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// ladder has table v0, and views v1, v2, ... that are each defined on the one below.
type ladder struct {
	definition string
	asked      *int
}

func (l *ladder) View(_ context.Context, name syntax.Ref, _ []syntax.Expr) (Input, error) {
	*l.asked++
	var level int
	if _, err := fmt.Sscanf(string(name.Name), "v%d", &level); err != nil || level == 0 {
		columns := func(context.Context) (column.Schema, error) { return column.Schema{{Name: "a", Type: intType}}, nil }
		return Input{Name: "v0", Columns: columns}, err
	}
	parsed, err := syntax.ParseQuery(fmt.Sprintf(l.definition, level-1))
	return Input{Name: string(name.Name), Inline: &Definition{Query: parsed.Query, Catalog: &ladder{l.definition, l.asked}}}, err
}

func (l *ladder) Call(context.Context, syntax.Ref, []syntax.Expr, []syntax.Expr) (Input, []syntax.Expr, error) {
	return Input{}, nil, nil
}

func prepareOn(ctx context.Context, t *testing.T, definition, text string) (_ *Query, asked int, _ error) {
	parsed, err := syntax.ParseQuery(text)
	require.NoError(t, err)
	q, err := Prepare(ctx, parsed.Query, &ladder{definition, &asked})
	return q, asked, err
}

func TestEachViewIsLookedUpOnce(t *testing.T) {
	const doubling = "SELECT x.a FROM v%d x JOIN v%[1]d y ON x.a = y.a"
	_, asked, err := prepareOn(t.Context(), t, doubling, "SELECT * FROM v10")
	require.NoError(t, err)
	require.Equal(t, 11, asked)

	_, asked, err = prepareOn(t.Context(), t, doubling, "SELECT * FROM v60")
	require.Equal(t, 61, asked)
	require.True(t, worker.HasCode(err, worker.CodeLimit))
	require.ErrorContains(t, err, "the limit is 5,000 uses of views")
	require.Less(t, len(err.Error()), 200)

	q, asked, err := prepareOn(t.Context(), t, "SELECT a FROM v%d", "SELECT * FROM v300")
	require.NoError(t, err)
	require.Equal(t, []int{301, 300}, []int{asked, q.ViewDepth()})
}

func TestPlanningStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, text := range []string{"SELECT 1 + 1", "SELECT * FROM v3"} {
		_, asked, err := prepareOn(ctx, t, "SELECT * FROM v%d", text)
		require.ErrorIs(t, err, context.Canceled)
		require.Zero(t, asked)
	}
}

// plainDialect writes as much as the tests below need.
type plainDialect struct{ adapters.Dialect }

func (plainDialect) Quote(name string) string      { return name }
func (plainDialect) Literal(text string) string    { return "'" + text + "'" }
func (plainDialect) TypeName(t column.Type) string { return t.String() }

func repeated(n int, format, separator string) string {
	terms := make([]string, n)
	for i := range terms {
		terms[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(terms, separator)
}

func embeddedSQL(t *testing.T, text string) string {
	q, _, err := prepareOn(t.Context(), t, "", text)
	require.NoError(t, err)
	g := &generator{dialect: &dialect{plainDialect{}, embedded.Adapter().QueryDialect()}, tableOf: func(r *relation) *table {
		if r.input == nil {
			return nil
		}
		return &table{from: "v0", columns: map[*attribute]column.Column{r.columns[0]: r.columns[0].Column}}
	}}
	sql := g.subquery(q.root)
	require.Empty(t, g.unsupported)
	return sql
}

func TestLongListsAllocateInProportion(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a second or more")
	}
	for _, shape := range [][3]string{
		{"SELECT a FROM v0 WHERE %s", "a = %d", " OR "},
		{"SELECT a FROM v0 WHERE %s", "a <> %d", " AND "},
		{"SELECT a FROM v0 WHERE a IN (%s)", "%d", ", "},
		{"SELECT CASE %s END FROM v0", "WHEN a = %d THEN 1", " "},
		{"SELECT %s FROM v0", "ABS(a + %d)", ", "},
		{"SELECT %s FROM v0", "SUM(a + %d)", ", "},
	} {
		allocated := func(terms int) uint64 {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			embeddedSQL(t, fmt.Sprintf(shape[0], repeated(terms, shape[1], shape[2])))
			runtime.ReadMemStats(&after)
			return after.TotalAlloc - before.TotalAlloc
		}
		allocated(1)
		require.Less(t, allocated(4000), 12*allocated(500), shape[1])
	}
}

func TestTheEmbeddedEngineGetsLongConditionsInGroups(t *testing.T) {
	sql := embeddedSQL(t, "SELECT x.a FROM v0 x, v0 y WHERE x.a = y.a AND ("+repeated(2000, "x.a + y.a = %d", " OR ")+")")
	require.Equal(t, 20, strings.Count(sql, "= TRUE"))
	sql = embeddedSQL(t, "SELECT x.a FROM v0 x, v0 y WHERE "+repeated(2000, "x.a + y.a <> %d", " AND ")+" AND x.a = y.a")
	require.Equal(t, 20, strings.Count(sql, "= TRUE"))
	require.Contains(t, sql, "WHERE (c1 = c2) AND", "the join's key is hidden from the optimizer")
}
