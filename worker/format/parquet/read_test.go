package parquet_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
)

func fromPython(t *testing.T, script string) string {
	t.Helper()
	path := tempFile(t)
	python(t, script, path)
	return path
}

func fromDuckDB(t *testing.T, query, options string) string {
	t.Helper()
	path := tempFile(t)
	duckDB(t, "COPY ("+query+") TO FILE (FORMAT parquet"+options+")", path)
	return path
}

func natives(source pipeline.Source) string {
	var names []string
	for _, col := range source.Info().Schema {
		names = append(names, strings.TrimPrefix(col.Native, "parquet:"))
	}
	return strings.Join(names, " ")
}

func TestEveryEncodingAndCodecOfOtherWriters(t *testing.T) {
	s := shape{rows: 6400}
	for _, kind := range []string{"int", "long", "float", "double", "text", "blob", "decimal(30,4)", "decimal(7,2)", "boolean", "long not null"} {
		s.columns = append(s.columns, seeded(kind, 4000, 0.2, 1), seeded(kind, 20, 0.5, 100))
	}
	schema, batches := s.generate(t)
	ours := s.write(t)
	folder := t.TempDir()
	python(t, `import polars
table = pq.read_table(path)
def write(name, **options):
    pq.write_table(table, f'{sys.argv[2]}/{name}', data_page_size=3000, write_batch_size=333, row_group_size=5000, write_page_checksum=True, **options)
def encodings(**by_type):
    return dict(use_dictionary=False, column_encoding={c.name: e for c in table.schema for t, e in by_type.items() if str(c.type).startswith(t)})
for version in '1.0', '2.0':
    for codec in 'none snappy gzip brotli lz4 zstd'.split():
        write(codec + version, compression=codec, data_page_version=version, dictionary_pagesize_limit=5000)
    write('delta' + version, data_page_version=version, store_decimal_as_integer=version == '2.0', **encodings(
        int='DELTA_BINARY_PACKED', string='DELTA_BYTE_ARRAY', binary='DELTA_LENGTH_BYTE_ARRAY', bool='RLE', **{'decimal128(30': 'DELTA_BYTE_ARRAY'}))
    write('split' + version, data_page_version=version, **encodings(**dict.fromkeys(['int', 'float', 'double', 'decimal'], 'BYTE_STREAM_SPLIT')))
polars.from_arrow(table).write_parquet(sys.argv[2] + '/polars')`, ours, folder)
	duckDB(t, "COPY (FROM FILE) TO '"+folder+"/duckdb1' (FORMAT parquet); COPY (FROM FILE) TO '"+folder+"/duckdb2' (FORMAT parquet, PARQUET_VERSION v2)", ours)

	paths, err := filepath.Glob(folder + "/*")
	require.NoError(t, err)
	require.Len(t, paths, 19)
	want := digest(batches)
	for _, path := range paths {
		require.Equal(t, want, digestOfFile(t, path), "%s with %s", path, schema)
	}
}

func TestTypesThatWeDoNotWrite(t *testing.T) {
	path := fromPython(t, `import struct
D = decimal.Decimal
pq.write_table(pa.table({
    'u8': pa.array([255], pa.uint8()), 'i16': pa.array([-7], pa.int16()),
    'u32': pa.array([2**32 - 1], pa.uint32()), 'u64': pa.array([2**64 - 1], pa.uint64()),
    'half': pa.Array.from_buffers(pa.float16(), 1, [None, pa.py_buffer(struct.pack('<e', -1.5))]),
    'ms': pa.array([-1], pa.timestamp('ms')), 'ns': pa.array([-1000], pa.timestamp('ns', 'UTC')),
    'tms': pa.array([1500], pa.time32('ms')), 'tns': pa.array([2000], pa.time64('ns')),
    'big': pa.array([D('-' + '9' * 50 + '.25')], pa.decimal256(60, 2)), 'small': pa.array([D('-0.05')], pa.decimal256(40, 3)),
    'fixed': pa.array([b'ab'], pa.binary(2)), 'none': pa.array([None]),
}), path)`)
	source := open(t, path)
	require.Equal(t, "u8 int, i16 int, u32 long, u64 decimal(20,0), half float, ms timestamp, ns timestamptz, tms time, tns time, "+
		"big decimal(60,2), small decimal(40,3), fixed blob, none text", source.Info().Schema.String())
	require.Equal(t, "uint8 int16 uint32 uint64 float16 timestamp(millis) timestamptz(nanos) time(millis) time(nanos) "+
		"decimal(60,2) decimal(40,3) fixed(2) null", natives(source))
	require.Equal(t, rows{{
		"255", "-7", "4294967295", "18446744073709551615", "-1.5", "1969-12-31 23:59:59.999", "1969-12-31 23:59:59.999999+00:00",
		"00:00:01.5", "00:00:00.000002", "-" + strings.Repeat("9", 50) + ".25", "-0.050", `\x6162`, null,
	}}, read(t, path))

	path = fromDuckDB(t, `SELECT '0011aabb-ccdd-4eff-8899-001122334455'::UUID a, '{"k": 1}'::JSON b, 'x'::ENUM('x') c, INTERVAL '14 months 2 days 3.5 seconds' d`, "")
	require.Equal(t, rows{{"0011aabb-ccdd-4eff-8899-001122334455", `{"k": 1}`, "x", "P14M2DT3.500S"}}, read(t, path))
}

