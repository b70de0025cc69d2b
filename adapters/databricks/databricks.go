// Package databricks loads Delta tables by COPY INTO, through Databricks' own
// driver, from Parquet files on S3, on ADLS or in a volume.
package databricks

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"path"
	"sync"

	"github.com/databricks/databricks-sql-go/auth"
	"github.com/databricks/databricks-sql-go/auth/oauth/m2m"
	"github.com/databricks/databricks-sql-go/auth/pat"
	"github.com/rs/zerolog"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/adapters/lake/hiveql"
	"github.com/vqload/vqload/adapters/spark"
)

// Adapter returns the adapter.
func Adapter() adapters.Adapter {
	adapter := lake.NewAdapter("databricks", open)
	adapter.Query = spark.QueryDialect
	return adapter
}

// silence stops the driver from printing every error that it also returns. Its
// logins use zerolog's own logger, which the driver's setting does not reach.
var silence = sync.OnceFunc(func() { zerolog.SetGlobalLevel(zerolog.Disabled) })

func open(_ context.Context, config adapters.Config) (adapters.Database, error) {
	silence()
	w, err := parseWorkspace(config)
	if err != nil {
		return nil, err
	}
	return &hiveql.Database{Engine: w.engine(), Server: w}, nil
}

// workspace is the hiveql.Server that a JDBC URI names.
type workspace struct {
	url             url.URL
	httpPath        string
	catalog, schema string
	identity        adapters.Identity
	login           auth.Authenticator
	transport       *http.Transport
}

// Place leaves out the warehouse, since all those of a workspace have the same tables.
func (w *workspace) Place() string {
	return "databricks://" + path.Join(w.url.Host, w.catalog, w.schema)
}

func (w *workspace) Identity() adapters.Identity { return w.identity }

// harmless are the JDBC parameters that have no bearing on this client.
var harmless = []string{
	"transportmode", "authmech", "auth_flow", "uid", "usenativequery", "enablearrow", "loglevel", "logpath",
	"useragententry", "rowsfetchedperblock", "sockettimeout", "enabletelemetry", "enablequeryresultdownload",
}

func parseWorkspace(config adapters.Config) (*workspace, error) {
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
	w.identity = adapters.Identity{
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
	u.Take(harmless...)
	return w, lake.RefuseUntaken(u)
}
