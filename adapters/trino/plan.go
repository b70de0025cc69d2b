package trino

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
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

// planner works out one load.
type planner struct {
	dialect
	adapters.Binding
	job
	request    pipeline.Request
	load       *pipeline.TargetPlan
	known      *catalogs
	isIceberg  bool
	partitions []string
	// schemaFolder asks the server once.
	schemaFolder func() (string, error)
}

func (t *target) Plan(ctx context.Context, request pipeline.Request) (*pipeline.TargetPlan, error) {
	request.Tag = lake.TagFor(t.name, request.Tag)
	p := &planner{request: request, job: job{name: t.name, mode: request.Mode, settings: request.Settings}}
	if err := checkComplete(p.name); err != nil {
		return nil, err
	}
	p.schemaFolder = sync.OnceValues(func() (string, error) { return t.plain().schemaFolder(ctx, t.name) })
	if request.Mode != pipeline.Append && request.Mode != pipeline.Upsert {
		// It will probably be needed, and takes as long as asking for the catalogs.
		go func() { _, _ = p.schemaFolder() }()
	}
	var err error
	p.session, err = t.newSession(ctx, request.Settings, exact)
	if err != nil {
		return nil, err
	}
	for _, step := range []func(context.Context) error{p.identify, p.find, p.bind, p.refuse, p.check, p.script} {
		if err := step(ctx); err != nil {
			return nil, err
		}
	}
	p.load.Statements, p.load.Run = p.statements(), p.run
	return p.load, nil
}

func (p *planner) identify(context.Context) error {
	p.known = p.session.catalogs.Load()
	p.isIceberg = slices.Contains(p.known.iceberg, p.name.Catalog)
	if !p.isIceberg && !slices.Contains(p.known.hive, p.name.Catalog) {
		return fmt.Errorf("%s has no Hive or Iceberg catalog named %s; load the database behind another kind directly, or choose among: %s",
			p.session.engine, p.name.Catalog, strings.Join(slices.Concat(p.known.hive, p.known.iceberg), ", "))
	}
	p.dialect = p.hiveDialect()
	if p.isIceberg && (p.digits > 0 || !p.session.isPresto) {
		p.digits = microDigits
	}
	return nil
}

func (p *planner) find(ctx context.Context) (err error) {
	p.table, err = p.session.describe(ctx, p.name)
	if err != nil || p.table != nil {
		return err
	}
	_, err = p.schemaFolder()
	return err
}

// hiveDialect has the one timestamp type that a Hive catalog takes in this session.
func (p *planner) hiveDialect() dialect {
	if len(p.known.precise) == 0 {
		return dialect{}
	}
	return dialect{digits: nanoDigits}
}

func (p *planner) bind(context.Context) (err error) {
	var existing *adapters.Table
	var partitions []string
	if p.table != nil {
		existing, partitions = &p.table.Table, p.table.partitions()
		existing.Reordered = partitions != nil && !p.isIceberg
	}
	p.Binding, err = adapters.Bind(p.name, existing, p.request, p.adapt)
	if err != nil {
		return err
	}
	p.load = p.Load()
	p.partitions, err = lake.Partitions(p.Binding, partitions, p.settings)
	return err
}

func (p *planner) adapt(col column.Column) (column.Column, error) {
	col.Name, col.Native = strings.ToLower(col.Name), ""
	if p.isIceberg {
		col.Type.Length = 0
	} else if col = lake.ForMetastore(col, false); strings.Contains(col.Name, ",") {
		return col, fmt.Errorf("a Hive table cannot have a comma in the name of the column %q; rename it", col.Name)
	}
	return parquet.Column(col, p.settings)
}

// merges is true of the tables whose rows can be changed one by one.
func (p *planner) merges() bool {
	return p.isIceberg || p.Existing && p.table.property("transactional") == "true"
}

func (p *planner) isExternal() bool { return p.Existing && p.table.property("external_location") != "" }

func (p *planner) refuse(context.Context) error {
	switch {
	case p.session.isPresto && p.Mode == pipeline.Replace && (p.isIceberg || p.isExternal()):
		// Its MERGE cannot delete, and its overwriting INSERT appends to a table without partitions.
		return fmt.Errorf("%s cannot replace the rows of the Iceberg or external table %s in one step; empty or drop it yourself and append, or load a managed Hive table", p.session.engine, p.name)
	case p.merges():
		return nil
	case p.Mode == pipeline.Upsert:
		return fmt.Errorf("%s cannot upsert into the Hive table %s; use an Iceberg catalog, or the mode replace", p.session.engine, p.name)
	case !p.Existing:
		return nil
	case !slices.Contains([]string{"'PARQUET'", "'ORC'"}, p.table.property("format")):
		return fmt.Errorf("table %s has the format %s, which does not keep every value; load a Parquet or ORC table", p.name, p.table.property("format"))
	case p.Mode == pipeline.Replace && p.isExternal() && p.partitions != nil:
		return fmt.Errorf("%s cannot replace the partitions of the external table %s safely; append to it, or load a managed or an Iceberg table", p.session.engine, p.name)
	}
	return nil
}

func (p *planner) check(context.Context) error {
	var folders []string
	if !p.isIceberg {
		folders = p.partitions
	}
	if err := lake.Check(p.session.engine, p.request, p.load, folders, func(column.Kind) int { return 1 }); err != nil {
		return err
	}
	for at, col := range p.Schema {
		var test column.Test
		switch kind := col.Type.Kind; {
		case kind == column.Text && slices.Contains(folders, col.Name):
			test = column.EachValue(isPrintableASCII, "is not printable ASCII, which "+p.session.engine+" needs of a partition value")
		case kind >= column.Time && p.hiveDialect().digits == 0 && !p.load.Delegated:
			// Such a server reads the staged files to the millisecond.
			test = column.FractionDigits(3)
		default:
			continue
		}
		p.load.Checks = append(p.load.Checks, pipeline.Check{Column: at, Test: test})
	}
	return nil
}

func isPrintableASCII(value []byte) bool {
	return !slices.ContainsFunc(value, func(b byte) bool { return b < ' ' || b > '~' })
}
