package postgresql_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/adapters/adaptertest"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

var verified = adaptertest.Set("verify", "true")

func TestArraysCrossAsJSON(t *testing.T) {
	s := newServer(t)
	s.exec(`CREATE TYPE pair AS (a int, b text); CREATE DOMAIN fee AS numeric; CREATE DOMAIN ints AS int[]`)
	for _, c := range []struct{ column, literal, json string }{
		{"text[]", `{a,"b c",NULL,"NULL","","\"\\{},",雪,` + "\u00a0x,\"l\n\"}",
			`["a","b c",null,"NULL","","\"\\{},","雪",` + "\"\u00a0x\"," + `"l\n"]`},
		{"text[]", `{}`, `[]`},
		{"text[]", `{1,t}`, `["1","t"]`},
		{"bigint[]", `{{9223372036854775807,NULL},{-1,0}}`, `[[9223372036854775807,null],[-1,0]]`},
		{"fee[]", `{1.500,0.12345678901234567890123,NaN}`, `[1.500,0.12345678901234567890123,"NaN"]`},
		{"float8[]", `{0.30000000000000004,1e+300,-0,-Infinity}`, `[0.30000000000000004,1e+300,-0,"-Infinity"]`},
		{"boolean[]", `{t,f,NULL}`, `[true,false,null]`},
		{"bytea[]", `{"\\x00ff"}`, `["\\x00ff"]`},
		{"timestamptz[]", `{"2024-01-02 03:00:00+00"}`, `["2024-01-02 03:00:00+00"]`},
		{"jsonb[]", `{"null",NULL,[1],"{\"a\": 1}"}`, `["null",null,"[1]","{\"a\": 1}"]`},
		{"pair[]", `{"(1,\"a b\")"}`, `["(1,\"a b\")"]`},
		{"box[]", `{(1,1),(0,0);(2,2),(1,1)}`, `["(1,1),(0,0)","(2,2),(1,1)"]`},
		{"ints", `{1}`, `[1]`},
		{"ints[]", `{"{1}","{2,3}"}`, `["{1}","{2,3}"]`},
		{"int[]", `[0:1]={5,6}`, `[0:1]={5,6}`},
	} {
		original := s.table("CREATE TABLE @ (v " + c.column + "); INSERT INTO @ VALUES ($$" + c.literal + "$$), (NULL)")
		for _, source := range []pipeline.Source{original.Source(), s.source("TABLE " + original.SQL())} {
			got, err := workertest.Read(t.Context(), source)
			require.NoError(t, err)
			require.Equal(t, rows{{c.json}, {null}}, got)
		}
		copied := s.table("CREATE TABLE @ (v " + c.column + ")")
		_, err := copied.Execute(t.Context(), original.Source(), pipeline.Append, verified)
		require.NoError(t, err, c.column)
		copied.Load(pipeline.Append, "v text", rows{{c.json}, {c.literal}})
		require.Equal(t, strings.Repeat(c.literal+"|", 3), s.value("SELECT string_agg(v::text || '|', '') FROM "+copied.SQL()))
	}
}

func TestJSONThatNoArrayHoldsIsABadRow(t *testing.T) {
	s := newServer(t)
	for _, bad := range []string{`[[1],[2,3]]`, `[[1],null]`, `[1,[2]]`, `[[],[]]`, `[[[[[[[1]]]]]]]`, `[1,`, `[1] 2`, `[1.55]`} {
		exactness{"numeric(3,1)[]", " [ 1.5, null ] ", "{1.5,NULL}", bad}.try(s)
	}
	exactness{"text[]", `["\u00e9"]`, "{é}", `["\u0000"]`}.try(s)
	exactness{"jsonb[]", `[{"a":[1]}]`, `{"{\"a\": [1]}"}`, `[{"a":1,"a":2}]`}.try(s)
}

func TestNumbersBecomeBitsOnlyIfTheyWereBits(t *testing.T) {
	s := newServer(t)
	table := s.table("CREATE TABLE @ (f varbit)")
	ten, one := "10", "1"
	schema := column.Schema{{Name: "f", Type: column.Type{Kind: column.Int}, Native: "mysql:bit(4)"}}
	_, err := table.Execute(t.Context(), pipeline.NewValues("values", schema, [][]*string{{&ten}, {&one}, {nil}}), pipeline.Append, verified)
	require.NoError(t, err)
	table.Load(pipeline.Append, "f text", rows{{"x1F"}}, verified)
	require.ErrorContains(t, table.Try(pipeline.Append, "f int", rows{{"10"}}), "cannot be loaded as a bit string")
	require.Equal(t, "() (0001) (00011111) (1010)", s.rows(table.SQL()))

	numbers := s.table("CREATE TABLE @ (f int)")
	_, err = numbers.Execute(t.Context(), table.Source(), pipeline.Append, verified)
	require.NoError(t, err)
	require.Equal(t, "() (1) (10) (31)", s.rows(numbers.SQL()))
}

func TestVerifySeesAChangeInTheServersOwnTypes(t *testing.T) {
	s := newServer(t)
	for _, c := range []struct{ from, to, value, changed string }{
		{"bit(4)", "varbit", "1010", "10"},
		{"int[]", "bigint[]", "{1,2}", "{1}"},
		{"json", "jsonb", `{"b":1.0,  "a":2}`, `{"a":2}`},
		{"text", "uuid", "A0EEBC999C0B4EF8BB6D6BB9BD380A11", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a12"},
		{"interval", "interval", "1 day", "24 hours"},
		{"inet", "inet", "10.0.0.1/8", "10.0.0.1"},
	} {
		source := s.table("CREATE TABLE @ AS SELECT '" + c.value + "'::" + c.from + " AS v").Source()
		table := s.table("CREATE TABLE @ (v " + c.to + ")")
		_, err := table.Execute(t.Context(), source, pipeline.Append, verified)
		require.NoError(t, err, c.to)
		s.exec(`CREATE OR REPLACE FUNCTION spoil() RETURNS trigger LANGUAGE plpgsql AS
			$$BEGIN new.v = '` + c.changed + `'; RETURN new; END$$;
			CREATE TRIGGER spoil BEFORE INSERT ON ` + table.SQL() + ` FOR EACH ROW EXECUTE FUNCTION spoil()`)
		_, err = table.Execute(t.Context(), source, pipeline.Append, verified)
		require.ErrorIs(t, err, pipeline.ErrNotVerified, c.to)
	}
}
