package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/cache/cachestate"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/state/sqlite"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

// fake is the cache's Loader and Notifier, and the database that holds all tables.
// A table holds one number, and a view yields the greatest number of those that it reads.
type fake struct {
	adapters.Database
	t       *testing.T
	manager *Manager
	storage cachestate.Storage

	mu     sync.Mutex
	tables map[string]int
	// broken has the views whose loads fail.
	broken         map[string]bool
	loads, notices []string
	// afterRead, if set, is called once by the next cache load, when it has read its rows.
	afterRead func()
}

var (
	errBroken = errors.New("the source is down")
	full      = catalog.Cache{Mode: catalog.CacheFull}
	partial   = catalog.Cache{Mode: catalog.CachePartial}
	deferred  = map[string]string{properties.CacheTriggers.Key: "defer"}
	untracked = map[string]string{properties.CacheTriggers.Key: "off"}
)

// newFake starts with the base view t, whose table holds 1.
func newFake(t *testing.T) *fake {
	t.Parallel()
	f := &fake{t: t, tables: map[string]int{"t": 1}, broken: map[string]bool{}}
	open := func(context.Context, adapters.Config) (adapters.Database, error) { return f, nil }
	home := t.TempDir()
	store, err := sqlite.Open(home)
	require.NoError(t, err)
	runtime, err := load.Open(home, store, []adapters.Adapter{{Name: load.EmbeddedName, Open: open}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, errors.Join(runtime.Close(), store.Close())) })
	f.storage = store.Cache()
	f.manager = NewManager(&lineage.Finder{Runtime: runtime, Catalog: catalog.New(store.Catalog(), store.Key())}, f.storage)
	f.defineBase("t", "t")
	return f
}

func named(view string) catalog.Name { return catalog.Name{Database: catalog.Admin, Name: view} }

func originOf(table string) *catalog.Origin {
	return &catalog.Origin{DataSource: catalog.Embedded, Table: adapters.TableName{Name: table}}
}

func (f *fake) put(name string, class catalog.Class, view catalog.View, reads ...string) {
	view.Header = catalog.Header{Name: named(name), Class: class}
	for _, read := range reads {
		view.Reads = append(view.Reads, named(read))
		view.Query = "SELECT * FROM " + strings.Join(reads, ", ")
	}
	put := func() error { return f.manager.Catalog.Put(f.t.Context(), view, true) }
	require.NoError(f.t, f.statement(nil).Redefine(f.t.Context(), catalog.RefOf(view), put))
}

func (f *fake) defineBase(name, table string) {
	f.put(name, catalog.Base, catalog.View{Origin: originOf(table)})
}

func (f *fake) define(name string, cache catalog.Cache, reads ...string) {
	f.put(name, catalog.Derived, catalog.View{Cache: cache}, reads...)
}

func (f *fake) defineSummary(name string, reads ...string) {
	f.tables[name] = 1
	f.put(name, catalog.Summary, catalog.View{Origin: originOf(name)}, reads...)
}

func (f *fake) statement(overrides map[string]string) *Statement {
	isClosed := func(context.Context, catalog.View) (bool, error) { return false, nil }
	return &Statement{Manager: f.manager, Notifier: f, Loader: f, IsClosed: isClosed, Overrides: overrides}
}

func (f *fake) locked(run func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	run()
}

// value reads a view as the executor does: from its cache, its table or the views beneath it.
func (f *fake) value(ctx context.Context, s *Statement, scope Scope, name catalog.Name, where ...syntax.Expr) (int, error) {
	cached, err := s.Lookup(ctx, scope, name, where)
	if err != nil {
		return 0, err
	}
	if cached != nil {
		return f.valueOfTable(cached.Table)
	}
	view, err := f.manager.Catalog.View(ctx, name)
	if err == nil && view.Origin != nil {
		return f.valueOfTable(view.Origin.Table)
	}
	return f.greatest(ctx, s, scope, view.Reads)
}

func (f *fake) greatest(ctx context.Context, s *Statement, scope Scope, views []catalog.Name) (greatest int, _ error) {
	for _, name := range views {
		value, err := f.value(ctx, s, scope, name)
		if err != nil {
			return 0, err
		}
		greatest = max(greatest, value)
	}
	return greatest, nil
}

func (f *fake) valueOfTable(table adapters.TableName) (value int, err error) {
	f.locked(func() { value = f.tables[table.Name] })
	if value == 0 {
		return 0, adapters.ErrNoTable
	}
	return value, nil
}

// store ends a load of a view into a table.
func (f *fake) store(view catalog.Name, table string, value int) (err error) {
	f.locked(func() {
		if f.broken[view.Name] {
			err = errBroken
			return
		}
		f.tables[table] = value
		f.loads = append(f.loads, view.Name)
	})
	return err
}

func (f *fake) Load(ctx context.Context, request TableLoad) (history.Record, error) {
	view, _ := onlyView(request.Database, request.Query)
	value, err := f.value(ctx, f.statement(nil).implicit(request.Trigger), request.Scope, view)
	if err != nil {
		return history.Record{}, err
	}
	var afterRead func()
	f.locked(func() { afterRead, f.afterRead = f.afterRead, nil })
	if afterRead != nil {
		afterRead()
	}
	columns := column.Schema{{Name: "n", Type: column.Type{Kind: column.Long}}}
	if _, err := request.Convert(ctx, pipeline.NewValues("rows", columns, nil)); err != nil {
		return history.Record{}, err
	}
	var record history.Record
	record.Written = 1
	return record, f.store(view, request.Into.Table.Name, value)
}

