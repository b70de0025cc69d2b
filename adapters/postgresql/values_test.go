package postgresql_test

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// exactness is a text that a column takes, how it keeps it, and a text that it would change.
type exactness struct{ column, good, kept, bad string }

func (c exactness) try(s *server) {
	table := s.table("CREATE TABLE @ (v " + c.column + ")")
	table.Load(pipeline.Append, "v text", rows{{c.good}, {c.bad}}, adaptertest.Set("max_errors", "1"))
	require.Equal(s.t, c.kept, s.value("SELECT string_agg(v::text, ' and ') FROM "+table.SQL()), c.column)
}

func TestValuesThatAColumnWouldChange(t *testing.T) {
	s := newServer(t)
	s.exec(`CREATE TYPE mood AS ENUM ('up', 'down'); CREATE DOMAIN fee AS numeric(4,1); CREATE DOMAIN small_fee AS fee CHECK (VALUE < 100);
		CREATE DOMAIN fees AS small_fee[]; CREATE TYPE fee_range AS RANGE (subtype = fee); CREATE DOMAIN days AS interval day;
		CREATE TYPE item AS (note text, gone int, price fee, code varchar(2)); ALTER TYPE item DROP ATTRIBUTE gone;
		CREATE TYPE basket AS (items item[], due date)`)
	for _, c := range []exactness{
		{"smallint", "-32768", "-32768", "32768"},
		{"timestamp(3)", "2023-06-30 23:59:59.999", "2023-06-30 23:59:59.999", "2023-06-30 23:59:59.9995"},
		{"time(0)", "23:59:59", "23:59:59", "23:59:59.5"},
		{"date", "4714-11-24 BC", "4714-11-24 BC", "4714-11-23 BC"},
		{"numeric(3,-2)", "12300", "12300", "12350"},
		{"numeric(2,4)", "0.0012", "0.0012", "0.00123"},
		{"numeric(50,2)", "1.5", "1.50", "1.555"},
		{"numeric(5,2)[]", "{1.500,2}", "{1.50,2.00}", "{1,1.505}"},
		{"interval(1)", "00:00:01.5", "00:00:01.5", "00:00:01.55"},
		{"timetz", "12:00:00.000001+05", "12:00:00.000001+05", "12:00:00.0000001+05"},
		{"timetz", "12:00Z", "12:00:00+00", "12:00:00"},
		{"timestamptz[]", "{infinity}", "{infinity}", `{"2024-01-01 10:00+02","2024-01-01 10:00"}`},
		{"money", "1.25", "$1.25", "1.255"},
		{"tsrange", "empty", "empty", "[2024-01-01 00:00:00.0000001,)"},
		{"numeric(5,2)[]", "[0:2]={NaN, null ,1e-2}", "[0:2]={NaN,NULL,0.01}", "{1e-3}"},
		{"numeric(3,-2)[]", "{{100},{200}}", "{{100},{200}}", "{{100},{150}}"},
		{"real[]", "{0.1,-Infinity}", "{0.1,-Infinity}", "{16777217}"},
		{"date[]", "{2024-01-01,infinity}", "{2024-01-01,infinity}", `{"2024-01-01 10:00"}`},
		{"timestamp[]", `{"2024-01-01 10:00"}`, `{"2024-01-01 10:00:00"}`, `{"2024-01-01 10:00+02"}`},
		{"time(1)[]", "{10:00:00.5}", "{10:00:00.5}", `{10:00:00.5\5}`},
		{"varchar(2)[]", `{ ab ,"\"\\"}`, `{ab,"\"\\"}`, `{"ab "}`},
		{"name[]", "{n}", "{n}", "{" + strings.Repeat("n", 64) + "}"},
		{"jsonb[]", `{"{\"a\":1}"}`, `{"{\"a\": 1}"}`, `{"{\"a\":1,\"a\":2}"}`},
		{"money[]", `{"$1,000.25"}`, `{"$1,000.25"}`, `{""}`},
		{"money", "-$1,000.5", "-$1,000.50", "1,25"},
		{"timetz(0)", "12:00+05:30", "12:00:00+05:30", "2024-01-01 12:00+05"},
		{"daterange", "[2024-01-01,)", "[2024-01-01,)", "[2024-01-01,2024-02-01 10:00)"},
		{"fee_range", `("1.5",2]`, "(1.5,2.0]", "[1,2.05)"},
		{"fee_multirange", "{empty,[1,2)}", "{[1.0,2.0)}", "{[1,2), [3,4.05)}"},
		{"fees", "{1.5}", "{1.5}", "{1.55}"},
		{"days[]", `{"2 days"}`, `{"2 days"}`, `{"48 hours"}`},
		{"interval year to month", "1.5 years", "1 year 6 mons", "1 year 2 days"},
		{"interval hour to minute", "1:30", "01:30:00", "1:30:15"},
		{"interval", "P1Y2M3DT4H5M6.5S", "1 year 2 mons 3 days 04:05:06.5", "1.1 years"},
		{"item", `("1.55, ""(x)""",1.5,)`, `("1.55, ""(x)""",1.5,)`, `(,1.55,)`},
		{"item", "(,,ab)", "(,,ab)", "(,,ab )"},
		{"basket", `("{""(a,1.5,)""}",2024-01-01)`, `("{""(a,1.5,)""}",2024-01-01)`, `("{""(a,1.5,)"",""(b,1.55,)""}",)`},
		{"box[]", "{(1,1),(0,0);(2,2),(1,0.1)}", "{(1,1),(0,0);(2,2),(1,0.1)}", "{(1,1),(0,0);(9007199254740993,2),(1,1)}"},
		{"oid", "4294967295", "4294967295", "-1"},
		{"line", "{1,-1,0.5}", "{1,-1,0.5}", "[(0,0),(3,1)]"},
		{"line", "{1,2,3}", "{1,2,3}", "{1,2,9007199254740993}"},
		{"circle", "<(1,2),3>", "<(1,2),3>", "<(1,2),9007199254740993>"},
		{"jsonb", `[{"a":1},{"a":2}]`, `[{"a": 1}, {"a": 2}]`, `{"a":1,"a":2}`},
		{"small_fee", "1.5", "1.5", "1.55"},
		{"char(2)", "ab", "ab", "ab "},
		{"name", "n", "n", strings.Repeat("n", 64)},
		{"mood", "up", "up", "sideways"},
		{"uuid", "{A0EEBC999C0B4EF8-BB6D6BB9BD380A11}", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "a0eebc99"},
		{"json", `{"a":  1}`, `{"a":  1}`, "{"},
		{"jsonb", `{"a":1}`, `{"a": 1}`, "nothing"},
	} {
		if strings.Contains(c.column, "multirange") && s.isBefore(14) || (strings.Contains(c.column, "(3,-2)") || c.column == "numeric(2,4)") && s.isBefore(15) {
			continue
		}
		c.try(s)
	}
	table := s.table("CREATE TABLE @ (host inet)")
	require.ErrorContains(t, table.Try(pipeline.Append, "host text", rows{{"nowhere"}}), `column host: "nowhere"`)
	table = s.table("CREATE TABLE @ (due daterange)")
	require.ErrorContains(t, table.Try(pipeline.Append, "due text", rows{{"[2024-01-01 10:00,)"}}), `holds "2024-01-01 10:00", which has a time of day`)
}

