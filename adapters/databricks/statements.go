package databricks

import (
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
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
	sparkWriter := engine.NewWriter
	engine.NewWriter = func(l *hiveql.Load, base hiveql.Writer) hiveql.Writer {
		return &writer{Load: l, Writer: sparkWriter(l, base), workspace: w}
	}
	engine.Parameters.Defaults = map[string]string{"ansi_mode": "true"}
	engine.Parameters.Fixed = map[string]string{"timezone": "UTC"}
	return engine
}

type writer struct {
	*hiveql.Load
	hiveql.Writer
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
	statement := spark.CreateWork(w.Load, "DELTA", partitions)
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

// planUpload stages on the local disk, for a staging location that is a volume.
func (w *writer) planUpload(ctx context.Context) (err error) {
	const volumesRoot = "/Volumes/"
	w.folder = w.Staging.Folder.Path
	if !strings.HasPrefix(w.folder, volumesRoot) {
		return fmt.Errorf("%s cannot read the local folder %s; stage on S3, on ADLS or in %scatalog/schema/volume",
			w.Product, w.Request.Stage, volumesRoot)
	}
	w.Upload = []adapters.Step{lake.Temporary(hiveql.UploadPrefix + w.folder + "/"), adapters.Action(w.upload)}
	w.Staging.Folder, err = w.Request.Storage.Locate(ctx, filepath.Join(os.TempDir(), w.Request.FileTag))
	return err
}

func (w *writer) upload(ctx context.Context, run *pipeline.Run) error {
	for _, file := range w.Files {
		to := path.Join(w.folder, file.Name)
		if err := run.Temporary(hiveql.UploadPrefix + to); err != nil {
			return err
		}
		if err := w.workspace.put(ctx, w.Staging.Folder.Join(file.Name), to, file.Size); err != nil {
			return fmt.Errorf("upload %s: %w", to, err)
		}
	}
	return nil
}
