package hive

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
)

type target struct {
	*database
	name adapters.TableName
}

var _ pipeline.Target = (*target)(nil)

func (t *target) Name() string { return t.name.String() }

// method is how the rows become visible.
type method uint8

const (
	// bySwap renames a work table to the target's name.
	bySwap method = iota
	// byMove has the server move a work table's files into the target.
	byMove
	// byStatement has the server write to the target.
	byStatement
)

// job is a planned load.
type job struct {
	*target
	adapters.Binding
	request pipeline.Request
	load    *pipeline.TargetPlan
	// table is nil when the target does not exist.
	table      *table
	partitions []string
	method     method
	// likeOptions ends the statement that copies the target's definition.
	likeOptions string

	// staging is nil for a delegated load.
	staging *pipeline.Staging
	// volume is where the staged files are uploaded to, or empty.
	volume string
	// adopts says that the work table takes the staged files as they are.
	adopts bool
	// isAdopted says that it has done so, and that its files were counted from here.
	isAdopted    bool
	isPublishing bool
	// added is set once the target has the new columns.
	added *lake.Added
}

func (t *target) Plan(ctx context.Context, request pipeline.Request) (*pipeline.TargetPlan, error) {
	request.Tag = lake.TagFor(t.name, request.Tag)
	j := &job{target: t, request: request}
	if err := t.within(ctx, request.Settings, catalogOnly, func(s session) error { return j.plan(ctx, s) }); err != nil {
		return nil, err
	}
	j.load.Statements = j.statements()
	kind := anyRows
	if j.method == bySwap && !j.load.Delegated {
		kind = catalogOnly
	}
	j.load.Run = func(ctx context.Context, run *pipeline.Run) error {
		return t.within(ctx, request.Settings, kind, func(s session) error {
			s.Conn = noting{s.Conn, run}
			return j.run(ctx, s, run)
		})
	}
	return j.load, nil
}

func (j *job) plan(ctx context.Context, s session) (err error) {
	j.table, err = s.find(ctx, j.name)
	if err != nil {
		return err
	}
	for _, step := range []func() error{j.bind, j.refuse, j.chooseMethod, j.check} {
		if err := step(); err != nil {
			return err
		}
	}
	if j.Existing && j.method == bySwap || j.method == byMove {
		j.likeOptions, err = s.keptProperties(ctx, j.name, j.table)
		if err != nil {
			return err
		}
	}
	if j.load.Delegated {
		return nil
	}
	return j.planStaging(ctx)
}

func (j *job) bind() (err error) {
	var existing *adapters.Table
	var partitions []string
	if j.table != nil {
		if j.table.isView() {
			return fmt.Errorf("%s is a view; load the table beneath it", j.name)
		}
		existing, partitions = &j.table.Table, j.table.partitions
	}
	j.Binding, err = adapters.Bind(j.name, existing, j.request, func(col column.Column) (column.Column, error) {
		return parquet.Column(j.adapt(col), j.request.Settings)
	})
	if err != nil {
		return err
	}
	j.load = j.Load()
	j.partitions, err = lake.Partitions(j.Binding, partitions, j.request.Settings)
	return err
}

func (j *job) isTransactional() bool {
	return j.Existing && j.table.isTransactional() || !j.Existing && j.Engine == Databricks
}

func (j *job) format() string {
	if j.Existing {
		return j.table.format()
	}
	return formatParquet
}

func (j *job) isPartition(name string) bool { return slices.Contains(j.partitions, name) }

