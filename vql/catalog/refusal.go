package catalog

import (
	"context"
	"fmt"

	"github.com/vqload/vqload/vql/syntax"
)

// Usable fails for an element that was withdrawn.
func (h Header) Usable() error {
	if h.Refusal == "" {
		return nil
	}
	return syntax.Unsupported(fmt.Sprintf("%s gives no rows until CREATE OR REPLACE defines it again, "+
		"since its last definition was refused: %s",
		h.Name, h.Refusal))
}

func (h *Header) withdraw(reason string) { h.Refusal = reason }

// Withdraw keeps a view, a wrapper or a data source from giving rows until it
// is replaced. Its definition, its grants and all that is built on it stay.
func (c *Catalog) Withdraw(ctx context.Context, ref Ref, reason string) error {
	return c.transact(ctx, func(c change) error {
		switch ref.Kind {
		case KindDataSource:
			return withdraw[DataSource](ctx, c, ref.Name, reason)
		case KindWrapper:
			return withdraw[Wrapper](ctx, c, ref.Name, reason)
		}
		return withdraw[View](ctx, c, ref.Name, reason)
	})
}

func withdraw[E Element, P interface {
	*E
	withdraw(reason string)
}](ctx context.Context, c change, name Name, reason string) error {
	element, err := read[E](ctx, c.keys, c.statement(selectDefinition), name)
	if err != nil {
		return err
	}
	P(&element).withdraw(reason)
	_, err = c.store(element)
	return err
}
