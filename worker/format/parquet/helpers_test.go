package parquet_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/storage/local"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

type rows = workertest.Rows

const null = workertest.Null

var codecs = []properties.Codec{properties.Uncompressed, properties.Snappy, properties.Gzip, properties.Zstd, properties.LZO}

func compressed(codec properties.Codec) parquet.Options {
	options := parquet.OptionsOf(nil)
	options.Codec = codec
	return options
}

// writer makes a file as the pipeline does, on one goroutine.
type writer struct {
	t       require.TestingT
	encoder pipeline.Encoder
	file    pipeline.File
	pending bool
}

func newWriter(t require.TestingT, to io.Writer, schema column.Schema, options parquet.Options) *writer {
	format, err := parquet.NewFormat(schema, options)
	require.NoError(t, err)
	return &writer{t: t, encoder: format.NewEncoder(), file: format.NewFile(to)}
}

func (w *writer) add(batch *column.Batch) error {
	full, err := w.encoder.Encode(batch)
	w.pending = true
	if full {
		w.cut()
	}
	return err
}

func (w *writer) cut() {
	if w.pending {
		block, err := w.encoder.Cut()
		require.NoError(w.t, err)
		require.NoError(w.t, w.file.Append(block))
	}
	w.pending = false
}

func (w *writer) finish() {
	w.cut()
	require.NoError(w.t, w.file.Finish())
}

func encode(t *testing.T, schema string, values rows, options parquet.Options) []byte {
	t.Helper()
	var file bytes.Buffer
	source := workertest.Source(t, schema, values)
	w := newWriter(t, &file, source.Info().Schema, options)
	require.NoError(t, pipeline.Each(t.Context(), source, w.add))
	w.finish()
	return file.Bytes()
}

func save(t testing.TB, path string, data []byte) string {
	t.Helper()
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, data, 0o600))
	return path
}

func tempFile(t testing.TB) string { return filepath.Join(t.TempDir(), "t.parquet") }

func write(t *testing.T, schema string, values rows, options parquet.Options) string {
	t.Helper()
	return save(t, tempFile(t), encode(t, schema, values, options))
}

func list(t testing.TB, store storage.Store, root, path string) []storage.File {
	t.Helper()
	files, err := storage.Expand(t.Context(), storage.Location{Store: store, Root: root, Path: path})
	require.NoError(t, err)
	return files
}

func tryOpen(t testing.TB, path string) (pipeline.Source, error) {
	t.Helper()
	return parquet.Open(t.Context(), format.Input{Root: path, Files: list(t, local.New(), "", path)})
}

func open(t testing.TB, path string) pipeline.Source {
	t.Helper()
	source, err := tryOpen(t, path)
	require.NoError(t, err)
	return source
}

func tryRead(t testing.TB, path string) (rows, error) {
	t.Helper()
	source, err := tryOpen(t, path)
	if err != nil {
		return nil, err
	}
	return workertest.Read(t.Context(), source)
}

func read(t testing.TB, path string) rows {
	t.Helper()
	values, err := tryRead(t, path)
	require.NoError(t, err)
	return values
}