func (j *job) refuse() error {
	switch {
	case j.Mode == pipeline.Upsert && !j.isTransactional():
		return fmt.Errorf("%s can upsert only into a Delta, Iceberg or transactional table that exists, and %s is none; use the mode replace, or make such a table", j.Engine, j.name)
	case !j.Existing:
		return nil
	case j.Engine == Hive && j.Mode == pipeline.Upsert && j.format() != formatIceberg && slices.ContainsFunc(j.ValueNames(), j.isPartition):
		return fmt.Errorf("%s cannot move a row of %s to another partition; put %s into the key of the upsert", j.Engine, j.name, strings.Join(j.partitions, ", "))
	case j.Engine == Databricks && j.format() != formatDelta:
		return fmt.Errorf("table %s has the format %s, and COPY INTO loads only Delta tables; convert it with CONVERT TO DELTA", j.name, j.format())
	case !slices.Contains([]string{formatParquet, formatORC, formatDelta, formatIceberg}, j.format()):
		return fmt.Errorf("table %s has the format %s, which does not keep every value; load a Parquet or ORC table", j.name, j.format())
	}
	return nil
}

func (j *job) chooseMethod() error {
	replaces := j.Mode == pipeline.Replace
	switch {
	case !j.Existing, replaces && !j.isTransactional() && !j.table.isExternal():
		j.method = bySwap
	case !j.isTransactional() && j.partitions == nil && !j.table.isBucketed():
		j.method = byMove
	case replaces && (!j.isTransactional() || !j.speaksSpark() && (j.partitions != nil || j.table.hasTransforms)):
		// An overwrite would keep the partitions that get no rows, or empty the table before it can fail.
		return fmt.Errorf("%s cannot replace all partitions or buckets of %s safely; append to it, or load a managed table that is not transactional", j.Engine, j.name)
	default:
		j.method = byStatement
	}
	return nil
}

func (j *job) check() error {
	firstYear := j.firstYear
	if j.format() == formatORC {
		// ORC files have the Julian calendar, which lacks ten days.
		firstYear = func(column.Kind) int { return gregorianYear }
	}
	if err := lake.Check(string(j.Engine), j.request, j.load, j.partitions, firstYear); err != nil {
		return err
	}
	for at, col := range j.Schema {
		if j.Engine == Impala && col.Type.Length > 0 {
			j.load.Checks = append(j.load.Checks, pipeline.Check{Column: at, Test: column.MostBytes(col.Type.Length)})
		}
	}
	j.load.Delegated = j.load.Delegated && j.format() != formatORC
	return nil
}

// usesWork reports whether the rows go to a work table first. A delegated query
// runs once that way, and is counted before the target changes.
func (j *job) usesWork() bool { return j.method != byStatement || j.load.Delegated }

func (j *job) planStaging(ctx context.Context) (err error) {
	options := parquet.OptionsOf(j.request.Settings)
	if j.Engine == Impala && options.Codec == properties.LZO {
		return fmt.Errorf("%s cannot read LZO; set '%s' to snappy", j.Engine, properties.Compression.KeyFor("impala"))
	}
	j.adopts = j.usesWork() && j.Engine != Databricks && j.filesFit()
	// Hive itself may read a table of Spark's that has its SerDe.
	options.INT96 = !j.speaksSpark() || j.adopts && j.Existing && j.table.hasSerDe()
	options.FixedDecimals = options.INT96
	staging, err := lake.Staging(string(j.Engine), j.request, j.load, j.files(), options)
	if err != nil {
		return err
	}
	staging.Lasting = staging.Lasting || j.adopts
	j.staging = &staging
	return j.planUpload(ctx)
}

// files is the schema of the staged files. Files that no table adopts have
// names by position, since not every engine takes every name in a file.
func (j *job) files() column.Schema {
	files := slices.Clone(j.Batches())
	for at, col := range files {
		files[at] = column.Column{Name: col.Name, Type: col.Type}
		files[at].Type.Length = 0
		if !j.adopts {
			files[at].Name = fmt.Sprintf("c%d", at)
		}
	}
	return files
}

// filesFit reports whether the staged files are just what the engine would write.
func (j *job) filesFit() bool {
	if !j.Existing || j.partitions != nil {
		return j.partitions == nil
	}
	return j.format() == formatParquet && !j.table.isBucketed() && lake.Fit(j, j.Schema, j.allColumns())
}

// allColumns are the target's columns after the load, without regard to partitions.
func (j *job) allColumns() column.Schema {
	if j.Existing {
		return slices.Concat(j.table.Columns, j.Added)
	}
	return j.Schema
}
