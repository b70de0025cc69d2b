package exec_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestANewViewHasALimitedDepth(t *testing.T) {
	s := withTable(t, newEngine(t))
	run(t, s, "SET 'vqload.limit.viewDepth' = '3'", "CREATE VIEW v0 AS SELECT * FROM t")
	for level := range 3 {
		run(t, s, fmt.Sprintf("CREATE VIEW v%d AS SELECT * FROM v%d", level+1, level))
	}
	_, err := try(t.Context(), s, "CREATE VIEW v4 AS SELECT * FROM v3")
	require.ErrorContains(t, err, "more than the limit of 3 levels of views; make one of them a summary, or raise 'vqload.limit.viewDepth'")
	// Views that exist stay readable.
	require.Equal(t, []string{"0"}, run(t, s, "SET 'vqload.limit.viewDepth' = '1'", "SELECT * FROM v3"))
}
