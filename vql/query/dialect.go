package query

import (
	"strings"
	"sync"
)

// family is a set of databases that read SQL alike.
type family uint8

const (
	duckDB family = 1 << iota
	postgreSQL
	mySQL
	trino
	spark
	// basic databases get only columns, and comparisons of numbers.
	basic

	capable = duckDB | postgreSQL | mySQL | trino | spark
)

func familyOf(adapter string) family {
	switch adapter {
	case "embedded":
		return duckDB
	case "postgresql":
		return postgreSQL
	case "mysql", "mariadb":
		return mySQL
	case "trino", "presto":
		return trino
	case "spark", "databricks":
		return spark
	}
	return basic
}

func (f family) in(set family) bool { return f&set != 0 }

// spelling has an operation's SQL for the families that give VQL's answer. $1,
// $2 and $3 are arguments, $* all of them, $| all joined by ||, #1 and #2
// arguments to be compared, $T the result's type, $S its scale, and $D DISTINCT.
type spelling map[family]string

func (s spelling) of(f family) string {
	for set, template := range s {
		if f.in(set) {
			return template
		}
	}
	return ""
}

var spellings = sync.OnceValue(func() map[string]spelling {
	all := map[string]spelling{}
	for _, add := range []func(map[string]spelling){spellConditions, spellNumbers, spellTexts, spellDates} {
		add(all)
	}
	return all
})

func spellConditions(all map[string]spelling) {
	for _, op := range []string{"=", "<>", "<", "<=", ">", ">="} {
		all[op] = spelling{capable | basic: "(#1 " + op + " #2)"}
	}
	all["IS DISTINCT FROM"] = spelling{capable &^ mySQL: "($1 IS DISTINCT FROM $2)", mySQL: "(NOT (#1 <=> #2))"}
	all["NOT"] = spelling{capable | basic: "(NOT $1)"}
	all["IS NULL"] = spelling{capable | basic: "($1 IS NULL)"}
	all["IS TRUE"] = spelling{capable: "COALESCE($1, FALSE)"}
	all["IS FALSE"] = spelling{capable: "COALESCE(NOT $1, FALSE)"}
	all["coalesce"] = spelling{capable: "COALESCE($*)"}
	all["min of values"] = spelling{capable: "LEAST($*)"}
	all["max of values"] = spelling{capable: "GREATEST($*)"}
	all["like"] = spelling{
		capable &^ mySQL: "($1 LIKE $2 ESCAPE '!')",
		mySQL:            "(CONVERT($1 USING utf8mb4) COLLATE utf8mb4_bin LIKE $2 ESCAPE '!')",
	}
	all["like any"] = spelling{duckDB: "($1 LIKE $2 ESCAPE $3)"}
	all["count rows"] = spelling{capable: "COUNT(*)"}
	all["count"] = spelling{capable: "COUNT($D$1)"}
	all["min"] = spelling{capable: "MIN(#1)"}
	all["max"] = spelling{capable: "MAX(#1)"}
}

