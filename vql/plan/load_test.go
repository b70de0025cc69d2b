package plan_test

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
	"github.com/vqload/vqload/vql/history"
	"github.com/vqload/vqload/vql/plan"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/workertest"
)

// world is a home folder and a CSV file to append to.
type world struct {
	*testing.T
	*plan.Runtime
	file string
}

func newWorld(t *testing.T) world {
	return world{T: t, file: filepath.Join(t.TempDir(), "t.csv")}.process(t.TempDir())
}

// process stands for another process on a home folder.
func (w world) process(home string) world {
	var err error
	w.Runtime, err = plan.Open(home, []adapters.Adapter{embedded.Adapter(), postgresql.Adapter(), mysql.Adapter(), trino.Adapter()})
	require.NoError(w, err)
	w.Cleanup(func() { require.NoError(w, w.Close()) })
	return w
}

func (w world) appending(id string, value string) plan.Load {
	load := plan.Load{Operation: "LOAD", From: "one row", Into: plan.Destination{URI: w.file}, Mode: worker.Append}
	load.Open = func(context.Context) (worker.Source, error) {
		return workertest.Source(w, "n long", workertest.Rows{{value}}), nil
	}
	if id != "" {
		load.Overrides = map[string]string{"execution_id": id}
	}
	return load
}

func (w world) load(load plan.Load) history.Record {
	w.Helper()
	record, err := w.Load(w.Context(), load)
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
func (w world) paused(load plan.Load) (resume func() error) {
	reached, release, done := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	open := load.Open
	load.Open = func(ctx context.Context) (worker.Source, error) {
		source, err := open(ctx)
		return adaptertest.Interrupt(source, 1, sync.OnceValue(func() error {
			close(reached)
			<-release
			return nil
		})), err
	}
	go func() {
		_, err := w.Load(w.Context(), load)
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
	store, err := history.Open(filepath.Join(w.Home, "history.db"))
	require.NoError(w, err)
	defer store.Close()
	record.Started = cmp.Or(record.Started, time.Now())
	require.NoError(w, store.Save(&record))
}

func TestExecutionIDs(t *testing.T) {
	w := newWorld(t)
	require.Regexp(t, `^LOAD_\d{8}-\d{6}-\d{6}$`, w.load(w.appending("", "1")).ID)
	require.Regexp(t, `^night_LOAD_\d+_\d{8}-`, w.load(w.appending("night_{operation}_{pid}_{time}", "2")).ID)
	_, err := w.Load(t.Context(), w.appending("../x", "3"))
	require.ErrorContains(t, err, "is not an execution ID")
	w.holds("n\n1\n2\n")
}

func TestARerunNeverDoublesRows(t *testing.T) {
	w := newWorld(t)
	_, err := w.Load(t.Context(), w.appending("a", "bad"))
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
	_, err = w.Load(t.Context(), other)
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
	record.Status, record.Trace = history.Unknown, worker.Trace{}
	w.bury(record)
	_, err := w.Load(t.Context(), w.appending("a", "1"))
	require.ErrorIs(t, err, worker.ErrOutcomeUnknown)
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
	w.bury(history.Record{ID: "dead", Place: "elsewhere", Status: history.Running, Trace: worker.Trace{Folder: ours}})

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
		load := w.appending("", "1")
		load.Into = plan.Destination{Connection: &connection, Table: table}
		w.load(load)
	}
	exists := func(table adapters.TableName) bool {
		source, err := w.OpenRelation(t.Context(), connection, adapters.Relation{Table: table}, nil)
		if errors.Is(err, adapters.ErrNoTable) {
			return false
		}
		require.NoError(t, err)
		require.NoError(t, source.Close())
		return true
	}
	live, drop, err := w.Scratch(t.Context(), connection)
	require.NoError(t, err)
	fill(live)
	dead := adapters.TableName{Name: "vqload_dead_moved"}
	fill(dead)
	database, err := w.Connect(t.Context(), connection)
	require.NoError(t, err)
	store, err := history.Open(filepath.Join(w.Home, "history.db"))
	require.NoError(t, err)
	require.NoError(t, errors.Join(store.AddScratch(database.Place(), dead), store.Close()))

	fill(adapters.TableName{Name: "next"})
	require.False(t, exists(dead))
	require.True(t, exists(live))
	require.NoError(t, drop())
	require.False(t, exists(live))
}

func TestATimeoutWhileTheSourceOpensNamesTheLimit(t *testing.T) {
	w := newWorld(t)
	load := w.appending("", "1")
	load.Overrides = map[string]string{"timeout": "20ms"}
	load.Open = func(ctx context.Context) (worker.Source, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	_, err := w.Load(t.Context(), load)
	require.ErrorContains(t, err, "took longer than 20ms, which is the limit")
}

// asked is a database that notes the last request of a load.
type asked struct {
	adapters.Database
	request worker.Request
}

type askedTable struct {
	worker.Target
	by *asked
}

func (a *asked) Table(name adapters.TableName) worker.Target {
	return askedTable{a.Database.Table(name), a}
}

func (t askedTable) Plan(ctx context.Context, request worker.Request) (*worker.Load, error) {
	t.by.request = request
	return t.Target.Plan(ctx, request)
}

func TestARerunKeepsItsFilesButNotTheNamesOfItsTables(t *testing.T) {
	w, database, adapter := newWorld(t), &asked{}, embedded.Adapter()
	adapter.Open = func(ctx context.Context, config adapters.Config) (_ adapters.Database, err error) {
		database.Database, err = embedded.Adapter().Open(ctx, config)
		return database, err
	}
	runtime, err := plan.Open(w.Home, []adapters.Adapter{adapter})
	require.NoError(t, err)
	defer runtime.Close()
	load := w.appending("a", "1")
	load.Into = plan.Destination{Connection: new(runtime.Embedded()), Table: adapters.TableName{Name: "t"}}
	killed, err := runtime.Load(t.Context(), load)
	require.NoError(t, err)
	first := database.request

	killed.Status, killed.Trace.Published, killed.Trace.Folder = history.Running, false, first.Folder.URI()
	killed.Trace.Checkpoint.Files = []worker.StagedFile{{Name: "part"}}
	w.bury(killed)
	_, err = runtime.Load(t.Context(), load)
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
		load := w.appending(id, "")
		load.Open = func(ctx context.Context) (worker.Source, error) { return w.OpenFiles(ctx, plan.Files{URI: path}, nil) }
		write("n\n1\n", 1)
		w.load(load)
		require.True(t, w.load(load).Earlier)

		write("n\n1\n", 2)
		_, err := w.Load(t.Context(), load)
		require.Equal(t, isNamed, err == nil, err)

		write("n\n2\n", 1)
		_, err = w.Load(t.Context(), load)
		require.True(t, worker.HasCode(err, worker.CodeSourceChanged), err)
		w.holds("n\n1\n")
	}
}
