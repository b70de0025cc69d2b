package query

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

const moveOperation = "MOVE"

// execution is one run of a query.
type execution struct {
	Environment
	// explaining only notes the steps, and gives no sources.
	explaining bool
	steps      []string
	sites      map[adapters.Database]*site
	// tables has the relations whose rows a database holds by now.
	tables   map[*relation]*table
	sources  map[string]pipeline.Source
	cleanUps []func() error
}

func newExecution(env Environment) *execution {
	return &execution{Environment: env, sites: map[adapters.Database]*site{}, tables: map[*relation]*table{}, sources: map[string]pipeline.Source{}}
}

func (x *execution) close() (err error) {
	for _, cleanUp := range slices.Backward(x.cleanUps) {
		err = errors.Join(err, cleanUp())
	}
	x.cleanUps = nil
	return err
}

func (x *execution) note(format string, args ...any) {
	x.steps = append(x.steps, fmt.Sprintf(format, args...))
}

func (x *execution) open(ctx context.Context, q *Query) (pipeline.Source, error) {
	if err := x.checkMoves(q.root); err != nil {
		return nil, err
	}
	if row := constantsOf(q.root); row != nil && !x.explaining {
		return pipeline.NewValues("the result", q.Schema(), [][]*string{row}), nil
	}
	if p := x.streamed(q.root); p != nil && len(p.tests) == 0 && len(x.MovementPlan) == 0 {
		if source, done, err := x.project(ctx, p); done || err != nil {
			return source, err
		}
	}
	settled, err := x.settle(ctx, q.root)
	if err == nil && len(settled) > 0 {
		maps.Copy(q.settled, settled)
		err = q.bind(ctx)
		if err == nil {
			_, err = x.settle(ctx, q.root)
		}
	}
	if err == nil {
		err = x.share(ctx, q)
	}
	if err != nil {
		return nil, err
	}
	if p := x.streamed(q.root); p != nil && x.tables[p.leaf] == nil && !x.isPlanned(q.root) {
		return x.sift(ctx, p)
	}
	if err := x.moveAsPlanned(ctx, q.root, x.MovementPlan); err != nil {
		return nil, err
	}
	schema := schemaOf(q.root.columns)
	if !x.setsRowsAside() {
		return x.run(ctx, q.root, schema)
	}
	if x.Shown && x.tables[q.root] == nil && len(x.faultsOf(q.root).carried(q.root)) > 0 {
		return x.runStored(ctx, q, schema)
	}
	source, err := x.run(ctx, q.root, schema)
	if err != nil || x.explaining {
		return nil, err
	}
	return withWholeRejects(source, namesOf(q.root)), nil
}

// runStored moves a result before it is shown, since only a load sets bad rows aside.
func (x *execution) runStored(ctx context.Context, q *Query, schema column.Schema) (pipeline.Source, error) {
	at, err := x.siteOf(ctx, x.Runtime.Embedded())
	if err != nil {
		return nil, err
	}
	// The copy gains the keys of its order as columns.
	result := *q.root
	result.columns = slices.Clone(result.columns)
	shown := q.binder.over(&result, result.columns)
	q.binder.finishRoot(shown)
	if err := x.move(ctx, &result, at); err != nil {
		return nil, err
	}
	return x.run(ctx, shown, schema)
}

// homes returns the sites of what r reads. An input in no database adds nil.
func (x *execution) homes(r *relation) (all []*site) {
	switch t := x.tables[r]; {
	case t != nil:
		return []*site{t.site}
	case r.input != nil:
		return []*site{nil}
	}
	for _, child := range r.children() {
		for _, home := range x.homes(child) {
			if !slices.Contains(all, home) {
				all = append(all, home)
			}
		}
	}
	return all
}

func (x *execution) writer(at *site) *writer {
	return &writer{Dialect: at.database, family: at.family, table: func(r *relation) *table {
		if t := x.tables[r]; t != nil && t.site == at {
			return t
		}
		return nil
	}}
}

