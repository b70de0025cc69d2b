package catalog

import (
	"context"
)

const selectDownstream = `WITH RECURSIVE above (id) AS (
		SELECT element FROM dependencies JOIN elements ON uses = id WHERE kind = ? AND db = ? AND name = ?
		UNION SELECT element FROM dependencies JOIN above ON uses = above.id)
	` + selectEntries + "WHERE id IN above ORDER BY id"

// Downstream returns all that is built on an element, directly or not.
func (c *Catalog) Downstream(ctx context.Context, ref Ref) ([]Entry, error) {
	return c.entries(ctx, selectDownstream, ref.key()...)
}

// Uses returns what an element is directly built on, with its folder or else
// its database.
func (c *Catalog) Uses(ctx context.Context, ref Ref) ([]Entry, error) {
	return c.entries(ctx, selectEntries+`WHERE id IN (
		SELECT uses FROM dependencies JOIN elements ON element = id WHERE kind = ? AND db = ? AND name = ?) ORDER BY id`, ref.key()...)
}

// InOrder returns some elements and all that they are built on, each after
// what it uses.
func (c *Catalog) InOrder(ctx context.Context, elements []Entry) (ordered []Entry, err error) {
	seen := map[Ref]bool{}
	var visit func(Entry) error
	visit = func(e Entry) error {
		if seen[e.Ref()] {
			return nil
		}
		seen[e.Ref()] = true
		uses, err := c.Uses(ctx, e.Ref())
		if err != nil {
			return err
		}
		for _, used := range uses {
			if err := visit(used); err != nil {
				return err
			}
		}
		ordered = append(ordered, e)
		return nil
	}
	for _, e := range elements {
		if err := visit(e); err != nil {
			return nil, err
		}
	}
	return ordered, nil
}

// OwnedBy returns the views that a user's account owns.
func (c *Catalog) OwnedBy(ctx context.Context, account int64) (views []Ref, _ error) {
	// A data source's definition is not JSON, and only CASE fixes the order of the tests.
	const isOwned = "WHERE CASE WHEN kind = 'view' THEN CAST(definition AS TEXT) ->> '$.owner.id' = ? END ORDER BY id"
	found, err := c.entries(ctx, selectEntries+isOwned, account)
	for _, e := range found {
		views = append(views, e.Ref())
	}
	return views, err
}
