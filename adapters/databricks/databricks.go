// Package databricks loads Delta tables by COPY INTO, through Databricks' own
// driver, from Parquet files on S3, on ADLS or in a volume.
package databricks

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"

	dbsql "github.com/databricks/databricks-sql-go"
	"github.com/databricks/databricks-sql-go/auth"
	"github.com/databricks/databricks-sql-go/auth/oauth/m2m"
	"github.com/databricks/databricks-sql-go/auth/pat"
	dbsqlerr "github.com/databricks/databricks-sql-go/errors"
	"github.com/rs/zerolog"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/adapters/spark"
	"github.com/vqload/vqload/adapters/sqlbase/sqlrows"
)

// Adapter returns the adapter.
func Adapter() adapters.Adapter {
	adapter := lake.NewAdapter("databricks", open)
	adapter.Query = spark.QueryDialect
	return adapter
}

// workspace is what a JDBC URI says.
type workspace struct {
	url             url.URL
	httpPath        string
	catalog, schema string
	login           auth.Authenticator
	transport       *http.Transport
}

// harmless are the JDBC parameters that have no bearing on this client.
var harmless = []string{
	"transportmode", "authmech", "auth_flow", "uid", "usenativequery", "enablearrow", "loglevel", "logpath",
	"useragententry", "rowsfetchedperblock", "sockettimeout", "enabletelemetry", "enablequeryresultdownload",
}

func open(_ context.Context, config adapters.Config) (adapters.Database, error) {
	// The driver would print every error that it also returns. Its logins use
	// zerolog's own logger, which the driver's setting does not reach.
	zerolog.SetGlobalLevel(zerolog.Disabled)
	u, err := adapters.ParseURI(config, adapters.SemicolonParameters)
	if err != nil {
		return nil, err
	}
	w := &workspace{
		url: url.URL{Scheme: "https", Host: u.Address("443")}, httpPath: u.Take("httppath"), transport: lake.NewTransport(),
		catalog: u.Take("conncatalog", "catalog"), schema: cmp.Or(u.Take("connschema", "schema"), u.Path, "default"),
	}
	ssl := u.Take("ssl")
	if ssl != "" && !lake.IsOn(ssl) {
		w.url.Scheme = "http"
	}
	if w.httpPath == "" {
		return nil, errors.New("the database URI needs httpPath; copy the JDBC URL from the connection details of a SQL warehouse")
	}
	token := cmp.Or(config.Password, u.Take("pwd", "auth_accesstoken"), u.Password)
	client, secret := u.Take("oauth2clientid"), u.Take("oauth2secret")
	// The URI leaves out the warehouse, since all those of a workspace have the same tables.
	endpoint := lake.Endpoint{URI: "databricks://" + path.Join(w.url.Host, w.catalog, w.schema)}
	endpoint.ID = adapters.Identity{
		Server: adapters.NewServer("databricks", w.url.Host, ""),
		Login:  adapters.Login{User: client, Catalog: w.catalog, Schema: w.schema, Options: u.Options},
	}
	switch {
	case client != "" && cmp.Or(secret, token) != "":
		w.login = m2m.NewAuthenticator(client, cmp.Or(secret, token), w.url.Hostname())
	case token != "":
		w.login = &pat.PATAuth{AccessToken: token}
	default:
		return nil, errors.New("logging in to Databricks needs an access token as the password or as PWD, " +
			"or else OAuth2ClientId and OAuth2Secret")
	}
	w.transport.TLSClientConfig, err = lake.TakeTLS(&u)
	if err != nil {
		return nil, err
	}
	if err := lake.RefuseUntaken(u, harmless); err != nil {
		return nil, err
	}
	return w.engine().Open(endpoint, w.connect), nil
}

// conn is one session. It holds on to its connection, because a pool would
// send a statement again when the connection fails.
type conn struct {
	sqlrows.Session
	pool *sql.DB
}

func (w *workspace) connect(ctx context.Context, parameters map[string]string) (lake.Conn, error) {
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
	rows, err := lake.Texts(c.Conn.QueryContext(ctx, query)) //nolint:rowserrcheck // Texts checks it.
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