func TestINT96DoesNotOverflow(t *testing.T) {
	path := fromPython(t, `pq.write_table(pa.table({'t': [dt.datetime(3000, 1, 1, 0, 0, 0, 1), dt.datetime(1400, 6, 1), dt.datetime(1969, 12, 31, 23)]}),
    path, use_deprecated_int96_timestamps=True)`)
	require.Equal(t, rows{{"3000-01-01 00:00:00.000001"}, {"1400-06-01 00:00:00"}, {"1969-12-31 23:00:00"}}, read(t, path))
}

func TestINT96ThatHiveShiftedIsAnInstant(t *testing.T) {
	path := fromPython(t, `table = pa.table({'t': [dt.datetime(2020, 7, 1, 10)]}).replace_schema_metadata({'writer.time.zone': 'Europe/Madrid'})
pq.write_table(table, path, use_deprecated_int96_timestamps=True)`)
	require.Equal(t, rows{{"2020-07-01 10:00:00+00:00"}}, read(t, path))
}

func TestValuesThatWouldChangeAreFaults(t *testing.T) {
	folder := t.TempDir()
	python(t, `
def write(name, values, **options):
    for dictionary in False, True:
        pq.write_table(pa.table({'v': values}), f'{path}/{name}{dictionary}', use_dictionary=dictionary, row_group_size=2, **options)
def third(good, bad, type):
    return pa.array([good, good, None, bad], type)
write('nanos', third(0, 1001, pa.timestamp('ns')))
write('int96', third(0, -1, pa.timestamp('ns')), use_deprecated_int96_timestamps=True)
write('far', third(0, 2**62, pa.timestamp('ms')))
write('clock', third(0, -5, pa.time64('us')))
write('utf8', third(b'ok', b'caf\xe9', pa.binary()).view(pa.string()))
write('digits', third(1, 12345, pa.decimal128(9)).view(pa.decimal128(3)), store_decimal_as_integer=True)
write('nested', third([0], [0, 1], pa.list_(pa.timestamp('ns'))))`, folder)
	for name, want := range map[string]string{
		"nanos":  `"1970-01-01 00:00:00.000001001" is finer than a microsecond`,
		"int96":  `"1969-12-31 23:59:59.999999999" is finer than a microsecond`,
		"far":    `"4611686018427387904" is outside the range`,
		"clock":  `"-5" is outside the range`,
		"utf8":   `"caf\xe9" is not valid UTF-8`,
		"digits": `"12345" has more digits than the file's own type decimal(3,0)`,
		"nested": `"1970-01-01 00:00:00.000000001" is finer than a microsecond`,
	} {
		for _, dictionary := range []string{"False", "True"} {
			path := filepath.Join(folder, name+dictionary)
			_, err := tryRead(t, path)
			require.ErrorAs(t, err, new(*column.RowError))
			require.ErrorContains(t, err, path+", row 4: column v: "+want)
		}
	}
}

func TestACharacterSplitBetweenValuesIsInvalid(t *testing.T) {
	_, err := tryRead(t, fromPython(t, `pq.write_table(pa.table({'v': pa.array([b'\xc3', b'\xa9']).view(pa.string())}), path,
    use_dictionary=False, column_encoding='DELTA_LENGTH_BYTE_ARRAY')`))
	require.ErrorContains(t, err, "is not valid UTF-8")
}

func TestNestedColumnsAreJSON(t *testing.T) {
	path := fromDuckDB(t, `FROM (VALUES
		([1, NULL], {'a"b': 'x' || chr(10) || chr(1), 'at': DATE '2020-01-02', 'fee': 1.50}, MAP {1: ['nan'::DOUBLE, 0.5], 2: NULL}, [[true], [], NULL]),
		([], {'a"b': NULL, 'at': NULL, 'fee': NULL}, MAP {}, [[]]),
		(NULL, NULL, NULL, NULL)) t(l, s, m, deep)`, "")
	require.Equal(t, "list struct map list", natives(open(t, path)))
	require.Equal(t, rows{
		{`[1,null]`, `{"a\"b":"x\n\u0001","at":"2020-01-02","fee":1.50}`, `{"1":["NaN",0.5],"2":null}`, `[[true],[],null]`},
		{`[]`, `{"a\"b":null,"at":null,"fee":null}`, `{}`, `[[]]`},
		{null, null, null, null},
	}, read(t, path))
}

