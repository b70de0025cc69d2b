package sessions

import (
	"log/slog"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/test/testhome"
	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

type panicking struct{ exec.Discard }

func (panicking) Columns(column.Schema) error { panic("a fault") }

func TestAPanicFailsOneStatementAndFreesItsTurn(t *testing.T) {
	engine := exec.Open(testhome.Open(t, t.TempDir()))
	served := New(engine, slog.New(slog.DiscardHandler))
	entered, err := served.Enter(t.Context(), auth.Owner{}, "", "")
	require.NoError(t, err)
	defer entered.Close()

	_, err = entered.Execute(t.Context(), syntax.Raw{Text: "SELECT 1"}, panicking{})
	require.ErrorContains(t, err, "internal error")
	require.Zero(t, served.queries.taken)
	outcome, err := entered.Execute(t.Context(), syntax.Raw{Text: "SELECT 1"}, exec.Discard{})
	require.NoError(t, err)
	require.EqualValues(t, 1, outcome.Rows)
}
