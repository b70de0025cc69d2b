package adapters_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/databricks"
	"github.com/vqload/vqload/adapters/impala"
	"github.com/vqload/vqload/adapters/mysql"
	"github.com/vqload/vqload/adapters/oracle"
	"github.com/vqload/vqload/adapters/postgresql"
	"github.com/vqload/vqload/adapters/spark"
	"github.com/vqload/vqload/adapters/sqlserver"
	"github.com/vqload/vqload/adapters/trino"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// Opening a database does not connect, so no server is needed.
func TestServersAndLoginsAreToldApart(t *testing.T) {
	for _, c := range []struct {
		adapter adapters.Adapter
		uri     string
		// place is as the released version stored it, and setting changes the session.
		place, setting string
	}{
		{postgresql.Adapter(), "postgres://ann@localhost:1/d?", "postgresql://ann@localhost:1/d", "options=-c%20role=x"},
		{postgresql.Adapter(), "postgres://ann@localhost:1/d?", "postgresql://ann@localhost:1/d", "target_session_attrs=standby"},
		{mysql.Adapter(), "mysql://ann@localhost:1/d?", "mysql://localhost:1/d", "tinyInt1isBit=false"},
		{mysql.MariaDB(), "mariadb://ann@localhost:1/d?", "mysql://localhost:1/d", "tinyInt1isBit=false"},
		{sqlserver.Adapter(), "sqlserver://localhost:1;database=d;user=ann", "sqlserver://localhost:1;databaseName=d", ";password=x"},
		{sqlserver.Adapter(), `sqlserver://localhost\B;database=d;user=ann`, "sqlserver://localhost/B;databaseName=d", ";password=x"},
		{oracle.Adapter(), "oracle://ann@localhost:1/S?", "oracle://ann@localhost:1/S", "password=x"},
		{trino.Adapter(), "trino://ann@localhost:1/hive/d?", "trino://ann@localhost:1/hive/d", "roles=hive:admin"},
		{trino.Presto(), "presto://ann@localhost:1/hive/d?", "presto://ann@localhost:1/hive/d", "sessionProperties=a:b"},
		{spark.Adapter(), "hive2://localhost:1/d;user=ann", "hive2://ann@localhost:1/d", "?spark.sql.caseSensitive=true"},
		{impala.Adapter(), "impala://localhost:1/d;UID=ann", "hive2://ann@localhost:1/d", ";PWD=x"},
		{databricks.Adapter(), "databricks://localhost:1/d;httpPath=/w;PWD=ann", "databricks://localhost:1/d", ";httpPath=/other"},
	} {
		open := func(uri string) adapters.Database {
			database, err := c.adapter.Open(t.Context(), adapters.Config{URI: uri})
			require.NoError(t, err, uri)
			t.Cleanup(func() { require.NoError(t, database.Close()) })
			return database
		}
		database := open(c.uri)
		own := database.Identity()
		require.Equal(t, c.place, database.Place())
		require.Equal(t, own.Server, adapters.ServerAt(c.place), c.uri)
		require.Equal(t, own.SessionKey(nil), database.Table(adapters.TableName{Name: "t"}).(pipeline.Delegate).SessionKey(nil), c.uri)
		require.Equal(t, own, open("jdbc:"+c.uri).Identity(), c.uri)
		require.Equal(t, own.Server, open(strings.Replace(c.uri, "localhost", "127.0.0.1", 1)).Identity().Server, c.uri)
		require.NotEqual(t, own.Server, open(strings.Replace(c.uri, "localhost", "127.0.0.2", 1)).Identity().Server, c.uri)
		for _, uri := range []string{strings.Replace(c.uri, "ann", "bob", 1), c.uri + c.setting} {
			other := open(uri).Identity()
			require.Equal(t, own.Server, other.Server, uri)
			require.NotEqual(t, own.SessionKey(nil), other.SessionKey(nil), uri)
		}
		tuned := workertest.Settings(t, "", map[string]string{"engine_parameters": "a=b"})
		require.NotEqual(t, own.SessionKey(nil), own.SessionKey(tuned))
	}
}
