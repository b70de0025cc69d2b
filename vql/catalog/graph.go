package catalog

import "context"

// Downstream returns all that is built on an element, directly or not.
func (c *Catalog) Downstream(ctx context.Context, ref Ref) ([]Entry, error) {
	return c.storage.Downstream(ctx, ref)
}

// Uses returns what an element is directly built on, with its folder or else
// its database.
func (c *Catalog) Uses(ctx context.Context, ref Ref) ([]Entry, error) {
	return c.storage.Uses(ctx, ref)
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
