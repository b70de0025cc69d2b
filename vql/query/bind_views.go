package query

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/dustin/go-humanize"

	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

// These stop views that double at each level, long before a database would
// spend minutes on planning them.
const (
	maxUses    = 5000
	maxColumns = 1_000_000
)

// views is what a binder has learned of the views that its query names.
type views struct {
	// found spares the catalog a question that it has answered.
	found map[lookup]Input
	// definitions gives all uses of a derived view one catalog, and so its answers.
	definitions map[string]*Definition
	// uses counts views and WITH queries as often as they are written out.
	uses int
	// depth is how many derived views are being bound, one within the other.
	depth, deepest int
}

type lookup struct {
	catalog    Catalog
	name       syntax.Ref
	conditions string
}

// sizeError is the same at each level of views, so it does not list them.
type sizeError struct{ error }

func (e sizeError) Unwrap() error { return e.error }

func tooLarge(most int64, what string) error {
	const format = "the query is too large once its views are written out: the limit is %s %s"
	err := worker.Errorf(worker.CodeLimit, format, humanize.Comma(most), what)
	return sizeError{err.WithHint("make a summary of a view that it reads many times")}
}

// within adds to an error the view or the WITH query that it arose in.
func within(place string, err error) error {
	if _, isSize := errors.AsType[sizeError](err); isSize {
		return err
	}
	return fmt.Errorf("%s: %w", place, err)
}

// countUse is called before a view or a WITH query is written out.
func (b *binder) countUse(ctx context.Context) error {
	b.uses++
	switch {
	case b.uses > maxUses:
		return tooLarge(maxUses, "uses of views")
	case b.columns > maxColumns:
		return tooLarge(maxColumns, "columns")
	}
	return context.Cause(ctx)
}

// view asks the catalog for a view, once for each set of conditions.
func (s *fromBinder) view(ctx context.Context, name syntax.Ref, where []syntax.Expr, conditions string) (Input, error) {
	key := lookup{s.catalog, name, conditions}
	in, known := s.found[key]
	if known {
		return in, nil
	}
	in, err := s.catalog.View(ctx, name, where)
	if err != nil {
		return in, err
	}
	if in.Inline != nil {
		if s.definitions[in.Name] == nil {
			s.definitions[in.Name] = in.Inline
		}
		in.Inline = s.definitions[in.Name]
	} else {
		// Finding the columns may take a connection, or a sample of a file.
		columns := in.Columns
		once := sync.OnceValues(func() (column.Schema, error) { return columns(ctx) })
		in.Columns = func(context.Context) (column.Schema, error) { return once() }
	}
	s.found[key] = in
	return in, nil
}

// ViewDepth returns how many levels of derived views the query reads.
func (q *Query) ViewDepth() int { return q.binder.deepest }
