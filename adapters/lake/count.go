package lake

import (
	"context"
	"fmt"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker"
)

// CountAll is the query for the number of a table's rows.
func CountAll(d adapters.Dialect, table adapters.TableName) string {
	return "SELECT count(*) FROM " + table.SQL(d)
}

// CountRemoved starts to count the rows that a replace will remove, and returns
// a function that waits for the count. The number is only for people, so the
// load goes on without it if the old rows cannot be read.
func CountRemoved(ctx context.Context, run *worker.Run, count func(context.Context) (int64, error)) (wait func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		_ = worker.Safely(func() error {
			rows, err := count(ctx)
			if err == nil {
				run.Removed(rows)
			}
			return err
		})
	}()
	return func() { <-done }
}

// NotArrived is the error for a statement that was committed with other rows than were sent.
func NotArrived(table adapters.TableName, arrived, sent int64) error {
	return &worker.Error{
		Code: worker.CodeTargetChanged, Err: fmt.Errorf("%w: %s counted %d rows, but %d were sent", worker.ErrNotVerified, table, arrived, sent),
		Hint: worker.Hintf("look at the table, and at what else writes to it or to the staging location"),
	}
}
