package exec

import (
	"context"
	"os"
	"path/filepath"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/jobs"
	"github.com/vqload/vqload/vql/state"
	"github.com/vqload/vqload/worker/load"
)

// ServerFile says where a home folder's server listens. The server holds
// a lock of the same name, which tells its file from that of a dead one.
const ServerFile = "server.json"

// services are the parts of an Engine that few local commands need, so their
// files are opened on first use.
type services struct {
	// Admit and AdmitQuery, if set, make a load and a SELECT wait for their turns.
	Admit, AdmitQuery Admission
	// LogWithheld, if set, takes the messages that a user may not see.
	LogWithheld func(user, text string)

	users state.Lazy[*auth.Store]
	jobs  state.Lazy[*jobs.Store]
}

// Admission waits for a turn. It calls waiting unless that comes at once.
type Admission func(ctx context.Context, waiting func()) (leave func(), err error)

// Users returns the users, and the record of their changes to properties.
func (e *Engine) Users() (*auth.Store, error) {
	return e.users.Get(func() (*auth.Store, error) { return auth.Open(e.Runtime.Home) })
}

// Jobs returns the queue and the schedules.
func (e *Engine) Jobs() (*jobs.Store, error) {
	return e.jobs.Get(func() (*jobs.Store, error) { return jobs.Open(e.Runtime.Home) })
}

// IsServed reports whether a home folder has a server, in any process.
func IsServed(runtime *load.Runtime) bool {
	if _, err := os.Stat(filepath.Join(runtime.Home, ServerFile)); err != nil {
		return false
	}
	release, err := runtime.Locks.Try(ServerFile)
	if release != nil {
		release()
	}
	return release == nil && err == nil
}

// admit waits for a load's turn. It comes before any lock is taken, so that
// whoever has a turn never waits for one who has none.
func (x *execution) admit(ctx context.Context) (leave func(), err error) {
	return x.awaitTurn(ctx, x.Admit, "loads")
}

// admitQuery waits for the turn of a SELECT, which bounds the memory that results hold.
func (x *execution) admitQuery(ctx context.Context) (leave func(), err error) {
	return x.awaitTurn(ctx, x.AdmitQuery, "queries")
}

func (x *execution) awaitTurn(ctx context.Context, admit Admission, others string) (leave func(), err error) {
	if admit == nil {
		return func() {}, nil
	}
	return admit(ctx, func() { x.sink.Notice("waiting for one of the server's other " + others + " to end") })
}