// spellNumbers has no CAST for MySQL, which would turn an overflow into the
// nearest value. Its DIV 1 makes a whole number, or fails.
func spellNumbers(all map[string]spelling) {
	const strict = capable &^ mySQL
	for _, op := range []string{"+", "-", "*"} {
		all["long "+op] = spelling{capable: "($1 " + op + " $2)"}
		all["double "+op] = all["long "+op]
		all["decimal "+op] = spelling{strict &^ duckDB: "CAST($1 " + op + " $2 AS $T)", mySQL: "($1 " + op + " $2)"}
	}
	all["decimal +"][duckDB] = "CAST(CAST($1 AS $T) + CAST($2 AS $T) AS $T)"
	all["decimal -"][duckDB] = "CAST(CAST($1 AS $T) - CAST($2 AS $T) AS $T)"
	all["long /"] = spelling{duckDB: "($1 // NULLIF($2, 0))", postgreSQL | trino: "($1 / NULLIF($2, 0))", mySQL | spark: "($1 DIV NULLIF($2, 0))"}
	all["long %"] = spelling{capable: "($1 % NULLIF($2, 0))"}
	all["double /"] = spelling{capable: "($1 / NULLIF($2, 0))"}
	all["double %"] = spelling{duckDB: "($1 % NULLIF($2, 0))"}
	all["decimal %"] = spelling{duckDB | postgreSQL: "CAST(CAST($1 AS $T) % NULLIF(CAST($2 AS $T), 0) AS $T)"}
	const tooFine = `'a decimal has more than $S places, which this expression cannot keep; ROUND it, or CAST it to a precision and scale: '`
	all[opExactly] = spelling{
		duckDB: "CASE WHEN $1 <> ROUND($1, $S) THEN error(" + tooFine + " || $1) ELSE CAST($1 AS $T) END",
		// An expression can fail with a text of its own only by misreading it.
		postgreSQL: "CASE WHEN $1 <> ROUND($1, $S) THEN CAST(" + tooFine + " || $1 AS $T) ELSE CAST($1 AS $T) END",
	}
	all["exactly from text"] = spelling{
		duckDB: `CASE WHEN LENGTH(REGEXP_EXTRACT(CAST($1 AS VARCHAR), '\.(\d*[1-9])', 1)) - ` +
			`CAST('0' || REGEXP_EXTRACT(CAST($1 AS VARCHAR), '[eE][+]?(\d+)', 1) AS INTEGER) + ` +
			`CAST('0' || REGEXP_EXTRACT(CAST($1 AS VARCHAR), '[eE]-(\d+)', 1) AS INTEGER) <= $S ` +
			"THEN CAST(CAST($1 AS VARCHAR) AS $T) END",
	}
	all["negate"] = spelling{capable: "(- $1)"}
	all["abs"] = spelling{capable: "ABS($1)"}
	all["sign"] = spelling{strict: "CAST(SIGN($1) AS $T)", mySQL: "SIGN($1)"}
	all["ceil"] = spelling{strict: "CAST(CEIL($1) AS $T)", mySQL: "CEIL($1)"}
	all["floor"] = spelling{strict: "CAST(FLOOR($1) AS $T)", mySQL: "FLOOR($1)"}
	all["trunc"] = spelling{duckDB | postgreSQL: "CAST(TRUNC($1) AS $T)", trino: "CAST(TRUNCATE($1) AS $T)", mySQL: "TRUNCATE($1, 0)"}
	all["round"] = spelling{strict: "CAST(ROUND($1) AS $T)", mySQL: "ROUND($1)"}
	all["round to"] = spelling{strict: "CAST(ROUND($1, $2) AS $T)", mySQL: "ROUND($1, $2)"}
	all["sum"] = spelling{strict: "CAST(SUM($D$1) AS $T)", mySQL: "SUM($D$1)"}
	for op, template := range map[string]string{
		"power": "POWER($1, $2)", "sqrt": "SQRT($1)", "exp": "EXP($1)", "ln": "LN($1)",
		"log":   "CASE WHEN $2 = 10 THEN LOG10($1) ELSE LN($1) / LN($2) END",
		"stdev": "STDDEV_SAMP($D$1)", "stdevp": "STDDEV_POP($D$1)", "var": "VAR_SAMP($D$1)", "varp": "VAR_POP($D$1)",
	} {
		all[op] = spelling{duckDB: template}
	}
}

