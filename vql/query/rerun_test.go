package query_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker"
)

func TestARerunSeesTheFilesUnderAQuery(t *testing.T) {
	f := newFixture(t)
	path := filepath.Join(t.TempDir(), "new.csv")
	require.NoError(t, os.WriteFile(path, []byte("id\n1\n"), 0o600))
	f.run("CREATE DATASOURCE DF fresh ROUTE LOCAL '" + path + "' HEADER = TRUE")
	f.run("CREATE TABLE fresh (id:long) FROM fresh")
	const insert = `INSERT INTO orders SELECT f.id + 100 AS id, CAST(NOW() AS text) AS note FROM fresh f JOIN customers c ON c.id = f.id
		CONTEXT ('execution_id' = 'once')`
	f.run(insert)
	f.run(insert)
	require.NoError(t, os.WriteFile(path, []byte("id\n2\n"), 0o600))
	_, err := f.try(insert)
	require.True(t, worker.HasCode(err, worker.CodeSourceChanged), err)
	require.Equal(t, []string{"101"}, f.run("SELECT id FROM orders WHERE id > 100").rows)
}
