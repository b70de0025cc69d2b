package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// checkMoves refuses a statement's plan for a view that it does not read. A
// view's own plan may name one that a cache has since come to hide.
func (x *execution) checkMoves(root *relation) error {
	unknown := maps.Clone(x.MovementPlan)
	root.each(func(r *relation) { delete(unknown, r.view) })
	maps.DeleteFunc(unknown, func(view string, _ Destination) bool { return x.MovementPlan[view] == nil })
	if len(unknown) > 0 {
		return fmt.Errorf("DATAMOVEMENTPLAN names %s, which the query does not read", strings.Join(slices.Sorted(maps.Keys(unknown)), " and "))
	}
	return nil
}

func (x *execution) isPlanned(root *relation) bool {
	planned := len(x.MovementPlan) > 0
	root.each(func(r *relation) { planned = planned || len(r.moves) > 0 })
	return planned
}

// moveAsPlanned moves inner views first. An outer plan beats an inner one.
func (x *execution) moveAsPlanned(ctx context.Context, r *relation, outer MovementPlan) error {
	moves := outer
	if len(r.moves) > 0 {
		moves = maps.Clone(r.moves)
		maps.Copy(moves, outer)
	}
	for _, child := range r.children() {
		if err := x.moveAsPlanned(ctx, child, moves); err != nil {
			return err
		}
	}
	if outer[r.view] == nil {
		return nil
	}
	connection, err := outer[r.view](ctx)
	if err != nil {
		return fmt.Errorf("the DATAMOVEMENTPLAN for %s: %w", r.view, err)
	}
	to, err := x.siteOf(ctx, connection)
	if err != nil || x.runsIn(r, to) {
		return err
	}
	return x.move(ctx, r, to)
}
