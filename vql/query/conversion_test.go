package query_test

import (
	"encoding/csv"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// withPayments adds view p of a file, and view stored of the same rows in embedded.
func withPayments(t *testing.T) fixture {
	f := newFixture(t)
	f.file("p", "(id:long, amt:text, day:text, big:long)",
		"id,amt,day,big\n1,1.50,20240131,1\n2,n/a,20240201,2\n3,,soon,3\n4,4,20240202,9000000000000000000\n")
	f.run("CREATE REMOTE TABLE stored INTO embedded AS SELECT * FROM p")
	f.run("CREATE TABLE stored FROM embedded")
	return f
}

// rejecting loads a query, and returns the loaded IDs and the records of the reject file.
func (f fixture) rejecting(query string) (ids string, rejects [][]string) {
	f.t.Helper()
	path := filepath.Join(f.t.TempDir(), "rejects.csv")
	options := fmt.Sprintf(" CONTEXT ('max_errors' = '9', 'reject_file' = '%s')", path)
	f.run("CREATE OR REPLACE REMOTE TABLE loaded INTO embedded AS " + query + options)
	f.run("CREATE OR REPLACE TABLE loaded FROM embedded")
	if text, err := os.ReadFile(path); err == nil {
		rejects, err = csv.NewReader(strings.NewReader(string(text))).ReadAll()
		require.NoError(f.t, err)
	}
	return strings.Join(f.run("SELECT id FROM loaded ORDER BY id").rows, " "), rejects
}

func TestAFailedConversionIsABadRow(t *testing.T) {
	f := withPayments(t)
	for _, view := range []string{"p", "stored"} {
		ids, rejects := f.rejecting("SELECT id, CAST(amt AS decimal(9,2)) AS total, TO_LOCALDATE('yyyyMMdd', day) AS day FROM " + view)
		require.Equal(t, "1 4", ids)
		require.Len(t, rejects, 3)
		require.Equal(t, []string{"vqload_error", "id", "total", "day"}, rejects[0])
		require.Contains(t, rejects[1][0], `column total: "n/a" is not a valid decimal(9,2), in CAST(amt AS decimal(9,2))`)
		require.Equal(t, []string{"2", "n/a", "2024-02-01"}, rejects[1][1:])
		require.Contains(t, rejects[2][0], `column day: "soon" does not match the pattern`)
		require.Equal(t, []string{"3", "", "soon"}, rejects[2][1:])
	}
}

func TestOnlyAConversionThatIsNeededMakesARowBad(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a second or more")
	}
	f := withPayments(t)
	f.run("CREATE VIEW typed AS SELECT id, amt AS raw, CAST(amt AS decimal(9,2)) AS amt FROM p")
	for query, want := range map[string]string{
		"SELECT id, amt * 100 AS cents FROM typed":                                              "1 3 4",
		"SELECT id, COALESCE(amt, 0) AS amt FROM typed ORDER BY amt":                            "1 3 4",
		"SELECT id, amt IS NULL AS missing FROM typed":                                          "1 3 4",
		"SELECT id, COALESCE(CAST(amt AS long), 0) * 100 AS cents FROM p":                       "1 3 4",
		"SELECT DISTINCT id, amt FROM typed":                                                    "1 3 4",
		"SELECT id, total FROM orders WHERE id = 4 UNION ALL SELECT id, amt FROM typed":         "1 3 4 4",
		"SELECT t.id, amt FROM customers c JOIN typed t ON c.id = t.id":                         "1 3",
		"SELECT id, CAST(big AS integer) AS small FROM p":                                       "1 2 3",
		"SELECT id, CAST(SUM(big) AS integer) AS small FROM p GROUP BY id":                      "1 2 3",
		"SELECT id, CAST(CAST(amt AS double) AS integer) AS n FROM p":                           "1 3 4",
		"SELECT id, CAST(amt AS decimal) AS n FROM p":                                           "1 3 4",
		"SELECT id FROM typed":                                                                  "1 2 3 4",
		"SELECT id, CASE WHEN raw <> 'n/a' THEN amt END AS amt FROM typed":                      "1 2 3 4",
		"SELECT id, CASE WHEN raw = 'n/a' THEN 0 ELSE amt END AS amt FROM typed":                "1 2 3 4",
		"SELECT id, COALESCE(id, CAST(amt AS bigint)) AS n FROM p":                              "1 2 3 4",
		"SELECT id, amt <> 'n/a' AND CAST(amt AS double) > 2 AS large FROM p":                   "1 2 3 4",
		"SELECT id, CAST(NULLIF(amt, 'n/a') AS double) AS amt FROM p":                           "1 2 3 4",
		"SELECT id, amt FROM typed WHERE id + 0 <> 2":                                           "1 3 4",
		"SELECT id, (SELECT MAX(c.id) FROM customers c) + CAST(amt AS bigint) AS n FROM stored": "1 3 4",
	} {
		ids, _ := f.rejecting(query)
		require.Equal(t, want, ids, query)
	}
}