// refusal says why a site that holds all that r reads cannot run it, if so.
func (x *execution) refusal(r *relation, at *site) string {
	w := x.writer(at)
	w.named(r, (*attribute).sql, true)
	return w.refusal
}

// runsIn reports whether a site can run r with nothing moved.
func (x *execution) runsIn(r *relation, at *site) bool {
	return at != nil && !slices.ContainsFunc(x.homes(r), func(home *site) bool { return home != at }) && x.refusal(r, at) == ""
}

// run returns r's used columns under a schema's names.
func (x *execution) run(ctx context.Context, r *relation, schema column.Schema) (pipeline.Source, error) {
	at, err := x.place(ctx, r)
	if err != nil {
		return nil, err
	}
	if err := x.gather(ctx, r, at); err != nil {
		return nil, err
	}
	if err := x.checkExpansion(ctx, r, at); err != nil {
		return nil, err
	}
	w, used, name := x.writer(at), &relation{columns: r.usedColumns()}, (*attribute).sql
	if fitAsAliases(schema) {
		name = func(c *attribute) string { return w.Quote(schema[used.position(c)].Name) }
	}
	faults := x.faultsOf(r)
	carried := faults.carried(r)
	if len(carried) > 0 {
		w.faults, w.setsAside = faults, x.setsRowsAside()
	}
	ordered := len(r.order) > 0
	if ordered && x.tables[r] == nil {
		// ORDER BY must not take the result's names for those of its keys.
		if slices.ContainsFunc(r.order, func(key sortKey) bool { return schema.Index(key.column.sql()) >= 0 }) {
			name = (*attribute).sql
		}
	}
	sql := w.named(r, name, true)
	if w.refusal != "" {
		return nil, fmt.Errorf("data source %s cannot run the query, because of %s", at.Name, w.refusal)
	}
	from := adapters.Relation{SQL: sql, Ordered: ordered}
	if !w.setsAside {
		return x.read(ctx, at, from, schema)
	}
	withHidden := slices.Clone(schema)
	for _, c := range carried {
		withHidden = append(withHidden, column.Column{Name: c.faultSQL(), Type: textType})
	}
	source, err := x.read(ctx, at, from, withHidden)
	if err != nil || x.explaining {
		return nil, err
	}
	return faults.of(source, r), nil
}

// place chooses where r runs: where its rows are, else in the engine for what
// spans data sources, else in the embedded database.
func (x *execution) place(ctx context.Context, r *relation) (*site, error) {
	switch homes := x.homes(r); {
	case len(homes) == 1 && homes[0] != nil:
		refusal := x.refusal(r, homes[0])
		if refusal == "" {
			return homes[0], nil
		}
		x.note("data source %s does not run all of it, because of %s", homes[0].Name, refusal)
	case len(homes) > 1 || len(homes) == 1 && len(r.leaves()) > 1:
		if engine, err := x.engineFor(ctx, r); engine != nil || err != nil {
			return engine, err
		}
	}
	return x.siteOf(ctx, x.Runtime.Embedded())
}

// engineFor returns the engine, if there is one and it can run r.
func (x *execution) engineFor(ctx context.Context, r *relation) (*site, error) {
	connection, err := x.Engine(ctx)
	if connection == nil || err != nil {
		return nil, err
	}
	engine, err := x.siteOf(ctx, *connection)
	if err != nil {
		return nil, err
	}
	if !engine.family.in(trino | spark | duckDB) {
		return nil, fmt.Errorf("%s names data source %s, which is not Spark, Databricks, Trino or Presto", properties.QueryEngine.Key, engine.Name)
	}
	w := x.writer(engine)
	w.table = func(part *relation) *table {
		if part == r || !x.movesWhole(part, engine) {
			return x.writer(engine).table(part)
		}
		return plainTable(engine, adapters.TableName{Name: "moved"}, part, (*attribute).sql)
	}
	w.named(r, (*attribute).sql, true)
	if w.refusal != "" {
		x.notice(fmt.Sprintf("the query runs in embedded, since data source %s would not give the same answer for %s", engine.Name, w.refusal))
		return nil, nil
	}
	return engine, nil
}

