package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"unicode"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/files"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage/stores"
	"github.com/vqload/vqload/vql/history"
	"github.com/vqload/vqload/vql/plan"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
)

// Transfer is a load as the command line describes it.
type Transfer struct {
	// Source and Target are each a path, a URI, the name of a data source or a
	// view, or "-" for In and Out. An empty Target is the embedded database.
	Source      string `json:"source"`
	Target      string `json:"target,omitempty"`
	Table       string `json:"table,omitempty"`
	SourceTable string `json:"sourceTable,omitempty"`
	Query       string `json:"query,omitempty"`
	Schema      string `json:"schema,omitempty"`
	// Columns and ExcludeColumns are lists as worker.Choose takes them.
	Columns        string      `json:"columns,omitempty"`
	ExcludeColumns string      `json:"excludeColumns,omitempty"`
	Mode           worker.Mode `json:"mode,omitempty"`
	Key            []string    `json:"key,omitempty"`
	Stage          string      `json:"stage,omitempty"`
	// Set holds property values, and Hadoop properties such as fs.s3a.endpoint.
	Set map[string]string `json:"set,omitempty"`

	In  io.Reader `json:"-"`
	Out io.Writer `json:"-"`
}

// transfer is a Transfer on its way.
type transfer struct {
	Transfer
	*execution
	hadoop   map[string]string
	intoView bool
}

// Transfer runs a load, for an administrator. A table that it makes in the
// embedded database gets a base view of its name.
func (s *Session) Transfer(ctx context.Context, described Transfer, sink Sink) (history.Record, error) {
	if err := s.demand(ctx, administer); err != nil {
		return history.Record{}, err
	}
	t := &transfer{Transfer: described, execution: &execution{Session: s, sink: sink}}
	leave, err := t.admit(ctx)
	if err != nil {
		return history.Record{}, err
	}
	defer leave()
	load, err := t.describe(ctx)
	if err != nil {
		return history.Record{}, err
	}
	register := func(context.Context) error { return nil }
	if into := load.Into; into.Connection != nil && into.Connection.Name == plan.EmbeddedName && !t.dryRun && !t.intoView {
		if _, register, err = s.ReserveBaseView(ctx, into.Table); err != nil {
			return history.Record{}, err
		}
	}
	record, err := t.write(ctx, load)
	// The summaries have been shown by now, so this reaches only the exit status.
	record.Rejected += s.rejectedByReloads.Swap(0)
	if errors.Is(err, files.ErrUnknownEnding) {
		if !strings.ContainsAny(t.Target, "/:") {
			err = fmt.Errorf("%s: %w; LIST DATASOURCES names the data sources", t.Target, err)
		}
		return record, worker.Misuse("%w", err)
	}
	// A kill may have come between an earlier load and its view.
	if record.Trace.Published || errors.Is(err, worker.ErrExists) {
		err = errors.Join(err, register(context.WithoutCancel(ctx)))
	}
	return record, err
}

func (t *transfer) describe(ctx context.Context) (load loading, err error) {
	if err := t.readSettings(ctx); err != nil {
		return load, err
	}
	switch t.Mode = cmp.Or(t.Mode, worker.Create); t.Mode {
	case worker.Upsert:
	case worker.Create, worker.Append, worker.Replace:
		if len(t.Key) > 0 {
			return load, worker.Misuse("--key goes with --mode upsert")
		}
	default:
		return load, worker.Misuse("--mode takes create, append, replace or upsert")
	}
	from, err := t.find(ctx, t.Source)
	if err != nil {
		return load, err
	}
	to, err := t.find(ctx, cmp.Or(t.Target, plan.EmbeddedName))
	if err != nil {
		return load, err
	}
	if load, err = t.source(from, to); err != nil {
		return load, err
	}
	t.chooseColumns(&load.Load)
	load.Operation, load.Mode, load.Key, load.ByFlags = "LOAD", t.Mode, t.Key, true
	if t.intoView = to.isView(); t.intoView {
		err = t.aimAtView(ctx, &load, to.view)
	} else {
		load.Into, err = t.destination(to, from)
	}
	// The writer of a pipe may have the embedded database open.
	for _, s := range []side{from, to} {
		if err == nil && s.Connection != nil && (from.Files == nil || !t.isEmbedded(s)) {
			t.Runtime.ConnectEarly(ctx, *s.Connection)
		}
	}
	return load, err
}

func (t *transfer) aimAtView(ctx context.Context, load *loading, view syntax.Ref) error {
	switch {
	case t.Table != "":
		return worker.Misuse("%s is a view, which names its own table; leave out --table", t.Target)
	case t.Mode == worker.Create:
		return worker.Misuse("%s is a view, whose table exists; give --mode append, replace or upsert", t.Target)
	}
	into, err := t.viewTarget(ctx, view)
	if err != nil {
		return err
	}
	if t.Stage != "" {
		into.table.Connection.Stage = t.absolute(t.Stage)
	}
	into.table.Connection.Hadoop = t.withHadoop(into.table.Connection.Hadoop)
	return into.aim(load, nil)
}

func (t *transfer) readSettings(ctx context.Context) error {
	t.overrides, t.hadoop = map[string]string{}, map[string]string{}
	var given syntax.Options
	for key, value := range t.Set {
		if first, _, _ := strings.Cut(key, "."); first == "fs" || first == "dfs" || first == "hadoop" {
			t.hadoop[key] = value
		} else {
			given = append(given, syntax.Option{Key: key, Value: value})
		}
	}
	if err := errors.Join(t.addOptions(ctx, given), stores.CheckHadoop(t.hadoop, t.sink.Notice)); err != nil {
		return worker.Misuse("%w", err)
	}
	return nil
}

