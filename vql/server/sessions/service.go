// Package sessions is what the server's ports share: sessions, the limits on
// them, the log and the metrics, and the drain at the end.
package sessions

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/exec"
	"github.com/vqload/vqload/vql/jobs"
)

// The refusals of a server.
var (
	ErrStopping = errors.New("the server is shutting down")
	ErrCrowded  = errors.New("the server has too many sessions; try again later, or raise 'vqload.server.sessions'")
)

// Service is safe for concurrent use.
type Service struct {
	Engine *exec.Engine
	Log    *slog.Logger

	metrics *metrics
	// aborted ends when what still runs has to roll back.
	aborted context.Context
	abort   context.CancelCauseFunc
	// stopping is closed when no more statements are taken.
	stopping chan struct{}
	working  sync.WaitGroup
	// loads and queries limit how many of each run at once.
	loads, queries semaphore
	// stalls and logins are what Supervise looks at.
	stalls Registry[*stall, bool]
	logins Registry[*login, bool]

	// mu guards sessions, and keeps work from starting once the drain has.
	mu       sync.Mutex
	sessions int
}

// New takes over an engine that is not in use yet.
func New(engine *exec.Engine, log *slog.Logger) *Service {
	s := &Service{Engine: engine, Log: log, stopping: make(chan struct{})}
	s.aborted, s.abort = context.WithCancelCause(context.Background())
	s.metrics = newMetrics(s)
	s.loads.size = func() int { return properties.ServerLoads.Of(s.Settings()) }
	s.queries.size = func() int { return properties.ServerQueries.Of(s.Settings()) }
	engine.Admit, engine.AdmitQuery, engine.Runtime.Watch = s.loads.acquire, s.queries.acquire, s.watch
	engine.LogWithheld = func(user, text string) { log.Warn("withheld from the user", "user", user, "text", text) }
	return s
}

// Settings are the defaults while the file is broken, so that an administrator
// can still log in and mend it.
func (s *Service) Settings() *properties.Settings {
	settings, _ := s.Engine.Runtime.Settings("", nil, nil)
	return settings
}

// Authenticate checks a password that came from a host.
func (s *Service) Authenticate(ctx context.Context, host, name, password string) (auth.User, error) {
	user, err := s.Engine.Authenticate(ctx, host, name, password)
	if errors.Is(err, auth.ErrLogin) {
		s.metrics.failedLogins.Inc()
		s.Log.Warn("login failed", "user", name, "host", host)
	}
	return user, err
}

// Stopping is closed once the server takes no more statements.
func (s *Service) Stopping() <-chan struct{} { return s.stopping }

// IsStopping reports whether Stopping is closed.
func (s *Service) IsStopping() bool {
	select {
	case <-s.stopping:
		return true
	default:
		return false
	}
}

// Work runs a function that Drain waits for, and in the end cancels.
func (s *Service) Work(ctx context.Context, work func(context.Context) error) error {
	s.mu.Lock()
	if s.IsStopping() {
		s.mu.Unlock()
		return ErrStopping
	}
	s.working.Add(1)
	s.mu.Unlock()
	defer s.working.Done()

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(s.aborted, func() { cancel(context.Cause(s.aborted)) })()
	err := s.Guard(func() error { return work(ctx) })
	if errors.Is(err, context.Canceled) && !errors.Is(err, context.Cause(ctx)) && ctx.Err() != nil {
		return fmt.Errorf("%w: %w", context.Cause(ctx), err)
	}
	return err
}

// Guard keeps one session's bug from ending all the others.
func (s *Service) Guard(work func() error) (err error) {
	defer func() {
		if fault := recover(); fault != nil {
			s.Log.Error("internal error", "error", fault, "stack", string(debug.Stack()))
			err = errors.New("internal error; the server's log has the details")
		}
	}()
	return work()
}

// Drain refuses new statements, and gives the running ones their time or until
// hurry is closed. Then it cancels them, calls aborted, and ends the sessions.
func (s *Service) Drain(hurry <-chan struct{}, aborted func()) {
	s.mu.Lock()
	close(s.stopping)
	s.mu.Unlock()
	idle := make(chan struct{})
	go func() {
		s.working.Wait()
		close(idle)
	}()
	select {
	case <-idle:
	case <-hurry:
	case <-time.After(properties.ServerDrainTime.Of(s.Settings())):
	}
	s.abort(abortError{})
	aborted()
	<-idle
	for _, l := range s.logins.keys() {
		l.end(ErrStopping)
	}
}

// abortError is the cause that a statement is rolled back with.
type abortError struct{}

func (abortError) Error() string   { return "the server is shutting down, and cancelled the statement" }
func (abortError) Unwrap() []error { return []error{ErrStopping, context.Canceled} }

// RunQueue works off the background loads until the service has drained.
func (s *Service) RunQueue(store *jobs.Store) {
	runner := jobs.Runner{Store: store, Log: s.Log, Execute: s.runJob, Limits: func() (int, int) {
		settings := s.Settings()
		return properties.ServerBackgroundLoads.Of(settings), properties.ServerQueueLength.Of(settings)
	}}
	_ = s.Work(context.Background(), func(ctx context.Context) error {
		runner.Run(ctx, s.stopping)
		return nil
	})
}

func (s *Service) runJob(ctx context.Context, job jobs.Job) error {
	log := s.Log.With("execution_id", job.ID, "user", job.User)
	running, end := context.WithCancelCause(ctx)
	defer end(nil)
	defer s.logins.Add(&login{func(ctx context.Context) error { return s.Engine.CheckJob(ctx, job) }, end}, true)()
	err := s.Guard(func() error { return s.Engine.RunJob(running, job, LogSink{Log: log}) })
	if err != nil && ctx.Err() == nil {
		err = cmp.Or(context.Cause(running), err)
		s.metrics.failedJobs.Inc()
		log.Error("background load failed", "error", err)
	}
	return err
}

// LogSink takes the notices of work that nobody watches.
type LogSink struct {
	exec.Discard
	Log *slog.Logger
}

// Notice logs a notice.
func (l LogSink) Notice(text string) { l.Log.Info("notice", "text", text) }
