package lake_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/lake"
	"github.com/vqload/vqload/worker/pipeline"
)

// catalog maps the name of each table to what it holds.
type catalog struct {
	lake.Catalog
	tables map[string]string
	// before is called before each call, with how many there have been.
	before func(calls int)
	calls  int
}

func (c *catalog) Quote(name string) string { return name }

func (c *catalog) called() {
	c.calls++
	if c.before != nil {
		c.before(c.calls)
	}
}

func (c *catalog) Exists(_ context.Context, table adapters.TableName) (bool, error) {
	c.called()
	return c.tables[table.Name] != "", nil
}

func (c *catalog) Rows(_ context.Context, query string) ([][]string, error) {
	c.called()
	if c.tables[strings.Fields(query)[3]] != "fence" {
		return nil, errors.New("no such column")
	}
	return nil, nil
}

func (c *catalog) Exec(_ context.Context, statement string) error {
	c.called()
	return c.apply(statement)
}

func (c *catalog) apply(statement string) error {
	words := strings.Fields(statement)
	switch from, to := words[2], words[len(words)-1]; {
	case words[0] == "CREATE" && c.tables[from] == "":
		c.tables[from] = "fence"
	case words[0] == "ALTER" && c.tables[from] != "" && c.tables[to] == "":
		c.tables[to] = c.tables[from]
		delete(c.tables, from)
	default:
		return errors.New("failed: " + statement)
	}
	return nil
}

// The load dies after so many statements, with the next still on its way.
func TestSwapRecoversWheneverTheLastStatementArrives(t *testing.T) {
	for _, old := range []string{"", "old"} {
		swap := lake.Swap{Table: adapters.TableName{Name: "t"}, Tag: "vqload_x", Replaces: old != ""}
		statements := swap.Statements(&catalog{})
		for done := range len(statements) + 1 {
			for arrival := range 12 {
				what := fmt.Sprintf("old rows %q, %d done, arriving at call %d", old, done, arrival)
				c := &catalog{tables: map[string]string{"t": old, "vqload_x_new": "new"}}
				for _, statement := range statements[:done] {
					require.NoError(t, c.apply(statement))
				}
				c.before = func(calls int) {
					if calls == arrival && done < len(statements) {
						_ = c.apply(statements[done])
					}
				}
				outcome, err := swap.Recover(t.Context(), c)
				require.NoError(t, err, what)
				again, err := swap.Recover(t.Context(), c)
				require.NoError(t, err, what)
				require.Equal(t, outcome, again, what)
				require.Equal(t, map[pipeline.Outcome]string{
					pipeline.Published: "new", pipeline.NotPublished: old, pipeline.Unknown: "?",
				}[outcome], c.tables["t"], what)
			}
		}
	}
}

func TestSwapKeepsOldRowsWhenAnotherTookTheName(t *testing.T) {
	c := &catalog{tables: map[string]string{"t": "other", "vqload_x_new": "new", "vqload_x_old": "old"}}
	_, err := lake.Swap{Table: adapters.TableName{Name: "t"}, Tag: "vqload_x", Replaces: true}.Recover(t.Context(), c)
	require.ErrorContains(t, err, "old rows are in vqload_x_old")
}
