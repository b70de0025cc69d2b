package delimited

import (
	"encoding/hex"
	"io"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

func dialectOf(t *testing.T, given settings) Dialect {
	t.Helper()
	d, err := DialectOf(workertest.Settings(t, "", given))
	require.NoError(t, err)
	return d
}

func TestDialectsSpellRows(t *testing.T) {
	source := workertest.Source(t, "k int, v text, b blob", rows{{"1", "a,\"b\\\x00", `\x01`}, {null, "", null}, {"-3", `\N`, `\x`}, {"4", `\.`, null}})
	mysql, always := CSV(), CSV()
	mysql.Header, mysql.Null, mysql.Backslashes, mysql.Quoting = false, `\N`, true, QuoteText
	mysql.Printers = map[int]column.Printer{2: func(to []byte, v *column.Vector, row int) []byte { return hex.AppendEncode(to, v.Bytes(row)) }}
	always.Quoting = QuoteAll
	for want, dialect := range map[string]Dialect{
		"k,v,b\n1,\"a,\"\"b\\\x00\",\\x01\n,\"\",\n-3,\\N,\\x\n4,\"\\.\",\n":                                           CSV(),
		"k,v,b\n\"1\",\"a,\"\"b\\\x00\",\"\\x01\"\n,\"\",\n\"-3\",\"\\N\",\"\\x\"\n\"4\",\"\\.\",\n":                   always,
		`1,"a,""b\\\0","01"` + "\n" + `\N,"",\N` + "\n" + `-3,"\\N",""` + "\n" + `4,"\\.",\N` + "\n":                   mysql,
		strings.NewReplacer("|", "\x1e", "'", "\x1f").Replace("1|a,\"b\\\x00|\\x01|\n|''||\n-3|\\N|\\x|\n4|'\\.'||\n"): dialectOf(t, settings{"DFInsertWorker.rowSeparator": `\u001E\n`}),
	} {
		require.Equal(t, want, written(t, source, dialect))
	}
}

func TestUTF16HasOneMarkPerFile(t *testing.T) {
	dialect := dialectOf(t, settings{"DFInsertWorker.encoding": "UTF-16", "DFInsertWorker.rowSeparator": `\n`})
	var table rows
	for range 3000 {
		table = append(table, []string{"é"})
	}
	file := written(t, workertest.Source(t, "v text", table), dialect)
	require.Equal(t, "\xFE\xFF"+strings.Repeat("\x00\xE9\x00\n", len(table)), file)
	decoded, err := io.ReadAll(dialect.Decode(strings.NewReader(file)))
	require.NoError(t, err)
	require.Equal(t, strings.Repeat("é\n", len(table)), string(decoded))
}

func TestCharactersThatTheCharsetLacksAreBadRows(t *testing.T) {
	for charset, want := range map[string][]int{"ISO-8859-1": {2, 3}, "windows-1252": {2}, "US-ASCII": {1, 2, 3}, "Shift_JIS": {1, 3}, "UTF-16": nil} {
		source := workertest.Source(t, "k int, v text", rows{{"0", "plain"}, {"1", "crème"}, {"2", "雪"}, {"3", "€"}, {"4", null}})
		format, err := NewFormat(source.Info().Schema, dialectOf(t, settings{"DFInsertWorker.encoding": charset}))
		require.NoError(t, err)
		var rejected []int
		require.NoError(t, pipeline.Each(t.Context(), source, func(batch *column.Batch) error {
			for _, check := range format.Checks() {
				check.Test(batch.Columns[check.Column], func(row int, reason string) {
					require.Contains(t, reason, charset)
					rejected = append(rejected, row)
				})
			}
			return nil
		}))
		require.Equal(t, want, rejected, charset)
	}
}

func TestContradictoryDialectsNameTheKey(t *testing.T) {
	for _, c := range []struct{ field, row, quote, charset, want string }{
		{"|", "|", `"`, "UTF-8", "DFInsertWorker.oracle.rowSeparator"},
		{"|", "||", `"`, "UTF-8", "cannot be told apart"},
		{"ab", "aba", `"`, "UTF-8", "cannot be told apart"},
		{"','", `\n`, "'", "UTF-8", "DFInsertWorker.oracle.quoteCharacter"},
		{"€", `\n`, `"`, "ISO-8859-1", "DFInsertWorker.oracle.encoding"},
	} {
		_, err := DialectOf(workertest.Settings(t, "oracle", settings{
			"DFInsertWorker.fieldSeparator": c.field, "DFInsertWorker.rowSeparator": c.row,
			"DFInsertWorker.quoteCharacter": c.quote, "DFInsertWorker.encoding": c.charset,
		}))
		require.ErrorContains(t, err, c.want)
	}
}
