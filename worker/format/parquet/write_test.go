package parquet_test

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

const everyType = `zone int, amount long, f float, d double, d3 decimal(3,0), d18 decimal(18,4), d20 decimal(20,1), d38 decimal(38,20),
	ok boolean, name text, raw blob, day localdate, clock time, local timestamp, instant timestamptz`

var edgeRows = rows{
	{
		"-2147483648", "-9223372036854775808", "-1.5", "-2.25", "-999", "-99999999999999.9999", "-9999999999999999999.9", "-0.00000000000000000007",
		"false", "", `\x`, "1400-06-01", "00:00:00", "1582-10-10 01:02:03", "1969-12-31 23:59:59.999999+00:00",
	},
	{null, null, null, null, null, null, null, null, null, null, null, null, null, null, null},
	{
		"2147483647", "9223372036854775807", "0.1", "0.1", "417", "99999999999999.9999", "9999999999999999999.9", "999999999999999999.99999999999999999999",
		"true", "kiwi 🥝", `\x00ff`, "9999-12-31", "23:59:59.999999", "3000-01-01 00:00:00.000001", "2021-05-06 07:08:09.123456+00:00",
	},
}

func duckDB(t *testing.T, query, path string) string {
	t.Helper()
	return strings.TrimSpace(engines.DuckDB(t).Query(t, strings.ReplaceAll(query, "FILE", "'"+path+"'")))
}

func python(t *testing.T, script string, args ...string) string {
	t.Helper()
	const imports = "import sys, datetime as dt, decimal, pyarrow as pa, pyarrow.parquet as pq\npath = sys.argv[1]\n"
	return strings.TrimSpace(engines.Python(t).Run(t, imports+script, args...))
}

func forHive(options parquet.Options) parquet.Options {
	options.INT96, options.FixedDecimals = true, true
	return options
}

func TestDuckDBReadsEveryType(t *testing.T) {
	const want = `-2147483648|-9223372036854775808|-1.5|-2.25|-999|-99999999999999.9999|-9999999999999999999.9|-0.00000000000000000007|` +
		`false|||1400-06-01|00:00:00|1582-10-10 01:02:03|1969-12-31 23:59:59.999999
NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL|NULL
2147483647|9223372036854775807|0.1|0.1|417|99999999999999.9999|9999999999999999999.9|999999999999999999.99999999999999999999|` +
		`true|kiwi 🥝|00FF|9999-12-31|23:59:59.999999|3000-01-01 00:00:00.000001|2021-05-06 07:08:09.123456`
	for _, options := range []parquet.Options{
		compressed(properties.Uncompressed), compressed(properties.Snappy), compressed(properties.Zstd), forHive(compressed(properties.Gzip)),
	} {
		path := write(t, everyType, edgeRows, options)
		require.Equal(t, want, duckDB(t, "SELECT * REPLACE (hex(raw) AS raw, instant::TIMESTAMP AS instant) FROM FILE", path), options)
	}
}

func TestPyArrowSeesTypesThatOldEnginesRead(t *testing.T) {
	const describe = `
f = pq.ParquetFile(path, page_checksum_verification=True)
f.read().validate(full=True)
print(*(f'{c.name}:{c.type}' for c in f.schema_arrow), sep='; ')
print(*(c.physical_type + (str(c.length) if c.length > 0 else '') for c in f.schema))
print(f.metadata.format_version, sorted({e for i in range(len(f.schema)) for e in f.metadata.row_group(0).column(i).encodings}))`
	var many rows
	for range 50 {
		many = append(many, edgeRows...)
	}
	require.Equal(t, "zone:int32; amount:int64; f:float; d:double; d3:decimal128(3, 0); d18:decimal128(18, 4); d20:decimal128(20, 1); "+
		"d38:decimal128(38, 20); ok:bool; name:string; raw:binary; day:date32[day]; clock:time64[us]; local:timestamp[us]; instant:timestamp[us, tz=UTC]\n"+
		"INT32 INT64 FLOAT DOUBLE INT32 INT64 FIXED_LEN_BYTE_ARRAY9 FIXED_LEN_BYTE_ARRAY16 BOOLEAN BYTE_ARRAY BYTE_ARRAY INT32 INT64 INT64 INT64\n"+
		"1.0 ['PLAIN', 'PLAIN_DICTIONARY', 'RLE']",
		python(t, describe, write(t, everyType, many, parquet.OptionsOf(nil))))
	require.Contains(t, python(t, describe, write(t, "a decimal(3,0), b decimal(18,4), c timestamp", rows{{"1", "2", "2020-01-01"}}, forHive(parquet.OptionsOf(nil)))),
		"FIXED_LEN_BYTE_ARRAY2 FIXED_LEN_BYTE_ARRAY8 INT96")
}

