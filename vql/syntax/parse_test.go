package syntax_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/syntax"
)

func sample(t testing.TB) []syntax.Raw {
	script, err := os.ReadFile("testdata/statements.vql")
	require.NoError(t, err)
	return split(t, strings.NewReader(string(script)))
}

// sampled parses the first statement of the sample that holds some text.
func sampled[T syntax.Statement](t *testing.T, text string) T {
	all := sample(t)
	at := slices.IndexFunc(all, func(raw syntax.Raw) bool { return strings.Contains(raw.Text, text) })
	require.GreaterOrEqual(t, at, 0)
	return parse[T](t, all[at].Text)
}

func parse[T syntax.Statement](t *testing.T, text string) T {
	t.Helper()
	parsed, err := syntax.Parse(text)
	require.NoError(t, err)
	require.IsType(t, *new(T), parsed)
	return parsed.(T)
}

func TestEveryFormParsesAndOnlyIdleOnesAreSkipped(t *testing.T) {
	var skipped []string
	for _, raw := range sample(t) {
		parsed, err := raw.Parse()
		require.NoError(t, err)
		if s, ok := parsed.(*syntax.Skipped); ok {
			skipped = append(skipped, s.Kind)
		}
	}
	require.Equal(t, []string{
		"single user mode", "database setting", "layout", "stored procedure", "ownership", "association", "association",
	}, skipped)
}

func TestJDBCSource(t *testing.T) {
	s := sampled[*syntax.CreateJDBCSource](t, "DATASOURCE JDBC dw ID")
	require.True(t, s.Replace)
	require.Equal(t, syntax.Labels{Folder: "/src", Description: "It's the warehouse"}, s.Labels)
	require.EqualValues(t, "jdbc:postgresql://db:5432/dw", s.URI)
	require.Equal(t, syntax.Secret{Value: "hunter2", Encrypted: true}, s.Password)
	require.EqualValues(t, "stage", s.Load.TargetSchema)
	require.Equal(t, syntax.Options{
		{Key: "HDFS_URI", Value: "s3a://staging/"},
		{Key: "AWS_SECRET_ACCESS_KEY", Value: "hunter2", Encrypted: true},
		{Key: "HADOOP_PROPERTIES", Nested: syntax.Options{
			{Key: "fs.s3a.secret.key", Value: "hunter2"}, {Key: "fs.s3a.path.style.access", Value: "true"},
		}},
	}, s.Load.Bulk)
	require.Equal(t, syntax.Options{{Key: "DFInsertWorker.encoding", Value: "UTF-16"}}, s.Context.Options)
}

func TestClausesComeInAnyOrder(t *testing.T) {
	clauses := []string{"ROUTE LOCAL 'LocalConnection' 'a.csv'", "HEADER = FALSE", "COLUMNDELIMITER = ';'", "CONTEXT ('quote' = '|')"}
	want := parse[*syntax.CreateFileSource](t, "CREATE DATASOURCE DF f "+strings.Join(clauses, " "))
	require.Equal(t, syntax.Route{Kind: "LOCAL", Path: "a.csv"}, want.Route)
	require.Equal(t, new(syntax.Flag(false)), want.Header)
	slices.Reverse(clauses)
	require.Equal(t, want, parse[*syntax.CreateFileSource](t, "create datasource df F "+strings.Join(clauses, " ")))
}

func TestWrapperAndBaseView(t *testing.T) {
	w := sampled[*syntax.CreateWrapper](t, "WRAPPER JDBC trip")
	require.Equal(t, syntax.Ref{Database: "sales", Name: "dw"}, w.DataSource)
	require.Equal(t, []syntax.Text{"id"}, w.PrimaryKey)
	require.Equal(t, syntax.Field{Name: "fee", Source: "FEE", JavaType: "java.math.BigDecimal", Attributes: syntax.Options{
		{Key: "OPT"}, {Key: "sourcetypesize", Value: "9"}, {Key: "sourcetypedecimals", Value: "2"},
	}}, w.Fields[1])
	require.True(t, w.Fields[0].NotNull)
	require.True(t, w.Fields[2].Extern)

	long := sampled[*syntax.CreateTable](t, "TABLE trip I18N")
	require.True(t, long.Columns[0].NotNull())
	require.Equal(t, []syntax.SearchMethod{{
		Name: "trip", Locale: "us_pst", WrapperKind: "JDBC", Wrapper: syntax.Ref{Name: "trip"},
		Constraints: syntax.Names{All: []syntax.Name{"add", "id", "any", "opt", "any", "add", "fee", "nos", "zero"}},
		Outputs:     syntax.Names{All: []syntax.Name{"fee", "id"}},
	}}, long.SearchMethods)

	short := parse[*syntax.CreateTable](t, `CREATE TABLE t ("Unit Price":DECIMAL(12, 2), at timestamp with time zone) FROM f`)
	require.Equal(t, []syntax.Column{{Name: "Unit Price", Type: "decimal(12,2)"}, {Name: "at", Type: "timestamp with time zone"}}, short.Columns)
}

