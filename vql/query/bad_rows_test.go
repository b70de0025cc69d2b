package query_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// withBadRows adds view b, of 1,000 rows with k = id % 100. Rows 3 and 7 are bad.
func withBadRows(t *testing.T) fixture {
	var text strings.Builder
	for id := 1; id <= 1000; id++ {
		fmt.Fprintf(&text, "\n%d,%d", id, id%100)
	}
	f := newFixture(t)
	f.file("b", "(id:long, k:int)", "id,k"+strings.NewReplacer("\n3,3", "\nx3,0", "\n7,7", "\nx7,0").Replace(text.String()))
	return f
}

func (f fixture) loaded(query, maxErrors string) []string {
	f.t.Helper()
	f.run(fmt.Sprintf("CREATE OR REPLACE REMOTE TABLE loaded INTO embedded AS %s CONTEXT ('max_errors' = '%s')", query, maxErrors))
	f.run("CREATE OR REPLACE TABLE loaded FROM embedded")
	return f.run("SELECT id FROM loaded ORDER BY id").rows
}

func TestBadRowsDoNotUseUpALimit(t *testing.T) {
	f := withBadRows(t)
	require.Equal(t, []string{"50", "150"}, f.loaded("SELECT * FROM b WHERE k = 50 LIMIT 2", "10"))
	require.Equal(t, []string{"1", "2", "4", "5", "6"}, f.loaded("SELECT * FROM b LIMIT 5", "1"))
}

func TestAShareOfBadRowsIsOfAllRows(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a second or more")
	}
	f := withBadRows(t)
	f.file("unsized", "(id:decimal, k:int)", "id,k\nx,0\n1,5\n"+strings.Repeat("2,6\n", 98))
	require.Len(t, f.loaded("SELECT CAST(k AS bigint) AS id, id AS d FROM unsized WHERE k = 5", "1%"), 1)
	for _, query := range []string{"SELECT * FROM b WHERE k = 5", "SELECT * FROM b WHERE k + 0 = 5", "SELECT DISTINCT id FROM b WHERE k = 5"} {
		require.Len(t, f.loaded(query, "1%"), 10, query)
		_, err := f.try("CREATE REMOTE TABLE never INTO embedded AS " + query + " CONTEXT ('max_errors' = '0.1%')")
		require.ErrorContains(t, err, "2 of 1,000 rows are bad", query)
	}
}

func TestAPlainSelectSetsBadRowsAside(t *testing.T) {
	f := withBadRows(t)
	for query, rows := range map[string]int{"SELECT * FROM b": 998, "SELECT * FROM b WHERE k = 5": 10, "SELECT * FROM b LIMIT 5": 5} {
		require.Len(t, f.run(query+" CONTEXT ('max_errors' = '10')").rows, rows, query)
		_, err := f.try(query)
		require.ErrorContains(t, err, "add CONTEXT ('max_errors' = 'N')", query)
	}
}
