package differential

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// failsAlike checks that a value which does not fit is a bad row, or else an
// error in the user's words. The casts are those that databases are given.
func (p place) failsAlike(namesSums bool) {
	rejectFile := filepath.Join(p.t.TempDir(), "rejects.csv")
	p.must(fmt.Sprintf(`CREATE REMOTE TABLE narrowed INTO embedded AS
		SELECT id, CAST(big AS int) AS small, CAST(price AS decimal(4,2)) AS price FROM items
		CONTEXT ('max_errors' = '2', 'reject_file' = '%s');
		CREATE TABLE narrowed FROM embedded`, rejectFile))
	loaded, err := p.ask("SELECT * FROM narrowed ORDER BY id")
	require.NoError(p.t, err)
	assert.Equal(p.t, "2|-3|-2.50; 3|0|0.00; 4|NULL|NULL; 6|5|0.05; 7|2|1.15", loaded.String())
	rejects, err := os.ReadFile(rejectFile)
	require.NoError(p.t, err)
	assert.Contains(p.t, string(rejects), `column small: ""9007199254740993"" does not fit int, in CAST(big AS int)`)
	assert.Contains(p.t, string(rejects), `"1","9007199254740993","10.25"`)
	assert.Contains(p.t, string(rejects), `"5","4000000000","9999999.99"`)

	_, err = p.ask("SELECT COUNT(*) FROM items WHERE CAST(price AS decimal(4,2)) > 0")
	assert.ErrorContains(p.t, err, `"9999999.99" does not fit decimal(4,2), in CAST(price AS decimal(4,2))`)
	_, err = p.ask("SELECT MAX(b * 2000) FROM (SELECT DISTINCT big AS b FROM items) t")
	assert.ErrorContains(p.t, err, "b * 2000 is out of range for long, with b = 9007199254740993")
	if namesSums {
		_, err = p.ask("SELECT SUM(b) FROM (SELECT a.big * 1000 AS b FROM items a, items other WHERE a.id = 1) t")
		assert.ErrorContains(p.t, err, "sum(b) is out of range for long: 63050394783186951000")
	}
}