func TestValuesThatAParserWouldChange(t *testing.T) {
	// An extension belongs to a whole database.
	s := serverAt(t, engines.Postgres(t).NewDatabase(t).URI())
	s.exec("CREATE EXTENSION hstore; CREATE EXTENSION seg; CREATE EXTENSION ltree; CREATE SCHEMA aside; CREATE EXTENSION cube SCHEMA aside")
	s.exec("CREATE DOMAIN tags AS hstore")
	// These stand in for the types of pgvector and PostGIS.
	for _, name := range []string{"vector", "halfvec", "sparsevec", "geometry"} {
		s.exec(strings.ReplaceAll(`CREATE TYPE @; CREATE FUNCTION @_in(cstring) RETURNS @ LANGUAGE internal STRICT AS 'textin';
			CREATE FUNCTION @_out(@) RETURNS cstring LANGUAGE internal STRICT AS 'textout';
			CREATE TYPE @ (input = @_in, output = @_out, like = text)`, "@", name))
	}
	positions := func(first, last int) string {
		return s.value(fmt.Sprintf("SELECT string_agg(n::text, ',') FROM generate_series(%d, %d) n", first, last))
	}
	for _, c := range []exactness{
		{"xid", "8", "8", "010"},
		{"oidvector", "1 2", "1 2", "1 -2"},
		{"tid", "(1,2)", "(1,2)", "(-1,2)"},
		{"inet", "::1/127", "::1/127", "1.2.3.4/4294967297"},
		{"macaddr", "0800.2b01.0203", "08:00:2b:01:02:03", "1:1:1:1:1:100000001"},
		{"tsvector", `a:16383 'b:99999' a\:99999 `, "'a':16383 'a:99999' 'b:99999'", "a:16384"},
		{"tsvector", "a:1A,2 b a:1a,2D b", "'a':1A,2 'b'", `'it''s':1A it\'s:1B`},
		{"tsvector", ":a:1", "':a':1", "a:1A5"},
		{"tsvector", "a:" + positions(1, 256) + ",9", "'a':" + positions(1, 256), "a:" + positions(1, 200) + " b:1 a:" + positions(201, 257)},
		{"tsvector[]", "{a:1}", "{'a':1}", "{a:1,a:4294967297}"},
		{"hstore", `a=>1, b => "x,a=>2" ,a=>1,c=>a=>3`, `"a"=>"1", "b"=>"x,a=>2", "c"=>"a=>3"`, `a=>1,b=>2,"\a"=>3`},
		{"tags", `""=>NULL, a=>""`, `""=>NULL, "a"=>""`, `a=>NULL, a=>"NULL"`},
		{"seg", "0.00123456..123456000", "0.00123456 .. 1.23456e+08", "1.234567"},
		{"lquery", "a{1,2}", "a{1,2}", "a{4294967297}"},
		{"aside.cube", "(0.1, 2),(3, 4)", "(0.1, 2),(3, 4)", "(1, 9007199254740993)"},
		{"halfvec", "[0.099975586,65504,5.9604645e-08,0]", "[0.099975586,65504,5.9604645e-08,0]", "[0.1]"},
		{"halfvec", "[2048]", "[2048]", "[2049]"},
		{"sparsevec", "{16777217:0.1}/20000000", "{16777217:0.1}/20000000", "{1:0.123456789012}/2"},
		{"geometry", "SRID=4326;POINT(0.1 -2)", "SRID=4326;POINT(0.1 -2)", "POINT(1 9007199254740993)"},
		{"geometry", "01010000009007199254740993", "01010000009007199254740993", "LINESTRING(0 0,0.12345678901234567890 1)"},
		{"vector", "[0.1,-2]", "[0.1,-2]", "[0.123456789012]"},
	} {
		c.try(s)
	}
}