func TestAFailureSpeaksOfTheUsersExpressionAndValue(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a second or more")
	}
	f := withPayments(t)
	f.run("CREATE VIEW typed AS SELECT id, CAST(amt AS double) AS amt FROM stored")
	const notDouble = `"n/a" is not a valid double, in CAST(amt AS double)`
	for query, want := range map[string]string{
		"SELECT id FROM p WHERE CAST(amt AS double) > 1":                    notDouble,
		"SELECT * FROM typed WHERE amt > 1":                                 notDouble,
		"SELECT * FROM typed ORDER BY amt LIMIT 1":                          notDouble,
		"SELECT id FROM typed ORDER BY amt":                                 notDouble,
		"SELECT SUM(SQRT(amt)) FROM typed":                                  notDouble,
		"SELECT SUM(CAST(amt AS integer)) FROM typed":                       notDouble,
		"SELECT SUM(amt) FROM typed":                                        notDouble,
		"SELECT COUNT(*) FROM (SELECT DISTINCT amt FROM typed) t":           notDouble,
		"SELECT * FROM typed EXCEPT SELECT id, total FROM orders":           notDouble,
		"SELECT p.id FROM p JOIN customers c ON c.id = CAST(amt AS double)": notDouble,
		"SELECT big * 100 AS cents FROM p":                                  "big * 100 is out of range for long, with big = 9000000000000000000",
		"SELECT SUM(big) FROM p, customers":                                 "sum(big) is out of range for long: 27000000000000000018",
		"SELECT SQRT(2 - id) FROM p WHERE id < 4":                           "sqrt(2 - id) is out of range for double, with id = 3",
	} {
		for _, maxErrors := range []string{"0", "9"} {
			_, err := f.try("CREATE REMOTE TABLE never INTO embedded AS " + query + " CONTEXT ('max_errors' = '" + maxErrors + "')")
			require.ErrorContains(t, err, want, query)
			require.NotRegexp(t, `\bc\d+`, err.Error(), query)
		}
	}
	_, err := f.try("CREATE REMOTE TABLE never INTO embedded AS SELECT * FROM typed")
	require.ErrorContains(t, err, "column amt: "+notDouble)
	require.ErrorContains(t, err, "set the bad ones aside, add CONTEXT ('max_errors' = 'N')")
}

func TestARejectedRowOfAMovedTableIsWhole(t *testing.T) {
	f := newFixture(t)
	f.run(`CREATE TABLE coarse (id:long, total:decimal(12,1), note:text, placed:localdate) FROM embedded RELATION 'orders'`)
	ids, rejects := f.rejecting("SELECT id, total * 2 AS twice FROM coarse WHERE id < 3")
	require.Equal(t, "1", ids)
	require.Equal(t, []string{"vqload_error", "id", "total", "note", "placed"}, rejects[0])
	require.Len(t, rejects, 2)
	require.Contains(t, rejects[1][0], "column total: ")
	require.Equal(t, []string{"2", "0.25", "", "2024-02-29"}, rejects[1][1:])
}

func TestAPlainSelectSetsFailedConversionsAside(t *testing.T) {
	f := withPayments(t)
	shown := f.run("SELECT CAST(amt AS double) FROM stored ORDER BY id DESC CONTEXT ('max_errors' = '1')")
	require.Equal(t, []string{"4", "NULL", "1.5"}, shown.rows)
	_, err := f.try("SELECT CAST(amt AS double) FROM stored")
	require.ErrorContains(t, err, `column amt: "n/a" is not a valid double`)
}

func TestAValueThatIsNotConvertedIsNamed(t *testing.T) {
	f := newFixture(t)
	_, err := f.try("INSERT INTO orders (id, placed) VALUES (5, NULL), (6, TO_LOCALDATE('yyyy', 'soon')) CONTEXT ('max_errors' = '1')")
	require.ErrorContains(t, err, `column column2: "soon" does not match the pattern of to_localdate('yyyy', 'soon')`)
}

func TestAFailedConversionWithinAComputationIsNamed(t *testing.T) {
	if testing.Short() {
		t.Skip("takes a second or more")
	}
	f := withPayments(t)
	for _, computed := range []string{
		"CAST(amt AS long) * 100", "CAST(amt AS long) * CAST(amt AS long)", "COALESCE(CAST(amt AS long), 0) * 100",
		"CAST(amt AS long) * 100, CAST(amt AS long) + 1", "CAST(CAST(amt AS long) AS integer)",
	} {
		_, err := f.try("SELECT " + computed + " FROM p")
		require.ErrorContains(t, err, `"n/a" is not a valid long, in CAST(amt AS long)`, computed)
	}
	require.Equal(t, []string{"100", "NULL", "400"}, f.run("SELECT CAST(amt AS long) * 100 FROM p WHERE id <> 2 ORDER BY id").rows)
	_, err := f.try("SELECT CAST(amt AS long) * big FROM p WHERE id = 4")
	require.ErrorContains(t, err, "is out of range for long, with CAST(amt AS long) = 4")
}
