// Package cachestate declares what the cache remembers: which tables hold the
// rows of which views, and which reloads are pending. Package cache has the rules.
package cachestate

import (
	"context"
	"time"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/worker/column"
)

// Storage keeps the cache's records. Each call is atomic. An entry is known by
// the name of its table, and a call about a record that is gone does nothing.
type Storage interface {
	// Entries returns the entries that match, by view and then oldest first.
	Entries(ctx context.Context, filter EntryFilter) ([]Entry, error)
	// AddEntry stores an entry that is not live, unless its table has one already.
	AddEntry(ctx context.Context, entry Entry) error
	// UpdateEntry stores the changes to an entry, but not whether it is live.
	UpdateEntry(ctx context.Context, entry Entry) error
	// PublishEntry updates an entry, makes it live and retires others.
	PublishEntry(ctx context.Context, entry Entry, retired ...Entry) error
	// RetireEntries makes entries no longer live.
	RetireEntries(ctx context.Context, entries ...Entry) error
	DeleteEntry(ctx context.Context, entry Entry) error

	// Reloads returns the reloads that match, oldest first.
	Reloads(ctx context.Context, filter ReloadFilter) ([]PendingReload, error)
	// AddReloads returns the new IDs, in order. An ID is never used again.
	AddReloads(ctx context.Context, reloads []PendingReload) (ids []int64, err error)
	// UpdateReloads changes each reload that matches. Change must keep the ID and the Node.
	UpdateReloads(ctx context.Context, filter ReloadFilter, change func(*PendingReload)) error
	DeleteReloads(ctx context.Context, ids []int64) error
}

// Entry is one table of cached rows. Each load of a whole entry fills a new
// table, which replaces the old one when it is published.
type Entry struct {
	ID int64 `json:"-"`
	// Live is false while the table is being filled, and once it is retired.
	Live bool         `json:"-"`
	View catalog.Name `json:"view"`
	// Conditions are the terms that select the rows. None means all rows.
	Conditions []string `json:"conditions,omitempty"`
	// Definition is a digest of the view and of all that it reads.
	Definition string `json:"definition"`
	Invalid    bool   `json:"invalid,omitempty"`

	DataSource catalog.Name       `json:"dataSource"`
	Place      string             `json:"place"`
	Table      adapters.TableName `json:"table"`
	// Columns are the view's. The table may have other names for them.
	Columns column.Schema `json:"columns"`
	// Rows is the count at the last load of the whole entry.
	Rows int64 `json:"rows"`

	// Loaded is when the time to live began.
	Loaded time.Time `json:"loaded"`
	// AsOf is a moment before which every change is in the table. Increments has
	// a later one for each condition that has been loaded incrementally.
	AsOf       time.Time            `json:"asOf"`
	Increments map[string]time.Time `json:"increments,omitempty"`
}

// IsWhole reports whether the entry has all the rows of its view.
func (e Entry) IsWhole() bool { return len(e.Conditions) == 0 }

// EntryFilter selects entries. A field that is nil or empty matches all.
type EntryFilter struct {
	View  *catalog.Name
	Live  *bool
	Table string
}

// Node is something that can be reloaded: a view's cache, or a summary's table.
type Node struct {
	View    catalog.Name
	Summary bool
}

func (n Node) String() string {
	if n.Summary {
		return "summary " + n.View.String()
	}
	return "the cache of " + n.View.String()
}

// ReloadState says how far a pending reload has come.
type ReloadState string

// The states. Their values are stored, so they never change.
const (
	// AwaitingWrite is before the write that causes the reload has published.
	AwaitingWrite ReloadState = "announced"
	// Claimed is after that, while the writing statement runs the reload.
	Claimed ReloadState = "owned"
	// Orphaned is when that statement's process has died.
	Orphaned ReloadState = "interrupted"
	// Queued is when the statement has ended without the reload.
	Queued ReloadState = "left"
	// AwaitingRecovery waits for a publish that a later run may yet finish.
	AwaitingRecovery ReloadState = "in doubt"
	// Repeating stays pending after each reload, since the database may yet finish the publish by itself.
	Repeating ReloadState = "late"
)

// PendingReload says that a node lacks a change to the data that it reads.
// Its times are stored to the second.
type PendingReload struct {
	ID int64
	Node
	State ReloadState
	// Owner is the statement or the load that the reload waits for, if any.
	Owner string
	// Cause describes the write.
	Cause string
	// Failures counts the attempts that failed. Failure and Failed are why and when the last one did.
	Failures int
	Failure  string
	Failed   time.Time
	// Until is when a Repeating reload stops repeating.
	Until time.Time
}

// ReloadFilter selects reloads. A field that is nil or "" matches all, but an
// empty list that is not nil matches none.
type ReloadFilter struct {
	IDs    []int64
	Node   *Node
	Owner  string
	States []ReloadState
}
