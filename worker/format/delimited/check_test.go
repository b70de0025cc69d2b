package delimited

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
	"github.com/vqload/vqload/worker/workertest"
)

func TestOddRowsLoad(t *testing.T) {
	escaped, padded := settings{"escape": `\`}, settings{"pad_rows": "true"}
	for name, c := range map[string]struct {
		text, declared string
		given          settings
		want           rows
	}{
		"an address":            {text: "who,at\nAnn,\"1 Main St\nYork, UK\"\nBo,x\n", want: rows{{"Ann", "1 Main St\nYork, UK"}, {"Bo", "x"}}},
		"a verse":               {text: "who,v\nAnn,\"one\nup, down\nin, out\"\n", want: rows{{"Ann", "one\nup, down\nin, out"}}},
		"lines unlike rows":     {text: "k,v,n\n1,\"a,b\nc,d\",5\n", want: rows{{"1", "a,b\nc,d", "5"}}},
		"a last line unlike":    {text: "k,v\n1,\"a\n2,b\n3,c\nend\"\n", want: rows{{"1", "a\n2,b\n3,c\nend"}}},
		"lines in one column":   {text: "v\n\"a\nb\nc\"\n", want: rows{{"a\nb\nc"}}},
		"quotes vouched for":    {text: "k,v\n1,\"a\n2,b\n3,c\"\n", given: settings{"quote": `"`}, want: rows{{"1", "a\n2,b\n3,c"}}},
		"escaped quotes":        {text: "k,v\n1,\"say \\\"hi\\\", go\"\n2,\"a\"\"b\\\\\"\n", given: escaped, want: rows{{"1", `say "hi", go`}, {"2", `a"b\`}}},
		"escaped separators":    {text: "k,v\\,w\n1,a\\,b\\\nc\n2,C:\\temp\n", given: escaped, want: rows{{"1", "a,b\nc"}, {"2", `C:\temp`}}},
		"an escaped NULL text":  {text: "k,v\n1,\\N\n2,\\\\N\n", given: settings{"escape": `\`, "null_value": `\N`}, want: rows{{"1", null}, {"2", `\N`}}},
		"a quote as the escape": {text: "k,v\n1,\"a\"\"b\"\n", given: settings{"escape": `"`}, want: rows{{"1", `a"b`}}},
		"trailing delimiters":   {text: "x,y\n1,2,\n3,,\n5,6,\n", want: rows{{"1", "2"}, {"3", null}, {"5", "6"}}},
		"some surplus fields":   {text: "x,y\r\n1,2\r\n3,4,,\r\n5,6, ,\"\"\r\n", want: rows{{"1", "2"}, {"3", "4"}, {"5", "6"}}},
		"surplus, as told":      {text: "x,y\n1,\n2,3\n4,5,\n", given: padded, want: rows{{"1", null}, {"2", "3"}, {"4", "5"}}},
		"short rows":            {text: "a,b,c\n1,x,y\n2,\"z\"\n\n3", given: padded, want: rows{{"1", "x", "y"}, {"2", "z", null}, {"3", null, null}}},
		"missing is not empty": {
			text: "a,b,c\n1,x,y\n2,\n", given: settings{"pad_rows": "true", "null_value": "NA"}, want: rows{{"1", "x", "y"}, {"2", "", null}},
		},
		"a footer": {
			text: "k,v\n1,2\n3,4\n\nTotal,6\n\"Note\nof two lines\"\n\n", given: settings{"skip_last_rows": "2"}, want: rows{{"1", "2"}, {"3", "4"}},
		},
		"a footer's lone quote": {text: "k,v\n1,2\n\"", given: settings{"skip_last_rows": "1"}, want: rows{{"1", "2"}}},
		"several NULL texts": {
			text: "k,d,v\nNA,0000-00-00,\n1,2024-01-02,NA\n", given: settings{"null_values": "NA,0000-00-00,"},
			want: rows{{null, null, null}, {"1", "2024-01-02", null}},
		},
		"seconds": {
			text: "a,b\n-1.5,86400\n1500000000,\n", declared: "a timestamptz, b date", given: settings{"date_format": "epoch"},
			want: rows{{"1969-12-31 23:59:58.5+00:00", "1970-01-02"}, {"2017-07-14 02:40:00+00:00", null}},
		},
		"inferred milliseconds": {text: "id,at\n1,1500000000123\n", given: settings{"date_format": "epoch_ms"}, want: rows{{"1", "2017-07-14 02:40:00.123"}}},
	} {
		t.Run(name, func(t *testing.T) {
			_, got, err := readInput(t.Context(), inputOf(t, c.text, c.declared, c.given))
			require.NoError(t, err)
			require.Equal(t, c.want, got)
		})
	}
}

func TestOddRowsAreRefusedWithTheirOption(t *testing.T) {
	const strayInTabs = "id\tname\trank\n1\t\"Aster\tsp\n2\tBellis\tsp\n3\tCarex\"\tsp\n4\tDaucus\tsp\n"
	for name, c := range map[string]struct {
		text, declared string
		given          settings
		want           string
	}{
		"a stray quote":         {text: strayInTabs, want: "line 2: .* 2 more rows.*--quote none"},
		"a stray, last column":  {text: "k,v\n0,z\n1,\"a\n2,b\n3,c\"\n", want: "line 3: .* 2 more rows"},
		"a stray, next line":    {text: "k\tv\n0\tz\n1\t\"a\n2\tb\"\n", want: "line 3: .* 1 more row"},
		"ditto marks":           {text: "k,v\n0,z\n1,\"\n2,\"\n", want: "line 3: .* 1 more row"},
		"a stray, padded":       {text: "a,b,c\n0,y,z\n1,\"x,y\n2,x\n3,x,y\"\n", given: settings{"pad_rows": "true"}, want: "line 3: .* 2 more rows"},
		"a stray in a footer":   {text: "k,v\n0,z\n1,\"a\n2,b\n3,c\"\n", given: settings{"skip_last_rows": "1"}, want: "line 3: .* 2 more rows"},
		"a backslash, uneven":   {text: "k,v\n1,\"say \\\"hi\\\", go\"\n2,\"b\"\n", want: `line 2: .*--escape '\\'`},
		"a backslash":           {text: "k,v\n1,\"say \\\"hi\\\"\"\n2,\"b\"\n", want: `line 2: .*--escape '\\'`},
		"a backslash, open":     {text: "k,v\n1,b\n2,\"5\\\"\"\n", want: `line 3: .*--escape '\\'`},
		"an escaped delimiter":  {text: "k,v\n1,b\n2,a\\,b\n3,c\n", want: `line 3: .*--escape '\\'`},
		"an escaping delimiter": {text: "k,v\n", given: settings{"escape": ",", "delimiter": ","}, want: "--delimiter or --escape"},
		"a header too short":    {text: "a,b\n1,2,3\n4,5,6\n", given: settings{"skip_rows": "0"}, want: "line 2: .*--skip-rows 1 --no-header"},
		"a short row":           {text: "a,b,c\n1,2,3\n4,5\n6,7,8\n", want: "line 3: .*--pad-rows"},
		"a short footer":        {text: "a,b,c\n1,2,3\n4,5,6\n7,8,9\n\nSource: us\nEnd\n", want: "line 6: .*--skip-last-rows 2"},
		"a footer's quote":      {text: "a,b\n1,2\n3,4\n\"", want: "line 4: .*--skip-last-rows 1"},
		"a shifted row":         {text: "k,name,note\n1,Ann,\n2,Lee,Bo,\n3,Cy,x\n", want: "line 3: .*4 fields.*put quotes"},
		"a shifted name":        {text: "k,name,note\n1,Ann,x\n2,Lee, Bo,\n3,Cy,x\n", want: "line 3: .*4 fields.*put quotes"},
		"a zero date":           {text: "d\n0000-00-00\n", declared: "d date", want: `"0000-00-00" .*--null-value`},
		"a zero timestamp":      {text: "d\n0000-00-00 00:00:00\n", declared: "d timestamp", want: "--null-value"},
		"Hive's NULL":           {text: "1\x01\\N\n", declared: "k int, v int", want: "line 1: .*--null-value"},
		"a second NULL text":    {text: "v\nn/a\n", declared: "v decimal(9,2)", given: settings{"null_value": "-"}, want: "another --null-value"},
		"seconds":               {text: "at\n1500000000\n", declared: "at timestamp", want: "--date-format epoch$"},
		"milliseconds":          {text: "at\n1500000000123\n", declared: "at timestamp", given: settings{"date_format": "epoch"}, want: "--date-format epoch_ms"},
		"finer than micros":     {text: "at\n1500000000.1234567\n", declared: "at timestamp", given: settings{"date_format": "epoch"}, want: "line 2"},
		"an ID like a time":     {text: "id,at\n1234567890,1500000000\n", given: settings{"date_format": "epoch"}, want: "id, at .*--schema"},
		"nothing like a time":   {text: "id,at\n1,2\n", given: settings{"date_format": "epoch"}, want: "no column .*--schema"},
		"a spreadsheet's day":   {text: "d\n30/06/2015\n42174\n", declared: "d date", want: `line 3: .*"42174" .*spreadsheet`},
		"not UTF-8":             {text: "k,v\n1,Cr\x8Fme\n", want: "line 2: .*byte 0x8f, .*UTF-8; [^0-9]*--encoding$"},
		"not windows-1252":      {text: "k,v\n1,\xE9\x8F\n", given: settings{"encoding": "cp1252"}, want: "line 2: .*byte 0x8f, .*1252; [^0-9]*--encoding[^0-9]*$"},
		"not Shift JIS":         {text: "k,v\n1,\x93\xFA\xEF\x40\n", given: settings{"encoding": "sjis"}, want: "line 2: .*bytes 0xef 0x40"},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := readInput(t.Context(), inputOf(t, c.text, c.declared, c.given))
			require.Error(t, err)
			require.Regexp(t, c.want, err.Error())
			require.NotContains(t, worker.InVQL(err).Error(), " --")
		})
	}
}

func faultsOf(t *testing.T, source pipeline.Source) (faults []column.Fault) {
	t.Helper()
	pass, err := source.Scan(t.Context(), pipeline.ScanOptions{Readers: 1})
	require.NoError(t, err)
	defer pass.Close()
	require.NoError(t, pass.(*scan).newReader().readRest(t.Context(), func(batch *column.Batch) error {
		faults = append(faults, batch.Faults...)
		return nil
	}))
	return faults
}

func TestEachSwallowedRowCountsAndLoadsOnceMended(t *testing.T) {
	for name, closing := range map[string]string{"valid": `x",y`, "uneven": `x,y"`, "misquoted": `"x",y`} {
		for _, given := range []settings{nil, {"quote": `"`}} {
			if given != nil && name == "valid" {
				continue
			}
			text := "k,v,w\n0,x,y\n1,\"x,y\n" + strings.Repeat("2,x,y\n", 499) + "3," + closing + "\n4,x,y\n"
			source := opened(t, inputOf(t, text, "k int, v text, w text", given))
			faults := faultsOf(t, source)
			require.Len(t, faults, 1, name)
			require.Equal(t, 500, faults[0].Swallowed, name)

			got, err := scanned(t.Context(), source, pipeline.ScanOptions{Readers: 2, PartBytes: 256})
			require.NoError(t, err)
			require.Len(t, got.rows, 2)
			_, mended, err := readInput(t.Context(), inputOf(t, string(got.rejects), "k int, v text, w text", settings{"quote": "none"}))
			require.NoError(t, err, name)
			require.Len(t, mended, 501, name)
			require.Equal(t, []string{"1", `"x`, "y"}, mended[0])
		}
	}
}

// oddFile writes random rows with escapes, missing fields, blank lines and a footer.
func oddFile(random *rand.Rand, quote string, footer int) (text string, want rows, blank int64) {
	pieces := []string{"a", "some words", `\`, `"`, `""`, ",", "\n", "\r", "é", `\n`}
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\`[:len(quote)]+`"`, ",", `\,`, "\n", "\\\n", "\r", "\\\r")
	inQuotes := []*strings.Replacer{strings.NewReplacer(`\`, `\\`, `"`, `\"`), strings.NewReplacer(`\`, `\\`, `"`, `""`)}
	file := []string{"k,v,w\n"}
	for k := range random.IntN(150) + footer {
		row, line := []string{strconv.Itoa(k), null, null}, strconv.Itoa(k)
		for at := range random.IntN(3) {
			value := "x"
			for range random.IntN(12) {
				value += pieces[random.IntN(len(pieces))]
			}
			row[at+1] = value
			if quote != "" && random.IntN(2) == 0 {
				line += `,"` + inQuotes[random.IntN(2)].Replace(value) + `"`
			} else {
				line += "," + escape.Replace(value)
			}
		}
		want, file = append(want, row), append(file, line+[]string{"\n", "\r\n"}[random.IntN(2)])
		if random.IntN(10) == 0 {
			file, blank = append(file, "\n"), blank+1
		}
	}
	return strings.Join(file, ""), want[:len(want)-footer], blank
}

func TestEscapesPaddingAndFootersHoldForAnyCut(t *testing.T) {
	skipIfShort(t)
	random := rand.New(rand.NewPCG(5, 6))
	for round := range 150 {
		quote, footer := `"`[:min(round%5, 1)], random.IntN(4)*random.IntN(9)
		given := settings{"delimiter": ",", "header": "true", "skip_rows": "0", "quote": quote, "escape": `\`, "pad_rows": "true"}
		given["skip_last_rows"] = strconv.Itoa(footer)
		text, want, blank := oddFile(random, quote, footer)
		input, files := inputOf(t, text, "k int, v text, w text", given), int64(1)
		switch round % 4 {
		case 1:
			input.Files, input.Stdin = nil, strings.NewReader(text)
		case 2:
			input.Files = saved(t, "in.csv.gz", packed(t, "gz", text))
		case 3:
			input.Files, want, files = saved(t, "a.csv", text, "b.csv", text), append(want[:len(want):len(want)], want...), 2
		}
		var mu sync.Mutex
		skipped := map[string]int64{}
		got, err := scanned(t.Context(), opened(t, input), pipeline.ScanOptions{
			Readers: 1 + random.IntN(3), BatchRows: 1 + random.IntN(50), PartBytes: 16 << random.IntN(10),
			Skip: func(what string, lines int64) {
				mu.Lock()
				defer mu.Unlock()
				skipped[what] += lines
			},
		})
		require.NoError(t, err, round)
		require.Empty(t, got.faults, round)
		require.Equal(t, fmt.Sprintf("%q", want), fmt.Sprintf("%q", got.rows), round)
		require.Equal(t, files*blank, skipped["blank line"], round)
		require.Equal(t, files*int64(footer), skipped["last row"], round)
	}
}

func FuzzEscapes(f *testing.F) {
	f.Add("1,\"a\\\"\n\",\\\\\"\n2,\\,\\\n\n3\\", uint8(3))
	f.Fuzz(func(t *testing.T, body string, size uint8) {
		given := settings{"delimiter": ",", "header": "true", "skip_rows": "0", "escape": `\`, "pad_rows": "true", "skip_last_rows": "1"}
		source, err := Open(t.Context(), inputOf(t, "a,b,c\n"+body, "a text, b text, c text", given))
		if err != nil {
			return
		}
		whole, wholeErr := scanned(t.Context(), source, pipeline.ScanOptions{Readers: 1})
		cut, err := scanned(t.Context(), source, pipeline.ScanOptions{Readers: 2, BatchRows: 2, PartBytes: int64(size%16) + 1})
		require.Equal(t, wholeErr == nil, err == nil)
		if err == nil {
			require.Equal(t, whole.rows, cut.rows)
			require.Len(t, cut.faults, len(whole.faults))
		}
	})
}

func TestARowOfCountlessFieldsIsRejectedWhole(t *testing.T) {
	skipIfShort(t)
	row := strings.Repeat(",", 3<<19) + "x"
	source := opened(t, inputOf(t, "k,v\n1,a\n"+row+"\n2,b\n", "k int, v text", settings{"delimiter": ",", "skip_rows": "0"}))
	got, err := scanned(t.Context(), source, twoReaders)
	require.NoError(t, err)
	require.Equal(t, rows{{"1", "a"}, {"2", "b"}}, got.rows)
	require.True(t, strings.HasSuffix(string(got.rejects), `",`+row+"\n"))
}

func TestSkippedEmptyRowsAreCounted(t *testing.T) {
	skipped := map[string]int64{}
	source := opened(t, inputOf(t, "k,v\n1,a\n,\n\n,,\n2,b\n", "", settings{"skip_empty_rows": "true"}))
	got, err := scanned(t.Context(), source, pipeline.ScanOptions{Readers: 1, Skip: func(what string, lines int64) { skipped[what] += lines }})
	require.NoError(t, err)
	require.Len(t, got.rows, 2)
	require.Equal(t, map[string]int64{"empty row": 2, "blank line": 1}, skipped)
}

func TestRejectsOfOddRowsLoadWithTheSameOptions(t *testing.T) {
	for _, quote := range []string{`"`, "none"} {
		given := settings{"quote": quote, "escape": `\`, "pad_rows": "true", "skip_last_rows": "1", "null_value": "NA"}
		input := inputOf(t, "", "k int, v text, w text", given)
		input.Files = saved(t, "a.csv", "k,v,w\nB\\\\AD,a\\,b,c,,\n1,x,y\nEnd\n", "b.csv", "k,w,v\nB\\\\AD,w\nEnd\n")
		got, err := scanned(t.Context(), opened(t, input), twoReaders)
		require.NoError(t, err)
		_, mended, err := readInput(t.Context(), inputOf(t, strings.ReplaceAll(string(got.rejects), `,B\\AD,`, ",7,"), "k int, v text, w text", given))
		require.NoError(t, err)
		require.Equal(t, rows{{"7", "a,b", "c"}, {"7", null, "w"}}, mended)
	}
}

func TestTheFingerprintCoversTheRowOptions(t *testing.T) {
	input, seen := inputOf(t, "k,v\n1,a\n2,b\n", "k int, v text", nil), map[string]bool{}
	options := settings{"max_errors": "0", "escape": `\`, "pad_rows": "true", "skip_last_rows": "1", "null_values": "a,b", "quote": `"`, "date_format": "epoch"}
	for name, value := range options {
		input.Settings = workertest.Settings(t, "", settings{name: value})
		seen[opened(t, input).Info().Fingerprint] = true
	}
	require.Len(t, seen, len(options))
}

func TestAnExistingTableTakesNoCodeAsANumber(t *testing.T) {
	read := func(values, col string) pass {
		source := opened(t, inputOf(t, "v\n"+strings.ReplaceAll(values, "|", "\n")+"\n", "", headed))
		inferrer := source.(pipeline.Inferrer)
		require.NoError(t, inferrer.Adopt([]column.Type{workertest.Schema(t, "v "+col)[0].Type}))
		require.NoError(t, inferrer.Confirm(t.Context()))
		got, err := scanned(t.Context(), source, twoReaders)
		require.NoError(t, err)
		return got
	}
	for _, col := range []string{"int", "long", "float", "double", "decimal(18,2)", "decimal(38,2)", "decimal"} {
		for _, code := range []string{"00731", "+441234", "12E3", "-07", "00", "01.0", "5.", "0e12", `" 007"`, "007,0"} {
			got := read(code+"|1", col)
			require.Len(t, got.rows, 1, "%s as %s", code, col)
			require.Regexp(t, "line 2: .*like a code.*--schema", got.faults[0])
		}
		require.Regexp(t, "may be a code.*--decimal-separator", read("123 456|1.234.567", col).faults[1])
		require.Empty(t, read("0|-0|10|7.0|1e+05|1.5e3| 12 ", col).faults, col)
		require.Empty(t, read("1.234,0|123 456", col).faults, col)
	}
	require.Equal(t, rows{{"1.5"}, {"1.5e-07"}, {"0.5"}, {"12000"}}, read("1.50|1.5e-7|.5|12E3", "double").rows)
	require.Equal(t, rows{{"100000"}}, read("1e5", "double").rows)

	_, declared, err := readInput(t.Context(), inputOf(t, "v\n00731\n+44\n12E3\n", "v long", nil))
	require.NoError(t, err)
	require.Equal(t, rows{{"731"}, {"44"}, {"12000"}}, declared)
}

func TestTheNoticeBlamesTheFirstValueThatDoesNotFit(t *testing.T) {
	for values, want := range map[string]string{
		"02/06/2015|30/06/2015|42174|42178|19/06/2015": `"42174" at \S+, line 4`,
		"42174|02/06/2015|30/06/2015":                  `"42174" at \S+, line 2`,
		"3/14/21|11/5/21":                              `"3/14/21" .*give --date-format mdy, and --century-start`,
		`\N|7`:                                         `line 2; .*--null-value`,
		`Ann|\N|Bo`:                                    `\\N at \S+, line 3; .*--null-value`,
		"2024-01-02|0000-00-00":                        `"0000-00-00" .*NULL.*--null-value`,
		"2024-01-02 10:00|2024-01-02 10:00Z":           `10:00Z" at \S+, line 3`,
	} {
		notices := opened(t, inputOf(t, "v\n"+strings.ReplaceAll(values, "|", "\n")+"\n", "", headed)).Info().Notices
		require.Regexp(t, want, notices[len(notices)-1])
	}
}
