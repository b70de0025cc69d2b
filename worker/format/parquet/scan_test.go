package parquet_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/storage/local"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
)

// scanInTurns lets two readers take the parts in turn, and returns how many there were.
func scanInTurns(t *testing.T, source pipeline.Source, options pipeline.ScanOptions, visit func(*column.Batch) error) (parts int) {
	t.Helper()
	scan, err := source.Scan(t.Context(), options)
	require.NoError(t, err)
	var readers [2]pipeline.Reader
	for i := range readers {
		readers[i], err = scan.NewReader(t.Context())
		require.NoError(t, err)
	}
	for ; ; parts++ {
		index, err := readers[parts%2].NextPart(t.Context())
		if errors.Is(err, io.EOF) {
			require.NoError(t, errors.Join(readers[0].Close(), readers[1].Close(), scan.Close()))
			return parts
		}
		require.Equal(t, parts, index)
		require.NoError(t, readers[parts%2].ReadPart(t.Context(), visit))
	}
}

func TestAHugeRowGroupIsSharedAmongReaders(t *testing.T) {
	const count = 3_000_000
	path := fromPython(t, fmt.Sprintf(`import polars as pl
n = pl.int_range(%d)
table = pl.select(n=n, digit=(n %% 10).cast(pl.String), odd=pl.when(n %% 2 == 1).then(n)).to_arrow()
pq.write_table(table, path, row_group_size=len(table), use_dictionary=['digit'])`, count))
	source := open(t, path)
	var next, bytes int64
	parts := scanInTurns(t, source, pipeline.ScanOptions{Readers: 2, PartBytes: 1 << 20, BatchRows: 1000}, func(batch *column.Batch) error {
		n, digit, odd := batch.Columns[0], batch.Columns[1], batch.Columns[2]
		require.Equal(t, fmt.Sprintf("%s, row %d", path, next+1), batch.Origin.Place(0))
		for row := range batch.Rows {
			if n.Ints[row] != next || digit.Bytes(row)[0] != byte('0'+next%10) || odd.IsNull(row) != (next%2 == 0) || !odd.IsNull(row) && odd.Ints[row] != next {
				return fmt.Errorf("row %d is wrong", next)
			}
			next++
		}
		bytes += batch.Bytes
		return nil
	})
	require.EqualValues(t, count, next)
	require.Equal(t, 3, parts)
	require.InDelta(t, source.Info().Bytes, bytes, 1)
}

func TestSmallFilesShareAPart(t *testing.T) {
	folder := t.TempDir()
	for i := range 30 {
		save(t, fmt.Sprintf("%s/%02d.parquet", folder, i), encode(t, "a int", rows{{fmt.Sprint(i)}}, parquet.OptionsOf(nil)))
	}
	var next int64
	parts := scanInTurns(t, open(t, folder), pipeline.ScanOptions{Readers: 2, PartBytes: 1 << 20, BatchRows: 100}, func(batch *column.Batch) error {
		require.Equal(t, []int64{next}, batch.Columns[0].Ints)
		next++
		return nil
	})
	require.Equal(t, 1, parts)
	require.EqualValues(t, 30, next)
}

func TestLargeValuesComeInSmallBatches(t *testing.T) {
	path := fromPython(t, `pq.write_table(pa.table({'v': pa.DictionaryArray.from_arrays([0] * 5000, ['x' * 2**20])}), path)`)
	require.NoError(t, pipeline.Each(t.Context(), open(t, path), func(batch *column.Batch) error {
		require.LessOrEqual(t, batch.Rows, 4)
		return nil
	}))
}

// meteredStore counts the requests for ranges, and their bytes.
type meteredStore struct {
	storage.Store
	requests, bytes atomic.Int64
}

type meteredReader struct {
	storage.Reader
	store *meteredStore
}

func (s *meteredStore) Open(ctx context.Context, path string) (storage.Reader, error) {
	reader, err := s.Store.Open(ctx, path)
	return meteredReader{reader, s}, err
}

func (r meteredReader) ReadAt(to []byte, offset int64) (int, error) {
	r.store.requests.Add(1)
	r.store.bytes.Add(int64(len(to)))
	return r.Reader.ReadAt(to, offset)
}

func TestRemoteFilesTakeFewRequestsAndSkipUnusedColumns(t *testing.T) {
	store := &meteredStore{Store: local.New()}
	files := list(t, store, "s3://bucket", shapes()[0].write(t))
	count, err := parquet.CountRows(t.Context(), files[0])
	require.NoError(t, err)
	require.EqualValues(t, shapes()[0].rows, count)
	require.EqualValues(t, 1, store.requests.Load())

	source, err := parquet.Open(t.Context(), format.Input{Files: files})
	require.NoError(t, err)
	options := pipeline.ScanOptions{Readers: 2, PartBytes: 16 << 20, BatchRows: 1024}
	scan := func() (requests, bytes int64) {
		store.requests.Store(0)
		store.bytes.Store(0)
		scanInTurns(t, source, options, func(*column.Batch) error { return nil })
		return store.requests.Load(), store.bytes.Load()
	}
	requests, all := scan()
	require.EqualValues(t, 1, requests)

	options.Unused = make([]bool, len(source.Info().Schema))
	for at := range options.Unused {
		options.Unused[at] = at != 0 && at != 14
	}
	requests, some := scan()
	require.EqualValues(t, 2, requests)
	require.Less(t, some, all/10)
}

func TestAChangedFileIsNoticed(t *testing.T) {
	path := write(t, "a int", rows{{"1"}}, parquet.OptionsOf(nil))
	source := open(t, path)
	require.Equal(t, source.Info().Fingerprint, open(t, path).Info().Fingerprint)
	save(t, path, encode(t, "a int", rows{{"1"}, {"2"}}, parquet.OptionsOf(nil)))
	require.NotEqual(t, source.Info().Fingerprint, open(t, path).Info().Fingerprint)
	require.ErrorContains(t, pipeline.Each(t.Context(), source, func(*column.Batch) error { return nil }), path+": the file changed")
}

func TestADamagedPageFailsItsChecksum(t *testing.T) {
	file := encode(t, "fruit text", rows{{"kiwi"}}, compressed(properties.Uncompressed))
	for i := range file {
		if string(file[i:i+4]) == "kiwi" {
			file[i] = 'K'
			break
		}
	}
	path := save(t, tempFile(t), file)
	_, err := tryRead(t, path)
	require.ErrorContains(t, err, path+", near row 1: column fruit: the file is damaged (the page at byte")
}

func TestARowGroupOfOnePageIsDecompressedOnce(t *testing.T) {
	path := fromPython(t, `table = pa.table({'v': [str(i).rjust(1000) for i in range(70_000)]})
pq.write_table(table, path, row_group_size=35_000, use_dictionary=False, data_page_size=2**30, max_rows_per_page=35_000)`)
	source := open(t, path)
	for readers, want := range map[int]int{2: 2, 4: 4} {
		rows := 0
		parts := scanInTurns(t, source, pipeline.ScanOptions{Readers: readers, PartBytes: 1 << 20, BatchRows: 1000}, func(b *column.Batch) error {
			rows += b.Rows
			return nil
		})
		require.Equal(t, 70_000, rows)
		require.Equal(t, want, parts, "%d readers", readers)
	}
}
