package syntax_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/syntax"
)

func refusal(t *testing.T, text string) *syntax.Error {
	t.Helper()
	_, err := syntax.Parse(text)
	var refused *syntax.Error
	require.ErrorAs(t, err, &refused, "%.200s", text)
	return refused
}

func TestErrorShowsPlaceAndCaret(t *testing.T) {
	require.EqualError(t, refusal(t, "\nSELECT a,\n\t'雪' + FROM t"), ""+
		"line 3, column 8: syntax error: unexpected FROM; expected a value or a column\n"+
		"   '雪' + FROM t\n"+
		"          ^")
}

func TestErrorSaysWhatWasExpected(t *testing.T) {
	for text, want := range map[string]string{
		"SELEC 1":                         "unexpected SELEC; expected SELECT",
		"CREATE OR REPLACE VEIW v":        "unexpected VEIW; expected VIEW",
		"CREATE OR VIEW v":                "expected REPLACE",
		"SELECT * FORM t":                 "expected FROM",
		"SELECT a FORM t":                 "expected FROM",
		"SELECT a, FROM t":                "unexpected FROM; expected a value or a column",
		"SELECT a FROM t WHERE":           "the statement ends too soon; expected a value",
		"SELECT a FROM":                   "a name",
		"SELECT a FROM t ORDER a":         "expected BY",
		"SELECT (SELECT a FROM t GROUP)":  "expected BY",
		"SELECT a FROM t JOIN u":          "ON or USING",
		"SELECT a FROM t LIMIT 1.5":       "whole number",
		"SELECT a FROM t LIMIT 1 LIMIT 2": "given twice",
		"SELECT 0x1F":                     "not a number",
		"SELECT 'a":                       "never closed",
		"SELECT 'caf\xe9'":                "save the script as UTF-8",
		"SELECT $1":                       "prepared statements",
		"SET 'a' 'b'":                     `expected "="`,
		"SET vqload.concurrency = 2":      "single quotes",
		"INSERT INTO t VALUES (1), (1,2)": "as many values",
		"DROP VIEW ${name}":               "--properties",
		"DESC":                            "expected a name",
		"EXPLAIN CLOSE":                   "reads or loads rows",
		"CLOSE; CLOSE":                    "only one statement",

		"CREATE DATASOURCE JDBC d USERNAME = 'u'":                            "needs DATABASEURI",
		"CREATE DATASOURCE JDBC d DATABASEURI = x":                           "expected a string in single quotes",
		"CREATE DATASOURCE JDBC d DATABASEURI = 'a' DATABASEURI = 'b'":       "given twice",
		"CREATE DATASOURCE DF f ROUTE LOCAL 'a' COLUMNDELIMETER = ','":       "expected COLUMNDELIMITER",
		"CREATE DATASOURCE DF f ROUTE LOCAL 'a' HEADER = 1":                  "expected TRUE or FALSE",
		"CREATE DATASOURCE DF f ROUTE LOCAL 'a' ROUTE LOCAL 'b'":             "given twice",
		"CREATE TABLE t FROM a FROM b":                                       "given twice",
		"CREATE REMOTE TABLE t INTO a INTO b AS SELECT 1":                    "given twice",
		"CREATE DATASOURCE DF f ROUTE LOCAL 'a' CONTEXT () CONTEXT ('a'='')": "given twice",
		"CREATE SCHEDULE s CRON '* * * * *' AS REFRESH":                      "expected a name",
	} {
		_, err := syntax.Parse(text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestWhatIsLackingIsNamed(t *testing.T) {
	for text, name := range map[string]string{
		"CREATE OR REPLACE DATASOURCE JSON j ROUTE HTTP 'x'":                   "DATASOURCE JSON",
		"CREATE WRAPPER ldap w":                                                "WRAPPER LDAP",
		"CREATE DATASOURCE DF f ROUTE HTTP 'c' GET 'u'":                        "ROUTE HTTP",
		"CREATE DATASOURCE JDBC d WITH PASS-THROUGH SESSION CREDENTIALS (a b)": "PASS-THROUGH",
		"SELECT sum(a) OVER (ORDER BY b) FROM t":                               "window functions",
	} {
		refused := refusal(t, text)
		assert.True(t, refused.Unsupported, text)
		assert.Contains(t, refused.Message, name)
	}
}

func TestLimits(t *testing.T) {
	nest := func(open, shut string, n int) string {
		return "SELECT " + strings.Repeat(open, n) + "1" + strings.Repeat(shut, n)
	}
	for open, shut := range map[string]string{"(": ")", "(SELECT ": ")", "f(": ")", "CASE WHEN t.end THEN ": " END", "* FROM (SELECT ": ") x"} {
		parse[*syntax.Select](t, nest(open, shut, syntax.MaxNesting))
		require.Contains(t, refusal(t, nest(open, shut, syntax.MaxNesting+1)).Message, "levels deep")
		// A parser that backtracks would never finish this one.
		require.Contains(t, refusal(t, nest(open, "", syntax.MaxNesting)).Message, "ends too soon")
	}
	for _, open := range []string{"CASE WHEN a::end THEN ", "CASE WHEN (SELECT 1 FROM end) THEN "} {
		require.Contains(t, refusal(t, nest(open, " END", syntax.MaxNesting+1)).Message, "levels deep")
	}
	for _, link := range []string{" + 1", "::int", " UNION SELECT 1", " CROSS JOIN t", ", t"} {
		start := "SELECT 1"
		if strings.HasSuffix(link, " t") {
			start += " FROM t"
		}
		parse[*syntax.Select](t, start+strings.Repeat(link, syntax.MaxChain))
		require.Contains(t, refusal(t, start+strings.Repeat(link, syntax.MaxChain+1)).Message, "in a row")
	}
	parse[*syntax.Select](t, "SELECT a"+strings.Repeat(" OR a", 10*syntax.MaxChain))
}

func TestSecretsAreHidden(t *testing.T) {
	const source = "CREATE DATASOURCE JDBC d "
	texts := []string{
		source + "USERPASSWORD = 'hunter2' oops",
		source + "USERPASSWORD 'hunter2'",
		source + "USERPASSWORD = hunter2",
		source + "USERPASSWORD = $hunter2",
		source + `USERPASSWORD = "hunter2"`,
		source + "USERPASSWORD = ‘hunter2’",
		source + "USERPASSWORD = 'x'hunter2'y'",
		source + "USERPASSWORD = 'x' hunter2'",
		source + "USERPASSWORD = 'hunter2",
		source + "USERPASWORD = 'hunter2'",
		source + "USERNAME = 'u USERPASSWORD = 'hunter2'",
		source + "USERNAME = 'u USERPASSWORD = 'hunter2' DATABASEURI = 'x",
		source + "DATABASEURI = 'postgres://u:hunter2@db/d' oops",
		source + "DATABASEURI = 'postgres://u:a@b/c?hunter2@db/d' oops",
		source + "DATABASEURI = postgres://u:hunter2@db/d",
		source + `DATABASEURI = "jdbc:mysql://db/d?user=u&password=hunter2"`,
		source + "DATABASEURI = 'jdbc:sqlserver://db;password={a;hunter2}' oops",
		source + "DATABASEURI = 'jdbc:oracle:thin:u/hunter2@db:1521/s' oops",
		source + "PROPERTIES ('fs.azure.account.key.a.dfs.core.windows.net' = 'hunter2') oops",
		source + "PROPERTIES ('fs.s3a.encryption.key' = 'hunter2', 'sas' = 'hunter2') oops",
		"CREATE USER u hunter2", "CREATE USER 'u' 'hunter2'", "ALTER USER u 'hunter2", "CREATE USER ADMIN u PASSWORD 'hunter2' oops",
		"CONNECT USER u PASSWORD hunter2", "CONNECT USER u 'hunter2'", "ENCRYPT_PASSWORD 'hunter2'", "CRATE USER u 'hunter2'",
		"SET 'a.password' = 'hunter2' oops", "CLOSE; -- USERPASSWORD = 'hunter2'\nCLOSE",
		source + "oops -- USERPASSWORD = 'hunter2'",
	}
	for _, text := range texts {
		assert.NotContains(t, refusal(t, text).Error(), "hunter2", text)
		assert.NotContains(t, syntax.Mask(text), "hunter2", text)
	}
	for _, raw := range sample(t) {
		assert.NotContains(t, syntax.Mask(raw.Text), "hunter2")
	}
}

func TestMaskKeepsTheRest(t *testing.T) {
	for text, want := range map[string]string{
		"CONNECT USER u PASSWORD 'p' DATABASE d; CLOSE;":           "CONNECT USER u PASSWORD '***' DATABASE d; CLOSE;",
		"CREATE USER u 'p' GRANT CONNECT ON d;":                    "CREATE USER u '***' GRANT CONNECT ON d;",
		"CREATE DATASOURCE JDBC d DATABASEURI = 'mysql://u:p@h/d'": "CREATE DATASOURCE JDBC d DATABASEURI = 'mysql://u:***@h/d'",
	} {
		require.Equal(t, want, syntax.Mask(text))
	}
	for _, plain := range []string{
		"SELECT token, password FROM users WHERE mail = 'a@b.org' -- all of them",
		"SELECT * FROM a JOIN b ON a.token_id = b.token_id",
		"CREATE DATASOURCE JDBC d DATABASEURI = 'jdbc:postgresql://db:5432/d?user=a@b' USERNAME = 'u'",
	} {
		require.Equal(t, plain, syntax.Mask(plain))
	}
}