// TestIntervalsAgreeWithTheServer has the server say which texts a column keeps.
func TestIntervalsAgreeWithTheServer(t *testing.T) {
	s, random := newServer(t), rand.New(rand.NewPCG(1, 2))
	var texts rows
	for _, unit := range []string{"years", "mons", "weeks", "days", "hours", "min", "s", "ms"} {
		for _, amount := range strings.Fields("0 1 -12 24 30 60 1000 3600 0.1 0.3 0.5 0.7 2.25 1.000") {
			// The server rounds years to months in any column.
			if unit != "years" || !strings.HasPrefix(amount, "0.") {
				texts = append(texts, []string{amount + " " + unit})
			}
		}
	}
	for range 200 {
		n := func() int { return random.IntN(2) * random.IntN(60) }
		texts = append(texts, []string{fmt.Sprintf([]string{
			"%d years %d mons -%d days +%d:%02d:%02d.%02d", "P%dY%dM%dDT%dH%dM%d.%dS", "@ %dy %dmon %dd %dh %dm %d.%ds ago",
		}[random.IntN(3)], n(), n(), n(), n(), n(), n(), n())})
	}
	all := s.table("")
	all.Load(pipeline.Create, "v text", texts)
	for _, fields := range []string{"", "(1)", "year", "month", "day", "hour", "day to minute", "minute to second(0)"} {
		table := s.table("CREATE TABLE @ (v interval " + fields + ")")
		table.Load(pipeline.Append, "v text", texts, adaptertest.Set("max_errors", "100%"))
		kept := fmt.Sprintf("(SELECT v::interval FROM %s WHERE v::interval::text = v::interval::interval %s::text)", all.SQL(), fields)
		require.Equal(t, s.rows(kept), s.rows(table.SQL()), fields)
	}
}

func TestDefaultsGetTheServersTimeZone(t *testing.T) {
	s := newServer(t).with(func(c *adapters.Config) { c.Driver["options"] = "-c TimeZone=Asia/Tokyo" })
	table := s.table("CREATE TABLE @ (at timestamptz, zone text DEFAULT current_setting('TimeZone'))")
	table.Load(pipeline.Append, "at timestamptz", rows{{"2024-01-01 10:00"}})
	table.Load(pipeline.Append, "at timestamptz", rows{{"2024-01-02 10:00"}}, adaptertest.Set("DFInsertWorker.encoding", "UTF-8"))
	for _, into := range []*adaptertest.Table{s.table(""), table} {
		_, err := into.Execute(t.Context(), s.source("SELECT '2024-01-04 10:00'::timestamptz AS at"), pipeline.Append)
		require.NoError(t, err)
		require.Equal(t, "2024-01-04 10:00:00+00", s.value("SELECT max(at) FROM "+into.SQL()))
	}
	require.Equal(t, `("2024-01-01 10:00:00+00",Asia/Tokyo) ("2024-01-02 10:00:00+00",Asia/Tokyo) ("2024-01-04 10:00:00+00",Asia/Tokyo)`, s.rows(table.SQL()))
}

func TestEveryShareOfNULLs(t *testing.T) {
	const schema = "a int, b text, c decimal(9,2), d long, e localdate, f double, g boolean, h timestamp"
	table, random := newServer(t).table(""), rand.New(rand.NewPCG(1, 2))
	all := make(workertest.Rows, 4000)
	for at := range all {
		n := strconv.Itoa(at)
		all[at] = []string{n, strings.Repeat("x", at%9), n + ".25", "-" + n, "2024-01-02", n, "true", "2024-01-02 03:04:05"}
		for column := range all[at] {
			if random.IntN(2500) < at-1100 {
				all[at][column] = null
			}
		}
	}
	table.Load(pipeline.Create, schema, all)
	table.Holds(schema, all)
}
