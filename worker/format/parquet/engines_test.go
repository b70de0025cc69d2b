package parquet_test

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/beltran/gohive"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/storage/stores"
	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/workertest"
)

func newHDFSFolder(t *testing.T) storage.Location {
	t.Helper()
	folder, err := stores.NewPool().Resolver(stores.Options{}).Locate(t.Context(), engines.HDFS(t).NewFolder(t))
	require.NoError(t, err)
	return folder
}

// stageEveryCodec writes the same 20,000 rows once with each codec.
func stageEveryCodec(t *testing.T) (uri string) {
	t.Helper()
	values := make(rows, 20_000)
	for i := range values {
		values[i] = []string{fmt.Sprint(i * 499), fmt.Sprint("row number ", i), fmt.Sprint(i%3-1, ".25"), "1400-06-01", "1582-10-10"}
	}
	folder := newHDFSFolder(t)
	for _, codec := range codecs {
		file, err := folder.Store.Create(t.Context(), folder.Join(string(codec)+".parquet").Path, storage.CreateOptions{})
		require.NoError(t, err)
		_, err = file.Write(encode(t, "n long, s text, fee decimal(38,2), old localdate, skipped localdate", values, compressed(codec)))
		require.NoError(t, err)
		require.NoError(t, file.Commit())
	}
	return folder.URI()
}

const (
	summaryQuery = `SELECT concat_ws('|', CAST(sum(n) AS varchar(20)), CAST(count(DISTINCT s) AS varchar(20)), CAST(sum(fee) AS varchar(20)),
		CAST(max(old) AS varchar(20)), CAST(max(skipped) AS varchar(20))) FROM %s WHERE fee < 0`
	summary = "166325015835|6667|-41668.75|1400-06-01|1582-10-10"
)

func TestTrinoReadsEveryCodec(t *testing.T) {
	schema := engines.UniqueName("parquet")
	db, err := sql.Open("trino", engines.Trino(t).DSN("hive", schema))
	require.NoError(t, err)
	defer db.Close()
	run := func(statement string) {
		_, err := db.ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}
	run("CREATE SCHEMA " + schema)
	defer run("DROP SCHEMA " + schema)
	run("CREATE TABLE t (n bigint, s varchar, fee decimal(38,2), old date, skipped date) WITH (format = 'PARQUET', external_location = '" + stageEveryCodec(t) + "')")
	defer run("DROP TABLE t")
	var got string
	require.NoError(t, db.QueryRowContext(t.Context(), fmt.Sprintf(summaryQuery, "t")).Scan(&got))
	require.Equal(t, summary, got)
}

func sparkCursor(t *testing.T) *gohive.Cursor {
	t.Helper()
	server, configuration := engines.Spark(t), gohive.NewConnectConfiguration()
	configuration.Username, configuration.Password = server.User, server.Password
	connection, err := gohive.Connect(server.Host, server.Port, "NONE", configuration)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, connection.Close()) })
	return connection.Cursor()
}

func TestSparkReadsEveryCodec(t *testing.T) {
	cursor := sparkCursor(t)
	cursor.Exec(t.Context(), fmt.Sprintf(summaryQuery, "parquet.`"+stageEveryCodec(t)+"`"))
	require.NoError(t, cursor.Err)
	require.True(t, cursor.HasMore(t.Context()))
	var got string
	cursor.FetchOne(t.Context(), &got)
	require.NoError(t, cursor.Err)
	require.Equal(t, summary, got)
}

func TestSparksLegacyFiles(t *testing.T) {
	cursor, folder := sparkCursor(t), newHDFSFolder(t)
	statements := []string{
		"SET spark.sql.session.timeZone=UTC", "SET spark.sql.parquet.writeLegacyFormat=true",
		"SET spark.sql.parquet.datetimeRebaseModeInWrite=LEGACY", "SET spark.sql.parquet.int96RebaseModeInWrite=LEGACY",
	}
	var want rows
	for _, codec := range []string{"lz4", "lzo"} {
		statements = append(statements, fmt.Sprintf(`INSERT OVERWRITE DIRECTORY '%s/codec=%s' USING parquet OPTIONS (compression '%[2]s')
			SELECT DATE '1400-06-01' d, TIMESTAMP '1000-01-01 12:00:00' t, -1.5 fee, array(1, 2) l, array(named_struct('a', 1)) ls,
			array(array(1), array()) ll, array(1, NULL) ln, map('k', 1) m`, folder.URI(), codec))
		want = append(want, []string{"1400-06-01", "1000-01-01 12:00:00", "-1.5", "[1,2]", `[{"a":1}]`, "[[1],[]]", "[1,null]", `{"k":1}`, codec})
	}
	for _, statement := range statements {
		cursor.Exec(t.Context(), statement)
		require.NoError(t, cursor.Err)
	}
	source, err := parquet.Open(t.Context(), format.Input{Root: folder.Path, Files: list(t, folder.Store, folder.Root, folder.Path)})
	require.NoError(t, err)
	got, err := workertest.Read(t.Context(), source)
	require.NoError(t, err)
	require.Equal(t, want, got)
}
