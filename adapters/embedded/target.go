package embedded

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"

	duckdb "github.com/duckdb/duckdb-go-bindings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
)

// A load commits its tag to the receipts together with its rows, which is how
// Recover knows the outcome. The tag is the load's one temporary.
const (
	receipts       = "vqload_internal.receipts"
	createReceipts = "CREATE SCHEMA IF NOT EXISTS vqload_internal; CREATE TABLE IF NOT EXISTS " + receipts + " (tag VARCHAR)"
)

type target struct {
	db   *database
	name adapters.TableName
}

func (t *target) Place() string { return t.db.Place() }
func (t *target) Name() string  { return t.name.String() }

func (t *target) Discard(ctx context.Context, tag string) error {
	return t.db.Exec(ctx, "DELETE FROM "+receipts+" WHERE tag = "+t.db.Literal(tag))
}

func (t *target) Recover(ctx context.Context, tag string) (outcome pipeline.Outcome, err error) {
	err = t.db.with(ctx, func(c *connection) error {
		found, err := c.count(ctx, "SELECT count(*) FROM "+receipts+" WHERE tag = "+t.db.Literal(tag))
		if found > 0 {
			outcome = pipeline.Published
		} else if err == nil {
			outcome = pipeline.NotPublished
		}
		return err
	})
	return outcome, err
}

// layout returns nil for a table that does not exist.
func (t *target) layout(ctx context.Context, c *connection) (*layout, error) {
	l, err := c.describe(ctx, t.name.SQL(t.db))
	if isMissing(err) {
		return nil, nil
	}
	return l, err
}

// load is one planned load.
type load struct {
	*target
	adapters.Binding
	request pipeline.Request
	// found is the table as it was when the load was planned, or nil.
	found *layout
}

func (t *target) Plan(ctx context.Context, request pipeline.Request) (*pipeline.TargetPlan, error) {
	t.db.file.follow(request.Settings)
	l := &load{target: t, request: request}
	err := t.db.with(ctx, func(c *connection) (err error) {
		l.found, err = t.layout(ctx, c)
		return err
	})
	if err != nil {
		return nil, err
	}
	var table *adapters.Table
	if l.found != nil {
		found := l.found.Table
		found.Equipped = request.Mode == pipeline.Refresh && l.mayHaveIndex(ctx)
		table = &found
	}
	l.Binding, err = adapters.Bind(t.name, table, request, func(col column.Column) (column.Column, error) {
		// DuckDB keeps no length.
		col.Type.Length, col.Native = 0, ""
		return parquet.Column(col, request.Settings)
	})
	if err != nil {
		return nil, err
	}
	plan := l.Load()
	plan.Checks, plan.TakesInfinity = l.roundingChecks(), true
	l.planNested(plan)
	isChecked := len(plan.Checks) > 0 || len(plan.Casts) > 0
	if request.Query != "" && l.Key == nil && !isChecked && slices.EqualFunc(request.Schema, l.Schema, sameType) {
		l.planDelegated(plan)
		return plan, nil
	}
	return plan, l.planStaged(plan)
}

// planNested has the JSON for each list, struct or map column checked on its way.
func (l *load) planNested(plan *pipeline.TargetPlan) {
	plan.Casts, plan.Essences = map[int]column.Cast{}, map[int]pipeline.Essence{}
	for at, col := range l.Schema {
		t, isNested := nestedTypeOf(col)
		if !isNested {
			continue
		}
		nested := newNestedColumn(t)
		plan.Casts[at] = nested.cast
		if !t.isRespelt() || l.request.Schema[at].Native == col.Native {
			plan.Essences[at] = nested.essence
		}
	}
}

func sameType(a, b column.Column) bool { return a.Type == b.Type }

// roundingChecks guards the columns that DuckDB rounds a value for. Others
// that are narrower than our types fail the load by themselves.
func (l *load) roundingChecks() (checks []pipeline.Check) {
	for at, col := range l.Schema {
		if !l.Existing || slices.Contains(l.Added, col) {
			continue
		}
		if test := roundingTest(l.found.native[l.found.Columns.Index(col.Name)]); test != nil {
			checks = append(checks, pipeline.Check{Column: at, Test: test})
		}
	}
	return checks
}

func (l *load) planDelegated(plan *pipeline.TargetPlan) {
	script := l.script(bracketed(l.request.Query), true)
	plan.Delegated, plan.Statements = true, script.all()
	plan.Run = func(ctx context.Context, run *pipeline.Run) error { return l.commit(ctx, run, script) }
}

