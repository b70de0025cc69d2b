// Package cache keeps the rows of cached views in tables, and keeps those tables
// and the summaries up to date when vqload writes to something beneath them.
//
// It decides what to load and when, and a Loader moves the rows. It stores two
// kinds of records. An Entry is one table of cached rows, and a PendingReload says
// that a cache or a summary lacks a change. Their states and all their transitions
// are in entry.go and pending.go.
package cache

import (
	"context"
	"fmt"

	"github.com/vqload/vqload/vql/cache/cachestate"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

// Operation is what the history calls the load of a cache table.
const Operation = "CACHE"

// Manager knows the caches of a home folder. It holds no state of its own, and is
// safe for concurrent use.
type Manager struct {
	*lineage.Finder
	entries entryStore
	reloads reloadQueue
}

// NewManager returns a manager that looks up views and data sources with a finder.
func NewManager(finder *lineage.Finder, storage cachestate.Storage) *Manager {
	return &Manager{finder, entryStore{storage, finder.Runtime.Locks}, reloadQueue{storage, finder.Runtime}}
}

// WithFinder returns a manager of the same caches that uses another finder, such as a client's.
func (m *Manager) WithFinder(finder *lineage.Finder) *Manager {
	return &Manager{finder, m.entries, m.reloads}
}

// Statement is the access of one VQL statement to the caches.
type Statement struct {
	*Manager
	Notifier
	Loader Loader
	// IsClosed reports whether nobody may read a view, because its owner lacks the rights.
	IsClosed func(context.Context, catalog.View) (bool, error)
	// Overrides are the statement's property values.
	Overrides map[string]string
	DryRun    bool
	Options   Options
	// Trigger is empty for a user's statement. For an implicit load, which a read
	// or a write has caused, it describes that cause.
	Trigger string
}

// Loader runs queries and loads for the cache. It reads their views in the scope
// that it is given, and without checking the user's privileges on them.
type Loader interface {
	// Load fills a cache table.
	Load(ctx context.Context, job Job) (history.Record, error)
	// Refresh loads the table of a summary again, as an implicit load.
	Refresh(ctx context.Context, scope Scope, summary catalog.Name, trigger string) (rows int64, err error)
	// Query opens a query that takes none of the statement's options, and fails on any bad row.
	Query(ctx context.Context, scope Scope, database string, q *syntax.Query) (pipeline.Source, error)
	// Share returns a loader for reloading several views, which computes their common
	// subqueries once. End drops the shared results.
	Share(ctx context.Context, views []catalog.Name) (shared Loader, end func() error)
}

// Job describes the load of a cache table.
type Job struct {
	Scope Scope
	// Trigger is as in Statement. An implicit load takes none of the statement's options.
	Trigger string
	// Query selects the rows. Its names are relative to Database.
	Query    *syntax.Query
	Database string
	// Convert turns the query's rows into the table's. It closes the source if it fails.
	Convert func(context.Context, pipeline.Source) (pipeline.Source, error)
	Into    load.Destination
	// Mode is Create for a new table, or Upsert by Key.
	Mode pipeline.Mode
	Key  []string
}

// Notifier tells a statement's user what the cache does. It may be called from any goroutine.
type Notifier interface {
	Notice(text string)
	// NoticeStale says that a query gets the old rows of a node, whose reload has failed.
	NoticeStale(ctx context.Context, n Node, failure error)
}

// implicit returns the statement of a load that s causes.
func (s *Statement) implicit(trigger string) *Statement {
	return &Statement{Manager: s.Manager, Notifier: s.Notifier, Loader: s.Loader, IsClosed: s.IsClosed, Trigger: trigger}
}

// lock makes the caller the only one who loads a node.
func (s *Statement) lock(ctx context.Context, n Node) (unlock func(), err error) {
	return s.Runtime.Locks.Wait(ctx, lockName(n), func() { s.Notice("waiting for another load of " + n.String() + " to end") })
}

// tryLock is lock without waiting. Unlock is nil while somebody else loads the node.
func (s *Statement) tryLock(n Node) (unlock func(), err error) {
	return s.Runtime.Locks.Try(lockName(n))
}

func (s *Statement) noticeLoad(verb string, n Node, rows int64) {
	noun := "rows"
	if rows == 1 {
		noun = "row"
	}
	s.Notice(fmt.Sprintf("%s %s: %d %s", verb, n, rows, noun))
}
