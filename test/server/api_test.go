package server

import (
	"encoding/json"
	"io"
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/test/served"
)

func TestTheAPIRunsScripts(t *testing.T) {
	r := start(t)
	r.loadEveryType()
	status, answer := r.call("admin", http.MethodPost, "/api/vql", map[string]any{"vql": "SELECT n, t, x, b FROM typed;\nSELEC", "maxRows": 1})
	require.Equal(t, http.StatusBadRequest, status)
	require.JSONEq(t, `{"database": "admin", "results": [
		{"line": 1, "command": "SELECT", "rowCount": 1, "truncated": true, "rows": [["12.50", "é \"q\"", "\\x00ff", true]], "columns": [
			{"name": "n", "type": "decimal(9,2)"}, {"name": "t", "type": "text"}, {"name": "x", "type": "blob"}, {"name": "b", "type": "boolean"}]},
		{"line": 2, "rowCount": 0, "failed": true}],
		"error": {"code": "42601", "message": "line 2, column 1: syntax error: unexpected SELEC; expected SELECT\n  SELEC\n  ^"}}`, answer)

	status, answer = r.call("admin", http.MethodGet, "/api/vql", nil)
	require.Equal(t, http.StatusNotFound, status)
	require.Contains(t, answer, "POST /api/vql")
	_, answer = r.call("admin", http.MethodPost, "/api/loads", map[string]any{"sql": "HELP"})
	require.Contains(t, answer, `its form is {\"vql\":\"\"}`)

	// Many rows come in their order. An error after the first have left ends a whole document, and breaks the transfer.
	r.source("many", 0)
	r.file("many.csv", numbers(manyRows))
	response, err := http.DefaultClient.Do(r.Request("admin", http.MethodPost, "/api/vql", map[string]any{"vql": "SELECT * FROM many; SELEC"}))
	require.NoError(t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.ErrorIs(t, err, io.ErrUnexpectedEOF)
	var late struct {
		Results []struct{ Rows [][1]int }
		Error   struct{ Code string }
	}
	require.NoError(t, json.Unmarshal(text, &late))
	require.Equal(t, "42601", late.Error.Code)
	require.Len(t, late.Results[0].Rows, manyRows)
	require.True(t, slices.IsSortedFunc(late.Results[0].Rows, func(a, b [1]int) int { return a[0] - b[0] }))
}

func TestTheAPIsGuards(t *testing.T) {
	r := start(t)
	for path, want := range map[string]int{"/healthz": 200, "/readyz": 200, "/metrics": 200, "/": 200, "/api/loads": 401, "/api/views": 401, "/api/properties": 401} {
		status, _ := r.call("", http.MethodGet, path, nil)
		require.Equal(t, want, status, path)
	}
	answer, err := http.DefaultClient.Do(r.Request("", http.MethodPost, "/api/login", map[string]any{"user": "admin", "password": served.Password}))
	require.NoError(t, err)
	require.NoError(t, answer.Body.Close())
	cookie := answer.Cookies()[0]
	require.True(t, cookie.HttpOnly && cookie.SameSite == http.SameSiteStrictMode)
	send := func(header, value, vql string) int {
		request := r.Request("", http.MethodPost, "/api/vql", map[string]any{"vql": vql})
		request.AddCookie(cookie)
		request.Header.Set(header, value)
		return r.Send(request, io.Discard)
	}
	const write = "CREATE DATABASE d"
	require.Equal(t, http.StatusForbidden, send("Origin", "http://127.0.0.1:1", write))
	require.Equal(t, http.StatusForbidden, send("Sec-Fetch-Site", "same-site", write))
	require.Equal(t, http.StatusBadRequest, send("Content-Type", "text/plain", write))
	require.Equal(t, http.StatusOK, send("Origin", r.Console, write+"; ALTER USER admin 'another'"))
	require.Equal(t, http.StatusUnauthorized, send("Origin", r.Console, "HELP"))
}

func TestSessionsAreBounded(t *testing.T) {
	r := start(t)
	r.user("bob", "")
	r.exec(r.admin, "SET 'vqload.server.sessions' = '2'")
	for user, want := range map[string]int{"bob": http.StatusServiceUnavailable, "admin": http.StatusOK} {
		status, _ := r.call(user, http.MethodGet, "/api/session", nil)
		require.Equal(t, want, status)
	}
}

func TestAFailedConnectHoldsForTheConsolesNextRun(t *testing.T) {
	r := start(t)
	run := func(vql string, lostDatabase bool) string {
		_, answer := r.call("admin", http.MethodPost, "/api/vql", map[string]any{"vql": vql, "lostDatabase": lostDatabase})
		return answer
	}
	require.Contains(t, run("CONNECT DATABASE missing", false), `"lostDatabase":true`)
	require.Regexp(t, `"lostDatabase":true.*did not run`, run("CREATE VIEW v AS SELECT 1 AS id", true))
	require.NotRegexp(t, "lostDatabase|error", run("CONNECT DATABASE admin; CREATE VIEW v AS SELECT 1 AS id", true))
}

func TestARequestWithoutADatabaseIsToldToNameOne(t *testing.T) {
	r := start(t)
	r.exec(r.admin, "CREATE DATABASE team; CREATE USER ana '"+served.Password+"' GRANT CONNECT ON team")
	status, answer := r.call("ana", http.MethodGet, "/api/loads", nil)
	require.Equal(t, http.StatusForbidden, status)
	require.Contains(t, answer, "add ?database=")
	status, _ = r.call("ana", http.MethodGet, "/api/loads?database=team", nil)
	require.Equal(t, http.StatusOK, status)
}
