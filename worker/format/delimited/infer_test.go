package delimited

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

var headed = settings{"delimiter": ";", "header": "true"}

func TestInferredTypesChangeNoValue(t *testing.T) {
	for values, want := range map[string]string{
		"1|-20|0":                               "long",
		"9223372036854775807":                   "long",
		"9223372036854775808":                   "decimal(38,0)",
		strings.Repeat("9", 39):                 "text",
		"00731|12000":                           "text",
		"+4412|4412":                            "text",
		"-07":                                   "text",
		"1.|2.":                                 "text",
		"1.10|1.1|7":                            "decimal(18,2)",
		"1234567890123456.78":                   "decimal(38,2)",
		"0.00000000000000000007":                "decimal(38,20)",
		"0.30000000000000004|0.1":               "double",
		"0.12345678901234567891|0.1":            "decimal(38,20)",
		"1e-07|2.5|3E8":                         "double",
		"1e+22|9007199254740993":                "decimal(38,0)",
		"12E3|45":                               "text",
		"1.5|NaN|-Infinity":                     "double",
		"Nan|Inf":                               "text",
		"192.168.100.200":                       "text",
		"123 456":                               "text",
		"1.5|1,5":                               "text",
		"TRUE|false":                            "boolean",
		"yes|no":                                "text",
		"t|f":                                   "text",
		"2024-02-29":                            "localdate",
		"2023-02-29":                            "text",
		"0000-00-00|2020-01-01":                 "text",
		"01/02/03":                              "text",
		"13/01/2024|01/13/2024":                 "text",
		"14:25|09:00:01.5":                      "time",
		"1:10":                                  "text",
		"2024-03-31 02:15:00|2024-04-01":        "timestamp",
		"2024-03-31T02:15:00+02:00":             "timestamptz",
		"2024-03-31T02:15:00Z|2024-03-31 02:15": "text",
		"2024-03-31 02:15:00.123456789":         "text",
		"|":                                     "text",
	} {
		schema, _, err := readInput(t.Context(), inputOf(t, "v\n"+strings.ReplaceAll(values, "|", "\n")+"\n", "", headed))
		require.NoError(t, err, values)
		require.Equal(t, "v "+want, schema, values)
	}
}

// afterSample returns a file whose last value lies beyond the sample.
func afterSample(usual, last string) string {
	filler := ";" + strings.Repeat("x", 4000) + "\n"
	return "v;filler\n" + strings.Repeat(usual+filler, sampleBytes/len(filler)+10) + last + ";\n"
}

var twoReaders = pipeline.ScanOptions{Readers: 2, PartBytes: 256 << 10, BatchRows: 64}

func TestALateRowWidensTheColumn(t *testing.T) {
	skipIfShort(t)
	for _, c := range []struct{ usual, late, want, read string }{
		{"3", "0.125", "decimal(18,3)", "0.125"},
		{"3", "007", "text", "007"},
		{"3", "+44", "text", "+44"},
		{"3", "1E5", "text", "1E5"},
		{"3", "2,5", "decimal(18,1)", "2.5"},
		{"3", "12345678901234567890", "decimal(38,0)", "12345678901234567890"},
		{"1.5", "01.5", "text", "01.5"},
		{"1,5", "1.5", "text", "1.5"},
		{"true", "1", "text", "1"},
		{"2024-01-01", "2024-01-01 10:00", "timestamp", "2024-01-01 10:00:00"},
		{"2024-01-01 10:00:00", "2024-01-01 10:00:00Z", "text", "2024-01-01 10:00:00Z"},
		{"1 Jan 2024", "01/13/2024", "localdate", "2024-01-13"},
	} {
		input := inputOf(t, afterSample(c.usual, c.late), "", headed)
		source := opened(t, input)
		_, err := scanned(t.Context(), source, twoReaders)
		require.ErrorIs(t, err, pipeline.ErrSampleMisled, c)
		require.ErrorContains(t, err, "in.csv, line 274: column v")

		require.NoError(t, pipeline.InferFromAllRows(t.Context(), source))
		require.Equal(t, c.want, source.Info().Schema[0].Type.String())
		got, err := scanned(t.Context(), source, twoReaders)
		require.NoError(t, err)
		require.Equal(t, c.read, got.rows[len(got.rows)-1][0])

		schema, _, err := readInput(t.Context(), input)
		require.NoError(t, err)
		require.Equal(t, source.Info().Schema.String(), schema, "settled before any scan")
	}
}

func TestALateRowSettlesTheOrderOfDates(t *testing.T) {
	for _, declared := range []string{"", "v date, filler text"} {
		got, err := scanned(t.Context(), opened(t, inputOf(t, afterSample("03/04/2025", "04/13/2025"), declared, nil)), twoReaders)
		require.NoError(t, err)
		require.Equal(t, "2025-03-04", got.rows[0][0])
	}
}

func TestALateRowIsNotReadInAGuessedOrder(t *testing.T) {
	for _, usual := range []string{"01/01/2025", "1 Jan 2025", "2025/01/01", "2025-01-01"} {
		for _, declared := range []string{"", "v date, filler text"} {
			_, _, err := readInput(t.Context(), inputOf(t, afterSample(usual, "03/04/2025"), declared, nil))
			require.ErrorContains(t, err, "line 274", usual)
			require.ErrorContains(t, err, "--date-format", usual)
		}
	}
}

func TestALateValueKeepsTheUnnamedColumn(t *testing.T) {
	text := strings.ReplaceAll(afterSample("1", "2"), "\n", ";\n") + "3;;late\n"
	source := opened(t, inputOf(t, text, "", nil))
	require.Equal(t, []string{"v", "filler"}, source.Info().Schema.Names())
	_, err := scanned(t.Context(), source, twoReaders)
	require.ErrorIs(t, err, pipeline.ErrSampleMisled)
	got, err := workertest.Read(t.Context(), source)
	require.NoError(t, err)
	require.Equal(t, []string{"3", null, "late"}, got[len(got)-1])
}

func TestAdoptedTypesReadTheText(t *testing.T) {
	source := opened(t, inputOf(t, "a;b;c;d\n1.50;7;03/04/2025;2,5\n1.5;x;;n/a\n", "", nil))
	inferrer := source.(pipeline.Inferrer)
	types := []column.Type{{Kind: column.Text}, {Kind: column.Int}, {Kind: column.Text}, {Kind: column.Double}}
	require.NoError(t, inferrer.Adopt(types))
	require.NoError(t, inferrer.Confirm(t.Context()))
	got, err := scanned(t.Context(), source, twoReaders)
	require.NoError(t, err)
	require.Equal(t, rows{{"1.50", "7", "03/04/2025", "2.5"}}, got.rows)
	require.Equal(t, []string{`in.csv, line 3: column b: "x" is not a whole number; if it means NULL, name it with --null-value`}, got.faults)

	types[2].Kind = column.Date
	require.NoError(t, inferrer.Adopt(types))
	require.ErrorContains(t, inferrer.Confirm(t.Context()), "--date-format")
}
