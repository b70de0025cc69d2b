package spark

import (
	"context"
	"fmt"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/adapters/lake/hiveql"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// dialect keeps the case of names. Its timestamp has a time zone, and its timestamp_ntz has none.
type dialect struct{ hiveql.BaseDialect }

func (d dialect) TypeName(t column.Type) string {
	if t.Kind == column.Timestamp {
		return "timestamp_ntz"
	}
	return d.BaseDialect.TypeName(t)
}

func (d dialect) Adapt(col column.Column) column.Column {
	adapted := d.BaseDialect.Adapt(col)
	adapted.Name = col.Name
	if col.Type.Kind == column.TimestampTZ {
		adapted.Type = col.Type
	}
	return adapted
}

func (dialect) Column(name, typeName string) column.Column {
	col := lake.Column(name, typeName)
	if typeName == "timestamp" {
		col.Type.Kind = column.TimestampTZ
	}
	return col
}

// Writer writes Spark's statements for one load.
type Writer struct{ hiveql.BaseWriter }

// NewWriter returns the writer of a load.
func NewWriter(l *hiveql.Load) Writer { return Writer{hiveql.BaseWriter{Load: l}} }

// PlanFiles implements hiveql.Writer.
func (w Writer) PlanFiles(context.Context) error {
	w.Adopts = w.CanAdopt()
	w.NeedsWorkFolder = w.Adopts
	// The folder of a plain managed table is likely to be beside the work table's.
	isPlain := w.Exists && w.Old.Format() == hiveql.Parquet && w.Old.Partitions == nil && !w.Old.IsExternal()
	if isPlain && w.Adopts && w.Method == lake.BySwap && !w.HasRareCodec() {
		w.OldFolder = w.Old.Location()
	}
	// Hive itself may read a table of Spark's that has its SerDe.
	if err := w.StageFiles(w.Adopts && w.Existing && w.Old.HasSerDe()); err != nil {
		return err
	}
	w.ExposeFiles("CREATE TABLE %s (%s) USING PARQUET LOCATION %s")
	return nil
}

// Adopt moves the files from here, since Spark's own tables refuse LOAD DATA, and
// a rename is quicker too. It counts rows from here, which saves a Spark job,
// unless the count has to show that Spark can read the codec.
func (w Writer) Adopt() (move, count []adapters.Step) {
	move = append(move, adapters.Step{
		SQL: fmt.Sprintf("-- the files in %s are moved to the folder of %s", w.StagingURI(), w.Work().SQL(w)),
		Do:  func(ctx context.Context, _ *pipeline.Run, _ string) error { return w.MoveFiles(ctx, w.WorkFolder) },
	})
	if w.HasRareCodec() {
		return move, []adapters.Step{w.Count()}
	}
	return move, []adapters.Step{adapters.Action(w.countWork)}
}

func (w Writer) countWork(ctx context.Context, _ *pipeline.Run) (err error) {
	w.Rows, err = w.CountFiles(ctx, w.WorkFolder)
	return err
}

// CreateWork implements hiveql.Writer.
func (w Writer) CreateWork(partitions []string) string {
	return w.CreateWorkUsing("PARQUET", partitions)
}

// CreateWorkUsing is CreateWork for a table of any provider.
func (w Writer) CreateWorkUsing(provider string, partitions []string) string {
	statement := adapters.CreateTable(w, w.Work(), w.Schema) + " USING " + provider
	if partitions != nil {
		statement += " PARTITIONED BY (" + adapters.QuoteAll(w, partitions) + ")"
	}
	return statement
}

// LikeOptions implements hiveql.Writer.
func (w Writer) LikeOptions(ctx context.Context, s lake.Session) (string, error) {
	return w.CopyProperties(ctx, s, map[string]string{})
}

// Insert implements hiveql.Writer.
func (w Writer) Insert(table adapters.TableName, rows string) string {
	return adapters.InsertSelect(w, table, w.Schema.Names(), rows)
}

// Overwrite implements hiveql.Writer.
func (w Writer) Overwrite(rows string) string {
	names := w.Schema.Names()
	return fmt.Sprintf("INSERT OVERWRITE %s (%s) %s", w.Target.SQL(w), adapters.QuoteAll(w, names), adapters.Select(w, names, rows))
}
