package http_test

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/iotest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/test/servertest"
	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/output"
	"github.com/vqload/vqload/vql/server/api"
	"github.com/vqload/vqload/vql/server/client"
	httpapi "github.com/vqload/vqload/vql/server/http"
	"github.com/vqload/vqload/vql/server/sessions"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/pipeline"
)

const ownerToken = "owner-token"

type site struct {
	*httptest.Server
	t           *testing.T
	service     *sessions.Service
	folder      string
	connections atomic.Int64
	// latest is the connection of the last request.
	latest atomic.Pointer[net.Conn]
}

func serve(t *testing.T, script string) *site {
	t.Parallel()
	s := &site{t: t, service: servertest.New(t, script), folder: t.TempDir()}
	s.Server = httptest.NewUnstartedServer(httpapi.New(s.service, ownerToken).All())
	s.Config.ConnState = func(conn net.Conn, state http.ConnState) {
		if state == http.StateNew {
			s.connections.Add(1)
		}
		if state == http.StateActive {
			s.latest.Store(&conn)
		}
	}
	s.Start()
	t.Cleanup(s.Close)
	return s
}

// send returns the status and the body of the answer. It gives no password if that is empty.
func (s *site) send(password, method, path, body string) (int, string) {
	request, err := http.NewRequest(method, s.URL+path, strings.NewReader(body))
	require.NoError(s.t, err)
	request.Header.Set("Content-Type", "application/json")
	if password != "" {
		request.SetBasicAuth("ann", password)
	}
	answer, err := s.Client().Do(request)
	require.NoError(s.t, err)
	defer answer.Body.Close()
	text, err := io.ReadAll(answer.Body)
	require.NoError(s.t, err)
	return answer.StatusCode, string(text)
}

func (s *site) dial(environment ...string) *client.Client {
	session, err := client.Dial(client.Config{
		Address: s.Listener.Addr().String(), User: "owner", Password: ownerToken, SkipTLS: true, Folder: s.folder, Environment: environment,
	})
	require.NoError(s.t, err)
	s.t.Cleanup(session.Close)
	return session
}

func (s *site) awaitNoSessions() {
	require.Eventually(s.t, func() bool {
		_, metrics := s.send("", http.MethodGet, "/metrics", "")
		return strings.Contains(metrics, "\nvqload_sessions 0\n")
	}, time.Minute, 5*time.Millisecond)
}

func run(t *testing.T, session *client.Client, vql string) (string, error) {
	var out strings.Builder
	statement := syntax.Raw{Text: vql, Pos: syntax.Position{Filename: "a.vql", Line: 3, Column: 5}}
	_, err := session.Execute(t.Context(), statement, &exec.Printer{Style: exec.Style{Format: output.CSV}, Out: &out})
	return out.String(), err
}

func mustRun(t *testing.T, session *client.Client, vql string) string {
	t.Helper()
	out, err := run(t, session, vql)
	require.NoError(t, err)
	return out
}

// watcher calls a function at each notice, and keeps the IDs of the loads.
type watcher struct {
	exec.Discard
	onNotice       func()
	started, ended []string
}

func (w *watcher) Notice(string) {
	if w.onNotice != nil {
		w.onNotice()
	}
}
func (w *watcher) Started(id string, _ *pipeline.Progress) { w.started = append(w.started, id) }
func (w *watcher) Ended(load history.Record)               { w.ended = append(w.ended, load.ID) }

func TestAScriptsAnswerIsOneDocument(t *testing.T) {
	s := serve(t, "")
	status, answer := s.send(ownerToken, http.MethodPost, "/api/vql", `{"vql": "SELECT 1 AS a, 'é' AS b;\nDROP VIEW v"}`)
	require.Equal(t, http.StatusNotFound, status)
	require.Regexp(t, `^\{"results":\[\{"columns":\[.*\],"rows":\[\[1,"é"\]\],"line":1,"command":"SELECT","rowCount":1\},`+
		`\{"line":2,.*"failed":true\}\],"database":"admin","error":\{"code":"42P01","message":"[^"]+"\}\}\n$`, answer)
}

func TestWrongRequestsAreRefused(t *testing.T) {
	s := serve(t, "")
	for _, c := range []struct {
		password, method, path, body string
		status                       int
		says                         string
	}{
		{"", http.MethodGet, "/api/loads", "", http.StatusUnauthorized, "28P01"},
		{"", http.MethodPost, "/api/session", "", http.StatusUnauthorized, "28P01"},
		{ownerToken, http.MethodPost, "/api/session/execute", "HELP", http.StatusUnauthorized, "no token"},
		{ownerToken, http.MethodPost, "/api/session?database=west", "", http.StatusNotFound, "the first database is admin"},
		{ownerToken, http.MethodPost, "/api/session", "%", http.StatusBadRequest, "form"},
		{ownerToken, http.MethodPost, "/api/vql", `{"sql": ""}`, http.StatusBadRequest, "its form is"},
		{ownerToken, http.MethodPost, "/api/vql", "{\"vql\": \"\xff\"}", http.StatusBadRequest, "not UTF-8"},
		{ownerToken, http.MethodGet, "/api/loads?limit=0", "", http.StatusBadRequest, "limit takes"},
		{ownerToken, http.MethodGet, "/api/loads/none", "", http.StatusNotFound, "42P01"},
		{ownerToken, http.MethodGet, "/api/nothing", "", http.StatusNotFound, "POST /api/vql"},
	} {
		status, answer := s.send(c.password, c.method, c.path, c.body)
		require.Equal(t, c.status, status, c.path)
		require.Contains(t, answer, c.says)
	}
}

