// Package trino loads Hive and Iceberg tables through Trino or Presto, from
// staged Parquet files, and reads any of their tables and queries.
package trino

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"

	"github.com/trinodb/trino-go-client/trino"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// Adapter returns the adapter for Trino.
func Adapter() adapters.Adapter {
	return product{name: "Trino", translate: func(base http.RoundTripper) http.RoundTripper { return base }}.adapter()
}

func (p product) adapter() adapters.Adapter {
	adapter := lake.NewAdapter(strings.ToLower(p.name), p.open)
	adapter.Follows = append(adapter.Follows, properties.StagingSchema.Declaration, properties.EngineStartTime.Declaration)
	adapter.Query = queryDialect
	return adapter
}

func (p product) open(_ context.Context, config adapters.Config) (adapters.Database, error) {
	address, err := parseAddress(config, p)
	if err != nil {
		return nil, err
	}
	d := &database{address: address, product: p}
	connector, err := trino.NewConnector(&d.driver)
	if err != nil {
		return nil, err
	}
	d.pool = sql.OpenDB(connector)
	return d, nil
}

type database struct {
	dialect
	address
	product  product
	pool     *sql.DB
	catalogs atomic.Pointer[catalogs]
}

func (d *database) Place() string {
	path := strings.TrimRight(d.driver.Catalog+"/"+d.driver.Schema, "/")
	return fmt.Sprintf("%s://%s/%s", strings.ToLower(d.product.name), d.authority, path)
}

func (d *database) Identity() adapters.Identity { return d.identity }

// SessionKey makes the database's tables a pipeline.Delegate.
func (d *database) SessionKey(settings *properties.Settings) string {
	return d.identity.SessionKey(settings)
}

func (d *database) Resolve(_ context.Context, name adapters.TableName) (adapters.TableName, error) {
	return d.resolve(name), nil
}

func (d *database) TypeName(t column.Type) string { return d.dialectOf(d.catalogs.Load()).TypeName(t) }

// dialectOf returns the dialect outside Hive catalogs. Known is nil until the server has been asked.
func (d *database) dialectOf(known *catalogs) dialect {
	if d.product.mayLackPrecision && (known == nil || len(known.precise) == 0) {
		return dialect{}
	}
	return dialect{digits: microDigits}
}

func (d *database) Table(name adapters.TableName) pipeline.Target {
	return &target{database: d, name: d.resolve(name)}
}

// resolve completes a name, and writes it as the server keeps it.
func (d *database) resolve(name adapters.TableName) adapters.TableName {
	name.Catalog, name.Schema = cmp.Or(name.Catalog, d.driver.Catalog), cmp.Or(name.Schema, d.driver.Schema)
	return name.Lower()
}

func (d *database) Exec(ctx context.Context, statement string) error {
	// A Hive catalog takes only the timestamp type of the session's precision.
	s, err := d.newSession(ctx, nil, "MICROSECONDS")
	if err != nil {
		return err
	}
	return s.Exec(ctx, statement)
}

func (d *database) Close() error {
	defer d.connections.CloseIdleConnections()
	return d.pool.Close()
}

const (
	microDigits = 6
	nanoDigits  = 9
)

type dialect struct {
	// digits is the precision of times, or 0 where types take none.
	digits int
}

func (dialect) Quote(name string) string   { return worker.Enclose(name, `"`) }
func (dialect) Literal(text string) string { return worker.Enclose(text, "'") }

func (d dialect) TypeName(t column.Type) string {
	size := ""
	if d.digits > 0 {
		size = fmt.Sprintf("(%d)", d.digits)
	}
	switch {
	case t.Kind == column.Decimal && t.Layout() != column.InSpans:
		return t.String()
	case t.Kind == column.Text && t.Length > 0:
		return fmt.Sprintf("varchar(%d)", t.Length)
	}
	return map[column.Kind]string{
		column.Int: "integer", column.Long: "bigint", column.Float: "real", column.Double: "double", column.Boolean: "boolean",
		column.Decimal: "decimal(38,20)", column.Text: "varchar", column.Blob: "varbinary", column.Date: "date",
		column.Time: "time" + size, column.Timestamp: "timestamp" + size, column.TimestampTZ: "timestamp" + size + " with time zone",
	}[t.Kind]
}