func (t *transfer) source(from, to side) (load loading, err error) {
	var schema worker.Schema
	if t.Schema != "" {
		if schema, err = worker.ParseSchema(t.Schema); err != nil {
			return load, worker.Misuse("--schema: %w", err)
		}
	}
	if from.Connection == nil && (t.SourceTable != "" || t.Query != "") {
		return load, worker.Misuse("--source-table and --query are for a source that is a database")
	}
	switch {
	case from.Connection != nil && t.refuseTextOptions("a database") != nil:
		return load, t.refuseTextOptions("a database")
	case from.Files != nil && t.overrides[properties.SplitColumn.Key] != "":
		return load, worker.Misuse("--split-column is for a source that is a database; files are read in parallel without it")
	case from.Files != nil:
		files := *from.Files
		files.IfParquet, files.Drain = t.refuseTextOptions("Parquet"), t.isEmbedded(to) || to.isView()
		if files.Schema = schema; t.Source == standardStream {
			files.Stdin = t.In
		}
		load.From, load.Open = from.name, func(ctx context.Context) (worker.Source, error) { return t.Runtime.OpenFiles(ctx, files, t.overrides) }
		return load, nil
	case from.Connection != nil:
		load.Load, err = t.relation(from)
	default:
		load = t.loadFrom("", t.database, syntax.SelectAll(from.view))
	}
	if open := load.Open; schema != nil {
		load.Open = func(ctx context.Context) (worker.Source, error) {
			source, err := open(ctx)
			if err != nil {
				return nil, err
			}
			return plan.Declare(source, schema)
		}
	}
	return load, err
}

// chooseColumns narrows a load to the columns that were asked for.
func (t *transfer) chooseColumns(load *plan.Load) {
	if t.Columns == "" && t.ExcludeColumns == "" {
		return
	}
	if t.Columns != "" {
		load.From += " (columns " + t.Columns + ")"
	}
	if t.ExcludeColumns != "" {
		load.From += " (without " + t.ExcludeColumns + ")"
	}
	open := load.Open
	load.Open = func(ctx context.Context) (worker.Source, error) {
		source, err := open(ctx)
		if err != nil {
			return nil, err
		}
		picks, err := worker.Choose(source.Info().Schema, t.Columns, t.ExcludeColumns)
		if err != nil {
			return nil, errors.Join(err, source.Close())
		}
		return worker.Select(source, picks, worker.NoLimit), nil
	}
}

// refuseTextOptions keeps a flag such as --delimiter from passing for a
// setting of the output.
func (t *transfer) refuseTextOptions(source string) error {
	for _, d := range properties.Declarations() {
		if _, given := t.overrides[d.Key]; given && d.IsReadOption() {
			return worker.Misuse("--%s says how a text file is read, but the source is %s; leave it out. "+
				"To choose how text is written, use a .dat target and --set DFInsertWorker.*", strings.ReplaceAll(d.Alias, "_", "-"), source)
		}
	}
	return nil
}

// isEmbedded is true of a database that one process has at a time. The writer
// of a pipe may be that process, so it must end before the load can begin.
func (t *transfer) isEmbedded(to side) bool {
	if to.Connection == nil {
		return false
	}
	adapter, err := t.Runtime.AdapterOf(*to.Connection)
	return err == nil && adapter.Name == plan.EmbeddedName
}

func (t *transfer) relation(from side) (load plan.Load, err error) {
	relation := adapters.Relation{SQL: strings.TrimRight(t.Query, "; \t\r\n")}
	if (t.Query == "") == (t.SourceTable == "") {
		return load, worker.Misuse("the source is a database; say what to read with either --source-table or --query")
	}
	if t.SourceTable != "" {
		relation.Whole = true
		if relation.Table, err = adapters.ParseTableName(t.SourceTable); err != nil {
			return load, worker.Misuse("--source-table: %w", err)
		}
	}
	return plan.Load{From: cmp.Or(relation.SQL, t.SourceTable) + " in " + from.name, Open: func(ctx context.Context) (worker.Source, error) {
		return t.Runtime.OpenRelation(ctx, *from.Connection, relation, t.overrides)
	}}, nil
}

func (t *transfer) destination(to, from side) (into plan.Destination, err error) {
	if to.Connection == nil {
		switch {
		case t.Table != "" || t.Stage != "":
			return into, worker.Misuse("--table and --stage are for a target that is a database, and no such data source is named %s", t.Target)
		case t.Target == standardStream:
			return plan.Destination{Out: t.Out}, nil
		}
		return plan.Destination{URI: to.Files.URI, Hadoop: to.Files.Hadoop}, nil
	}
	if into.Connection = to.Connection; t.Stage != "" {
		into.Connection.Stage = t.absolute(t.Stage)
	}
	switch {
	case t.Table != "":
		if into.Table, err = adapters.ParseTableName(t.Table); err != nil {
			return into, worker.Misuse("--table: %w", err)
		}
	case t.SourceTable != "":
		into.Table, err = adapters.ParseTableName(t.SourceTable)
		into.Table = adapters.TableName{Name: into.Table.Name}
	case from.Files != nil:
		into.Table.Name = tableNameFor(from.Files.URI)
	}
	if into.Table.Name == "" {
		return into, worker.Misuse("name the target table with --table")
	}
	return into, err
}

// tableNameFor makes orders_2024 of "Orders 2024.csv.gz". It is empty for a
// glob and for standard input.
func tableNameFor(uri string) string {
	if strings.ContainsAny(path.Base(uri), "*?[{") {
		return ""
	}
	name, _, _ := strings.Cut(path.Base(uri), ".")
	words := strings.FieldsFunc(name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	return strings.ToLower(strings.Join(words, "_"))
}