func TestUsersLogInByPasswordOrCookie(t *testing.T) {
	s := serve(t, "CREATE USER ann 'secret' GRANT CONNECT ON admin")
	status, answer := s.send("secret", http.MethodGet, "/api/session", "")
	require.Equal(t, http.StatusOK, status)
	require.JSONEq(t, `{"user": "ann", "administrator": false, "database": "admin"}`, answer)
	status, _ = s.send("secret", http.MethodPost, "/api/session", "env=A%3D1")
	require.Equal(t, http.StatusForbidden, status, "only the owner gives an environment")

	jar, err := cookiejar.New(nil)
	require.NoError(t, err)
	s.Client().Jar = jar
	s.send("", http.MethodPost, "/api/login", `{"user": "ann", "password": "secret"}`)
	status, _ = s.send("", http.MethodGet, "/api/session", "")
	require.Equal(t, http.StatusOK, status)
	address, err := url.Parse(s.URL)
	require.NoError(t, err)
	cookies := jar.Cookies(address)
	s.send("", http.MethodPost, "/api/logout", "")
	jar.SetCookies(address, cookies)
	status, _ = s.send("", http.MethodGet, "/api/session", "")
	require.Equal(t, http.StatusUnauthorized, status, "a kept cookie is worth nothing after a logout")

	_, err = client.Dial(client.Config{Address: s.Listener.Addr().String(), User: "ann", Password: "wrong"})
	require.ErrorContains(t, err, "log in to the server at")
}

func TestASessionKeepsItsStateAndItsConnection(t *testing.T) {
	s := serve(t, "CREATE DATABASE west")
	require.NoError(t, os.WriteFile(filepath.Join(s.folder, "a.csv"), []byte("id\n1\n"), 0o600))
	session := s.dial("FILE=" + filepath.Join(s.folder, "a.csv"))
	mustRun(t, session, "CONNECT DATABASE west")
	require.Equal(t, "west", session.Database())
	for _, path := range []string{"a.csv", "${env:FILE}"} {
		mustRun(t, session, "CREATE OR REPLACE DATASOURCE DF d ROUTE LOCAL 'LocalConnection' '"+path+"'")
		mustRun(t, session, "CREATE OR REPLACE TABLE v FROM d")
		require.Equal(t, "id\n1\n", mustRun(t, session, "SELECT * FROM west.v"))
	}
	_, err := run(t, session, "SELEC 1")
	require.ErrorContains(t, err, "a.vql, line 3, column 5: ")
	require.ErrorAs(t, err, new(*syntax.Error))
	mustRun(t, session, "CLOSE")
	require.Equal(t, "admin", session.Database())
	require.EqualValues(t, 2, s.connections.Load(), "one holds the session, and one runs all statements")

	session.Close()
	s.awaitNoSessions()
	_, err = run(t, session, "HELP")
	require.ErrorIs(t, err, client.ErrLost)
}

func TestALoadStreamsBothWays(t *testing.T) {
	session := serve(t, "").dial()
	rows := "id,name\n" + strings.Repeat("1,\"two\r\n--lines\"\n", 50_000)
	var out strings.Builder
	var sink watcher
	record, err := session.Transfer(t.Context(), exec.Transfer{Source: "-", Target: "-", In: strings.NewReader(rows), Out: &out}, &sink)
	require.NoError(t, err)
	require.True(t, rows == out.String(), "the rows differ")
	require.EqualValues(t, 50_000, record.Written)
	require.Equal(t, []string{record.ID}, sink.started)
	require.Equal(t, sink.started, sink.ended)
}

func TestALoadsErrorsKeepTheirKinds(t *testing.T) {
	s := serve(t, "")
	session := s.dial()
	load := func(in io.Reader, key ...string) error {
		_, err := session.Transfer(t.Context(), exec.Transfer{Source: "-", Target: "out.csv", Key: key, In: in}, exec.Discard{})
		return err
	}
	broken := errors.New("the disk is broken")
	require.True(t, worker.HasCode(load(iotest.ErrReader(broken), "id"), worker.CodeUsage))
	require.EqualError(t, load(io.MultiReader(strings.NewReader("id\n1\n"), iotest.ErrReader(broken))), broken.Error())
	require.NoFileExists(t, filepath.Join(s.folder, "out.csv"), "input that breaks off has not ended")
	require.NoError(t, load(strings.NewReader("id\n1\n")))
	require.ErrorIs(t, load(strings.NewReader("id\n1\n")), pipeline.ErrExists)
}