func TestAFileWithNoRowsKeepsItsColumns(t *testing.T) {
	path := write(t, "zone int not null, amount text", nil, parquet.OptionsOf(nil))
	require.Equal(t, "0 zone: int32 not null|amount: string", python(t, `t = pq.read_table(path)
print(len(t), t.schema.to_string(show_schema_metadata=False).replace('\n', '|'))`, path))
	require.Equal(t, "zone int not null, amount text", open(t, path).Info().Schema.String())
	require.Empty(t, read(t, path))
}

func TestStatistics(t *testing.T) {
	long := strings.Repeat("a", 63)
	cases := []struct {
		kind   string
		values []string
		want   string
	}{
		{"decimal(38,2)", []string{"-8.25", "0", "6.50"}, "-8.25|6.50|0"},
		{"decimal(9,2)", []string{"-8.25", null, "6.50"}, "-8.25|6.50|1"},
		{"long", []string{null, null, null}, "NULL|NULL|3"},
		{"double", []string{"1", "NaN", "2"}, "NULL|NULL|0"},
		{"double", []string{"0", "0", "0"}, "-0.0|0.0|0"},
		{"float", []string{"-2.5", "-0", "-1"}, "-2.5|0.0|0"},
		{"boolean", []string{"true", "true", null}, "true|true|1"},
		{"text", []string{"z", "é", ""}, "|é|0"},
		{"text", []string{long + "bc", long + "bd", long + "bb"}, long + "b|" + long + "c|0"},
		{"text", []string{long + "é", long + "é", null}, long + "|" + long[1:] + "b|1"},
		{"blob", []string{`\x7f`, `\x80`, `\x00`}, `\x00|\x80|0`},
		{"blob", []string{`\x` + strings.Repeat("ff", 70), `\x00`, `\x00`}, "NULL|NULL|0"},
	}
	var columns, want []string
	values := make(rows, 3)
	for i, c := range cases {
		columns, want = append(columns, fmt.Sprint("c", i, " ", c.kind)), append(want, c.want)
		for row, value := range c.values {
			values[row] = append(values[row], value)
		}
	}
	for _, options := range []parquet.Options{parquet.OptionsOf(nil), forHive(parquet.OptionsOf(nil))} {
		path := write(t, strings.Join(columns, ","), values, options)
		require.Equal(t, strings.Join(want, "\n"), duckDB(t, "SELECT stats_min_value, stats_max_value, stats_null_count FROM parquet_metadata(FILE)", path))
		require.Equal(t, "1", duckDB(t, "SELECT count(*) FROM FILE WHERE c0 < 0", path))
	}
}

func TestDictionariesAreKeptWhereTheyPay(t *testing.T) {
	values := make(rows, 140_000)
	for i := range values {
		late := "same"
		if i > 70_000 {
			late = fmt.Sprint(i)
		}
		values[i] = []string{fmt.Sprint(i * 7919 % 2500), fmt.Sprint(i), fmt.Sprint(i / 4), late, null}
	}
	path := write(t, "few long, distinct long, runs long, late text, absent text", values, parquet.OptionsOf(nil))
	require.Equal(t, "RLE, PLAIN_DICTIONARY\nRLE, PLAIN\nRLE, PLAIN\nRLE, PLAIN_DICTIONARY, PLAIN\nRLE, PLAIN",
		duckDB(t, "SELECT encodings FROM parquet_metadata(FILE)", path))
	require.Equal(t, "70000|0", duckDB(t, "SELECT count(DISTINCT late), count(absent) FROM FILE", path))
	require.Equal(t, values, read(t, path))
}

func TestZstdShrinksNumbersThatNeverRepeat(t *testing.T) {
	values, random := make(rows, 20_000), rand.New(rand.NewPCG(1, 2))
	for i := range values {
		values[i] = []string{fmt.Sprint(1_700_000_000_000_000 + int64(i)*1_000_003 + random.Int64N(1e9))}
	}
	path := write(t, "micros long", values, compressed(properties.Zstd))
	require.Equal(t, "true", duckDB(t, "SELECT total_compressed_size < 0.8 * total_uncompressed_size FROM parquet_metadata(FILE)", path))
}

func TestAnEndlessPartIsCutIntoRowGroups(t *testing.T) {
	values := make(rows, 20_000)
	for i := range values {
		values[i] = []string{"the same value, which a dictionary makes tiny"}
	}
	path := write(t, "a text", values, parquet.Options{Codec: properties.Snappy, RowGroupSize: 100_000})
	require.Equal(t, "4|20000", duckDB(t, "SELECT num_row_groups, num_rows FROM parquet_file_metadata(FILE)", path))
}

