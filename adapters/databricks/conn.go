package databricks

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"strconv"
	"strings"

	dbsql "github.com/databricks/databricks-sql-go"
	dbsqlerr "github.com/databricks/databricks-sql-go/errors"

	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
)

// conn is one session. It holds on to its connection, because a pool would
// send a statement again when the connection fails.
type conn struct {
	sqlrows.Session
	pool *sql.DB
}

func (w *workspace) Connect(ctx context.Context, parameters map[string]string) (lake.Conn, error) {
	port, err := strconv.Atoi(w.url.Port())
	if err != nil {
		return nil, err
	}
	connector, err := dbsql.NewConnector(
		dbsql.WithServerHostname(w.url.Scheme+"://"+w.url.Hostname()), dbsql.WithPort(port), dbsql.WithHTTPPath(w.httpPath),
		dbsql.WithAuthenticator(w.login), dbsql.WithTransport(w), dbsql.WithUserAgentEntry("vqload"),
		dbsql.WithInitialNamespace(w.catalog, w.schema), dbsql.WithSessionParams(w.complete(parameters)),
	)
	if err != nil {
		return nil, err
	}
	c := &conn{pool: sql.OpenDB(connector)}
	c.Conn, err = c.pool.Conn(ctx)
	if err != nil {
		return nil, errors.Join(err, c.pool.Close())
	}
	return c, nil
}

// complete adds Spark's own parameters for a cluster, to which those of a SQL
// warehouse mean nothing. A warehouse would refuse them.
func (w *workspace) complete(parameters map[string]string) map[string]string {
	if !strings.Contains(w.httpPath, "sql/protocolv1/") {
		return parameters
	}
	all := map[string]string{"spark.sql.ansi.enabled": parameters["ansi_mode"]}
	maps.Copy(all, parameters)
	all["spark.sql.session.timeZone"], all["spark.sql.sources.partitionOverwriteMode"] = "UTC", "static"
	return all
}

func (c *conn) Close() error { return errors.Join(c.Session.Close(), c.pool.Close()) }

func (c *conn) Exec(ctx context.Context, statement string) error {
	_, err := c.Conn.ExecContext(ctx, statement)
	return explain(ctx, err)
}

func (c *conn) Rows(ctx context.Context, query string) ([][]string, error) {
	rows, err := lake.Texts(ctx, c.Conn, query)
	return rows, explain(ctx, err)
}

func (c *conn) DescribeQuery(ctx context.Context, query string) ([][]string, error) {
	return c.Rows(ctx, "DESCRIBE QUERY "+query)
}

// explain marks the errors that are the server's verdict. The driver gives a
// lost connection the same type, but no SQL state.
func explain(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	failed, ok := errors.AsType[dbsqlerr.DBExecutionError](err)
	if ok && failed.SqlState() != "" && ctx.Err() == nil {
		return &lake.Failure{Err: fmt.Errorf("%s: %w", product, cmp.Or(failed.Cause(), err)), MayConcernFiles: true}
	}
	return cmp.Or(context.Cause(ctx), err)
}
