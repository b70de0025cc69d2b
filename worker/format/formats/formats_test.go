package formats_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/storage/local"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/format/formats"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

func saved(t *testing.T, name, content string) storage.File {
	t.Helper()
	at := storage.Location{Store: local.New(), Path: filepath.Join(t.TempDir(), name)}
	require.NoError(t, os.WriteFile(at.Path, []byte(content), 0o600))
	files, err := storage.Expand(t.Context(), at)
	require.NoError(t, err)
	return files[0]
}

func TestASourceIsDetectedByItsNameAndThenByItsStart(t *testing.T) {
	for _, c := range []struct{ name, content, want string }{
		{"a.parquet", "id\n", "Parquet"},
		{"a.csv", "PAR1\x15", "CSV"},
		{"000000_0", "PAR1\x15\x00", "Parquet"},
		{"a.dat", "PAR1\x15\x00", "Parquet"},
		{"a.dat", "1\n", "CSV"},
		{"a.txt", "PAR1,n\n", "CSV"},
		{"a.parquet.gz", "\x1f\x8b\x08", "CSV"},
		{"empty", "", "CSV"},
	} {
		detected, err := formats.Detect(t.Context(), saved(t, c.name, c.content))
		require.NoError(t, err, c.name)
		require.Equal(t, c.want, detected.Name, c.name)
	}
}

func TestATargetIsChosenByItsName(t *testing.T) {
	for uri, want := range map[string]string{"out/": "Parquet", "a.PARQUET": "Parquet", "s3://b/a.csv": "CSV", "a.dat": ".dat file"} {
		chosen, err := formats.ForTarget(uri)
		require.NoError(t, err, uri)
		require.Equal(t, want, chosen.Name, uri)
	}
	_, err := formats.ForTarget("a.csv.gz")
	require.ErrorIs(t, err, formats.ErrUnknownTarget)
	require.ErrorContains(t, err, ".parquet, .csv")
}

func TestTextNamesAnotherFormatThatItFinds(t *testing.T) {
	for content, want := range map[string]string{"PAR1\x15\x00": "is a Parquet file", "ORC\x11\x00": "convert it to CSV"} {
		input := format.Input{Files: []storage.File{saved(t, "a.csv", content)}, Readable: formats.All}
		_, err := formats.Default.Open(t.Context(), input)
		require.ErrorContains(t, err, want)
	}
	_, err := io.ReadAll(formats.OnlySequential(strings.NewReader("PAR1\x15\x00")))
	require.ErrorContains(t, err, "this is a Parquet file")
}

func TestEveryReadOptionBelongsToAFormat(t *testing.T) {
	for _, d := range properties.Declarations() {
		isHonoured := slices.ContainsFunc(formats.All, func(f *format.Format) bool { return slices.Contains(f.ReadOptions, d) })
		require.Equal(t, d.IsReadOption(), isHonoured, d.Key)
	}
}

func TestEveryFormatReadsBackWhatItWrites(t *testing.T) {
	rows := workertest.Rows{{"1", "a,\"b\"\n"}, {"2", workertest.Null}, {workertest.Null, ""}}
	for _, f := range formats.All {
		if f.Writer == nil {
			continue
		}
		t.Run(f.Name, func(t *testing.T) {
			source := workertest.Source(t, "id long, note text", rows)
			schema := source.Info().Schema
			encoding, err := f.Writer.NewEncoding(schema, nil)
			require.NoError(t, err)
			require.Contains(t, f.Extensions, encoding.Extension())
			encoder := encoding.NewEncoder()
			require.NoError(t, pipeline.Each(t.Context(), source, func(batch *column.Batch) error {
				_, err := encoder.Encode(batch)
				return err
			}))
			block, err := encoder.Cut()
			require.NoError(t, err)
			var written strings.Builder
			file := encoding.NewFile(&written)
			require.NoError(t, errors.Join(file.Append(block), file.Finish()))

			input := format.Input{Files: []storage.File{saved(t, "a"+encoding.Extension(), written.String())}, Schema: schema}
			back, err := f.Writer.ReadBack(t.Context(), input)
			require.NoError(t, err)
			defer back.Close()
			got, err := workertest.Read(t.Context(), back)
			require.NoError(t, err)
			require.Equal(t, rows, got)
		})
	}
}
