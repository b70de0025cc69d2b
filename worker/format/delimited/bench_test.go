package delimited

import (
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

type benchShape struct {
	name  string
	given settings
	row   func(r *rand.Rand, i int) string
}

func orderLine(r *rand.Rand, i int) string {
	day := func() string { return string(column.AppendDate(nil, 8000+r.Int64N(2500))) }
	comment := "carefully final deposits detect slyly against"[r.IntN(35):]
	if r.IntN(10) == 0 {
		comment = `"` + comment + `, too"`
	}
	return fmt.Sprintf("%d,%d,%d,%d,%d.00,%.2f,0.%02d,0.%02d,%c,%c,%s,%s,%s,%s,%s,%s", i*4, r.IntN(200_000), r.IntN(10_000), i%7+1, r.IntN(50)+1,
		900+r.Float64()*104_000, r.IntN(11), r.IntN(9), "ANR"[r.IntN(3)], "FO"[r.IntN(2)], day(), day(), day(),
		[]string{"DELIVER IN PERSON", "NONE", "TAKE BACK RETURN"}[r.IntN(3)], []string{"TRUCK", "AIR", "REG AIR"}[r.IntN(3)], comment)
}

var benchShapes = []benchShape{
	{name: "lineitem", row: orderLine},
	{name: "long separators", given: settings{"delimiter": "|#|"}, row: func(r *rand.Rand, i int) string { return strings.ReplaceAll(orderLine(r, i), ",", "|#|") }},
	{name: "quoted", row: func(r *rand.Rand, i int) string {
		words := func(n int) (text string) {
			for range n {
				text += []string{"crème ", "雪が降る ", "line\n", `""so"" `, "a, b ", "plain ", "words ", "Köln "}[r.IntN(8)]
			}
			return text
		}
		return fmt.Sprintf(`%d,"%s","%s"`, i, words(3), words(10+r.IntN(30)))
	}},
	{name: "sparse", row: func(r *rand.Rand, i int) string {
		cells := make([]string, 200)
		for range 20 {
			at := r.IntN(len(cells))
			cells[at] = []string{fmt.Sprint(r.IntN(100_000)), "word", fmt.Sprintf("%.2f", r.Float64()*1000)}[at%3]
		}
		return fmt.Sprint(i, ",", strings.Join(cells, ","))
	}},
	{name: "floats", row: func(r *rand.Rand, _ int) string {
		return fmt.Sprint(r.Float64(), ",", r.NormFloat64()*1000, ",", r.Float64()*1e-5, ",", r.NormFloat64()*1e30)
	}},
	{name: "zoned", row: func(r *rand.Rand, _ int) string {
		return string(column.AppendTimestamp(nil, r.Int64N(2e15), "+02:00")) + "," + string(column.AppendTimestamp(nil, r.Int64N(2e9)*1e6, "Z"))
	}},
	{name: "wide decimals", row: func(r *rand.Rand, i int) string {
		return fmt.Sprintf("%d,%d.%010d%010d", i, r.Int64N(1e15), r.Int64N(1e10), r.Int64N(1e10))
	}},
}

// onEachShape runs a benchmark on 48 MiB of each shape.
func onEachShape(b *testing.B, run func(b *testing.B, input Input)) {
	for _, shape := range benchShapes {
		b.Run(shape.name, func(b *testing.B) {
			var text strings.Builder
			for i, random := 0, rand.New(rand.NewPCG(1, 1)); text.Len() < 4<<20; i++ {
				text.WriteString(shape.row(random, 1_000_000+i) + "\n")
			}
			input := inputOf(b, strings.Repeat(text.String(), 12), "", shape.given)
			b.SetBytes(input.Files[0].Entry.Size)
			run(b, input)
		})
	}
}

func BenchmarkRead(b *testing.B) {
	onEachShape(b, func(b *testing.B, input Input) {
		for b.Loop() {
			require.NoError(b, pipeline.Each(b.Context(), opened(b, input), func(*column.Batch) error { return nil }))
		}
	})
}

func BenchmarkSettle(b *testing.B) {
	onEachShape(b, func(b *testing.B, input Input) {
		for b.Loop() {
			require.NoError(b, pipeline.InferFromAllRows(b.Context(), opened(b, input)))
		}
	})
}

func BenchmarkReadAndWrite(b *testing.B) {
	onEachShape(b, func(b *testing.B, input Input) {
		source := opened(b, input)
		format, err := NewFormat(source.Info().Schema, CSV())
		require.NoError(b, err)
		encoder, file := format.NewEncoder(), format.NewFile(io.Discard)
		for b.Loop() {
			require.NoError(b, pipeline.Each(b.Context(), source, func(batch *column.Batch) error {
				if full, err := encoder.Encode(batch); !full {
					return err
				}
				block, err := encoder.Cut()
				if err != nil {
					return err
				}
				return file.Append(block)
			}))
		}
	})
}
