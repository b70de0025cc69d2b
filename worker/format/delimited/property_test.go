package delimited

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/textfile"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

// onEachScanner runs a test with the vector instructions, if any, and without.
func onEachScanner(t *testing.T, test func(t *testing.T)) {
	t.Run("native", test)
	t.Run("portable", func(t *testing.T) {
		defer func() { native = nativeRoutines() }()
		native = portable
		test(t)
	})
}

func anyScanOptions(t *rapid.T) pipeline.ScanOptions {
	return pipeline.ScanOptions{
		Readers: rapid.IntRange(1, 3).Draw(t, "readers"), BatchRows: rapid.IntRange(1, 100).Draw(t, "batch rows"),
		PartBytes: rapid.SampledFrom([]int64{1, 7, 64, 700, 1 << 20}).Draw(t, "part bytes"),
	}
}

func anyValues(marks string) map[string]*rapid.Generator[string] {
	printed := func(values *rapid.Generator[int64], spell func([]byte, int64) []byte) *rapid.Generator[string] {
		return rapid.Map(values, func(n int64) string { return string(spell(nil, n)) })
	}
	decimal := func(most int64, scale int) *rapid.Generator[string] {
		return printed(rapid.Int64Range(-most, most), func(to []byte, n int64) []byte { return column.AppendDecimal(to, column.Int128From(n), scale) })
	}
	pieces := append(strings.Split(marks+"a \r\n\\\"0é", ""), `\N`, `\.`, "NULL", textfile.BOM, "\uFFFD", "雪", "😀", "ÿþ", "plain words")
	return map[string]*rapid.Generator[string]{
		"text":           rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 6), func(p []string) string { return strings.Join(p, "") }),
		"blob":           rapid.Map(rapid.SliceOfN(rapid.Byte(), 0, 4), func(b []byte) string { return fmt.Sprintf(`\x%x`, b) }),
		"long":           decimal(math.MaxInt64, 0),
		"int":            decimal(math.MaxInt32, 0),
		"decimal(9,2)":   decimal(999_999_999, 2),
		"decimal(38,20)": decimal(math.MaxInt64, 20),
		"double":         rapid.Map(rapid.Float64(), func(f float64) string { return strconv.FormatFloat(f, 'g', -1, 64) }),
		"float":          rapid.Map(rapid.Float32(), func(f float32) string { return strconv.FormatFloat(float64(f), 'g', -1, 32) }),
		"boolean":        rapid.SampledFrom([]string{"true", "false"}),
		"localdate":      printed(rapid.Int64Range(-1e6, 4e6), column.AppendDate),
		"time":           printed(rapid.Int64Range(0, column.MicrosPerDay), column.AppendTime),
		"timestamptz":    printed(rapid.Int64Range(-1e17, 3e17), func(to []byte, n int64) []byte { return column.AppendTimestamp(to, n, "Z") }),
	}
}

func TestWhatIsWrittenReadsBack(t *testing.T) {
	separators := rapid.SampledFrom([]string{"\x1e", "\x1e\n", ",", "\t", "\n", "\r\n", "\r", "||", "|", "|#|", "aba", "ab", "-", "1", " ", "§", "¦¦", "\x00"})
	types := []string{"text", "text", "text", "blob", "long", "int", "decimal(9,2)", "decimal(38,20)", "double", "float", "boolean", "localdate", "time", "timestamptz"}
	onEachScanner(t, func(t *testing.T) {
		rapid.Check(t, func(r *rapid.T) {
			given := workertest.Settings(t, "", settings{
				"DFInsertWorker.fieldSeparator": separators.Draw(r, "field"), "DFInsertWorker.rowSeparator": separators.Draw(r, "row"),
				"DFInsertWorker.quoteCharacter": rapid.SampledFrom([]string{"\x1f", `"`, "'", "«", "0"}).Draw(r, "quote"),
				"DFInsertWorker.encoding":       rapid.SampledFrom([]string{"UTF-8", "UTF-8", "UTF-16", "UTF-16LE", "UTF-32", "ISO-8859-1", "GB18030", "IBM037"}).Draw(r, "charset"),
			})
			dialect, err := DialectOf(given)
			if err != nil {
				r.Skip(err)
			}
			dialect.Quoting = Quoting(rapid.IntRange(0, 2).Draw(r, "quoting"))
			values, survives := anyValues(dialect.FieldSeparator+dialect.RowSeparator+dialect.Quote), newRoundTrip(dialect.Charset)
			var columns []string
			table := make(rows, rapid.IntRange(0, 40).Draw(r, "rows"))
			for i, name := range rapid.SliceOfN(rapid.SampledFrom(types), 1, 4).Draw(r, "types") {
				columns = append(columns, fmt.Sprintf("c%d %s", i, name))
				for row := range table {
					value := rapid.OneOf(values[name], values[name], rapid.Just(null)).Draw(r, "value")
					if !survives([]byte(value)) {
						value = ""
					}
					table[row] = append(table[row], value)
				}
			}
			source := workertest.Source(t, strings.Join(columns, ","), table)
			want, err := workertest.Read(t.Context(), source)
			require.NoError(r, err)

			input := Input{Files: saved(t, "in.dat", written(r, source, dialect)), Schema: source.Info().Schema, Settings: given}
			back, err := Open(t.Context(), input)
			require.NoError(r, err)
			got, err := scanned(t.Context(), back, anyScanOptions(r))
			require.NoError(r, err)
			require.Empty(r, got.faults)
			require.Equal(r, want, got.rows)
		})
	})
}

