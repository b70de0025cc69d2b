package exec

import (
	"errors"

	"github.com/vqload/vqload/vql/syntax"
)

// transaction follows BEGIN, COMMIT and ROLLBACK, which drivers send unasked.
// They do nothing, so a ROLLBACK must not pass for having undone a load.
type transaction struct{ isOpen, hasLoaded bool }

func (t *transaction) noteLoad() { t.hasLoaded = t.isOpen }

func (t *transaction) mark(kind syntax.Keyword, sink Sink) error {
	if kind == "BEGIN" || kind == "START" {
		t.isOpen = true
		return nil
	}
	hasLoaded := t.hasLoaded
	*t = (transaction{})
	if kind == "ROLLBACK" && hasLoaded {
		return errors.New("each statement commits on its own, so the rows that were loaded since BEGIN stay; try a load with CONTEXT ('dry_run' = 'true') instead")
	}
	if kind == "ROLLBACK" {
		sink.Notice("each statement commits on its own, so ROLLBACK undoes nothing")
	}
	return nil
}
