// Package servertest gives the tests of the server's ports a service in their own process.
package servertest

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/test/testhome"
	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/server/sessions"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

// New returns a service on a new home folder, in which the owner has run a script.
func New(t *testing.T, script string) *sessions.Service {
	t.Helper()
	engine := exec.Open(testhome.Open(t, t.TempDir()))
	service := sessions.New(engine, slog.New(slog.DiscardHandler))
	session := engine.NewSession(auth.Owner{})
	for statement, err := range syntax.Split("", strings.NewReader(script)) {
		require.NoError(t, err)
		_, err = session.Execute(t.Context(), statement, exec.Discard{})
		require.NoError(t, err, statement.Text)
	}
	return service
}

// BlockQueries makes every other SELECT give a notice and wait, until the test ends.
func BlockQueries(t *testing.T, service *sessions.Service) {
	t.Helper()
	session := service.Engine.NewSession(auth.Owner{})
	_, err := session.Execute(t.Context(), syntax.Raw{Text: "SET 'vqload.server.queries' = '1'"}, exec.Discard{})
	require.NoError(t, err)
	sink, ended := blockingSink{reached: make(chan struct{}), release: t.Context().Done()}, make(chan struct{})
	go func() {
		defer close(ended)
		_, _ = session.Execute(t.Context(), syntax.Raw{Text: "SELECT 1"}, sink)
	}()
	<-sink.reached
	t.Cleanup(func() { <-ended })
}

type blockingSink struct {
	exec.Discard
	reached chan struct{}
	release <-chan struct{}
}

func (s blockingSink) Columns(column.Schema) error {
	close(s.reached)
	<-s.release
	return nil
}
