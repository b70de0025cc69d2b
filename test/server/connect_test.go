package server

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFailedConnectHoldsBackAClientsLaterStatements(t *testing.T) {
	r := start(t)
	r.exec(r.admin, "CREATE VIEW fee AS SELECT 1 AS x")
	for _, connect := range []string{"CONNECT DATABASE west", "CONNECT west", "CONNECT USER nobody PASSWORD 'wrong'"} {
		_, err := try(r.admin, connect)
		require.Error(t, err)
		_, err = try(r.admin, "DROP VIEW fee")
		require.ErrorContains(t, err, "a CONNECT before it failed", connect)
		r.exec(r.admin, "CLOSE")
	}
	// The extended protocol fails at Parse, before anything is executed.
	_, err := r.admin.Prepare(t.Context(), "", "CONNECT west")
	require.Error(t, err)
	_, err = try(r.admin, "DROP VIEW fee")
	require.ErrorContains(t, err, "a CONNECT before it failed")
	require.Equal(t, "1", r.exec(r.admin, "CLOSE; SELECT * FROM fee"))
}
