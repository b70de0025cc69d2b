package lake

import (
	"cmp"
	"context"
	"fmt"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/pipeline"
)

// Catalog is a session that can tell which tables there are.
type Catalog interface {
	Session
	adapters.Dialect
	Exists(ctx context.Context, table adapters.TableName) (bool, error)
}

// Swap publishes a filled table by giving it the target's name. Between its
// two renames the target is missing, but it is never empty or half full.
type Swap struct {
	Table adapters.TableName `json:"table"`
	Tag   string             `json:"tag"`
	// Replaces says that the target exists, and must step aside first.
	Replaces bool `json:"replaces,omitempty"`
}

// Work names the table that a load fills beside its target.
func Work(table adapters.TableName, tag string) adapters.TableName {
	return table.Sibling(tag + "_new")
}

// Aside names where a table goes that has to be out of the way.
func Aside(table adapters.TableName, tag string) adapters.TableName {
	return table.Sibling(tag + "_old")
}

// Rename spells the statement.
func Rename(d adapters.Dialect, from, to adapters.TableName) string {
	return fmt.Sprintf("ALTER TABLE %s RENAME TO %s", from.SQL(d), to.SQL(d))
}

// Statements are those of the swap.
func (s Swap) Statements(d adapters.Dialect) []string {
	publish := Rename(d, Work(s.Table, s.Tag), s.Table)
	if s.Replaces {
		return []string{Rename(d, s.Table, Aside(s.Table, s.Tag)), publish}
	}
	return []string{publish}
}

// Run swaps the tables, and says which announced names then need no dropping.
func (s Swap) Run(ctx context.Context, c Catalog, run *pipeline.Run) error {
	if err := Define(ctx, c, s.Statements(c)...); err != nil {
		return err
	}
	run.Gone(Work(s.Table, s.Tag).String())
	if !s.Replaces {
		run.Gone(Aside(s.Table, s.Tag).String())
	}
	return nil
}

const (
	// fenceColumn is the one column of the table that blocks a swap.
	fenceColumn   = "vqload_fence"
	recoveryTries = 4
)

// Recover completes a swap that stopped halfway. One that has not begun may
// still be on its way to the server, so it is made impossible first.
func (s Swap) Recover(ctx context.Context, c Catalog) (pipeline.Outcome, error) {
	// The dead load's own statement may arrive at any time and spoil a try.
	var err error
	for range recoveryTries {
		var outcome pipeline.Outcome
		var step string
		outcome, step, err = s.look(ctx, c)
		if err != nil {
			continue
		}
		if step == "" {
			return outcome, nil
		}
		err = Define(ctx, c, step)
	}
	return pipeline.Unknown, cmp.Or(err, fmt.Errorf("the tables beside %s keep changing", s.Table))
}

// look returns the outcome, or else the statement that leads to one.
func (s Swap) look(ctx context.Context, c Catalog) (outcome pipeline.Outcome, step string, err error) {
	work, aside := Work(s.Table, s.Tag), Aside(s.Table, s.Tag)
	exists := func(table adapters.TableName) (found bool) {
		if err == nil {
			found, err = c.Exists(ctx, table)
		}
		return found
	}
	waiting := exists(work)
	switch {
	case !waiting && !s.Replaces && exists(aside):
		outcome = pipeline.NotPublished
	case !waiting:
		outcome = pipeline.Published
	case !s.Replaces:
		step = Rename(c, work, aside)
	case !exists(aside):
		step = fmt.Sprintf("CREATE TABLE %s (%s int)", aside.SQL(c), fenceColumn)
	case !exists(s.Table):
		step = Rename(c, work, s.Table)
	default:
		outcome = pipeline.NotPublished
		// Anything but the fence holds rows that must not be cleaned up.
		err = checkFence(ctx, c, aside)
		if err != nil {
			err = fmt.Errorf("%s may have been made anew during a replace, whose old rows are in %s and new rows in %s; drop those once you have what you need: %w",
				s.Table, aside, work, err)
		}
	}
	if err != nil {
		return pipeline.Unknown, "", err
	}
	return outcome, step, nil
}
