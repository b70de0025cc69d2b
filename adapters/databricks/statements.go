package databricks

import (
	"context"
	"fmt"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake/hiveql"
	"github.com/vqload/vqload/adapters/spark"
	"github.com/vqload/vqload/worker/pipeline"
)

const product = "Databricks"

// engine is Spark with Delta tables, and with a SQL warehouse's names for the parameters.
func (w *workspace) engine() *hiveql.Engine {
	engine := spark.Engine()
	engine.Name, engine.Refresh, engine.CreatesTransactional = product, "", true
	engine.DefaultCatalogQuery, engine.RemoveUpload = "SELECT current_catalog()", w.remove
	engine.NewWriter = func(l *hiveql.Load) hiveql.Writer { return &writer{Writer: spark.NewWriter(l), workspace: w} }
	engine.Parameters.Defaults = map[string]string{"ansi_mode": "true"}
	engine.Parameters.Fixed = map[string]string{"timezone": "UTC"}
	return engine
}

type writer struct {
	spark.Writer
	workspace *workspace
	// folder is where the server finds the staged files.
	folder string
}

func (w *writer) RefuseTable() error {
	if w.Old.Format() == hiveql.Delta {
		return nil
	}
	return fmt.Errorf("table %s has the format %s, and COPY INTO loads only Delta tables; convert it with CONVERT TO DELTA",
		w.Target, w.Old.Format())
}

func (w *writer) PlanFiles(ctx context.Context) error {
	if err := w.StageFiles(false); err != nil {
		return err
	}
	w.folder = w.StagingURI()
	if w.Staging.Folder.IsLocal() {
		if err := w.planUpload(ctx); err != nil {
			return err
		}
	}
	w.Input, w.IsRepeatable = "parquet."+w.Quote(w.folder), w.Mode == pipeline.Append
	return nil
}

func (w *writer) CreateWork(partitions []string) string {
	statement := w.CreateWorkUsing("DELTA", partitions)
	if strings.ContainsAny(strings.Join(w.Schema.Names(), ""), " ,;{}()\n\t=") {
		statement += " TBLPROPERTIES ('delta.columnMapping.mode' = 'name')"
	}
	return statement
}

// Insert copies staged files straight from their folder.
func (w *writer) Insert(table adapters.TableName, rows string) string {
	if w.Plan.Delegated {
		return w.Writer.Insert(table, rows)
	}
	return fmt.Sprintf("COPY INTO %s FROM (SELECT %s FROM %s) FILEFORMAT = PARQUET", table.SQL(w), w.SelectList(), w.Literal(w.folder))
}
