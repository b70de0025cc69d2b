package query

import (
	"context"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

// Catalog finds what a query names. Both methods get the conditions, joined by
// AND, that the query's WHERE puts on that table alone.
type Catalog interface {
	// View may leave out rows that fail a condition.
	View(ctx context.Context, name syntax.Ref, where []syntax.Expr) (Input, error)
	// Call gets only conditions of the form name = value, and returns those
	// that it took as arguments.
	Call(ctx context.Context, name syntax.Ref, args, where []syntax.Expr) (_ Input, taken []syntax.Expr, _ error)
}

// Input is a view or a procedure's result.
type Input struct {
	// Name is the view's full name, and empty for a procedure.
	Name string
	// Inline, when set, stands for all the fields below.
	Inline *Definition
	// Columns runs nothing.
	Columns func(context.Context) (column.Schema, error)
	Open    func(context.Context) (pipeline.Source, error)
	// Steps say what Open does.
	Steps []string
	// Stored is optional, and gives nil for rows that are in no database.
	Stored func(context.Context) (*Stored, error)
	// TrimsText cuts the trailing spaces from its texts.
	TrimsText bool
	// ZoneInDoubt says that its instants may be stored without a zone.
	ZoneInDoubt bool
}

// Definition is a derived view's query, with the catalog that it reads.
type Definition struct {
	Query   *syntax.Query
	Catalog Catalog
	// MovementPlan is the view's own DATAMOVEMENTPLAN, for the views beneath it.
	MovementPlan MovementPlan
}

// MovementPlan is a DATAMOVEMENTPLAN: where each view is to go, by its full name.
// A view that is to stay has nil.
type MovementPlan map[string]Destination

// Destination finds the data source that a view moves to.
type Destination func(context.Context) (load.Connection, error)

// Stored is where a database keeps an Input's rows.
type Stored struct {
	Connection load.Connection
	Relation   adapters.Relation
	// Sources has the database's name for each column. When it is empty, the
	// names are the same.
	Sources []string
}