func (x *execution) notice(text string) {
	x.steps = append(x.steps, text)
	if !x.explaining {
		x.Notice(text)
	}
}

// movesWhole reports whether r is brought to a site as one table.
func (x *execution) movesWhole(r *relation, to *site) bool {
	if r.input != nil || x.tables[r] != nil {
		return !x.runsIn(r, to)
	}
	homes := x.homes(r)
	return len(homes) == 1 && homes[0] != to && !r.correlated() && x.runsIn(r, homes[0]) && !r.multiplies()
}

// multiplies reports whether r pairs every row of one table with every row of
// another, which is better done after they have moved.
func (r *relation) multiplies() (found bool) {
	r.from.each(func(j *join) { found = found || j.relation == nil && len(j.on)+len(r.where) == 0 && !r.grouped })
	return found
}

// gather brings what r reads to a site. Each other database does as much as it
// can first.
func (x *execution) gather(ctx context.Context, r *relation, to *site) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if x.tables[r] != nil || r.input != nil {
		if x.runsIn(r, to) {
			return nil
		}
		return x.move(ctx, r, to)
	}
	for _, child := range r.children() {
		bring := x.gather
		if x.movesWhole(child, to) {
			bring = x.move
		}
		if err := bring(ctx, child, to); err != nil {
			return err
		}
	}
	return nil
}

// move loads r's used columns into a scratch table.
func (x *execution) move(ctx context.Context, r *relation, to *site) error {
	schema, label, names := schemaOf(r.usedColumns()), label(r), namesOf(r)
	for i, c := range r.usedColumns() {
		schema[i] = column.Column{Name: scratchName(c), Type: c.Type}
		if isUnsized(c.Type) && !c.examined && to.family == duckDB {
			// Only text keeps every digit there. Reading the result makes it a decimal again.
			schema[i].Type = textType
		}
	}
	source, err := x.rowsOf(ctx, r, schema)
	if err != nil {
		return err
	}
	x.note("move %s of %s to data source %s", strings.Join(names, ", "), label, to.Name)
	name := adapters.TableName{Name: "moved_" + r.columns[0].sql()}
	if !x.explaining {
		defer source.Close()
		source = withFaultsNamed(source, names)
		if x.setsRowsAside() && r.input == nil {
			source = withWholeRejects(source, names)
		}
		var drop func() error
		name, drop, err = x.Scope.Scratch(ctx, to.Connection)
		if err != nil {
			return err
		}
		x.cleanUps = append(x.cleanUps, drop)
		err := x.Load(ctx, load.Spec{
			Operation: moveOperation, From: label, Mode: pipeline.Create,
			Into: load.Destination{Connection: &to.Connection, Table: name, Label: label + ", moved"},
			Open: func(context.Context) (pipeline.Source, error) { return keepDelegable(borrowed{source}, source), nil },
		})
		if err != nil {
			return fmt.Errorf("moving %s to data source %s: %w", label, to.Name, err)
		}
	}
	x.tables[r] = plainTable(to, name, r, scratchName)
	return nil
}

// scratchName keeps enough of a column's name for an error to be understood.
func scratchName(c *attribute) string {
	plain := strings.Map(func(r rune) rune {
		if r == '_' || '0' <= r && r <= '9' || 'a' <= r && r <= 'z' {
			return r
		}
		return -1
	}, strings.ToLower(c.Name))
	return fmt.Sprintf("%s_%.20s", c.sql(), plain)
}

// rowsOf returns the rows that a move takes.
func (x *execution) rowsOf(ctx context.Context, r *relation, schema column.Schema) (pipeline.Source, error) {
	if t := x.tables[r]; t != nil {
		return x.rowsOfTable(ctx, r, t, schema)
	}
	if r.input == nil {
		return x.run(ctx, r, schema)
	}
	x.steps = append(x.steps, r.input.Steps...)
	if x.explaining {
		return nil, nil
	}
	source, err := x.source(ctx, r)
	if err != nil {
		return nil, err
	}
	return x.usedOf(source, r, r.input.filters, schema)
}