// slowRead is the grammar of a text with three text columns, a byte at a time.
// It gives the good rows and the lines of the bad ones.
func slowRead(text, delimiter string) (good rows, bad []int, closed, surplus bool) {
	for rest := text; rest != ""; {
		line, start := 1+strings.Count(text[:len(text)-len(rest)], "\n"), rest
		var cells []string
		misquoted := false
		for more := true; more; rest, more = strings.CutPrefix(rest, delimiter) {
			var value, bare []byte
			quoted := strings.HasPrefix(rest, `"`)
			for inside := quoted; inside; value, inside = append(value, `"`...), strings.HasPrefix(rest, `"`) {
				piece, after, found := strings.Cut(rest[1:], `"`)
				if !found {
					return nil, nil, false, false
				}
				value, rest = append(value, piece...), after
			}
			for rest != "" && rest[0] != '\n' && !strings.HasPrefix(rest, "\r\n") && !strings.HasPrefix(rest, delimiter) {
				bare, rest = append(bare, rest[0]), rest[1:]
			}
			switch {
			case quoted:
				cells, misquoted = append(cells, string(value[:len(value)-1])), misquoted || len(bytes.Trim(bare, " ")) > 0
			case bare == nil:
				cells = append(cells, null)
			default:
				cells = append(cells, string(bare))
			}
		}
		switch row := start[:len(start)-len(rest)]; {
		case len(cells) > 3 && !slices.ContainsFunc(cells[3:], func(cell string) bool { return cell != null && strings.TrimSpace(cell) != "" }):
			// Whether empty surplus fields load depends on the other rows.
			surplus = true
		case len(cells) == 3 && !misquoted && strings.ToValidUTF8(row, "") == row:
			good = append(good, cells)
		case len(cells) > 1 || strings.TrimSpace(row) != "":
			bad = append(bad, line)
		}
		rest = strings.TrimPrefix(strings.TrimPrefix(rest, "\r"), "\n")
	}
	return good, bad, true, surplus
}

func agreesWithSlowRead(t testing.TB, body, delimiter string, options pipeline.ScanOptions) {
	text := strings.Join([]string{"a", "b", "c\n"}, delimiter) + body
	want, badLines, closed, surplus := slowRead(text, delimiter)
	given := settings{"delimiter": delimiter, "header": "true", "skip_rows": "0", "skip_empty_rows": "false", "quote": `"`}
	given["skip_after_header"], given["skip_repeated_headers"], given["skip_last_rows"] = "0", "false", "0"
	got, err := scanned(t.Context(), opened(t, inputOf(t, text, "a text, b text, c text", given)), options)
	if !closed {
		require.ErrorContains(t, err, "never closed")
		return
	}
	require.NoError(t, err)
	if surplus {
		require.Subset(t, got.rows, want[1:])
		return
	}
	require.True(t, slices.EqualFunc(want[1:], got.rows, slices.Equal), "%q read as %q, not %q", text, got.rows, want[1:])
	require.Len(t, got.faults, len(badLines))
	for i, line := range badLines {
		require.Contains(t, got.faults[i], fmt.Sprintf("in.csv, line %d:", line))
	}
}

func TestAnyCutGivesTheSameRows(t *testing.T) {
	skipIfShort(t)
	onEachScanner(t, func(t *testing.T) {
		random := rand.New(rand.NewPCG(1, 2))
		for round := range 300 {
			delimiter := []string{",", ",", "||"}[round%3]
			fields := []string{"", "x", "some more words é", `""`, `"a` + delimiter + `b"`, "\"\n\"", "\"\r\n" + delimiter + `""` + "\n\"", `5"`, `"` + strings.Repeat(`x""`, round%70) + `"`, `"` + strings.Repeat("1,2,3\n", 120) + `"`}
			noise := []string{`"`, `""`, delimiter, delimiter[:1], "\n", "\r", " ", "\xFF"}
			fields = fields[:1+random.IntN(len(fields))]
			var text strings.Builder
			for i := range random.IntN(600) {
				if round%2 == 0 && random.IntN(20) == 0 {
					text.WriteString(noise[random.IntN(len(noise))])
				}
				text.WriteString(fields[random.IntN(len(fields))] + []string{delimiter, delimiter, "\n", delimiter, delimiter, "\r\n"}[i%6])
			}
			options := pipeline.ScanOptions{Readers: 1 + random.IntN(3), BatchRows: 1 + random.IntN(150), PartBytes: 40 << random.IntN(9)}
			agreesWithSlowRead(t, text.String(), delimiter, options)
		}
	})
}

func FuzzRead(f *testing.F) {
	f.Add("1,\"a\"\"\n\",5\"\r\n\n,,\n", uint8(3))
	f.Add("Title\n\nx;y\n1,5;31.01.2024\n", uint8(200))
	f.Add("\xFF\xFEa\x00\n\x00", uint8(0))
	f.Fuzz(func(t *testing.T, text string, size uint8) {
		options := pipeline.ScanOptions{Readers: 2, BatchRows: 3, PartBytes: int64(size) + 1}
		agreesWithSlowRead(t, text, []string{",", "||"}[size%2], options)

		// Whatever is sniffed, settled types fit every row.
		source, err := Open(t.Context(), inputOf(t, text, "", nil))
		if err != nil || pipeline.InferFromAllRows(t.Context(), source) != nil {
			return
		}
		got, err := scanned(t.Context(), source, options)
		require.NotErrorIs(t, err, pipeline.ErrSampleMisled)
		for _, fault := range got.faults {
			require.Regexp(t, "the row (has|repeats|.*looks like)|closing quote|swallows|--encoding", fault)
		}
	})
}