func TestNestedValuesSpanPages(t *testing.T) {
	folder := t.TempDir()
	python(t, `import json, random
random.seed(1)
def maybe(make): return None if random.random() < .2 else make()
def some(make): return maybe(lambda: [make() for _ in range(random.choice([0, 1, 3, 12]))])
values = [some(lambda: maybe(lambda: {'n': maybe(lambda: random.randrange(999)), 'tags': some(lambda: maybe(lambda: random.choice('abc')))})) for _ in range(2000)]
table = pa.table({'nested': values, 'json': [v if v is None else json.dumps(v, separators=(',', ':')) for v in values]})
for version in '1.0', '2.0':
    pq.write_table(table, f'{path}/{version}', data_page_version=version, data_page_size=200, write_batch_size=50, row_group_size=1500)`, folder)
	values := read(t, folder)
	require.Len(t, values, 4000)
	for _, row := range values {
		require.Equal(t, row[1], row[0])
	}
}

func TestLegacyCalendars(t *testing.T) {
	folder := t.TempDir()
	// Julian 1 June 1400 is the day that we call 10 June.
	python(t, `
def write(name, values, **keys):
    pq.write_table(pa.table({'v': values}).replace_schema_metadata({'org.apache.spark.' + k: v for k, v in keys.items()}), f'{path}/{name}')
days = [dt.date(1400, 6, 10), dt.date(1582, 10, 14), dt.date(1582, 10, 15), dt.date(200, 3, 1)]
moments = pa.array([dt.datetime(1400, 6, 10, 12)], pa.timestamp('us', 'UTC'))
write('old', days, version='2.4.8')
write('flagged', days, version='3.5.0', legacyDateTime='')
write('new', days, version='3.5.0')
write('utc', moments, version='3.5.0', legacyDateTime='', timeZone='UTC')
write('zoned', moments, version='3.5.0', legacyDateTime='', timeZone='Europe/Madrid')
write('leap', [dt.date(1500, 3, 10)], version='2.4.8')`, folder)
	julian := rows{{"1400-06-01"}, {"1582-10-04"}, {"1582-10-15"}, {"0200-03-01"}}
	require.Equal(t, julian, read(t, folder+"/old"))
	require.Equal(t, julian, read(t, folder+"/flagged"))
	require.Equal(t, rows{{"1400-06-10"}, {"1582-10-14"}, {"1582-10-15"}, {"0200-03-01"}}, read(t, folder+"/new"))
	require.Equal(t, rows{{"1400-06-01 12:00:00+00:00"}}, read(t, folder+"/utc"))
	for _, name := range []string{"/zoned", "/leap"} {
		_, err := tryRead(t, folder+name)
		require.ErrorContains(t, err, "legacy calendar")
	}
}

func TestFilesBindByName(t *testing.T) {
	folder, options := t.TempDir(), parquet.OptionsOf(nil)
	save(t, folder+"/1.parquet", encode(t, "id int not null, fee decimal(4,2), name text not null, at localdate", rows{{"1", "1.25", "kiwi", "2020-01-02"}}, options))
	save(t, folder+"/2.parquet", encode(t, "extra boolean, at timestamp, fee decimal(6,1), ID long not null", rows{{"true", "2021-01-02 03:04:05", "12345.5", "5000000000"}}, options))
	require.Equal(t, "id long not null, fee decimal(7,2), name text, at timestamp, extra boolean", open(t, folder).Info().Schema.String())
	require.Equal(t, rows{
		{"1", "1.25", "kiwi", "2020-01-02 00:00:00", null}, {"5000000000", "12345.50", null, "2021-01-02 03:04:05", "true"},
	}, read(t, folder))

	save(t, folder+"/3.parquet", encode(t, "id text", rows{{"x"}}, options))
	_, err := tryRead(t, folder)
	require.ErrorContains(t, err, "column id is long in "+folder+"/1.parquet, but text in "+folder+"/3.parquet")
}

func TestPartitionFoldersBecomeColumns(t *testing.T) {
	folder, file := t.TempDir()+"/env=prod", encode(t, "v int", rows{{"1"}}, parquet.OptionsOf(nil))
	save(t, folder+"/year=2024/day=2024-01-02/code=007/a.parquet", file)
	save(t, folder+"/year=2025/day=__HIVE_DEFAULT_PARTITION__/code=a%2Fb+c/a.parquet", file)
	require.Equal(t, "v int, year long, day localdate, code text", open(t, folder).Info().Schema.String())
	want := rows{{"1", "2024", "2024-01-02", "007"}, {"1", "2025", null, "a/b+c"}}
	require.Equal(t, want, read(t, folder))
	require.Equal(t, want, read(t, folder+"/year=*/**/*.parquet"))
	require.Equal(t, rows{{"1"}}, read(t, folder+"/year=2024/day=2024-01-02/code=007/a.parquet"))
}
