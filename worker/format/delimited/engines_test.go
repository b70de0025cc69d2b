package delimited

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/test/engines"
	"github.com/vqload/vqload/worker/workertest"
)

var awkwardTexts = rows{{"1", "a,b"}, {"2", "p\r\nq\n"}, {"3", `"5""`}, {"4", ""}, {"5", " crème 雪 "}, {"6", `\.`}, {"7", "\x1e\x1f"}, {"8", `D:\new\`}}

func TestPythonReadsWhatIsWritten(t *testing.T) {
	const script = `import csv, json, sys
print(json.dumps(list(csv.reader(open(sys.argv[1], encoding=sys.argv[2], newline=""), delimiter=sys.argv[3], quotechar=sys.argv[4]))))`
	for _, charset := range []string{"UTF-8", "UTF-16", "GB18030"} {
		dialect := dialectOf(t, settings{"DFInsertWorker.encoding": charset, "DFInsertWorker.rowSeparator": `\r\n`})
		file := saved(t, "out.dat", written(t, workertest.Source(t, "k int, v text", awkwardTexts), dialect))[0]
		var got rows
		require.NoError(t, json.Unmarshal([]byte(engines.Python(t).Run(t, script, file.Path, charset, dialect.FieldSeparator, dialect.Quote)), &got))
		require.Equal(t, awkwardTexts, got)
	}
}

func TestDuckDBReadsWhatIsWritten(t *testing.T) {
	source := workertest.Source(t, "v text, n decimal(38,20), f double, d date, z timestamptz", rows{
		{"a,\"\n", "-0.00000000000000000007", "1e300", "0004-06-15", "2024-03-31 02:15:00.000001+02"},
		{"", null, null, null, null},
		{null, "417", "0.1", "1582-10-10", "3000-01-01 00:00:00"},
	})
	file := saved(t, "out.csv", written(t, source, CSV()))[0]
	got := engines.DuckDB(t).Query(t, `SELECT hex(v), n::varchar, f::varchar, d::varchar, epoch_us(z) FROM read_csv('`+file.Path+`', header = true, allow_quoted_nulls = false,
		columns = {v: 'varchar', n: 'decimal(38,20)', f: 'double', d: 'date', z: 'timestamptz'})`)
	require.Equal(t, "612C220A|-0.00000000000000000007|1e+300|0004-06-15|1711844100000001\n|NULL|NULL|NULL|NULL\n"+
		"NULL|417.00000000000000000000|0.1|1582-10-10|32503680000000000", got)
}