func TestLoadingStatements(t *testing.T) {
	remote := sampled[*syntax.CreateRemoteTable](t, "REMOTE TABLE")
	require.Equal(t, []syntax.Move{
		{View: syntax.Ref{Name: "trip"}, To: &syntax.Ref{Database: "sales", Name: "dw"}}, {View: syntax.Ref{Name: "cars"}},
	}, remote.Context.Moves)

	insert := sampled[*syntax.Insert](t, "VALUES")
	require.NotNil(t, insert.Upsert)
	require.Equal(t, "[[1 -2.5] [2 NULL]]", fmt.Sprint(insert.Values.Rows))

	alter := sampled[*syntax.AlterView](t, "INVALIDATE")
	require.True(t, alter.Cache.Invalidate && alter.Cache.Cascade)
	require.Equal(t, "id > 5", alter.Cache.Where.String())

	schedule := sampled[*syntax.CreateSchedule](t, "CRON")
	require.Equal(t, "REFRESH s", schedule.Inner.Text)
	require.IsType(t, &syntax.Refresh{}, schedule.Inner.Statement)

	require.EqualValues(t, "LOAD_20240315-142530-123456", sampled[*syntax.CancelLoad](t, "CANCEL").ID)
	require.Equal(t, "SELECT CAST('long', id) AS id, fee * 2 AS cost FROM trip", sampled[*syntax.CreateView](t, "INTERFACE").Query.String())
	require.Equal(t, parse[*syntax.Select](t, "SELECT * FROM p(1, 'a')"), parse[*syntax.Select](t, "CALL p(1, 'a')"))
}

func TestContextKeepsOptionsAfterPlans(t *testing.T) {
	for _, plan := range []string{"QUERYPLAN = v:HASH ORDERED", "DATAMOVEMENTPLAN = v : OFF"} {
		s := parse[*syntax.Select](t, "SELECT * FROM v CONTEXT ("+plan+", 'dry_run' = 'true')")
		require.Equal(t, syntax.Options{{Key: "dry_run", Value: "true"}}, s.Context.Options)
	}
}

func TestUsers(t *testing.T) {
	require.True(t, parse[*syntax.CreateUser](t, "CREATE USER ADMIN root 'p'").Admin)
	for _, text := range []string{"CREATE USER admin 'p'", "CREATE USER admin PASSWORD 'p'"} {
		named := parse[*syntax.CreateUser](t, text)
		require.False(t, named.Admin, text)
		require.EqualValues(t, "admin", named.Name)
	}
	require.Equal(t, []syntax.Grant{
		{Roles: []syntax.Name{"allusers"}},
		{Privileges: []syntax.Privilege{"ALL"}, Database: "sales"},
		{Revoke: true, Privileges: []syntax.Privilege{"WRITE"}, Database: "sales", View: "v"},
	}, sampled[*syntax.AlterUser](t, "ALTER USER").Grants)
}

