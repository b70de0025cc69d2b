package query

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// check refuses a statement's plan for a view that it does not read. A view's own
// plan is not checked, as it may name a view that a cache has since come to hide.
func (plan MovementPlan) check(root *relation) error {
	unknown := maps.Clone(plan)
	root.each(func(r *relation) { delete(unknown, r.view) })
	maps.DeleteFunc(unknown, func(_ string, to Destination) bool { return to == nil })
	if len(unknown) > 0 {
		views := slices.Sorted(maps.Keys(unknown))
		return fmt.Errorf("DATAMOVEMENTPLAN names %s, which the query does not read", strings.Join(views, " and "))
	}
	return nil
}

func (x *execution) hasMovementPlan(root *relation) bool {
	return len(x.MovementPlan) > 0 || root.has(func(r *relation) bool { return len(r.movementPlan) > 0 })
}

// followMovementPlan moves inner views first. An outer plan overrides an inner one.
func (x *execution) followMovementPlan(ctx context.Context, r *relation, outer MovementPlan) error {
	plan := outer
	if len(r.movementPlan) > 0 {
		plan = maps.Clone(r.movementPlan)
		maps.Copy(plan, outer)
	}
	for _, child := range r.children() {
		if err := x.followMovementPlan(ctx, child, plan); err != nil {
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

// moveInputs brings what r reads to a site. Each other database does as much as it can first.
func (x *execution) moveInputs(ctx context.Context, r *relation, to *site) error {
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
		bring := x.moveInputs
		if x.movesWhole(child, to) {
			bring = x.move
		}
		if err := bring(ctx, child, to); err != nil {
			return err
		}
	}
	return nil
}
