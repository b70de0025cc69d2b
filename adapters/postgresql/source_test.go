package postgresql_test

import (
	"context"
	"errors"
	"io"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

func (s *server) source(query string) pipeline.Source {
	s.t.Helper()
	source, err := s.db.Read(s.t.Context(), adapters.Relation{SQL: query}, nil)
	require.NoError(s.t, err)
	return source
}

func TestTypesAndValuesSurviveACopy(t *testing.T) {
	// None of these settings may show in the result.
	s := newServer(t).with(func(c *adapters.Config) {
		c.Driver["options"] = `-c TimeZone=Europe/Berlin -c DateStyle=SQL,DMY -c IntervalStyle=sql_standard -c extra_float_digits=-5 -c bytea_output=escape`
	})
	s.exec(`CREATE TYPE "Mood" AS ENUM ('up'); CREATE DOMAIN code AS varchar(3); CREATE TYPE pair AS (a int, b text)`)
	binary := `1::int2 AS small, 'ab'::char(3) AS padded, 'NaN'::numeric AS nan, 1.500::numeric AS loose,
		1.5::numeric(60,30) AS huge, '24:00'::time AS midnight, '2024-03-31 02:15'::timestamp(0) AS skipped,
		'infinity'::date AS never, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11'::uuid AS id, '{"a":  1}'::json AS loosely, '[1]'::jsonb AS tight`
	if !s.isBefore(15) {
		binary += `, '-Infinity'::numeric AS low, 12300::numeric(3,-2) AS round`
	}
	text := binary + `, 'up'::"Mood" AS mood, 'abc'::code AS code, ROW(NULL, NULL)::pair AS pair, '10.0.0.1'::inet AS host,
		'-1 year +2 days -00:00:00.000001'::interval AS gap, ARRAY[0.1::float8 + 0.2, NULL] AS floats, ARRAY['a"b', ''] AS texts,
		daterange('2020-02-01', '2020-03-04') AS days, B'101'::bit(3) AS bits, '12:00+05'::timetz AS zoned, ARRAY['\x00'::bytea] AS blobs,
		'2024-03-31 01:15Z'::timestamptz AS instant, tstzrange('0044-03-15 BC', 'infinity') AS era, (-1234.5)::money AS owed, point(1e23, 5e-324) AS spot`
	types := func(table *adaptertest.Table) string {
		return s.value("SELECT array_agg(format_type(atttypid, atttypmod) ORDER BY attnum) FROM pg_attribute WHERE attnum > 0 AND attrelid = '" + table.SQL() + "'::regclass")
	}
	for _, columns := range []string{binary, text} {
		original := s.table("CREATE TABLE @ AS SELECT " + columns + "; INSERT INTO @ DEFAULT VALUES")
		for _, source := range []pipeline.Source{original.Source(), passing{original.Source()}} {
			copied := s.table("")
			for _, mode := range []pipeline.Mode{pipeline.Create, pipeline.Replace} {
				_, err := copied.Execute(t.Context(), source, mode)
				require.NoError(t, err)
				require.Equal(t, types(original), types(copied))
				require.Equal(t, s.rows(original.SQL()), s.rows(copied.SQL()))
			}
		}
	}
	got, err := workertest.Read(t.Context(), s.source(`SELECT '10.0.0.1'::inet, ROW(1, 'a'), ARRAY['2024-01-02 03:00Z'::timestamptz], 1 AS n, 2 AS n -- twice`))
	require.NoError(t, err)
	require.Equal(t, rows{{"10.0.0.1", "(1,a)", `["2024-01-02 03:00:00+00"]`, "1", "2"}}, got)
}

func TestValuesThatABatchCannotHoldAreBadRows(t *testing.T) {
	s := newServer(t)
	for _, value := range []string{"'NaN'::numeric(9,2)", "'NaN'::numeric(30,2)", "'294276-01-01'::timestamp"} {
		_, err := workertest.Read(t.Context(), s.source("SELECT "+value+" AS v"))
		var bad *column.RowError
		require.ErrorAs(t, err, &bad, value)
		require.Equal(t, "v", bad.Fault.Column)
	}
}

func TestAQueryThatFailsMidwayIsAnError(t *testing.T) {
	_, err := workertest.Read(t.Context(), newServer(t).source("SELECT 1 / (5000 - n) FROM generate_series(1, 9000) n;"))
	require.ErrorContains(t, err, "division by zero")
}

// readInTurns has three readers take parts in turn. Between is called after the scan has begun.
func readInTurns(t *testing.T, source pipeline.Source, between func()) (ids map[int64]int, parts int) {
	t.Helper()
	scan, err := source.Scan(t.Context(), pipeline.ScanOptions{Readers: 3, PartBytes: 16 << 10, BatchRows: 100, Unused: []bool{false, true}})
	require.NoError(t, err)
	defer scan.Close()
	between()
	var readers []pipeline.Reader
	for range 3 {
		reader, err := scan.NewReader(t.Context())
		require.NoError(t, err)
		defer reader.Close()
		readers = append(readers, reader)
	}
	ids = map[int64]int{}
	for ; len(readers) > 0; readers = readers[1:] {
		if _, err := readers[0].NextPart(t.Context()); errors.Is(err, io.EOF) {
			continue
		}
		require.NoError(t, readers[0].ReadPart(t.Context(), func(batch *column.Batch) error {
			for _, id := range batch.Columns[0].Ints {
				ids[id]++
			}
			return nil
		}))
		parts, readers = parts+1, append(readers, readers[0])
	}
	return ids, parts
}

func once(count int64) map[int64]int {
	ids := map[int64]int{}
	for id := range count {
		ids[id] = 1
	}
	return ids
}

const fill = "; INSERT INTO @ SELECT n, 'x' FROM generate_series(0, 4999) n"

func TestPartsShareOneSnapshot(t *testing.T) {
	s := newServer(t)
	for name, c := range map[string]struct {
		statements string
		isSplit    bool
	}{
		"table": {"CREATE TABLE @ (id int, name text)", true},
		"partitions": {`CREATE TABLE @ (id int, name text) PARTITION BY RANGE (id);
			CREATE TABLE low PARTITION OF @ FOR VALUES FROM (0) TO (1000); CREATE TABLE high PARTITION OF @ DEFAULT`, true},
		"view":        {"CREATE TABLE behind (id int, name text); CREATE VIEW @ AS TABLE behind", false},
		"inheritance": {"CREATE TABLE @ (id int, name text); CREATE TABLE heir () INHERITS (@)", false},
	} {
		table := s.table(c.statements + fill)
		source := table.Source()
		s.exec("INSERT INTO " + table.SQL() + " SELECT n FROM generate_series(5000, 5999) n")
		ids, parts := readInTurns(t, source, func() { s.exec("UPDATE " + table.SQL() + " SET id = id + 1") })
		require.Equal(t, once(6000), ids, name)
		require.Equal(t, c.isSplit && !s.isBefore(14), parts > 1, name)
	}
}

func TestReadersDoNotQueueBehindALockThatWaitsForThem(t *testing.T) {
	s := newServer(t)
	table := s.table("CREATE TABLE @ (id int, name text)" + fill)
	truncated := make(chan error, 1)
	ids, _ := readInTurns(t, table.Source(), func() {
		go func() { truncated <- s.db.Exec(t.Context(), "TRUNCATE "+table.SQL()) }()
		for s.value("SELECT count(*) FROM pg_locks WHERE NOT granted AND relation = '"+table.SQL()+"'::regclass") == "0" {
			time.Sleep(10 * time.Millisecond)
		}
	})
	require.Equal(t, once(5000), ids)
	require.NoError(t, <-truncated)
}

func TestARetypedSourceIsNotMisread(t *testing.T) {
	s := newServer(t)
	table := s.table("CREATE TABLE @ AS SELECT 1 AS id")
	source := table.Source()
	s.exec("ALTER TABLE " + table.SQL() + " ALTER id TYPE real")
	_, err := workertest.Read(t.Context(), source)
	require.ErrorContains(t, err, "changed meanwhile")
}

func TestCancellingStopsTheStatementOnTheServer(t *testing.T) {
	s := newServer(t)
	statement := "SELECT pg_sleep(600), " + strconv.FormatInt(time.Now().UnixNano(), 10)
	waitFor := func(count string) {
		for s.value("SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query = '"+statement+"'") != count {
			time.Sleep(10 * time.Millisecond)
		}
	}
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error, 1)
	go func() { ended <- s.db.Exec(ctx, statement) }()
	waitFor("1")
	cancel()
	require.ErrorIs(t, <-ended, context.Canceled)
	waitFor("0")
}
