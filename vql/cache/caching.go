// Package cache reads through caches, loads them, and reloads the caches and
// summaries that a write reaches. Package cache keeps its books, and the
// statement's Runner moves the rows.
package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/state"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
)

// Manager is what the statements of one process share. It is safe for concurrent use.
type Manager struct {
	*lineage.Finder
	store state.Lazy[*Store]
}

// Close closes the books.
func (m *Manager) Close() error { return m.store.Close() }

func (m *Manager) books() (*Store, error) {
	return m.store.Get(func() (*Store, error) { return Open(m.Runtime.Home, m.Runtime.Locks, loads{m.Runtime}) })
}

// booksIfAny is nil in a home folder where nothing was ever cached or due.
func (m *Manager) booksIfAny() (*Store, error) {
	if !Exists(m.Runtime.Home) {
		return nil, nil
	}
	return m.books()
}

// loads is the history as Loads.
type loads struct{ *load.Runtime }

func (l loads) IsKnown(id string) (bool, error) {
	record, err := l.Describe(id)
	if errors.Is(err, history.ErrNoLoad) {
		return true, nil
	}
	return record.Status != history.Running && record.Status != history.Unknown, err
}

func (l loads) InDoubt(since time.Time) (ids []string, _ error) {
	const recent = 100
	unfinished, _, errUnfinished := l.LoadsAfter(load.Now)
	latest, errLatest := l.Loads(recent)
	for _, record := range slices.Concat(unfinished, latest) {
		if (record.Trace.Receipt != "" || record.Status == history.Unknown && record.Ended.After(since)) && !slices.Contains(ids, record.ID) {
			ids = append(ids, record.ID)
		}
	}
	return ids, errors.Join(errUnfinished, errLatest)
}

// Statement is one statement, as caches see it.
type Statement struct {
	*Manager
	Runner
	Options
	// Overrides are its property values.
	Overrides map[string]string
	DryRun    bool
}

// Runner runs queries and loads for a statement.
type Runner interface {
	Notice(text string)
	// NoticeStale tells a reader that it gets a node's old rows.
	NoticeStale(ctx context.Context, n Node, failure error)
	// IsClosed reports whether nobody may read a view, since its owner lacks the rights.
	IsClosed(ctx context.Context, view catalog.View) (bool, error)
	// Ended reports a load that the statement asked for.
	Ended(record history.Record)
	// Unasked starts a load that the statement only causes. It takes none of
	// the statement's options, and needs none of its user's privileges.
	Unasked(trigger string) *Statement
	// Check binds a query with the user's privileges.
	Check(ctx context.Context, database string, q *syntax.Query) error
	ColumnsOf(ctx context.Context, view catalog.Name) (column.Schema, error)
	// LoadFrom starts the description of a load, whose views the user need not be allowed.
	LoadFrom(operation, database string, q *syntax.Query) load.Spec
	// Load runs a load, and nothing that it sets off.
	Load(ctx context.Context, spec load.Spec) (history.Record, error)
	Refresh(ctx context.Context, summary catalog.Name) (rows int64, _ error)
	// SharingAmong lets the reloads of views share what they have in common.
	SharingAmong(ctx context.Context, views []catalog.Name) (_ context.Context, end func() error)
}

// The values of 'cache_invalidate'.
const (
	allRows      = "all_rows"
	matchingRows = "matching_rows"
	matchingKey  = "matching_pk"
)

// Options are a statement's CONTEXT keys about the cache.
type Options struct {
	Off, Preload, NoResults bool
	Invalidation            string
	// IsUnasked marks a load that has no statement, and so no CONTEXT, of its own.
	IsUnasked bool
}

// Set reports whether a CONTEXT key is the cache's, and reads it.
func (o *Options) Set(name, value string, notice func(string)) (is bool, err error) {
	value = strings.ToLower(value)
	choices := []string{"true", "false"}
	switch name {
	case "cache":
		choices, o.Off = []string{"on", "off"}, value == "off"
	case "cache_preload":
		o.Preload = value == "true"
	case "cache_return_query_results":
		o.NoResults = value == "false"
	case "cache_invalidate":
		choices, o.Invalidation = []string{allRows, matchingRows, matchingKey}, value
	case "cache_atomic_operation", "cache_load_on_error":
		if value == map[string]string{"cache_atomic_operation": "false", "cache_load_on_error": "true"}[name] {
			notice(fmt.Sprintf("'%s' has no effect: a cache keeps its old rows until all the new ones are loaded", name))
		}
	case "cache_invalidate_block_size":
		notice(fmt.Sprintf("'%s' has no effect: old rows go with their table", name))
		return true, nil
	default:
		return false, nil
	}
	if !slices.Contains(choices, value) {
		return true, fmt.Errorf("'%s' takes %s", name, strings.Join(choices, " or "))
	}
	return true, nil
}

// Misspelt returns the error for a key that is a slip away from one of the cache's, or nil.
func Misspelt(name string) error {
	const slips = 2
	for _, key := range []string{"cache", "cache_preload", "cache_return_query_results", "cache_invalidate", "cache_wait_for_load"} {
		if levenshtein.ComputeDistance(name, key) <= slips {
			return fmt.Errorf("there is no CONTEXT key '%s'; did you mean '%s'?", name, key)
		}
	}
	return nil
}
