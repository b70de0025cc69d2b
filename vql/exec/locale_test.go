package exec_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/exec"
)

// withMoment has a view m of an instant at which it is still the day before in
// Los Angeles. Summer time starts there on the next day.
func withMoment(t *testing.T) *exec.Session {
	t.Helper()
	s := newEngine(t).NewSession(auth.Owner{})
	run(t, s, "CREATE REMOTE TABLE m INTO embedded AS SELECT CAST('2025-03-09 04:00:00+00' AS timestamptz) AS at, "+
		"TIMESTAMP '2025-03-08 20:00:00' AS wall", "CREATE TABLE m FROM embedded")
	return s
}

func TestAQueryAnswersInItsLocale(t *testing.T) {
	s := withMoment(t)
	for expression, want := range map[string]string{
		"GETHOUR(at)":                               "20",
		"GETDAY(at)":                                "8",
		"GETDAYOFWEEK(at)":                          "7",
		"GETHOUR(wall)":                             "20",
		"CAST(at AS localdate)":                     "2025-03-08",
		"CAST(at AS timestamp)":                     "2025-03-08 20:00:00",
		"FORMATDATE('MMM d HH:mm', at)":             "Mar 8 20:00",
		"GETDAYSBETWEEN(DATE '2025-03-01', at)":     "7",
		"at = wall":                                 "true",
		"at = '2025-03-09 05:00:00+01:00'":          "true",
		"at < NOW()":                                "true",
		"ADDDAY(at, 1) = ADDHOUR(at, 23)":           "true",
		"CAST(NOW() AS timestamp) = LOCALTIMESTAMP": "true",
		"CAST(NOW() AS localdate) = CURRENT_DATE":   "true",
		"(SELECT COUNT(*) FROM (SELECT at FROM m UNION SELECT wall FROM m) u)": "1",
	} {
		got, err := try(t.Context(), s, "SELECT "+expression+" FROM m CONTEXT ('i18n' = 'us_pst')")
		if assert.NoError(t, err, expression) {
			assert.Equal(t, []string{want}, got, expression)
		}
	}
	assert.Equal(t, []string{"4"}, run(t, s, "SELECT GETHOUR(at) FROM m CONTEXT ('i18n' = 'us_utc_iso')"))
}

func TestOnlyWhatDependsOnAnUnknownPartOfALocaleIsRefused(t *testing.T) {
	s := withMoment(t)
	run(t, s, "CREATE VIEW hours AS SELECT GETHOUR(at) AS h FROM m", "CREATE VIEW plain AS SELECT * FROM m",
		"CREATE TABLE old I18N us_pst (wall:timestamptz) FROM embedded RELATION 'm'")
	for query, locale := range map[string]string{
		"SELECT GETHOUR(at) FROM m":                "home_made",
		"SELECT CURRENT_DATE":                      "home_made",
		"SELECT GETDAYOFWEEK(wall) FROM m":         "es_euro",
		"SELECT FORMATDATE('MMMM', wall) FROM m":   "es_euro",
		"SELECT FORMATDATE('HH Z', at) FROM m":     "us_pst",
		"SELECT at > '2025-03-09 00:00:00' FROM m": "us_pst",
		"SELECT at > DATE '2025-03-09' FROM m":     "us_pst",
		"SELECT CAST(at AS text) FROM m":           "us_pst",
		"SELECT TO_TIMESTAMPTZ('yyyy', '2025')":    "us_pst",
		"SELECT * FROM hours":                      "us_pst",
		"SELECT GETHOUR(wall) FROM old":            "us_pst",
		"INSERT INTO m (at) VALUES ('2025-03-09')": "us_pst",
	} {
		_, err := try(t.Context(), s, query+" CONTEXT ('i18n' = '"+locale+"')")
		assert.ErrorContains(t, err, "'i18n'", query)
	}
	assert.Equal(t, []string{"2025"}, run(t, s, "SELECT GETYEAR(wall), at FROM plain WHERE at < NOW() CONTEXT ('i18n' = 'home_made')"))
}

func TestADefinitionKeepsItsLocale(t *testing.T) {
	s := withMoment(t)
	const query = " AS SELECT GETHOUR(at) AS h FROM m CONTEXT ('i18n' = 'es_euro'"
	run(t, s, "CREATE VIEW v"+query+", DATAMOVEMENTPLAN = m : OFF)", "CREATE SUMMARY VIEW s INTO embedded"+query+")", "REFRESH s")
	for _, statement := range []string{"SELECT * FROM v", "SELECT * FROM s", "SELECT * FROM v CONTEXT ('i18n' = 'us_pst')"} {
		assert.Equal(t, []string{"5"}, run(t, s, statement), statement)
	}
}

func TestABaseViewReadsNumbersInItsLocale(t *testing.T) {
	s := newEngine(t).NewSession(auth.Owner{})
	withFile(t, s, "w.csv", "crate;kilos\nc1;1,250\n")
	const source = "CREATE OR REPLACE DATASOURCE DF w ROUTE LOCAL 'w.csv' COLUMNDELIMITER = ';' HEADER = TRUE"
	run(t, s, source, "CREATE TABLE w I18N us_pst (crate:text, kilos:double) FROM w CACHE FULL")
	require.Equal(t, []string{"1250"}, run(t, s, "SELECT kilos FROM w"))
	require.Equal(t, []string{"1.25"}, run(t, s, "ALTER TABLE w I18N es_euro", "SELECT kilos FROM w"))
	require.Equal(t, []string{"1250"}, run(t, s, source+" CONTEXT ('decimal_separator' = '.')", "SELECT kilos FROM w"))
}
