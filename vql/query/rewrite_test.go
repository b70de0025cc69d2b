package query_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/pipeline"
)

// These queries mean the same in VQL and to DuckDB, which runs them as typed.
func TestPushingFiltersDownChangesNoAnswer(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a second or more")
	}
	f := newFixture(t)
	database, err := f.Runtime.Connect(t.Context(), f.Runtime.Embedded())
	require.NoError(t, err)
	require.NoError(t, database.Exec(t.Context(), "CREATE TABLE t AS FROM (VALUES (1, 1), (1, 2), (2, NULL), (NULL, 3), (3, 3), (NULL, NULL)) v(a, b)"))
	f.run("CREATE TABLE t FROM embedded")

	// Stock DuckDB gets a join over a LIMIT wrong, so it is given those rows.
	const firstRows, asValues = "(SELECT a, b FROM t ORDER BY a, b LIMIT 3)", "(FROM (VALUES (1, 1), (1, 2), (2, NULL)) v(a, b))"
	tables := rapid.SampledFrom([]string{
		"t", "(SELECT b AS a, COALESCE(a, 2) AS b FROM t)", "(SELECT a, MAX(b) AS b FROM t GROUP BY a)", "(SELECT MIN(a) AS a, 2 AS b FROM t)",
		firstRows, "(SELECT a, b FROM t EXCEPT SELECT b, a FROM t)",
		"(SELECT a, b FROM t UNION ALL SELECT b, 1 FROM t)", "(SELECT p.a, q.b FROM t p LEFT JOIN t q ON p.b = q.a)",
	})
	kinds := rapid.SampledFrom([]string{"INNER", "LEFT", "RIGHT", "FULL"})
	tests := rapid.SampledFrom([]string{"%s = 1", "%s > 1", "%s IS NULL", "%s IS NOT NULL", "COALESCE(%s, 1) = 1", "%s IN (2, 3)", "NOT %s = 2", "(%s = 1 OR 1 = 0)"})
	columns := []string{"x.a", "x.b", "y.a", "y.b", "z.a", "z.b"}
	rapid.Check(t, func(rt *rapid.T) {
		condition := func(visible int) string {
			return fmt.Sprintf(tests.Draw(rt, "test"), rapid.SampledFrom(columns[:visible]).Draw(rt, "column"))
		}
		query := fmt.Sprintf("SELECT x.a, y.b, z.a FROM %s x %s JOIN %s y ON x.a = y.a AND %s %s JOIN %s z ON y.b = z.b AND %s WHERE %s",
			tables.Draw(rt, "x"), kinds.Draw(rt, "first"), tables.Draw(rt, "y"), condition(4),
			kinds.Draw(rt, "second"), tables.Draw(rt, "z"), condition(6), condition(6))
		source, err := database.Read(t.Context(), adapters.Relation{SQL: strings.ReplaceAll(query, firstRows, asValues)}, nil)
		require.NoError(rt, err)
		defer source.Close()
		var want result
		require.NoError(rt, pipeline.Each(t.Context(), source, want.Rows))
		got, err := f.try(query)
		require.NoError(rt, err, query)
		require.ElementsMatch(rt, want.rows, got.rows, query)
	})
}
