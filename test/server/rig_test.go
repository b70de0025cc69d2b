// Package server tests vqload serve from outside, as a process.
package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/test/served"
	"github.com/vqload/vqload/worker/history"
)

var binary string

func TestMain(m *testing.M) {
	os.Exit(served.Build(func(built string) int {
		binary = built
		return m.Run()
	}))
}

// slowly makes a load of manyRows last until it is stopped.
const (
	slowly   = " CONTEXT ('max_rows_per_second' = '1000')"
	manyRows = 200_000
)

type rig struct {
	*served.Server
	t     *testing.T
	admin *pgx.Conn
}

func start(t *testing.T) *rig {
	t.Parallel()
	r := &rig{Server: served.New(t, binary), t: t}
	r.restart()
	return r
}

func (r *rig) restart() { r.admin = r.Start().Connect("admin") }

func (r *rig) file(name, text string) string {
	path := filepath.Join(r.Folder, name)
	require.NoError(r.t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func numbers(count int) string {
	var text strings.Builder
	text.WriteString("id,name\n")
	for id := range count {
		fmt.Fprintf(&text, "%d,name %d\n", id, id)
	}
	return text.String()
}

// source makes a view over a file of so many rows.
func (r *rig) source(name string, rows int) {
	r.exec(r.admin, fmt.Sprintf(`CREATE DATASOURCE DF %[1]s_file ROUTE LOCAL 'LocalConnection' '%s' COLUMNDELIMITER = ',' HEADER = TRUE;
		CREATE TABLE %[1]s (id:long, name:text) FROM %[1]s_file`, name, r.file(name+".csv", numbers(rows))))
}

// table makes an empty table with a source's columns.
func (r *rig) table(name string) {
	r.succeeds("load", r.file("empty.csv", numbers(0)), "--table", name, "--schema", "id long, name text")
}

func (r *rig) user(name, grants string) *pgx.Conn {
	r.exec(r.admin, fmt.Sprintf("CREATE USER %s '%s' GRANT CONNECT ON admin %s", name, served.Password, grants))
	return r.Connect(name)
}

// try returns the rows of the last result, as lines of values between bars.
func try(conn *pgx.Conn, vql string) (string, error) {
	results, err := conn.PgConn().Exec(context.Background(), vql).ReadAll()
	if err != nil || len(results) == 0 {
		return "", err
	}
	var lines []string
	for _, row := range results[len(results)-1].Rows {
		values := make([]string, len(row))
		for i, value := range row {
			values[i] = string(value)
		}
		lines = append(lines, strings.Join(values, "|"))
	}
	return strings.Join(lines, "\n"), nil
}

func (r *rig) exec(conn *pgx.Conn, vql string) string {
	r.t.Helper()
	rows, err := try(conn, vql)
	require.NoError(r.t, err, vql)
	return rows
}

func (r *rig) count(view string) int {
	tag, err := r.admin.Exec(r.t.Context(), "SELECT id FROM "+view)
	require.NoError(r.t, err)
	return int(tag.RowsAffected())
}

func requireCode(t *testing.T, code string, err error, about ...any) {
	t.Helper()
	var failure *pgconn.PgError
	require.ErrorAs(t, err, &failure, about...)
	require.Equal(t, code, failure.Code, "%v %s", about, failure.Message)
}

func (r *rig) refuses(conn *pgx.Conn, code, vql string) {
	r.t.Helper()
	_, err := try(conn, vql)
	requireCode(r.t, code, err, vql)
}

type outcome struct {
	status   int
	out, err string
}

func finish(command *exec.Cmd) outcome {
	var out, messages strings.Builder
	command.Stdout, command.Stderr = &out, &messages
	_ = command.Run()
	return outcome{command.ProcessState.ExitCode(), out.String(), messages.String()}
}

func (r *rig) succeeds(arguments ...string) outcome {
	r.t.Helper()
	o := finish(r.Command(arguments...))
	require.Zero(r.t, o.status, o.err)
	return o
}

func (r *rig) call(user, method, path string, body map[string]any) (int, string) {
	var answer strings.Builder
	return r.Send(r.Request(user, method, path, body), &answer), answer.String()
}

func (r *rig) submit(user, vql string) string {
	r.t.Helper()
	status, answer := r.call(user, http.MethodPost, "/api/loads", map[string]any{"vql": vql})
	require.Equal(r.t, http.StatusAccepted, status, answer)
	var load history.Record
	require.NoError(r.t, json.Unmarshal([]byte(answer), &load))
	return load.ID
}

func (r *rig) until(what string, holds func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			r.t.Fatalf("waited in vain for %s\n%s", what, r.Log())
		}
	}
}

// await waits for a load to have a status. A running one has also read rows.
func (r *rig) await(id string, status history.Status) (load history.Record) {
	r.t.Helper()
	r.until(fmt.Sprintf("%s to be %s", id, status), func() bool {
		code, answer := r.call("admin", http.MethodGet, "/api/loads/"+id, nil)
		load = history.Record{}
		return code == http.StatusOK && json.Unmarshal([]byte(answer), &load) == nil &&
			load.Status == status && (status != history.Running || load.Stage == "transfer")
	})
	return load
}
