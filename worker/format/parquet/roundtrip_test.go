package parquet_test

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/zeebo/xxh3"
	"pgregory.net/rapid"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// hashes has a hash of the values in each column, which depends on their order.
type hashes []uint64

func (h *hashes) add(batch *column.Batch) error {
	if *h == nil {
		*h = make(hashes, len(batch.Columns))
	}
	var text []byte
	for i, v := range batch.Columns {
		spell := column.NewPrinter(v.Type)
		for row := range batch.Rows {
			text = text[:0]
			if !v.IsNull(row) {
				text = spell(append(text, '='), v, row)
			}
			(*h)[i] = xxh3.HashSeed(text, (*h)[i])
		}
	}
	return nil
}

func digest(groups ...[]*column.Batch) (h hashes) {
	for _, batches := range groups {
		for _, batch := range batches {
			_ = h.add(batch)
		}
	}
	return h
}

func digestOfFile(t *testing.T, path string) (h hashes) {
	t.Helper()
	require.NoError(t, pipeline.Each(t.Context(), open(t, path), h.add))
	return h
}

// setFromSeed gives equal seeds equal values, from the whole range of the type.
func setFromSeed(v *column.Vector, row int, seed uint64) {
	random := rand.New(rand.NewPCG(seed, 0))
	switch v.Type.Kind {
	case column.Int:
		v.Ints[row] = int64(int32(random.Uint32()))
	case column.Long:
		v.Ints[row] = int64(random.Uint64()) >> random.IntN(64)
	case column.Boolean:
		v.Ints[row] = random.Int64N(2)
	case column.Float:
		v.Floats[row] = float64(math.Float32frombits(random.Uint32()))
	case column.Double:
		v.Floats[row] = math.Float64frombits(random.Uint64())
	case column.Decimal:
		var unscaled column.Int128
		for range v.Type.Precision {
			unscaled = unscaled.MulAdd(10, random.Uint64N(10))
		}
		if seed%2 == 0 {
			unscaled = unscaled.Neg()
		}
		v.SetUnscaled(row, unscaled)
	case column.Text:
		v.SetString(row, strings.Repeat([]string{"a", "é", "\x00", "🥝"}[random.IntN(4)], random.IntN(30))+strings.Repeat(fmt.Sprint(seed), random.IntN(3)))
	case column.Blob:
		v.SetBytes(row, bytes.Repeat([]byte{byte(seed)}, random.IntN(200)))
	case column.Date:
		v.Ints[row] = random.Int64N(3e6) - 7e5
	case column.Time:
		v.Ints[row] = random.Int64N(column.MicrosPerDay)
	default:
		v.Ints[row] = random.Int64N(3e17) - 6e16
	}
}

func drawColumn(t *rapid.T) generated {
	precision := rapid.IntRange(1, 38).Draw(t, "precision")
	kind := rapid.SampledFrom([]string{
		fmt.Sprintf("decimal(%d,%d)", precision, precision/3), "text", "long", "int", "double", "float", "boolean", "blob", "localdate", "time", "timestamp",
	}).Draw(t, "kind")
	distinct := rapid.SampledFrom([]uint64{1, 3, 300, 5000, math.MaxUint64}).Draw(t, "distinct")
	nulls, run := rapid.SampledFrom([]float64{0, 0.01, 0.5, 0.999, 1}).Draw(t, "nulls"), rapid.SampledFrom([]int{1, 5, 150}).Draw(t, "run")
	if nulls == 0 && rapid.Bool().Draw(t, "required") {
		kind += " not null"
	}
	return seeded(kind, distinct, nulls, run)
}

// seeded has runs of equal values, of which a share is NULL.
func seeded(kind string, distinct uint64, nulls float64, run int) generated {
	if strings.HasSuffix(kind, "not null") {
		nulls = 0
	}
	var seed uint64
	var isNull bool
	return generated{kind, func(r *rand.Rand, v *column.Vector, slot, row int) {
		if row%run == 0 {
			seed, isNull = r.Uint64N(distinct), r.Float64() < nulls
		}
		setFromSeed(v, slot, seed)
		if isNull {
			v.SetNull(slot)
		}
	}}
}

func TestRoundTrip(t *testing.T) {
	path := filepath.Join(t.TempDir(), "t.parquet")
	rapid.Check(t, func(r *rapid.T) {
		s := shape{
			rows:    rapid.SampledFrom([]int{1, 9, 127, 1000, 9000, 70_000}).Draw(r, "rows"),
			columns: rapid.SliceOfN(rapid.Custom(drawColumn), 1, 3).Draw(r, "columns"),
		}
		options := compressed(rapid.SampledFrom(codecs).Draw(r, "codec"))
		if rapid.Bool().Draw(r, "hive") {
			options = forHive(options)
		}
		if rapid.Bool().Draw(r, "small groups") {
			options.RowGroupSize = 20_000
		}
		var file bytes.Buffer
		schema, batches := s.generate(t)
		w := newWriter(r, &file, schema, options)
		w.addGroup(batches)
		w.finish()
		source := open(t, save(t, path, file.Bytes()))
		var got hashes
		require.NoError(r, pipeline.Each(t.Context(), source, got.add))
		require.Equal(r, schema.String(), source.Info().Schema.String())
		require.Equal(r, digest(batches), got)
	})
}

func TestABatchWithMoreValuesThanADictionaryHolds(t *testing.T) {
	schema := workertest.Schema(t, "n long")
	batch := column.NewBatch(schema)
	batch.Reset(70_000)
	for row := range batch.Rows {
		batch.Columns[0].Ints[row] = int64(row)
	}
	var file bytes.Buffer
	w := newWriter(t, &file, schema, parquet.OptionsOf(nil))
	w.addGroup([]*column.Batch{batch})
	w.finish()
	require.Equal(t, digest([]*column.Batch{batch}), digestOfFile(t, save(t, tempFile(t), file.Bytes())))
}

func TestOurOwnFilesKeepTheirSchema(t *testing.T) {
	path := write(t, everyType, edgeRows, parquet.OptionsOf(nil))
	require.Equal(t, workertest.Schema(t, everyType), open(t, path).Info().Schema)
	require.Equal(t, edgeRows, read(t, path))
}
