package parquet_test

import (
	"bytes"
	"context"
	"encoding/binary"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
)

// memoryFile is a store whose every path is one file.
type memoryFile struct {
	storage.Store
	*bytes.Reader
}

func (f memoryFile) Open(context.Context, string) (storage.Reader, error) { return f, nil }

func (memoryFile) Close() error { return nil }

// readBytes spells every value, which shows a vector that points outside its data.
func readBytes(ctx context.Context, data []byte) error {
	file := storage.File{Location: storage.Location{Store: memoryFile{Reader: bytes.NewReader(data)}, Path: "/orders.parquet"}}
	source, err := parquet.Open(ctx, format.Input{Files: []storage.File{file}})
	if err != nil || source.Info().Rows > 1e6 {
		return err
	}
	return pipeline.Each(ctx, source, new(hashes).add)
}

func requireClearError(t *testing.T, err error) {
	t.Helper()
	require.ErrorContains(t, err, "/orders.parquet")
	require.NotErrorAs(t, err, new(runtime.Error), "a check is missing")
}

func TestEveryCutIsAnError(t *testing.T) {
	file := encode(t, everyType, edgeRows, parquet.OptionsOf(nil))
	for size := range file {
		requireClearError(t, readBytes(t.Context(), file[:size]))
	}
}

func TestNoDamagedByteCausesAPanic(t *testing.T) {
	folder := t.TempDir()
	python(t, `
table = pa.table({'n': [1, None, 70000] * 9, 's': ['kiwi', 'kiwis', None] * 9, 'b': [True, None, False] * 9, 'l': [[{'x': 1.5, 'y': 1}], [], None] * 9})
options = dict(store_schema=False, write_statistics=False)
for codec in 'none snappy lz4 zstd'.split():
    pq.write_table(table, f'{path}/{codec}', compression=codec, **options)
pq.write_table(table, f'{path}/delta', compression='none', data_page_version='2.0', use_dictionary=False,
    column_encoding={'n': 'DELTA_BINARY_PACKED', 's': 'DELTA_BYTE_ARRAY', 'b': 'RLE'}, **options)`, folder)
	paths, err := filepath.Glob(folder + "/*")
	require.NoError(t, err)
	require.Len(t, paths, 5)
	for _, path := range paths {
		file, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, readBytes(t.Context(), file))
		for at := range file {
			for _, flip := range []byte{0x01, 0x02, 0x10, 0x80, 0xFF} {
				file[at] ^= flip
				if err := readBytes(t.Context(), file); err != nil {
					requireClearError(t, err)
				}
				file[at] ^= flip
			}
		}
	}
}

func withFooter(footer []byte) []byte {
	return slices.Concat([]byte("PAR1"), footer, binary.LittleEndian.AppendUint32(nil, uint32(len(footer))), []byte("PAR1"))
}

func TestFootersCannotExhaustMemory(t *testing.T) {
	twoBillionColumns := []byte{0x29, 0xFC, 0xFF, 0xFF, 0xFF, 0xFF, 0x07}
	requireClearError(t, readBytes(t.Context(), withFooter(twoBillionColumns)))
	structsInStructs := bytes.Repeat([]byte{0x1C}, 20<<20)
	requireClearError(t, readBytes(t.Context(), withFooter(structsInStructs)))
}

func TestEncryptedFilesAreNamedAsSuch(t *testing.T) {
	require.ErrorContains(t, readBytes(t.Context(), []byte("PARE\x00\x00\x00\x00\x00\x00\x00\x00PARE")), "is encrypted")
}
