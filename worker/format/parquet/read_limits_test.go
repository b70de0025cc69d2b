package parquet_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/storage/local"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// visitWithLimit returns the bytes that reading took from the heap.
func visitWithLimit(t *testing.T, path, limit string, visit func(*column.Batch) error) (allocated uint64, _ error) {
	settings := workertest.Settings(t, "", map[string]string{"max_row_size": limit})
	source, err := parquet.Open(t.Context(), format.Input{Files: list(t, local.New(), "", path), Settings: settings})
	require.NoError(t, err)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	err = pipeline.Each(t.Context(), source, visit)
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc, err
}

func TestSmallFilesThatExpandHugelyAreRefused(t *testing.T) {
	folder := t.TempDir()
	python(t, `
def write(name, column, **options):
    options.update(compression='zstd', write_statistics=False, row_group_size=1 << 26)
    pq.write_table(pa.table({'c': column}), f'{path}/{name}', **options)
def lists(ends, values):
    return pa.ListArray.from_arrays(pa.array(ends, pa.int32()), values)
one_page = dict(use_dictionary=False, data_page_size=1 << 30, max_rows_per_page=1 << 30)
write('nulls', lists([0, 5_000_000], pa.nulls(5_000_000, pa.int8())))
write('one long row', lists([0] * 1000 + [1_000_000], pa.nulls(1_000_000, pa.int8())))
write('repeats', lists([0, 2000], pa.array(['x' * 10_000] * 2000)))
write('text', pa.array(['x' * 40_000_000]))
write('one long text', pa.array([''] * 100 + ['x' * 2_000_000]), use_dictionary=False)
write('page', pa.repeat('x' * 1000, 150_000), **one_page)
write('prefixes', pa.repeat('x' * 100_000, 1500), column_encoding='DELTA_BYTE_ARRAY', **one_page)
write('deltas', pa.repeat(pa.scalar(0, pa.int32()), 12_000_000), column_encoding='DELTA_BINARY_PACKED', **one_page)`, folder)
	for _, name := range []string{"nulls", "one long row", "repeats", "text", "one long text", "page", "prefixes", "deltas"} {
		allocated, err := visitWithLimit(t, folder+"/"+name, "1MiB", func(*column.Batch) error { return nil })
		require.True(t, worker.HasCode(err, worker.CodeLimit), "%s: %v", name, err)
		require.ErrorContains(t, err, "vqload.limit.rowSize")
		require.Less(t, allocated, uint64(16<<20), name)
	}
}

func TestLongNestedRowsComeInSmallBatches(t *testing.T) {
	path := tempFile(t)
	python(t, `pq.write_table(pa.table({'id': range(5000), 'c': [['x' * 1000] * 500] * 40 + [[]] * 4959 + [None]}), path)`, path)
	long, rows := `["`+strings.Repeat(strings.Repeat("x", 1000)+`","`, 499)+strings.Repeat("x", 1000)+`"]`, 0
	_, err := visitWithLimit(t, path, "1MiB", func(batch *column.Batch) error {
		lists := batch.Columns[1]
		require.Less(t, len(lists.Data), 4<<20)
		for row := range batch.Rows {
			require.EqualValues(t, rows, batch.Columns[0].Ints[row])
			rows++
			switch {
			case rows <= 40:
				require.Equal(t, long, lists.Text(row))
			case rows < 5000:
				require.Equal(t, "[]", lists.Text(row))
			default:
				require.True(t, lists.IsNull(row))
			}
		}
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, 5000, rows)
}
