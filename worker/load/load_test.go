package load_test

import (
	"cmp"
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/adapters/embedded"
	"github.com/vqload/vqload/adapters/mysql"
	"github.com/vqload/vqload/adapters/postgresql"
	"github.com/vqload/vqload/adapters/trino"
	"github.com/vqload/vqload/test/testhome"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// world is a home folder and a CSV file to append to.
type world struct {
	*testing.T
	*load.Runtime
	file string
}

func newWorld(t *testing.T) world {
	return world{T: t, file: filepath.Join(t.TempDir(), "t.csv")}.process(t.TempDir())
}

// process stands for another process on a home folder.
func (w world) process(home string) world {
	w.Runtime, _ = testhome.Open(w.T, home, embedded.Adapter(), postgresql.Adapter(), mysql.Adapter(), trino.Adapter())
	return w
}

func (w world) appending(id string, value string) load.Spec {
	spec := load.Spec{Operation: "LOAD", From: "one row", Into: load.Destination{URI: w.file}, Mode: pipeline.Append}
	spec.Open = func(context.Context, load.Scope) (pipeline.Source, error) {
		return workertest.Source(w, "n long", workertest.Rows{{value}}), nil
	}
	if id != "" {
		spec.Overrides = map[string]string{"execution_id": id}
	}
	return spec
}

func (w world) load(spec load.Spec) history.Record {
	w.Helper()
	record, err := w.Runtime.Run(w.Context(), spec)
	require.NoError(w, err)
	return record
}

func (w world) holds(text string) {
	w.Helper()
	got, err := os.ReadFile(w.file)
	require.NoError(w, err)
	require.Equal(w, text, string(got))
}

// paused starts a load that waits after its row, until resume is called.
func (w world) paused(spec load.Spec) (resume func() error) {
	reached, release, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	open := spec.Open
	spec.Open = func(ctx context.Context, scope load.Scope) (pipeline.Source, error) {
		source, err := open(ctx, scope)
		return adaptertest.Interrupt(source, 1, sync.OnceValue(func() error {
			close(reached)
			<-release
			return nil
		})), err
	}
	go func() {
		_, err := w.Runtime.Run(w.Context(), spec)
		done <- err
	}()
	<-reached
	return func() error {
		close(release)
		return <-done
	}
}

// bury writes the record that a killed run would have left.
func (w world) bury(record history.Record) {
	record.Started = cmp.Or(record.Started, time.Now())
	require.NoError(w, w.History.Save(&record))
}

func TestExecutionIDs(t *testing.T) {
	w := newWorld(t)
	require.Regexp(t, `^LOAD_\d{8}-\d{6}-\d{6}$`, w.load(w.appending("", "1")).ID)
	require.Regexp(t, `^night_LOAD_\d+_\d{8}-`, w.load(w.appending("night_{operation}_{pid}_{time}", "2")).ID)
	_, err := w.Runtime.Run(t.Context(), w.appending("../x", "3"))
	require.ErrorContains(t, err, "is not an execution ID")
	w.holds("n\n1\n2\n")
}

func TestARerunNeverDoublesRows(t *testing.T) {
	w := newWorld(t)
	_, err := w.Runtime.Run(t.Context(), w.appending("a", "bad"))
	require.ErrorContains(t, err, "not a whole number")
	failed, err := w.Describe("a")
	require.NoError(t, err)
	require.Equal(t, history.Failed, failed.Status)

	require.False(t, w.load(w.appending("a", "1")).Earlier)
	again := w.process(w.Home).load(w.appending("a", "1"))
	require.True(t, again.Earlier)
	require.EqualValues(t, 1, again.Written)

	other := w.appending("a", "2")
	other.From = "another row"
	_, err = w.Runtime.Run(t.Context(), other)
	require.ErrorContains(t, err, "belongs to another load")
	w.holds("n\n1\n")
}

func TestADryRunLeavesItsIDFree(t *testing.T) {
	w := newWorld(t)
	dry := w.appending("a", "1")
	dry.Overrides["dry_run"] = "true"
	require.Equal(t, history.DryRun, w.load(dry).Status)
	require.NoFileExists(t, w.file)
	w.load(w.appending("a", "1"))
	w.holds("n\n1\n")
}

func TestAnUnknownOutcomeIsNotRetried(t *testing.T) {
	w := newWorld(t)
	record := w.load(w.appending("a", "1"))
	record.Status, record.Trace = history.Unknown, pipeline.Trace{}
	w.bury(record)
	_, err := w.Runtime.Run(t.Context(), w.appending("a", "1"))
	require.ErrorIs(t, err, pipeline.ErrOutcomeUnknown)
	w.holds("n\n1\n")
}

func TestProcessesTakeTurnsAtOneTarget(t *testing.T) {
	w := newWorld(t)
	var loads sync.WaitGroup
	for i := range 8 {
		// Four share an ID, and so count once.
		process, id := w.process(w.Home), []string{"same", ""}[i%2]
		loads.Go(func() { process.load(w.appending(id, "1")) })
	}
	loads.Wait()
	w.holds("n\n1\n1\n1\n1\n1\n")
}

func TestTheSweepSparesTheLivingAndWhatIsNotOurs(t *testing.T) {
	w := newWorld(t)
	ours, theirs := filepath.Join(w.Home, "work", "vqload_dead"), filepath.Join(w.Home, "work", "vqload_lookalike")
	require.NoError(t, errors.Join(os.MkdirAll(ours, 0o700), os.MkdirAll(theirs, 0o700)))
	resume := w.paused(w.appending("live", "1"))
	w.bury(history.Record{ID: "dead", Place: "elsewhere", Status: history.Running, Trace: pipeline.Trace{Folder: ours}})

	other := w.process(w.Home)
	statuses := func() (list []history.Status) {
		for _, id := range []string{"live", "dead"} {
			record, err := other.Describe(id)
			require.NoError(t, err)
			list = append(list, record.Status)
		}
		return list
	}
	require.Equal(t, []history.Status{history.Running, history.Interrupted}, statuses())
	other.file = filepath.Join(filepath.Dir(w.file), "other.csv")
	other.load(other.appending("", "2"))
	require.NoDirExists(t, ours)
	require.DirExists(t, theirs)

	require.NoError(t, resume())
	require.Equal(t, []history.Status{history.Done, history.Interrupted}, statuses())
	w.holds("n\n1\n")
}

func TestCancelByID(t *testing.T) {
	w := newWorld(t)
	resume := w.paused(w.appending("a", "1"))
	require.False(t, w.Cancel("b", "admin"))
	require.True(t, w.Cancel("a", "admin"))
	require.ErrorContains(t, resume(), "admin cancelled the load")
	record, err := w.Describe("a")
	require.NoError(t, err)
	require.Equal(t, history.Cancelled, record.Status)
	require.NoFileExists(t, w.file)
}

func TestScratchTablesOfDeadRunsAreDropped(t *testing.T) {
	w := newWorld(t)
	connection := w.Embedded()
	fill := func(table adapters.TableName) {
		spec := w.appending("", "1")
		spec.Into = load.Destination{Connection: &connection, Table: table}
		w.load(spec)
	}
	exists := func(table adapters.TableName) bool {
		source, err := w.Unscoped().OpenRelation(t.Context(), connection, adapters.Relation{Table: table}, nil)
		if errors.Is(err, adapters.ErrNoTable) {
			return false
		}
		require.NoError(t, err)
		require.NoError(t, source.Close())
		return true
	}
	live, drop, err := w.Unscoped().Scratch(t.Context(), connection)
	require.NoError(t, err)
	fill(live)
	dead := adapters.TableName{Name: "vqload_dead_moved"}
	fill(dead)
	database, err := w.Connect(t.Context(), connection)
	require.NoError(t, err)
	require.NoError(t, w.History.AddScratch(database.Place(), dead))

	fill(adapters.TableName{Name: "next"})
	require.False(t, exists(dead))
	require.True(t, exists(live))
	require.NoError(t, drop())
	require.False(t, exists(live))
}

func TestATimeoutWhileTheSourceOpensNamesTheLimit(t *testing.T) {
	w := newWorld(t)
	spec := w.appending("", "1")
	spec.Overrides = map[string]string{"timeout": "20ms"}
	spec.Open = func(ctx context.Context, _ load.Scope) (pipeline.Source, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	_, err := w.Runtime.Run(t.Context(), spec)
	require.ErrorContains(t, err, "took longer than 20ms, which is the limit")
}

// asked is a database that notes the last request of a load.
type asked struct {
	adapters.Database
	request pipeline.Request
}

type askedTable struct {
	pipeline.Target
	by *asked
}

func (a *asked) Table(name adapters.TableName) pipeline.Target {
	return askedTable{a.Database.Table(name), a}
}

func (t askedTable) Plan(ctx context.Context, request pipeline.Request) (*pipeline.TargetPlan, error) {
	t.by.request = request
	return t.Target.Plan(ctx, request)
}

func TestARerunKeepsItsFilesButNotTheNamesOfItsTables(t *testing.T) {
	w, database, adapter := newWorld(t), &asked{}, embedded.Adapter()
	adapter.Open = func(ctx context.Context, config adapters.Config) (_ adapters.Database, err error) {
		database.Database, err = embedded.Adapter().Open(ctx, config)
		return database, err
	}
	runtime, _ := testhome.Open(t, w.Home, adapter)
	spec := w.appending("a", "1")
	spec.Into = load.Destination{Connection: new(runtime.Embedded()), Table: adapters.TableName{Name: "t"}}
	killed, err := runtime.Run(t.Context(), spec)
	require.NoError(t, err)
	first := database.request

	killed.Status, killed.Trace.Published, killed.Trace.Folder = history.Running, false, first.Folder.URI()
	killed.Trace.Checkpoint.Files = []pipeline.StagedFile{{Name: "part"}}
	w.bury(killed)
	_, err = runtime.Run(t.Context(), spec)
	require.NoError(t, err)
	require.Equal(t, first.Folder.URI(), database.request.Folder.URI())
	require.NotEqual(t, first.Tag, database.request.Tag)
}

func TestOnlyANamedLoadKnowsItsSourceByItsBytes(t *testing.T) {
	for id, isNamed := range map[string]bool{"night": true, "INSERT_20240315-142530-abcdefgh": false} {
		w, path := newWorld(t), filepath.Join(t.TempDir(), "in.csv")
		write := func(text string, day int) {
			written := time.Date(2024, 3, day, 0, 0, 0, 0, time.UTC)
			require.NoError(t, errors.Join(os.WriteFile(path, []byte(text), 0o600), os.Chtimes(path, written, written)))
		}
		spec := w.appending(id, "")
		spec.Open = func(ctx context.Context, scope load.Scope) (pipeline.Source, error) {
			return scope.OpenFiles(ctx, load.Files{URI: path}, nil)
		}
		write("n\n1\n", 1)
		w.load(spec)
		require.True(t, w.load(spec).Earlier)

		write("n\n1\n", 2)
		_, err := w.Runtime.Run(t.Context(), spec)
		require.Equal(t, isNamed, err == nil, err)

		write("n\n2\n", 1)
		_, err = w.Runtime.Run(t.Context(), spec)
		require.True(t, worker.HasCode(err, worker.CodeSourceChanged), err)
		w.holds("n\n1\n")
	}
}
