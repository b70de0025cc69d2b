package server

import (
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/output"
	"github.com/vqload/vqload/vql/syntax"
)

// large has more bytes than the buffers of a connection hold.
var large = "SELECT id, '" + strings.Repeat("x", 500) + "' AS padding FROM many"

const stalledClients = 4

// stall starts a large SELECT in each way that a client can, and reads next to nothing.
func (r *rig) stall() {
	ctx := r.t.Context()
	simple := r.Connect("admin").PgConn().Frontend()
	simple.Send(&pgproto3.Query{String: large})
	require.NoError(r.t, simple.Flush())

	cursor := r.Connect("admin").PgConn().Frontend()
	cursor.Send(&pgproto3.Parse{Query: large})
	cursor.Send(&pgproto3.Bind{})
	cursor.Send(&pgproto3.Execute{MaxRows: 1})
	cursor.Send(&pgproto3.Sync{})
	require.NoError(r.t, cursor.Flush())

	answer, err := http.DefaultClient.Do(r.Request("admin", http.MethodPost, "/api/vql", map[string]any{"vql": large}))
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = answer.Body.Close() })

	pager, out := io.Pipe()
	r.t.Cleanup(func() { _ = pager.Close() })
	client, sink := r.dial("admin"), &exec.Printer{Style: exec.Style{Format: output.CSV}, Out: out}
	go func() { _, _ = client.Execute(ctx, syntax.Raw{Text: large}, sink) }()
	_, err = pager.Read(make([]byte, 1))
	require.NoError(r.t, err)
	require.EqualValues(r.t, 1+stalledClients, r.Metric("vqload_sessions"))
}

func startPatiently(t *testing.T) *rig {
	r := start(t)
	r.source("many", manyRows)
	r.exec(r.admin, "SET 'vqload.server.clientTimeout' = '1h'; SET 'vqload.server.drainTime' = '1h'")
	r.stall()
	return r
}

func TestClientsThatStopReadingAreCutOff(t *testing.T) {
	r := startPatiently(t)
	r.exec(r.admin, "SET 'vqload.server.clientTimeout' = '1s'")
	r.until("the sessions to end", func() bool { return r.Metric("vqload_sessions") == 1 })
	require.Equal(t, stalledClients, strings.Count(r.Log(), "is cut off"))
	require.Equal(t, "1", r.exec(r.admin, "SELECT 1"))
}

func TestAQueryWaitsForItsTurnButNotForAStalledClient(t *testing.T) {
	r := startPatiently(t)
	r.exec(r.admin, "SET 'vqload.server.queries' = '1'")
	require.Contains(t, r.succeeds("run", "-e", "SELECT 1").err, "waiting for one of the server's other queries")
	require.Equal(t, stalledClients, strings.Count(r.Log(), "is cut off"))
}

func TestSIGTERMDoesNotWaitForStalledClients(t *testing.T) {
	startPatiently(t).Stop()
}
