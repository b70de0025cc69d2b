package exec_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/syntax"
)

// A server may die after a load is published, and before its queue hears of it.
func TestAJobThatRunsAgainLoadsNothingAgain(t *testing.T) {
	ctx := t.Context()
	engine := newEngine(t)
	queue := engine.Jobs
	s := engine.NewSession(auth.Owner{})
	for _, vql := range []string{
		"CREATE REMOTE TABLE r INTO embedded AS SELECT 1 AS id",
		"CREATE SUMMARY VIEW t INTO embedded AS SELECT 1 AS id",
		"INSERT INTO t VALUES (2)",
		"INSERT INTO t SELECT * FROM t",
	} {
		id, err := s.Submit(ctx, vql)
		require.NoError(t, err)
		job, _, err := queue.Get(ctx, id)
		require.NoError(t, err)
		for _, job.Resumed = range []bool{false, true} {
			require.NoError(t, engine.RunJob(ctx, job, exec.Discard{}), vql)
		}
	}
	outcome, err := s.Execute(ctx, syntax.Raw{Text: "SELECT * FROM t"}, exec.Discard{})
	require.NoError(t, err)
	require.EqualValues(t, 4, outcome.Rows)
}
