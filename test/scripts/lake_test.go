package scripts

import (
	"database/sql"
	"fmt"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"
	_ "github.com/trinodb/trino-go-client/trino"

	"github.com/vqload/vqload/adapters/hiveserver/hivetest"
	"github.com/vqload/vqload/test/engines"
)

// hdfs makes a folder, and sets $HDFS to its URI.
func hdfs(ts *testscript.TestScript, _ bool, _ []string) {
	t := serversOf(ts).t
	ts.Setenv("HDFS", engines.HDFS(t).NewFolder(t))
}

// trino makes a Hive schema and sets $TRINO to its URI. Given a query for one
// text value, it runs that there with Trino's own client, and sets stdout.
func trino(ts *testscript.TestScript, _ bool, args []string) {
	t := serversOf(ts).t
	if len(args) == 0 {
		ts.Setenv("TRINO_SCHEMA", newTrinoSchema(t))
		ts.Setenv("TRINO", engines.Trino(t).URI("hive", ts.Getenv("TRINO_SCHEMA")))
		return
	}
	var value string
	ts.Check(openTrino(t, ts.Getenv("TRINO_SCHEMA")).QueryRow(args[0]).Scan(&value))
	fmt.Fprintln(ts.Stdout(), value)
}

func openTrino(t testing.TB, schema string) *sql.DB {
	db, err := sql.Open("trino", engines.Trino(t).DSN("hive", schema))
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return db
}

func newTrinoSchema(t testing.TB) string {
	schema := engines.UniqueName("script")
	db := openTrino(t, schema)
	_, err := db.Exec("CREATE SCHEMA " + schema)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = db.Exec("DROP SCHEMA " + schema + " CASCADE") })
	return schema
}

// mysql makes a database and sets $MYSQL to its URI. Given SQL, it runs that
// there with MySQL's own client, and sets stdout.
func mysql(ts *testscript.TestScript, _ bool, args []string) {
	t := serversOf(ts).t
	server := engines.MySQL(t)
	if len(args) > 0 {
		server.Name = ts.Getenv("MYSQL_DATABASE")
		fmt.Fprintln(ts.Stdout(), server.Query(t, args[0]))
		return
	}
	server = server.NewDatabase(t)
	ts.Setenv("MYSQL_DATABASE", server.Name)
	ts.Setenv("MYSQL", server.URI())
}

// spark is trino for a Spark database, and sets $SPARK.
func spark(ts *testscript.TestScript, _ bool, args []string) {
	t := serversOf(ts).t
	server := engines.Spark(t)
	client := hivetest.Client{Host: server.Host, Port: server.Port, User: server.User, Schema: ts.Getenv("SPARK_SCHEMA")}
	if len(args) > 0 {
		fmt.Fprintln(ts.Stdout(), client.Query(t, args[0])[0][0])
		return
	}
	client.UseNew(t, engines.UniqueName("script"))
	ts.Setenv("SPARK_SCHEMA", client.Schema)
	ts.Setenv("SPARK", server.URI(client.Schema))
}
