// Package trino loads Hive and Iceberg tables through Trino or Presto, from
// staged Parquet files, and reads any of their tables and queries.
package trino

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/trinodb/trino-go-client/trino"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// Adapter returns the adapter for Trino.
func Adapter() adapters.Adapter { return adapter("Trino") }

// Presto returns the adapter for Presto.
func Presto() adapters.Adapter { return adapter("Presto") }

func adapter(engine string) adapters.Adapter {
	name := strings.ToLower(engine)
	open := func(_ context.Context, config adapters.Config) (adapters.Database, error) {
		d := &database{engine: engine, isPresto: name == "presto"}
		var err error
		d.address, err = parseAddress(config, name)
		if err != nil {
			return nil, err
		}
		connector, err := trino.NewConnector(&d.driver)
		if err != nil {
			return nil, err
		}
		d.pool = sql.OpenDB(connector)
		return d, nil
	}
	return adapters.Adapter{Name: name, Schemes: []string{name}, Partitions: true, StagesFiles: true, Open: open, Query: queryDialect}
}

type database struct {
	dialect
	address
	engine   string
	isPresto bool
	pool     *sql.DB
	catalogs atomic.Pointer[catalogs]
}

var _ adapters.Database = (*database)(nil)

func (d *database) Place() string {
	path := strings.TrimRight(d.driver.Catalog+"/"+d.driver.Schema, "/")
	return fmt.Sprintf("%s://%s/%s", strings.ToLower(d.engine), d.authority, path)
}

func (d *database) Identity() adapters.Identity { return d.identity }

// SessionKey makes the database's tables a pipeline.Delegate.
func (d *database) SessionKey(settings *properties.Settings) string {
	return d.identity.SessionKey(settings)
}

func (d *database) Resolve(_ context.Context, name adapters.TableName) (adapters.TableName, error) {
	return d.resolve(name), nil
}

// TypeName takes Presto's timestamps for unsized until the server has been asked.
func (d *database) TypeName(t column.Type) string {
	known := d.catalogs.Load()
	if d.isPresto && (known == nil || len(known.precise) == 0) {
		return dialect{}.TypeName(t)
	}
	return dialect{digits: microDigits}.TypeName(t)
}

func (d *database) Table(name adapters.TableName) pipeline.Target {
	return &target{database: d, name: d.resolve(name)}
}

// resolve completes a name, and spells it as the server keeps it.
func (d *database) resolve(name adapters.TableName) adapters.TableName {
	return adapters.TableName{
		Catalog: strings.ToLower(cmp.Or(name.Catalog, d.driver.Catalog)),
		Schema:  strings.ToLower(cmp.Or(name.Schema, d.driver.Schema)),
		Name:    strings.ToLower(name.Name),
	}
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
	defer d.driver.HTTPClient.CloseIdleConnections()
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
