package parquet_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// generated is a column with a value, or NULL, for each row.
type generated struct {
	kind string
	set  func(r *rand.Rand, v *column.Vector, slot, row int)
}

func numbers(kind string, least, count, step int64) generated {
	return generated{kind, func(r *rand.Rand, v *column.Vector, slot, _ int) {
		v.SetUnscaled(slot, column.Int128From(least+r.Int64N(count)).MulAdd(uint64(step), 0))
	}}
}

func texts(value func(r *rand.Rand) string) generated {
	return generated{"text", func(r *rand.Rand, v *column.Vector, slot, _ int) { v.SetString(slot, value(r)) }}
}

func choices(list string) generated {
	values := strings.Split(list, ",")
	return texts(func(r *rand.Rand) string { return values[r.IntN(len(values))] })
}

func sentences(words int) generated {
	vocabulary := strings.Fields(`carefully final deposits sleep quickly ironic requests haggle among the furiously regular
		accounts pending packages wake slyly bold foxes above even theodolites express pinto beans cajole special ideas`)
	return texts(func(r *rand.Rand) string {
		var sentence []string
		for range words/2 + r.IntN(words) {
			sentence = append(sentence, vocabulary[r.IntN(len(vocabulary))])
		}
		return strings.Join(sentence, " ")
	})
}

func sparse(col generated) generated {
	return generated{col.kind, func(r *rand.Rand, v *column.Vector, slot, row int) {
		if r.IntN(10) == 0 {
			col.set(r, v, slot, row)
		} else {
			v.SetNull(slot)
		}
	}}
}

func repeated(count int, columns ...generated) (all []generated) {
	for i := range count {
		all = append(all, columns[i%len(columns)])
	}
	return all
}

// shape is about one part of a source.
type shape struct {
	name    string
	rows    int
	columns []generated
}

func shapes() []shape {
	const money = "decimal(15,2)"
	orderKey := generated{"long", func(_ *rand.Rand, v *column.Vector, slot, row int) { v.Ints[slot] = int64(row / 4 * 3) }}
	day := numbers("localdate", 8035, 2526, 1)
	return []shape{
		{"lineitem", 122_880, []generated{
			orderKey, numbers("long", 1, 100_000, 1), numbers("long", 1, 5000, 1), numbers("int", 1, 7, 1),
			numbers(money, 1, 50, 100), numbers(money, 90_000, 10_000_000, 1), numbers(money, 0, 11, 1), numbers(money, 0, 9, 1),
			choices("A,N,R"), choices("F,O"), day, day, day, choices("DELIVER IN PERSON,COLLECT COD,NONE,TAKE BACK RETURN"),
			choices("REG AIR,AIR,RAIL,SHIP,TRUCK,MAIL,FOB"), sentences(4),
		}},
		{"uuids", 122_880, repeated(3, texts(func(r *rand.Rand) string {
			return fmt.Sprintf("%08x-%04x-4%03x-%04x-%012x", r.Uint32(), r.IntN(1<<16), r.IntN(1<<12), r.IntN(1<<16), r.Int64N(1<<48))
		}))},
		{"doubles", 122_880, repeated(8, generated{"double", func(r *rand.Rand, v *column.Vector, slot, _ int) { v.Floats[slot] = r.NormFloat64() }})},
		{"decimals", 122_880, repeated(6, numbers("decimal(38,20)", 0, 1e9, 1e18))},
		{"sparse", 40_960, repeated(200, sparse(numbers("long", 0, 100_000, 1)), sparse(choices("red,green,blue")), sparse(day))},
		{"wide", 3072, repeated(1000, numbers("int", 0, 1000, 1), choices("red,green,blue"), numbers(money, 0, 100_000, 1))},
		{"large", 16, []generated{sentences(150_000)}},
	}
}

func (s shape) generate(t testing.TB) (column.Schema, []*column.Batch) {
	var columns []string
	for i, col := range s.columns {
		columns = append(columns, fmt.Sprintf("c%d %s", i, col.kind))
	}
	schema, random := workertest.Schema(t, strings.Join(columns, ",")), rand.New(rand.NewPCG(1, 2))
	size := min(max(s.rows/128, 1), 1024)
	if len(s.columns) > 100 {
		size = 256
	}
	var batches []*column.Batch
	for first := 0; first < s.rows; first += size {
		batch := column.NewBatch(schema)
		batch.Reset(size)
		for i, v := range batch.Columns {
			for slot := range size {
				s.columns[i].set(random, v, slot, first+slot)
			}
		}
		batches = append(batches, batch)
	}
	return schema, batches
}

func (w *writer) addGroup(batches []*column.Batch) {
	for _, batch := range batches {
		require.NoError(w.t, w.add(batch))
	}
	w.cut()
}

func (s shape) write(t testing.TB) string {
	var file bytes.Buffer
	schema, batches := s.generate(t)
	w := newWriter(t, &file, schema, parquet.OptionsOf(nil))
	w.addGroup(batches)
	w.finish()
	return save(t, tempFile(t), file.Bytes())
}

type byteCounter int

func (c *byteCounter) Write(p []byte) (int, error) {
	*c += byteCounter(len(p))
	return len(p), nil
}

func BenchmarkEncode(b *testing.B) {
	for _, s := range shapes() {
		b.Run(s.name, func(b *testing.B) {
			var size byteCounter
			schema, batches := s.generate(b)
			w := newWriter(b, &size, schema, parquet.OptionsOf(nil))
			for b.Loop() {
				w.addGroup(batches)
			}
			w.finish()
			b.ReportMetric(float64(size)/float64(b.N*s.rows), "bytes/row")
		})
	}
}

func BenchmarkDecode(b *testing.B) {
	for _, s := range shapes() {
		b.Run(s.name, func(b *testing.B) {
			path := s.write(b)
			for i := range 7 {
				require.NoError(b, os.Link(path, fmt.Sprint(path, i)))
			}
			source := open(b, path+"*")
			for b.Loop() {
				require.NoError(b, pipeline.Each(b.Context(), source, func(*column.Batch) error { return nil }))
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(int64(b.N)*source.Info().Rows), "ns/row")
		})
	}
}