func TestInfinitiesAreDuckDBs(t *testing.T) {
	values := rows{{"infinity", "infinity"}, {"-infinity", "-infinity"}}
	path := write(t, "a localdate, b timestamp", values, parquet.OptionsOf(nil))
	require.Equal(t, "infinity|infinity\n-infinity|-infinity", duckDB(t, "FROM FILE", path))
	require.Equal(t, values, read(t, path))
}

func TestColumnSizesOnlyDecimalsThatNeedIt(t *testing.T) {
	settings := workertest.Settings(t, "", map[string]string{properties.DecimalPrecision.Key: "12", properties.DecimalScale.Key: "3"})
	schema := workertest.Schema(t, "a decimal, b decimal(50,2), c decimal(5,1), d text")
	_, err := parquet.NewFormat(schema, parquet.OptionsOf(nil))
	require.ErrorContains(t, err, "column a: a Parquet decimal needs a precision")
	for i := range schema {
		schema[i], err = parquet.Column(schema[i], settings)
		require.NoError(t, err)
	}
	require.Equal(t, "a decimal(12,3), b decimal(12,3), c decimal(5,1), d text", schema.String())
}

func TestDecimalsThatAreNoNumberOrTooFineAreRejected(t *testing.T) {
	source := workertest.Source(t, "fee decimal", rows{{"NaN"}, {"Infinity"}, {"1.5"}, {"0.000000000000000000001"}})
	given := source.Info().Schema[0]
	col, err := parquet.Column(given, nil)
	require.NoError(t, err)
	cast, err := column.NewCast(given.Type, col.Type)
	require.NoError(t, err)
	var rejected []int
	require.NoError(t, pipeline.Each(t.Context(), source, func(batch *column.Batch) error {
		var sized column.Vector
		sized.Reset(col.Type, batch.Rows)
		cast(batch.Columns[0], &sized, func(row int, _ string) { rejected = append(rejected, row) })
		require.Equal(t, "1.50000000000000000000", sized.Text(2))
		return nil
	}))
	require.ElementsMatch(t, []int{0, 1, 3}, rejected)
}

func TestChecksRejectWhatTheFileCannotHold(t *testing.T) {
	schema := workertest.Schema(t, "a localdate, b timestamp")
	format, err := parquet.NewFormat(schema, forHive(parquet.OptionsOf(nil)))
	require.NoError(t, err)
	batch := column.NewBatch(schema)
	batch.Reset(3)
	copy(batch.Columns[0].Ints, []int64{0, math.MaxInt32, column.Infinity})
	copy(batch.Columns[1].Ints, []int64{0, column.Days(-5000, 1, 1) * column.MicrosPerDay, column.Infinity})
	var rejected [][2]int
	for _, check := range format.Checks() {
		check.Test(batch.Columns[check.Column], func(row int, _ string) { rejected = append(rejected, [2]int{check.Column, row}) })
	}
	require.Equal(t, [][2]int{{0, 1}, {1, 1}, {1, 2}}, rejected)
}

func TestNULLInARequiredColumnIsAnError(t *testing.T) {
	w := newWriter(t, io.Discard, workertest.Schema(t, "a int not null"), parquet.OptionsOf(nil))
	require.ErrorContains(t, pipeline.Each(t.Context(), workertest.Source(t, "a int", rows{{null}}), w.add), "column a: a value is NULL")
}

// Every shape takes another path through the dictionaries and the compressor.
func TestOtherReadersAgreeOnEveryShape(t *testing.T) {
	var paths []string
	var want []hashes
	for _, s := range shapes() {
		s.rows /= 8
		var file bytes.Buffer
		schema, batches := s.generate(t)
		w := newWriter(t, &file, schema, parquet.OptionsOf(nil))
		w.addGroup(batches)
		w.addGroup(batches)
		w.finish()
		paths, want = append(paths, save(t, tempFile(t), file.Bytes())), append(want, digest(batches, batches))
	}
	python(t, `import polars
for path in sys.argv[1:]:
    table = pq.read_table(path, page_checksum_verification=True)
    assert polars.read_parquet(path).equals(polars.from_arrow(table)), path
    pq.write_table(table, path + '.arrow', data_page_size=20000)`, paths...)
	for i, path := range paths {
		require.Equal(t, want[i], digestOfFile(t, path+".arrow"), shapes()[i].name)
	}
}