func TestOutputThatCannotBeWrittenFailsTheStatement(t *testing.T) {
	session := serve(t, "").dial()
	reader, closed := io.Pipe()
	require.NoError(t, reader.Close())
	sink := &exec.Printer{Style: exec.Style{Format: output.CSV}, Out: closed}
	_, err := session.Execute(t.Context(), syntax.Raw{Text: "SELECT 1"}, sink)
	require.ErrorIs(t, err, io.ErrClosedPipe)
	mustRun(t, session, "HELP")
}

func TestACancelEndsTheStatementAndAHangUpTheSession(t *testing.T) {
	s := serve(t, "")
	servertest.BlockQueries(t, s.service)
	session, waiting := s.dial(), syntax.Raw{Text: "SELECT 1"}
	ctx, cancel := context.WithCancelCause(t.Context())
	interrupted := errors.New("interrupted")
	_, err := session.Execute(ctx, waiting, &watcher{onNotice: func() { cancel(interrupted) }})
	require.ErrorIs(t, err, interrupted)
	mustRun(t, session, "HELP")

	hangUp := func() { require.NoError(t, (*s.latest.Load()).Close()) }
	_, err = session.Execute(t.Context(), waiting, &watcher{onNotice: hangUp})
	require.ErrorIs(t, err, client.ErrLost)
	require.ErrorContains(t, err, "was lost before it answered; in a new session")
	s.Client().CloseIdleConnections()
	s.awaitNoSessions()
}

func TestAClientLearnsWhyItsIdleSessionEnded(t *testing.T) {
	s := serve(t, "")
	session := s.dial()
	s.service.Drain(nil, func() {})
	s.awaitNoSessions()
	_, err := run(t, session, "HELP")
	require.ErrorIs(t, err, client.ErrLost)
	require.EqualError(t, err, sessions.ErrStopping.Error())
}

func TestACertificateIsVerified(t *testing.T) {
	t.Parallel()
	server := httptest.NewUnstartedServer(httpapi.New(servertest.New(t, ""), ownerToken).Sessions())
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	defer server.Close()
	config := client.Config{Address: server.Listener.Addr().String(), User: "owner", Password: ownerToken}
	_, err := client.Dial(config)
	require.ErrorContains(t, err, "--server-ca")
	config.TLS = api.Announcement{Certificate: []byte("another")}.TLS()
	_, err = client.Dial(config)
	require.ErrorIs(t, err, api.ErrOtherCertificate)
	config.TLS = api.Announcement{Certificate: server.Certificate().Raw}.TLS()
	session, err := client.Dial(config)
	require.NoError(t, err)
	defer session.Close()
	require.Equal(t, "a\n1\n", mustRun(t, session, "SELECT 1 AS a"))
}

// hold opens a session, and returns a function that posts to it.
func (s *site) hold() func(path, body string) (int, string) {
	post := func(path, body string, authorize func(*http.Request)) *http.Response {
		request, err := http.NewRequestWithContext(s.t.Context(), http.MethodPost, s.URL+"/api/session"+path, strings.NewReader(body))
		require.NoError(s.t, err)
		authorize(request)
		answer, err := s.Client().Do(request)
		require.NoError(s.t, err)
		return answer
	}
	held := post("", "", func(r *http.Request) { r.SetBasicAuth("ann", ownerToken) }) //nolint:bodyclose // The test's end closes it.
	var session api.Session
	require.NoError(s.t, json.NewDecoder(held.Body).Decode(&session))
	return func(path, body string) (int, string) {
		answer := post(path, body, func(r *http.Request) { r.Header.Set("Authorization", "Bearer "+session.Token) })
		defer answer.Body.Close()
		text, err := io.ReadAll(answer.Body)
		require.NoError(s.t, err)
		return answer.StatusCode, string(text)
	}
}

func TestAStatementThatIsNotRunningIsNotFound(t *testing.T) {
	post := serve(t, "").hold()
	for _, path := range []string{"/running/other/cancel", "/running/other/input"} {
		status, answer := post(path, "")
		require.Equal(t, http.StatusNotFound, status)
		require.Contains(t, answer, "no such statement")
	}
}

func TestARefusedLoadHasNoRecord(t *testing.T) {
	_, answer := serve(t, "").hold()("/load", "source=-&target=-&key=id")
	require.Contains(t, answer, `"error":`)
	require.NotContains(t, answer, `"load":`)
}

func TestAUsersNameMayHaveAColon(t *testing.T) {
	address := serve(t, `CREATE USER "a:b" 'secret' GRANT CONNECT ON admin`).Listener.Addr().String()
	config, err := client.ParseConfig("a%3Ab:secret@"+address, "")
	require.NoError(t, err)
	session, err := client.Dial(config)
	require.NoError(t, err)
	session.Close()

	config, err = client.ParseConfig("a:b@"+address, "")
	require.NoError(t, err)
	_, err = client.Dial(config)
	require.ErrorContains(t, err, "name as %3A")
}
