package pgbinary

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// encodeRows returns the COPY messages of a source's rows, and its last batch.
func encodeRows(t testing.TB, schema string, rows workertest.Rows) (format *Format, messages [][]byte, last *column.Batch) {
	format = &Format{}
	for _, col := range workertest.Schema(t, schema) {
		format.Encodings = append(format.Encodings, EncodingOf(col.Type))
	}
	require.NoError(t, pipeline.Each(t.Context(), workertest.Source(t, schema, rows), func(batch *column.Batch) error {
		e := format.NewEncoder().(*encoder)
		_, err := e.Encode(batch)
		for data := e.block.data; len(data) > 0; {
			end := 2
			for range batch.Columns {
				end += 4 + max(0, int(int32(binary.BigEndian.Uint32(data[end:]))))
			}
			messages, data = append(messages, data[:end]), data[end:]
		}
		last = batch
		return err
	}))
	return format, messages, last
}

func newDecoder(t testing.TB, schema string, emit func(*column.Batch) error) *Decoder {
	columns := workertest.Schema(t, schema)
	batch := column.NewBatch(columns)
	var fields []Field
	for at, col := range columns {
		fields = append(fields, Field{Encoding: EncodingOf(col.Type), Vector: batch.Columns[at]})
	}
	d := NewDecoder(fields, batch, 1024, emit)
	_, err := d.Write([]byte(copyHeader))
	require.NoError(t, err)
	return d
}

// TestNumericsAgreeWithTheDriver tries every size, with runs of zeros at both ends.
func TestNumericsAgreeWithTheDriver(t *testing.T) {
	random, types := rand.New(rand.NewPCG(1, 2)), pgtype.NewMap()
	for precision := 1; precision <= 42; precision++ {
		for scale := 0; scale <= precision; scale++ {
			schema := "v " + column.DecimalType(precision, scale).String()
			var values workertest.Rows
			for range 12 {
				digits := bytes.Repeat([]byte("0"), precision+1)
				for at, end := 1+random.IntN(precision+1), 1+random.IntN(precision+1); at < end; at++ {
					digits[at] = "0019957"[random.IntN(7)]
				}
				point := len(digits) - scale
				values = append(values, []string{strings.TrimSuffix("-"[:random.IntN(2)]+string(digits[:point])+"."+string(digits[point:]), ".")})
			}
			values = append(values, []string{strings.Repeat("9", precision) + "e-" + strconv.Itoa(scale)})
			want, err := workertest.Read(t.Context(), workertest.Source(t, schema, values))
			require.NoError(t, err)
			_, messages, _ := encodeRows(t, schema, values)
			d := newDecoder(t, schema, nil)
			for at, message := range messages {
				var theirs pgtype.Numeric
				require.NoError(t, types.Scan(pgtype.NumericOID, pgtype.BinaryFormatCode, message[6:], &theirs))
				again, err := types.Encode(pgtype.NumericOID, pgtype.BinaryFormatCode, theirs, nil)
				require.NoError(t, err)
				require.True(t, d.decodeRow(append(binary.BigEndian.AppendUint32([]byte{0, 1}, uint32(len(again))), again...)))
				got := d.batch.Columns[0].Text(0)
				if strings.Trim(want[at][0], "0.") == "" {
					require.Empty(t, strings.Trim(got, "0."), schema)
				} else {
					require.Equal(t, want[at][0], got, schema)
				}
			}
		}
	}
}

func TestCutRowsAreRefused(t *testing.T) {
	_, messages, _ := encodeRows(t, lineitem, lineitems(1))
	for length := 1; length < len(messages[0]); length++ {
		_, err := newDecoder(t, lineitem, nil).Write(messages[0][:length])
		require.ErrorIs(t, err, ErrMalformed)
	}
}

const lineitem = `o long, p long, s long, n int, q decimal(15,2), e decimal(15,2), d decimal(15,2), t decimal(15,2),
	r text, l text, sd date, cd date, rd date, i text, m text, c text`

func lineitems(count int) (rows workertest.Rows) {
	random := rand.New(rand.NewPCG(1, 2))
	n := func(most int) string { return strconv.Itoa(random.IntN(most)) }
	for range count {
		rows = append(rows, []string{
			n(6e6), n(2e5), n(1e4), n(7), n(50), n(1e5) + "." + n(100), "0.0" + n(10), "0.0" + n(9), "N", "O",
			"1996-03-13", "1996-02-12", "1996-03-22", "DELIVER IN PERSON", "TRUCK", strings.Repeat("x", 10+random.IntN(33)),
		})
	}
	return rows
}

// eachShape runs a benchmark on order lines, and on 200 columns of which a tenth have a value.
func eachShape(b *testing.B, run func(b *testing.B, schema string, rows workertest.Rows)) {
	const count, width = 1024, 200
	random := rand.New(rand.NewPCG(1, 2))
	columns, sparse := make([]string, width), make(workertest.Rows, count)
	for at := range columns {
		columns[at] = "c" + strconv.Itoa(at) + []string{" long", " text", " decimal(9,2)"}[at%3]
		for row := range sparse {
			value := workertest.Null
			if random.IntN(10) == 0 {
				value = strconv.Itoa(random.IntN(1e6))
			}
			sparse[row] = append(sparse[row], value)
		}
	}
	measure := func(name, schema string, rows workertest.Rows) {
		b.Run(name, func(b *testing.B) {
			run(b, schema, rows)
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/row")
		})
	}
	measure("lineitem", lineitem, lineitems(count))
	measure("sparse", strings.Join(columns, ", "), sparse)
}

func BenchmarkEncode(b *testing.B) {
	eachShape(b, func(b *testing.B, schema string, rows workertest.Rows) {
		format, _, batch := encodeRows(b, schema, rows)
		e := format.NewEncoder().(*encoder)
		for b.Loop() {
			e.block.data = e.block.data[:0]
			_, err := e.Encode(batch)
			require.NoError(b, err)
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	eachShape(b, func(b *testing.B, schema string, rows workertest.Rows) {
		_, messages, _ := encodeRows(b, schema, rows)
		d := newDecoder(b, schema, func(*column.Batch) error { return nil })
		for b.Loop() {
			for _, message := range messages {
				if _, err := d.Write(message); err != nil {
					b.Fatal(err)
				}
			}
		}
	})
}
