package files_test

import (
	"context"
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/adapters/files"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

const schema = "id long, note text"

// place is a target's URI and the way to it.
type place struct {
	t      *testing.T
	uri    string
	hadoop map[string]string
	// wrap, if set, stands between the target and its store.
	wrap func(storage.Store) storage.Store
}

type wrapping struct {
	storage.Resolver
	wrap func(storage.Store) storage.Store
}

func (w wrapping) Locate(ctx context.Context, uri string) (storage.Location, error) {
	at, err := w.Resolver.Locate(ctx, uri)
	if w.wrap != nil {
		at.Store = w.wrap(at.Store)
	}
	return at, err
}

func (p place) plan(source pipeline.Source, mode pipeline.Mode) pipeline.Plan {
	plan := workertest.Plan(p.t, source, nil, mode, "", p.hadoop)
	target, err := files.Locate(p.t.Context(), wrapping{plan.Request.Storage, p.wrap}, p.uri)
	require.NoError(p.t, err)
	plan.Target, plan.ReadBack = target, target.ReadBack
	plan.Request.Settings = workertest.Settings(p.t, "", map[string]string{"verify": "true", "file_size": "1"})
	return plan
}

func (p place) try(mode pipeline.Mode, schema string, rows workertest.Rows) error {
	_, err := pipeline.Execute(p.t.Context(), p.plan(workertest.Source(p.t, schema, rows), mode))
	return err
}

func (p place) load(mode pipeline.Mode, schema string, rows workertest.Rows) {
	p.t.Helper()
	require.NoError(p.t, p.try(mode, schema, rows))
}

// snapshot lists the files beside and below the target, with their sizes.
func (p place) snapshot() (names []string) {
	at, err := p.plan(nil, pipeline.Create).Request.Storage.Locate(p.t.Context(), p.uri)
	require.NoError(p.t, err)
	entries, err := at.Store.List(p.t.Context(), filepath.Dir(at.Path))
	require.NoError(p.t, err)
	for _, entry := range entries {
		names = append(names, entry.Path+" "+strconv.FormatInt(entry.Size, 10))
	}
	return names
}

func numbered(n int) (rows workertest.Rows) {
	for i := range n {
		rows = append(rows, []string{strconv.Itoa(i), "a,\"b\"\r\n\x1e\x1f" + strconv.Itoa(i)})
	}
	return rows
}

var everyStore = map[string]func(*testing.T) (string, map[string]string){
	"local": func(t *testing.T) (string, map[string]string) { return t.TempDir(), nil },
	"hdfs":  func(t *testing.T) (string, map[string]string) { return engines.HDFS(t).NewFolder(t), nil },
	"s3": func(t *testing.T) (string, map[string]string) {
		return "s3a://" + engines.MinIO(t).NewBucket(t), engines.MinIO(t).Hadoop()
	},
	"azure": func(t *testing.T) (string, map[string]string) {
		return engines.Azurite(t).NewContainer(t), engines.Azurite(t).Hadoop()
	},
}

// Each load verifies itself, by reading the whole target back.
func TestEveryModeOnEveryStore(t *testing.T) {
	for store, open := range everyStore {
		for _, name := range []string{"t.parquet", "t.csv", "t.dat", "t/"} {
			t.Run(store+"/"+name, func(t *testing.T) {
				root, hadoop := open(t)
				p := place{t: t, uri: root + "/out/" + name, hadoop: hadoop}
				p.load(pipeline.Create, schema, numbered(1500))
				require.ErrorIs(t, p.try(pipeline.Create, schema, nil), pipeline.ErrExists)
				require.ErrorContains(t, p.try(pipeline.Upsert, schema, nil), "cannot be updated")
				p.load(pipeline.Append, schema, workertest.Rows{{"-1", ""}, {"-2", workertest.Null}})

				before := p.snapshot()
				for _, mode := range []pipeline.Mode{pipeline.Append, pipeline.Replace} {
					broken := adaptertest.Interrupt(workertest.Source(t, schema, numbered(3000)), 2500, func() error { return fs.ErrClosed })
					_, err := pipeline.Execute(t.Context(), p.plan(broken, mode))
					require.ErrorIs(t, err, fs.ErrClosed)
					require.Equal(t, before, p.snapshot())
				}
				p.load(pipeline.Replace, "other int", workertest.Rows{{"7"}})
				require.Len(t, p.snapshot(), 1)
			})
		}
	}
}

func TestAppendBindsByName(t *testing.T) {
	for name, read := range map[string]string{
		"t.parquet": "read_parquet('%s')", "t/": "read_parquet('%s*')", "t.csv": "read_csv('%s')",
	} {
		p := place{t: t, uri: t.TempDir() + "/" + name}
		p.load(pipeline.Create, "id long, note text, fee decimal(5,2)", workertest.Rows{{"1", "a", "0.25"}})
		p.load(pipeline.Append, "FEE decimal(9,1), id int", workertest.Rows{{"1.5", "2"}})
		require.ErrorContains(t, p.try(pipeline.Append, "id long, extra text", nil), "has no column extra")
		query := "SELECT id, note, fee::decimal(5,2) FROM " + strings.Replace(read, "%s", p.uri, 1) + " ORDER BY id"
		require.Equal(t, "1|a|0.25\n2|NULL|1.50", engines.DuckDB(t).Query(t, query), name)
	}
}

func TestAppendKeepsTheBytesOfACSVFile(t *testing.T) {
	p := place{t: t, uri: filepath.Join(t.TempDir(), "t.csv")}
	const old = "\uFEFFid,\"note\"\r\n007, x "
	require.NoError(t, os.WriteFile(p.uri, []byte(old), 0o600))
	p.load(pipeline.Append, schema, workertest.Rows{{"1", "é"}})
	got, err := os.ReadFile(p.uri)
	require.NoError(t, err)
	require.Equal(t, old+"\r\n1,é\r\n", string(got))
}

func TestAppendRefusesWhatItWouldRewriteDifferently(t *testing.T) {
	p := place{t: t, uri: filepath.Join(t.TempDir(), "t.parquet")}
	engines.DuckDB(t).Query(t, "COPY (SELECT 1 AS id, [1, 2] AS list) TO '"+p.uri+"'")
	require.ErrorContains(t, p.try(pipeline.Append, "id int", nil), "its column list")
}

func TestReplaceNeverRemovesOtherFiles(t *testing.T) {
	p := place{t: t, uri: t.TempDir() + "/t/"}
	p.load(pipeline.Create, schema, numbered(1))
	require.NoError(t, os.WriteFile(p.uri+".notes", nil, 0o600))
	p.load(pipeline.Replace, schema, numbered(2))
	require.FileExists(t, p.uri+".notes")

	require.NoError(t, os.WriteFile(p.uri+"thesis.docx", nil, 0o600))
	require.ErrorContains(t, p.try(pipeline.Replace, schema, numbered(2)), "holds thesis.docx")
}

func TestReplaceWritesThroughALink(t *testing.T) {
	file := place{t: t, uri: filepath.Join(t.TempDir(), "real.csv")}
	link := place{t: t, uri: filepath.Join(t.TempDir(), "link.csv")}
	file.load(pipeline.Create, "id long", workertest.Rows{{"1"}})
	require.NoError(t, os.Symlink(file.uri, link.uri))
	link.load(pipeline.Replace, "id long", workertest.Rows{{"2"}})
	got, err := os.ReadFile(file.uri)
	require.NoError(t, err)
	require.Equal(t, "id\n2\n", string(got))
}

// failingRename counts renames, and fails the nth.
type failingRename struct {
	storage.Store
	count *atomic.Int32
	nth   int32
}

var errRename = errors.New("the rename failed")

func (f failingRename) Rename(ctx context.Context, from, to string) error {
	if f.count.Add(1) == f.nth {
		return errRename
	}
	return f.Store.Rename(ctx, from, to)
}

func TestFirstFileOfAFolderOnS3IsNotMovedIfItLooksLikeTheOnlyOne(t *testing.T) {
	minio := engines.MinIO(t)
	p := place{t: t, uri: "s3a://" + minio.NewBucket(t) + "/t/", hadoop: minio.Hadoop()}
	var renames atomic.Int32
	p.wrap = func(store storage.Store) storage.Store { return failingRename{store, &renames, 0} }
	execute := func(plan pipeline.Plan, fileSize string) {
		settings := map[string]string{"verify": "true", "parquet_row_group_size": "64KiB", "file_size": fileSize}
		plan.Request.Settings = workertest.Settings(t, "", settings)
		_, err := pipeline.Execute(t.Context(), plan)
		require.NoError(t, err)
	}
	// The first rows are far smaller than the rest.
	rows := slices.Repeat(workertest.Rows{{"0", ""}}, 20_000)
	for range 2000 {
		rows = append(rows, []string{"1", rand.Text() + rand.Text() + rand.Text() + rand.Text()})
	}
	input := place{t: t, uri: filepath.Join(t.TempDir(), "in.parquet")}
	execute(input.plan(workertest.Source(t, schema, rows), pipeline.Create), "1GB")
	for _, fileSize := range []string{"1GB", "50kB"} {
		source, err := input.plan(nil, pipeline.Create).ReadBack(t.Context())
		require.NoError(t, err)
		execute(p.plan(source, pipeline.Replace), fileSize)
		require.Len(t, p.snapshot(), int(renames.Load())+1)
		require.Equal(t, fileSize == "50kB", renames.Load() > 0)
	}
}

func TestAPublishThatStopsHalfwayIsUndoneOrFinished(t *testing.T) {
	failSecond := func(p place) place {
		var renames atomic.Int32
		p.wrap = func(store storage.Store) storage.Store { return failingRename{store, &renames, 2} }
		return p
	}
	swapped := place{t: t, uri: engines.HDFS(t).NewFolder(t) + "/t/"}
	swapped.load(pipeline.Create, schema, numbered(1))
	before := swapped.snapshot()
	require.ErrorIs(t, failSecond(swapped).try(pipeline.Replace, schema, numbered(3000)), errRename)
	require.Equal(t, before, swapped.snapshot())

	merged := place{t: t, uri: t.TempDir() + "/t/"}
	merged.load(pipeline.Create, schema, numbered(1))
	failSecond(merged).load(pipeline.Append, schema, numbered(3000))
	require.Equal(t, "3001", engines.DuckDB(t).Query(t, "SELECT count(*) FROM read_parquet('"+merged.uri+"**')"))
	require.False(t, slices.ContainsFunc(merged.snapshot(), func(name string) bool { return strings.Contains(name, "/_vqload") }))
}