func (f *fake) Refresh(ctx context.Context, scope Scope, summary catalog.Name, trigger string) (int64, error) {
	view, errView := f.manager.Catalog.View(ctx, summary)
	value, errValue := f.greatest(ctx, f.statement(nil).implicit(trigger), scope, view.Reads)
	if err := errors.Join(errView, errValue); err != nil {
		return 0, err
	}
	return 1, f.store(summary, summary.Name, value)
}

func (f *fake) Query(context.Context, Scope, string, *syntax.Query) (pipeline.Source, error) {
	return nil, errors.New("only views with a primary key are compared")
}

func (f *fake) Share(context.Context, []catalog.Name) (Loader, func() error) {
	return f, func() error { return nil }
}

func (f *fake) Notice(text string) { f.locked(func() { f.notices = append(f.notices, text) }) }

func (f *fake) NoticeStale(_ context.Context, n Node, _ error) {
	f.Notice(fmt.Sprint("old rows of ", n))
}

func (f *fake) Place() string               { return load.EmbeddedName }
func (f *fake) Identity() adapters.Identity { return adapters.Identity{} }
func (f *fake) Quote(name string) string    { return name }
func (f *fake) Literal(text string) string  { return text }
func (f *fake) Close() error                { return nil }

func (f *fake) Exec(_ context.Context, sql string) error {
	f.locked(func() { delete(f.tables, strings.TrimPrefix(sql, "DROP TABLE ")) })
	return nil
}

func (f *fake) Read(_ context.Context, from adapters.Relation, _ *properties.Settings) (pipeline.Source, error) {
	_, err := f.valueOfTable(from.Table)
	return pipeline.NewValues("rows", nil, nil), err
}

// tryRead runs a statement that reads a view, with at most one condition.
func (f *fake) tryRead(view string, where ...string) (value int, err error) {
	var conditions []syntax.Expr
	for _, text := range where {
		conditions = append(conditions, condition(f.t, text))
	}
	s := f.statement(nil)
	err = s.Run(f.t.Context(), Scope{}, func(scope Scope) (err error) {
		value, err = f.value(f.t.Context(), s, scope, named(view), conditions...)
		return err
	})
	return value, err
}

func (f *fake) read(view string, where ...string) int {
	f.t.Helper()
	value, err := f.tryRead(view, where...)
	require.NoError(f.t, err)
	return value
}

// writeOf describes a load into t.
func (f *fake) writeOf(run func(Scope) (history.Record, error)) Write {
	into := load.Destination{Connection: new(f.manager.Runtime.Embedded()), Table: adapters.TableName{Name: "t"}}
	return Write{Operation: "INSERT", Into: into, Run: run}
}

// setting describes a load that puts a value into t.
func (f *fake) setting(value int) Write {
	return f.writeOf(func(Scope) (history.Record, error) {
		f.locked(func() { f.tables["t"] = value })
		return history.Record{ID: "w", Status: history.Done, Trace: pipeline.Trace{Published: true}}, nil
	})
}

func (f *fake) tryWrite(value int, overrides map[string]string) error {
	_, err := f.statement(overrides).Write(f.t.Context(), Scope{}, f.setting(value))
	return err
}

func (f *fake) write(value int, overrides map[string]string) {
	f.t.Helper()
	require.NoError(f.t, f.tryWrite(value, overrides))
}

// takeLoads returns the views that were loaded since its last call.
func (f *fake) takeLoads() (loads []string) {
	f.locked(func() { loads, f.loads = f.loads, nil })
	return loads
}

func (f *fake) state(name string) State {
	f.t.Helper()
	view, err := f.manager.Catalog.View(f.t.Context(), named(name))
	require.NoError(f.t, err)
	status, err := f.manager.Status(f.t.Context(), view)
	require.NoError(f.t, err)
	return status.State
}

// pending returns the states of all stored reloads, without looking for orphans.
func (f *fake) pending() (states []cachestate.ReloadState) {
	f.t.Helper()
	reloads, err := f.storage.Reloads(f.t.Context(), cachestate.ReloadFilter{})
	require.NoError(f.t, err)
	for _, p := range reloads {
		states = append(states, p.State)
	}
	return states
}

func (f *fake) cacheTables() (names []string) {
	for name := range f.tables {
		if strings.HasPrefix(name, "vqload_cache_") {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// age moves the stored times back, as if some time had passed.
func (f *fake) age(by time.Duration) {
	ctx := f.t.Context()
	entries, err := f.storage.Entries(ctx, cachestate.EntryFilter{})
	require.NoError(f.t, err)
	for _, e := range entries {
		e.Loaded = e.Loaded.Add(-by)
		require.NoError(f.t, f.storage.UpdateEntry(ctx, e))
	}
	require.NoError(f.t, f.storage.UpdateReloads(ctx, cachestate.ReloadFilter{}, func(p *PendingReload) {
		p.Failed, p.Until = time.Now().Add(-by), time.Now().Add(repeatPeriod-by)
	}))
}
