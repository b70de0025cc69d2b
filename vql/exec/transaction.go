package exec

import (
	"context"
	"errors"
	"fmt"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/syntax"
)

// transaction follows BEGIN, COMMIT and ROLLBACK, which drivers send unasked.
// They do nothing, so a ROLLBACK must not pass for having undone a load.
type transaction struct{ isOpen, isReadOnly, hasLoaded bool }

var errReadOnly = fmt.Errorf("%w: the transaction is READ ONLY; end it with COMMIT first", auth.ErrDenied)

func (t *transaction) noteLoad() { t.hasLoaded = t.isOpen }

func handleTransaction(_ *Session, st *syntax.Transaction) command {
	return housekeeping(string(st.Kind), bind(markTransaction, st))
}

func markTransaction(_ context.Context, r *request, st *syntax.Transaction) error {
	t := &r.transaction
	if st.Kind == "BEGIN" {
		t.isOpen = true
		t.isReadOnly = t.isReadOnly || st.ReadOnly
		return nil
	}
	hasLoaded := t.hasLoaded
	*t = transaction{}
	if st.Kind != "ROLLBACK" {
		return nil
	}
	if hasLoaded {
		return errors.New("each statement commits on its own, so the rows that were loaded since BEGIN stay; " +
			"try a load with CONTEXT ('dry_run' = 'true') instead")
	}
	r.sink.Notice("each statement commits on its own, so ROLLBACK undoes nothing")
	return nil
}
