// Package hiveql is what the descendants of Hive have in common: the syntax of
// names and types, DESCRIBE FORMATTED, LOAD DATA, and sessions that keep state.
// An engine describes itself with an Engine, and overrides the SQL in which it differs.
package hiveql

import (
	"context"
	"fmt"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// Engine is the SQL, the catalog queries and the limits of one product.
type Engine struct {
	Dialect
	Name string
	// NewWriter overrides some statements of the base, which Hive and Impala both take.
	NewWriter  func(l *Load, base Writer) Writer
	Parameters lake.Parameters
	FirstYears lake.FirstYears
	// Refresh starts the statement after which a session sees files that were moved, if it needs one.
	Refresh string
	// TemporaryFilter follows SHOW TABLES, to list only the names that start with vqload_. It may be empty.
	TemporaryFilter string
	// DefaultCatalogQuery is set where a name without a catalog means another one on each server.
	DefaultCatalogQuery string
	// RemoveUpload is set where a Writer plans uploads.
	RemoveUpload func(ctx context.Context, path string) error
	// NestedAsText is the format of the expression that reads an array, a map or a structure. It may be empty.
	NestedAsText string
	// CreatesTransactional says that the engine's new tables take upserts.
	CreatesTransactional bool
	// OverwritesAllPartitions says that an overwrite of a transactional table also empties the partitions that get no rows.
	OverwritesAllPartitions bool
	// CastsText says that text needs a cast to go into a column with a length.
	CastsText bool
}

func (e *Engine) refresh(table adapters.TableName) []string {
	if e.Refresh == "" {
		return nil
	}
	return []string{e.Refresh + " " + table.SQL(e)}
}

// Dialect is an engine's names and types.
type Dialect interface {
	adapters.Dialect
	// Adapt returns the column that the engine would make for a source's column.
	Adapt(col column.Column) column.Column
	// Column describes a column by the engine's name for its type.
	Column(name, typeName string) column.Column
}

// BaseDialect is the Dialect of Hive, from which the others derive.
type BaseDialect struct{}

// Quote implements adapters.Dialect.
func (BaseDialect) Quote(name string) string { return worker.Enclose(name, "`") }

// Literal implements adapters.Dialect. It breaks up ${, which a server would
// take for one of its variables.
func (BaseDialect) Literal(text string) string {
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`, "\n", `\n`, "\r", `\r`, "\x00", `\u0000`, "${", `$\{`).Replace(text) + "'"
}

// TypeName implements adapters.Dialect.
func (d BaseDialect) TypeName(t column.Type) string {
	t = d.Adapt(column.Column{Type: t}).Type
	switch {
	case t.Kind == column.Decimal && t.Layout() != column.InSpans:
		return t.String()
	case t.Length > 0:
		return fmt.Sprintf("varchar(%d)", t.Length)
	}
	return map[column.Kind]string{
		column.Int: "int", column.Long: "bigint", column.Float: "float", column.Double: "double", column.Boolean: "boolean",
		column.Decimal: "decimal(38,20)", column.Text: "string", column.Blob: "binary", column.Date: "date", column.Timestamp: "timestamp",
	}[t.Kind]
}

// Adapt implements Dialect.
func (BaseDialect) Adapt(col column.Column) column.Column { return lake.ForMetastore(col) }

// Column implements Dialect.
func (BaseDialect) Column(name, typeName string) column.Column { return lake.Column(name, typeName) }
