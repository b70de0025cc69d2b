package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/test/served"
	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/output"
	"github.com/vqload/vqload/vql/server/client"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/history"
)

// door is a login on one of the server's interfaces. It runs a statement, and
// returns all that the user is shown besides the error.
type door func(vql string) (shown string, _ error)

// doors logs a user in on every interface.
func (r *rig) doors(user string) map[string]door {
	return map[string]door{
		"psql": r.wireDoor(user, false), "driver": r.wireDoor(user, true), "command line": r.commandDoor(user),
		"API": r.httpDoor(user, http.DefaultClient), "console": r.consoleDoor(user),
	}
}

func (r *rig) wireDoor(user string, extended bool) door {
	config, err := pgconn.ParseConfig(r.URI(user))
	require.NoError(r.t, err)
	var shown strings.Builder
	config.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) { fmt.Fprintln(&shown, notice.Message) }
	ctx := r.t.Context()
	conn, err := pgconn.ConnectConfig(ctx, config)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return func(vql string) (_ string, err error) {
		shown.Reset()
		var results []*pgconn.Result
		if !extended {
			results, err = conn.Exec(ctx, vql).ReadAll()
		} else {
			_, err = conn.Prepare(ctx, "", vql, nil)
		}
		if extended && err == nil {
			result := conn.ExecPrepared(ctx, "", nil, nil, nil).Read()
			results, err = append(results, result), result.Err
		}
		for _, result := range results {
			fmt.Fprintf(&shown, "%s\n", result.Rows)
		}
		return shown.String(), err
	}
}

// transcript takes all that a command is sent.
type transcript struct{ exec.Printer }

func (t *transcript) Notice(text string)        { fmt.Fprintln(t.Out, text) }
func (t *transcript) Ended(load history.Record) { _ = json.NewEncoder(t.Out).Encode(load) }

func (r *rig) dial(user string) *client.Client {
	session, err := client.Dial(client.Config{Address: r.Address, User: user, Password: served.Password})
	require.NoError(r.t, err)
	r.t.Cleanup(session.Close)
	return session
}

func (r *rig) commandDoor(user string) door {
	session := r.dial(user)
	return func(vql string) (string, error) {
		var shown strings.Builder
		sink := &transcript{exec.Printer{Style: exec.Style{Format: output.Table}, Out: &shown}}
		_, err := session.Execute(r.t.Context(), syntax.Raw{Text: vql}, sink)
		if err != nil {
			// The error's fields cross the connection too.
			_ = json.NewEncoder(&shown).Encode(err)
		}
		return shown.String(), err
	}
}

// httpDoor sends no password when the user is empty.
func (r *rig) httpDoor(user string, client *http.Client) door {
	return func(vql string) (string, error) {
		answer, err := client.Do(r.Request(user, http.MethodPost, "/api/vql", map[string]any{"vql": vql}))
		if err != nil {
			return "", err
		}
		defer answer.Body.Close()
		var body struct {
			Results json.RawMessage
			Error   *struct{ Code, Message string }
		}
		if err := json.NewDecoder(answer.Body).Decode(&body); err != nil || body.Error == nil {
			return string(body.Results), err
		}
		return string(body.Results), errors.New(body.Error.Message + " (" + body.Error.Code + ")")
	}
}

func (r *rig) consoleDoor(user string) door {
	jar, err := cookiejar.New(nil)
	require.NoError(r.t, err)
	browser := &http.Client{Jar: jar}
	answer, err := browser.Do(r.Request("", http.MethodPost, "/api/login", map[string]any{"user": user, "password": served.Password}))
	require.NoError(r.t, err)
	require.NoError(r.t, answer.Body.Close())
	require.Equal(r.t, http.StatusOK, answer.StatusCode)
	return r.httpDoor("", browser)
}