// rowsOfTable is rowsOf for a relation that a database holds. An input's rows
// are read whole where bad ones are to be set aside.
func (x *execution) rowsOfTable(ctx context.Context, r *relation, t *table, schema column.Schema) (pipeline.Source, error) {
	w, read, asRead := x.writer(t.site), r.usedColumns(), schema
	isWhole := r.input != nil && x.setsRowsAside()
	if isWhole {
		read, asRead = r.columns, schemaOf(r.columns)
		for i, c := range r.columns {
			asRead[i] = column.Column{Name: scratchName(c), Type: t.columns[c].Type}
		}
	}
	sql := w.stored(r, read, t, func(c *attribute) string { return w.Quote(scratchName(c)) }, true)
	source, err := x.read(ctx, t.site, adapters.Relation{SQL: sql}, asRead)
	if err != nil || x.explaining || !isWhole {
		// No database is to convert these values, which it might round.
		return struct{ pipeline.Source }{source}, err
	}
	rows, err := x.usedOf(source, r, nil, schema)
	if err != nil {
		return nil, errors.Join(err, source.Close())
	}
	return rows, nil
}

// usedOf picks an input's used columns from all of them, with a schema's names and types.
func (x *execution) usedOf(source pipeline.Source, r *relation, filters []*expr, schema column.Schema) (pipeline.Source, error) {
	if x.setsRowsAside() {
		source = withWholeRejects(source, schemaOf(r.columns).Names())
	}
	needed := &projection{sieve: sieve{leaf: r}, limit: pipeline.NoLimit}
	for at, c := range r.columns {
		if c.used {
			needed.picks = append(needed.picks, pipeline.Pick{From: at, Name: scratchName(c)})
		}
	}
	for _, filter := range filters {
		needed.add(filter)
	}
	rows := needed.of(source)
	if !slices.EqualFunc(rows.Info().Schema, schema, func(a, b column.Column) bool { return a.Type == b.Type }) {
		return pipeline.Declare(rows, schema)
	}
	return rows, nil
}

// read opens a query, with the names and types that were planned for it.
func (x *execution) read(ctx context.Context, at *site, from adapters.Relation, schema column.Schema) (pipeline.Source, error) {
	x.note("run in data source %s: %s", at.Name, strings.ReplaceAll(from.SQL, "\n)", ")"))
	if x.explaining {
		return nil, nil
	}
	overrides := maps.Clone(x.Overrides)
	// The split column is one of a table, which the query may not have.
	delete(overrides, properties.SplitColumn.Key)
	source, err := x.Scope.OpenRelation(ctx, at.Connection, from, overrides)
	if err != nil {
		return nil, err
	}
	actual := source.Info().Schema
	declared, renaming := slices.Clone(actual), &projection{limit: pipeline.NoLimit}
	converts, delegates := false, fitAsAliases(schema)
	for i, want := range schema {
		renaming.picks = append(renaming.picks, pipeline.Pick{From: i, Name: want.Name})
		delegates = delegates && sameName(actual[i].Name, want.Name) && (actual[i].Type.Kind == want.Type.Kind || isExact(actual[i].Type) && isExact(want.Type))
		declared[i] = (column.Column{Name: actual[i].Name, Type: want.Type})
		if isUnsized(want.Type) && actual[i].Type.Kind == column.Decimal {
			declared[i].Type = actual[i].Type
		}
		converts = converts || declared[i].Type != actual[i].Type
	}
	result := source
	if converts {
		result, err = load.Declare(source, declared)
		if err != nil {
			return nil, err
		}
	}
	result = renaming.of(withFaultsNamed(result, schema.Names()))
	if delegates {
		return keepDelegable(result, source), nil
	}
	return struct{ pipeline.Source }{result}, nil
}