func (l *load) planStaged(plan *pipeline.TargetPlan) error {
	folder := l.request.Folder
	if !folder.IsLocal() {
		return fmt.Errorf("the embedded database reads only local files, so it cannot stage in %s; give a local folder, or none", l.request.Stage)
	}
	options := parquet.OptionsOf(l.request.Settings)
	if options.Codec == properties.LZO {
		options.Codec = properties.Snappy
		plan.Notices = append(plan.Notices, "the embedded database cannot read LZO, so this load stages Snappy")
	}
	format, err := newRegrouped(l.Batches(), options, properties.Concurrency.Of(l.request.Settings))
	if err != nil {
		return err
	}
	plan.Checks = append(plan.Checks, format.Checks()...)
	plan.Statements = l.script(l.fromFiles([]string{folder.Join("part-*.parquet").Path}), false).all()
	plan.Run = func(ctx context.Context, run *pipeline.Run) error {
		files, err := run.Stage(ctx, pipeline.Staging{Format: format, Folder: folder})
		if err != nil {
			return err
		}
		// DuckDB takes every path for a pattern.
		literal := strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]")
		paths, bytes := make([]string, len(files)), int64(0)
		for i, file := range files {
			paths[i], bytes = literal.Replace(folder.Join(file.Name).Path), bytes+file.Size
		}
		s := l.script(l.fromFiles(paths), false)
		s.isLarge = bytes >= checkpointBytes
		return l.importFiles(ctx, run, s, format.largest)
	}
	return nil
}

// importFiles commits staged files, whose row groups have at most a decoded size.
func (l *load) importFiles(ctx context.Context, run *pipeline.Run, s script, groupBytes int64) error {
	// The keys of an upsert or an index take memory for every row.
	if groupBytes > 0 && l.Key == nil && !l.mayHaveIndex(ctx) {
		s.memory = importMemory(groupBytes, len(l.Schema))
	}
	err := l.commit(ctx, run, s)
	if s.memory > 0 && failedWith(err, duckdb.ErrorTypeOutOfMemory) {
		// The estimate was too low, and the transaction is undone.
		s.memory = 0
		return l.commit(ctx, run, s)
	}
	return err
}

func (l *load) mayHaveIndex(ctx context.Context) bool {
	var tables int64
	err := l.db.with(ctx, func(c *connection) (err error) {
		tables, err = c.count(ctx, "SELECT count(*) FROM duckdb_tables() WHERE index_count > 0 AND lower(table_name) = lower("+l.db.Literal(l.name.Name)+")")
		return err
	})
	return err != nil || tables > 0
}

// commit runs the script in one transaction.
func (l *load) commit(ctx context.Context, run *pipeline.Run, s script) error {
	release, err := l.db.reserve(ctx, l.name)
	if err != nil {
		return err
	}
	defer release()
	return l.db.with(ctx, func(c *connection) error {
		if err := l.begin(ctx, c); err != nil {
			return err
		}
		loaded, err := s.run(ctx, run, c)
		if err != nil {
			return fmt.Errorf("load %s: %w", l.name, err)
		}
		tag := l.request.Tag
		if err := run.Temporary(tag); err != nil {
			return err
		}
		if _, err := c.exec(ctx, "INSERT INTO "+receipts+" VALUES ("+l.db.Literal(tag)+")"); err != nil {
			return err
		}
		return run.Publish(ctx, loaded, tag, func(ctx context.Context) error {
			run.Issued("COMMIT")
			if err := s.commit(context.WithoutCancel(ctx), c); err != nil {
				return err
			}
			return l.db.file.makePrivate()
		})
	})
}

// begin starts the transaction, on the table that the rows were checked for.
func (l *load) begin(ctx context.Context, c *connection) error {
	if l.found == nil && l.name.Schema != "" {
		if err := l.createSchema(ctx, c); err != nil {
			return err
		}
	}
	if _, err := c.exec(ctx, "BEGIN"); err != nil {
		return err
	}
	now, err := l.layout(ctx, c)
	switch {
	case err != nil:
		return err
	case now != nil && l.found == nil:
		return adapters.TableAppeared(l.name, l.request.Mode)
	case !reflect.DeepEqual(now, l.found):
		return adapters.TableChanged(l.name)
	}
	return nil
}

// createSchema stays outside the transaction, where it would conflict with
// that of another load into the same new schema.
func (l *load) createSchema(ctx context.Context, c *connection) error {
	l.db.mu.Lock()
	defer l.db.mu.Unlock()
	_, err := c.exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+l.name.Sibling("").SQL(l.db))
	return err
}
