// Package impala loads and reads tables through Apache Impala.
package impala

import (
	"context"
	"fmt"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/hiveserver"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/adapters/lake/hiveql"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
)

// Adapter returns the adapter for Impala.
func Adapter() adapters.Adapter { return lake.NewAdapter("impala", open) }

func open(_ context.Context, config adapters.Config) (adapters.Database, error) {
	engine := &hiveql.Engine{
		Name: "Impala", Dialect: dialect{}, Refresh: "REFRESH", CastsText: true,
		NewWriter:  func(l *hiveql.Load, base hiveql.Writer) hiveql.Writer { return writer{l, base} },
		FirstYears: lake.FirstYears{Date: 1, Timestamp: 1400},
		Parameters: lake.Parameters{
			// Behind a load balancer the next session may be on another coordinator.
			Defaults: map[string]string{"SYNC_DDL": "true"},
			Fixed: map[string]string{
				"TIMEZONE": "UTC", "PARQUET_ANNOTATE_STRINGS_UTF8": "true",
				// Impala would skip a file that it cannot read, and leave a failed insert's files in a table on S3.
				"ABORT_ON_ERROR": "true", "S3_SKIP_INSERT_STAGING": "false",
			},
			NoBroadcast:    map[string]string{"BROADCAST_BYTES_LIMIT": "1", "DEFAULT_JOIN_DISTRIBUTION_MODE": "SHUFFLE"},
			BroadcastLimit: "BROADCAST_BYTES_LIMIT",
		},
	}
	return engine.OpenHiveServer(config, hiveserver.Product{Name: engine.Name, Port: "21050", HTTPPort: "28000"})
}

// dialect makes no varchar, whose length Impala counts in bytes.
type dialect struct{ hiveql.BaseDialect }

func (d dialect) TypeName(t column.Type) string {
	t.Length = 0
	return d.BaseDialect.TypeName(t)
}

func (d dialect) Adapt(col column.Column) column.Column {
	col.Type.Length = 0
	return d.BaseDialect.Adapt(col)
}

type writer struct {
	*hiveql.Load
	hiveql.Writer
}

func (w writer) PlanFiles(ctx context.Context) error {
	if properties.Compression.Of(w.Request.Settings) == properties.LZO {
		return fmt.Errorf("%s cannot read LZO; set '%s' to snappy", w.Product, properties.Compression.KeyFor("impala"))
	}
	for at, col := range w.Schema {
		if col.Type.Length > 0 {
			w.AddCheck(at, column.MostBytes(col.Type.Length))
		}
	}
	return w.Writer.PlanFiles(ctx)
}