func spellTexts(all map[string]spelling) {
	all["concat"] = spelling{capable &^ mySQL: "($|)", mySQL: "CONCAT($*)"}
	all["len"] = spelling{capable &^ mySQL: "CAST(LENGTH($1) AS $T)", mySQL: "CHAR_LENGTH($1)"}
	for _, name := range []string{"trim", "ltrim", "rtrim"} {
		upper := strings.ToUpper(name)
		all[name+"1"] = spelling{duckDB: upper + "($1, ' ')", postgreSQL | mySQL | spark: upper + "($1)"}
		all[name+"2"] = spelling{duckDB: upper + "($1, $2)"}
	}
	all["trim1"][trino], all["ltrim1"][trino], all["rtrim1"][trino] = "TRIM($1, ' ')", "LTRIM($1, ' ')", "RTRIM($1, ' ')"
	all["replace"] = spelling{duckDB | postgreSQL | spark: "REPLACE($1, $2, $3)"}
	all["position"] = spelling{duckDB | postgreSQL | trino: "CAST(STRPOS($2, $1) AS $T)", spark: "INSTR($2, $1)"}
	all["instr"] = spelling{duckDB | postgreSQL | trino: "CAST(STRPOS($1, $2) - 1 AS $T)", spark: "(INSTR($1, $2) - 1)"}
	all["left"] = spelling{capable: "SUBSTR($1, 1, $2)"}
	// GREATEST skips NULLs in some databases.
	atLeast := func(least, value string) string {
		return "CASE WHEN " + value + " < " + least + " THEN " + least + " ELSE " + value + " END"
	}
	all["substring"] = spelling{capable: "SUBSTR($1, " + atLeast("0", "$2") + " + 1, " + atLeast("0", "$3 - "+atLeast("0", "$2")) + ")"}
	substr := "SUBSTR($1, " + atLeast("1", "CASE WHEN $2 < 0 THEN CHAR_LENGTH($1) + $2 + 1 ELSE $2 END") + ", " + atLeast("0", "$3") + ")"
	all["substr"] = spelling{capable &^ trino: substr, trino: strings.ReplaceAll(substr, "CHAR_", "")}
	// Letter case beyond ASCII differs with each database's locale.
	for op, template := range map[string]string{
		"upper": "UPPER($1)", "lower": "LOWER($1)", "removeaccents": "STRIP_ACCENTS($1)", "repeat": "REPEAT($1, $2)",
		"leftpad": "LPAD($1, $2, $3)", "rightpad": "RPAD($1, $2, $3)",
		"regexp": `REGEXP_REPLACE($1, $2, REGEXP_REPLACE($3, '[$](\d)', '\\\1', 'g'), 'g')`,
	} {
		all[op] = spelling{duckDB: template}
	}
}

func spellDates(all map[string]spelling) {
	all[opWallClock], all[opInstant] = spelling{duckDB: "timezone($1, $2)"}, spelling{duckDB: "timezone($1, $2)"}
	for _, part := range []string{"year", "quarter", "month", "day", "hour", "minute"} {
		extract := "EXTRACT(" + strings.ToUpper(part) + " FROM $1)"
		all["get"+part] = spelling{capable &^ mySQL: "CAST(" + extract + " AS $T)", mySQL: extract}
	}
	all["getsecond"] = spelling{duckDB | postgreSQL: "CAST(FLOOR(EXTRACT(SECOND FROM $1)) AS $T)"}
	all["getdayofweek"] = spelling{duckDB | postgreSQL: "CAST(EXTRACT(DOW FROM $1) + 1 AS $T)"}
	all["getdayofyear"] = spelling{duckDB | postgreSQL: "CAST(EXTRACT(DOY FROM $1) AS $T)"}
	all["getdaysbetween"] = spelling{
		duckDB | postgreSQL: "CAST($2 - $1 AS $T)", mySQL: "DATEDIFF($2, $1)", trino: "DATE_DIFF('day', $1, $2)", spark: "CAST(DATEDIFF($2, $1) AS $T)",
	}
	all["getmonthsbetween"] = spelling{duckDB: "DATE_SUB('month', $1, $2)"}
	for _, unit := range []string{"year", "month", "week", "day", "hour", "minute", "second"} {
		all["add"+unit] = spelling{
			duckDB | postgreSQL: "CAST($1 + $2 * INTERVAL '1 " + unit + "' AS $T)",
			trino:               "DATE_ADD('" + unit + "', $2, $1)",
		}
	}
	all["firstdayofmonth"] = spelling{duckDB: "CAST($1 - TO_DAYS(CAST(DAY($1) - 1 AS INTEGER)) AS $T)"}
	all["lastdayofmonth"] = spelling{duckDB: "CAST($1 + TO_DAYS(CAST(DAY(LAST_DAY($1)) - DAY($1) AS INTEGER)) AS $T)"}
	all["formatdate"] = spelling{duckDB: "STRFTIME($2, $1)"}
	all[opParseDate] = spelling{duckDB: "CAST(STRPTIME($2, $1) AS $T)"}
	all["time on a day"] = spelling{duckDB: "(DATE '1970-01-01' + $1)"}
}
