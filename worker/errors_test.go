package worker_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
)

func TestEachInterfaceWordsAHintItself(t *testing.T) {
	hint := worker.Hintf("give %s", worker.Option(properties.ReadDelimiter.Declaration, ";"))
	// The value happens to have the hint's own text.
	bad := &column.RowError{Place: "line 2", Fault: column.Fault{Column: "n", Value: hint.CommandLine, Reason: "is no number", Hint: hint}}
	err := worker.Advise(fmt.Errorf("moving: %w", errors.Join(bad)), worker.Option(properties.ReadHeader.Declaration, "false"))

	const start = `moving: line 2: column n: "give --delimiter ';'" is no number; `
	require.EqualError(t, err, start+"give --delimiter ';'\n--no-header")
	require.EqualError(t, worker.InVQL(worker.InVQL(err)), start+"give CONTEXT ('delimiter' = ';')\nCONTEXT ('header' = 'false')")
	require.ErrorIs(t, worker.InVQL(err), bad)
}
