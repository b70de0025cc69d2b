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
	const message = "%s gives no rows until CREATE OR REPLACE defines it again, since its last definition was refused: %s"
	return syntax.Unsupported(fmt.Sprintf(message, h.Name, h.Refusal))
}

// Withdraw keeps a view, a wrapper or a data source from giving rows until it
// is replaced. Its definition, its grants and all that is built on it stay.
func (c *Catalog) Withdraw(ctx context.Context, ref Ref, reason string) error {
	refuse := func(h *Header) error {
		h.Refusal = reason
		return nil
	}
	switch ref.Kind {
	case KindDataSource:
		return update(ctx, c, ref.Name, func(source *DataSource) error { return refuse(&source.Header) })
	case KindWrapper:
		return update(ctx, c, ref.Name, func(wrapper *Wrapper) error { return refuse(&wrapper.Header) })
	}
	return update(ctx, c, ref.Name, func(view *View) error { return refuse(&view.Header) })
}
