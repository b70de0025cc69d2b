// Package exec executes VQL statements, for every interface.
//
// Each family of statements has a file. All rows are written through
// execution.write, all views are found through execution.resolve, and needsOf
// says what a statement asks of its user.
package exec

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/lineage"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
)

// Engine is what the sessions of one process share. It is safe for concurrent use.
type Engine struct {
	*lineage.Finder
	Caches *cache.Manager
	services
}

// Open readies a runtime's home folder for sessions. Each file in it is opened
// when a statement first needs it.
func Open(runtime *load.Runtime) (*Engine, error) {
	finder := &lineage.Finder{Runtime: runtime, Catalog: catalog.New(runtime.Home)}
	return &Engine{Finder: finder, Caches: &cache.Manager{Finder: finder}}, nil
}

// Close closes the files of the home folder, but not the runtime.
func (e *Engine) Close() error {
	return errors.Join(e.Catalog.Close(), e.Caches.Close(), e.users.Close(), e.jobs.Close())
}

// Session runs one statement at a time, in a current database.
type Session struct {
	*Engine
	login
	// earlier are the logins that CLOSE returns to.
	earlier []login
	// WorkingFolder is where relative paths start. Empty is the process's own.
	WorkingFolder string
	// Host is where a client of the server comes from.
	Host string
	// KeepsUser refuses CONNECT USER, for a client whose next session would be the first user's again.
	KeepsUser   bool
	script      *script
	transaction transaction
	// rejectedByReloads counts the bad rows of the loads that the current statement has set off.
	rejectedByReloads atomic.Int64
	precedents        precedents
	passwords         passwords
	// privacy is that of the running statement, unless its user is an administrator.
	privacy atomic.Pointer[privacy]
}

// login is what CONNECT changes.
type login struct {
	user     User
	database string
}

// NewSession starts a session in the admin database.
func (e *Engine) NewSession(user User) *Session {
	s := &Session{Engine: e, login: login{user, catalog.Admin}}
	s.noteLogins()
	return s
}

// Database names the current database.
func (s *Session) Database() string { return s.database }

// HasLostDatabase reports whether a CONNECT to another database has failed.
func (s *Session) HasLostDatabase() bool { return s.precedents.lost[len(s.earlier)].Database }

// LoseDatabase carries HasLostDatabase over to a client's next session.
func (s *Session) LoseDatabase() {
	s.earlier = append(s.earlier, s.login)
	s.precedents.lost = with(s.precedents.lost, len(s.earlier), syntax.Switch{Database: true})
}

// name completes a name with the current database.
func (s *Session) name(ref syntax.Ref) catalog.Name { return catalog.NameIn(s.database, ref) }

// execution is one statement on its way.
type execution struct {
	*Session
	sink    Sink
	outcome Outcome
	options
	// text is the statement as it was written, if that is known.
	text string
	// background asks for the queue, and isJob says that the statement comes from it.
	background, isJob bool
	// isSubmitted says that the statement goes to the queue whatever its CONTEXT says.
	isSubmitted bool
	// trigger is for the history, as in history.Record.
	trigger string
	// describing stops at the columns of the result, and changes nothing.
	describing bool
	// trusted reads a stored query, whose views the user need not be allowed.
	trusted bool
	// defining checks a query that is to be stored.
	defining bool
	// owner is the user whose stored query is being read, if it records one.
	owner *catalog.Owner
	// ledger accounts for the bad rows of a query's inputs. See loadFrom.
	ledger *pipeline.Ledger
}

// Execute parses and runs a statement.
func (s *Session) Execute(ctx context.Context, raw syntax.Raw, sink Sink) (Outcome, error) {
	ctx, end := s.inScript(ctx, raw)
	defer end()
	statement, err := s.Parse(ctx, raw)
	if err != nil {
		return Outcome{}, err
	}
	outcome, err := (&execution{Session: s, sink: sink, text: raw.Text}).run(ctx, statement)
	return outcome, s.noteOutcome(ctx, raw, statement, err)
}

// Run runs a statement.
func (s *Session) Run(ctx context.Context, statement syntax.Statement, sink Sink) (Outcome, error) {
	return (&execution{Session: s, sink: sink}).run(ctx, statement)
}

func (x *execution) run(ctx context.Context, statement syntax.Statement) (Outcome, error) {
	if err := x.prepare(ctx, statement); err != nil {
		return Outcome{}, err
	}
	defer x.noteLogins()
	err := x.privately(ctx, statement, func() error { return worker.InVQL(x.perform(ctx, statement)) })
	x.outcome.Rejected += x.rejectedByReloads.Swap(0)
	if x.outcome.Queued != "" && !x.dryRun {
		x.transaction.noteLoad()
	}
	return x.outcome, err
}