func TestPrecedence(t *testing.T) {
	for typed, grouped := range map[string]string{
		"a OR b AND NOT c = 1":         "a OR (b AND (NOT (c = 1)))",
		"a - b - c * -d / 2":           "(a - b) - ((c * (-d)) / 2)",
		"a || b + 1 != c":              "(a || (b + 1)) <> c",
		"a NOT BETWEEN 1 AND 2 AND b":  "(NOT (a BETWEEN 1 AND 2)) AND b",
		"-1::text IS NOT NULL":         "NOT ((-(CAST(1 AS text))) IS NULL)",
		"SUBSTRING(s FROM 1 FOR 2)":    "substr(s, 1, 2)",
		"TRIM(TRAILING 'x' FROM s)":    "rtrim(s, 'x')",
		"EXTRACT(YEAR FROM db.v.d)":    "getyear(v.d)",
		"DATE '2024-01-31' < t.end":    `CAST('2024-01-31' AS date) < t."end"`,
		"a IN ((SELECT 1), 2)":         "(a) IN ((SELECT 1), (2))",
		"'FROM' = \"from\" -- and not": `('FROM') = ("from")`,
	} {
		got, err := syntax.ParseCondition(typed)
		require.NoError(t, err, typed)
		want, err := syntax.ParseCondition(grouped)
		require.NoError(t, err, grouped)
		require.Equal(t, want.String(), got.String(), typed)
	}
}

func TestKeywords(t *testing.T) {
	require.Subset(t, syntax.Keywords(), []string{"SELECT", "DATASOURCE", "COLUMNDELIMITER", "BETWEEN", "CRON"})
	require.NotContains(t, syntax.Keywords(), "(")
}

// FuzzParse checks that no input panics, that every error is an *Error, and
// that a printed query reads back as itself.
func FuzzParse(f *testing.F) {
	for _, raw := range sample(f) {
		f.Add(raw.Text)
	}
	for _, text := range []string{"END", "SELECT (SELECT", "SELECT ((SELECT 1)) FROM ((SELECT 1)) x", `SELECT "cast"(1), "exists"((SELECT 1))`,
		"SELECT NOT (NOT a), f((SELECT 1)), -(1), - -a, 1 IN ((SELECT 1), 2)", "SELECT * FROM a JOIN b ON DUPLICATE KEY", "SELECT a.b.c.*"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		syntax.Mask(text)
		syntax.Complete(text)
		syntax.Raw{Text: text}.Connects()
		syntax.Raw{Text: text}.Defines()
		parsed, err := syntax.Parse(text)
		if err != nil {
			require.IsType(t, &syntax.Error{}, err)
			return
		}
		if s, ok := parsed.(*syntax.Select); ok {
			again, err := syntax.ParseQuery(s.Query.String())
			require.NoError(t, err, s.Query.String())
			require.Equal(t, s.Query, again.Query, s.Query.String())
		}
	})
}

func BenchmarkExport(b *testing.B) {
	var script strings.Builder
	for i := range 1000 {
		var fields, columns, constraints []string
		for c := range 15 {
			fields = append(fields, fmt.Sprintf("c%d = 'C%[1]d' :'java.lang.String' (OPT) (sourcetypeid='12', sourcetypesize='40', sourcetypename='VARCHAR') SORTABLE", c))
			columns = append(columns, fmt.Sprintf("c%d:text (sourcetypeid = '12', sourcetypesize = '40')", c))
			constraints = append(constraints, fmt.Sprintf("ADD c%d (any) OPT ANY", c))
		}
		fmt.Fprintf(&script, "CREATE OR REPLACE WRAPPER JDBC w%d DATASOURCENAME=dw RELATIONNAME='t' OUTPUTSCHEMA (%s);\n", i, strings.Join(fields, ",\n"))
		fmt.Fprintf(&script, "CREATE OR REPLACE TABLE t%d I18N us_pst (%s) CACHE OFF TIMETOLIVEINCACHE DEFAULT ADD SEARCHMETHOD m (CONSTRAINTS (%s) OUTPUTLIST (c0) WRAPPER (jdbc w%[1]d));\n",
			i, strings.Join(columns, ",\n"), strings.Join(constraints, "\n"))
	}
	benchmarkScript(b, script.String())
}

func BenchmarkValues(b *testing.B) {
	for _, rows := range []int{10_000, 100_000} {
		b.Run(fmt.Sprint(rows), func(b *testing.B) {
			benchmarkScript(b, "INSERT INTO t VALUES "+strings.Repeat("(12345, 'some text', -1.5, NULL),\n", rows)+"(1, '', 1, 1)")
		})
	}
}

func benchmarkScript(b *testing.B, script string) {
	b.SetBytes(int64(len(script)))
	b.ReportAllocs()
	for b.Loop() {
		for _, raw := range split(b, strings.NewReader(script)) {
			_, err := raw.Parse()
			require.NoError(b, err)
		}
	}
}