// Describe returns the columns that a statement would yield, or none, without
// running it.
func (s *Session) Describe(ctx context.Context, statement syntax.Statement) (column.Schema, error) {
	var columns columnSink
	x := &execution{Session: s, sink: &columns, describing: true}
	if err := x.prepare(ctx, statement); err != nil {
		return nil, err
	}
	switch statement.(type) {
	case *syntax.Select, *syntax.List, *syntax.Desc, *syntax.Explain, *syntax.Help:
		err := x.privately(ctx, statement, func() error { return x.dispatch(ctx, statement) })
		return columns.schema, err
	case *syntax.Insert, *syntax.CreateRemoteTable, *syntax.CreateSummary, *syntax.Refresh:
		if x.dryRun {
			return scriptSchema(), nil
		}
	}
	return nil, nil
}

// prepare checks a statement's privileges, and reads its CONTEXT.
func (x *execution) prepare(ctx context.Context, statement syntax.Statement) error {
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if err := x.CheckLogins(ctx); err != nil {
		return err
	}
	if err := x.checkPrecedents(statement); err != nil {
		return err
	}
	if err := x.demand(ctx, x.needsOf(statement)...); err != nil {
		return err
	}
	if err := x.checkRefresh(ctx, statement); err != nil {
		return err
	}
	if err := x.readOptions(ctx, statement); err != nil {
		return err
	}
	return x.checkExecutionID(ctx, statement)
}

func (x *execution) dispatch(ctx context.Context, statement syntax.Statement) error {
	as := func(command string, err error) error {
		x.outcome.Command = command
		return err
	}
	switch s := statement.(type) {
	case *syntax.Select:
		return as("SELECT", x.selectRows(ctx, s))
	case *syntax.Insert:
		return as("INSERT", x.insert(ctx, s))
	case *syntax.CreateRemoteTable:
		return as("CREATE REMOTE TABLE", x.createRemoteTable(ctx, s))
	case *syntax.CreateSummary:
		return as("CREATE SUMMARY VIEW", x.createSummary(ctx, s))
	case *syntax.Refresh:
		return as("REFRESH", x.refresh(ctx, s))
	case *syntax.Explain:
		return as("EXPLAIN", x.explain(ctx, s))
	case *syntax.Set:
		return as("SET", x.set(ctx, s))
	case *syntax.CreateJDBCSource:
		return as("CREATE DATASOURCE", put(ctx, x, x.reader().JDBCSource, s, s.Replace))
	case *syntax.CreateFileSource:
		return as("CREATE DATASOURCE", put(ctx, x, x.reader().FileSource, s, s.Replace))
	case *syntax.AlterJDBCSource:
		return as("ALTER DATASOURCE", x.alterJDBCSource(ctx, s))
	case *syntax.CreateWrapper:
		return as("CREATE WRAPPER", x.createWrapper(ctx, s))
	case *syntax.CreateTable:
		return as("CREATE TABLE", x.createTable(ctx, s))
	case *syntax.CreateView:
		return as("CREATE VIEW", x.createView(ctx, s))
	case *syntax.AlterView:
		return as("ALTER VIEW", x.alterView(ctx, s))
	case *syntax.AlterOwner:
		return as("ALTER VIEW", x.alterOwner(ctx, s.Name, string(s.Owner)))
	case *syntax.CreateDatabase:
		return as("CREATE DATABASE", x.createDatabase(ctx, s))
	case *syntax.AlterDatabase:
		return as("ALTER DATABASE", x.alterDatabase(ctx, s))
	case *syntax.CreateFolder:
		return as("CREATE FOLDER", x.createFolder(ctx, s))
	case *syntax.Drop:
		return as("DROP "+string(s.What), x.drop(ctx, s))
	case *syntax.CreateUser:
		return as("CREATE USER", x.createUser(ctx, s))
	case *syntax.AlterUser:
		return as("ALTER USER", x.alterUser(ctx, s))
	case *syntax.Restriction:
		return as("RESTRICT", x.restrict(ctx, s))
	case *syntax.Waive:
		return as("WAIVE RESTRICTION", x.waive(ctx, s))
	case *syntax.CreateSchedule:
		return as("CREATE SCHEDULE", x.createSchedule(ctx, s))
	case *syntax.CancelLoad:
		return as("CANCEL LOAD", x.CancelLoad(ctx, string(s.ID)))
	case *syntax.Connect:
		if s.User != "" && x.KeepsUser {
			return errKeepsUser
		}
		return as("CONNECT", x.connect(ctx, s))
	case *syntax.Close:
		return as("CLOSE", x.disconnect())
	case *syntax.List:
		return as("LIST", x.list(ctx, s))
	case *syntax.Desc:
		return as("DESC", x.desc(ctx, s))
	case *syntax.Help:
		return as("HELP", x.help(ctx, s))
	case *syntax.Transaction:
		return as(string(s.Kind), x.transaction.mark(s.Kind, x.sink))
	case *syntax.SetSession:
		return fmt.Errorf("there is no setting %s; a property's key goes in single quotes", s.Name)
	case *syntax.Skipped:
		x.outcome.Skipped = s.Kind
		return as("SKIP", nil)
	}
	return errUnsupported
}

var errUnsupported = errors.New("vqload does not support this statement; HELP lists those that it does")
