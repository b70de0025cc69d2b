package delimited

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// guessCase is a text, with the table that it gives or a part of its refusal.
type guessCase struct {
	text, declared string
	given          settings
	want, refusal  string
}

func checkGuesses(t *testing.T, ending string, cases []guessCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.text[:min(len(c.text), 60)], func(t *testing.T) {
			got, err := tableOf(t, inputOf(t, strings.ReplaceAll(c.text, " / ", "\n")+ending, c.declared, c.given))
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			require.Equal(t, c.want, got)
		})
	}
}

func TestADecimalCommaNeedsEvidence(t *testing.T) {
	const asks = "--decimal-separator"
	checkGuesses(t, "\n", []guessCase{
		{text: `id,tags / 1,"3,7" / 2,5 / 3,"10,12"`, want: "id|tags / 1|3,7 / 2|5 / 3|10,12"},
		{text: "x\ttags / 1.5\t2,2 / 2.5\t3", want: "x|tags / 1.5|2,2 / 2.5|3"},
		{text: `id,x / 1,"3,7" / 2,5`, given: settings{"decimal_separator": ","}, want: "id|x / 1|3.7 / 2|5.0"},
		{text: `id,x / 1,"3,7" / 2,5`, declared: "id int, x decimal(9,1)", want: "id|x / 1|3.7 / 2|5.0"},
		{text: `id,x / 1,"3,7" / 2,"4,05"`, want: "id|x / 1|3.70 / 2|4.05"},
		{text: `id,x / 1,"1.234,5" / 2,2.125`, want: "id|x / 1|1234.5 / 2|2125.0"},
		{text: "id;x / 1;3,7 / 2;5", want: "id|x / 1|3.7 / 2|5.0"},
		{text: `id,x / 1,"2,5" / 2,1.234 / 3,2.125`, refusal: asks},
		{text: "id;x / 1;2,5 / 2;1.234", refusal: asks},
		{text: "id;x / 1;2,5 / 2;1.234", declared: "id int, x decimal(9,3)", refusal: asks},
		{text: `a,b / "2,5",1.234`, refusal: asks},
		{text: afterSample("2,5", "1.234"), refusal: asks},
		{text: afterSample("2,5", "1.234"), declared: "v decimal(9,3), filler text", refusal: asks},
	})
	for _, first := range []string{`"2,5"`, `"1.234,5"`} {
		input := inputOf(t, "", "", nil)
		input.Files = saved(t, "a.csv", "id,x\n1,"+first+"\n", "b.csv", "id,x\n2,1.234\n3,2.125\n")
		_, err := tableOf(t, input)
		require.ErrorContains(t, err, `b.csv, line 2: column x: "1.234" is ambiguous`)
	}
}

func TestAFileThatSeemsCutOffStops(t *testing.T) {
	const cut = "the file may be cut off"
	checkGuesses(t, "", []guessCase{
		{text: "id,amt / 1,100.25 / 2,200.50 / 3,30", refusal: "line 4: " + cut},
		{text: "id,amt / 1,100.25 / 2,200.50 / 3,300.7", declared: "id int, amt decimal(9,2)", refusal: cut},
		{text: "id,v / 1,a / 2,b / 3,", refusal: cut},
		{text: "id,n / 1,0 / 2,-1.5 / 3,-", refusal: cut},
		{text: "id,v / 1,open / 2,closed / 3,open / 4,clo", refusal: cut},
		{text: "id,v / 1,true / 2,false / 3,fa", refusal: cut},
		{text: "id,d / 1,2024-01-10 / 2,2024-01-11 / 3,2024-01-1", refusal: cut},
		{text: "id,name,amt / 2,Bob,200.50 / 3,C", refusal: "line 3: " + cut},
		{text: `id,name / 1,"Ann" / 2,"B`, refusal: cut},
		{text: "id,name,amt / 1,Ann,1 / 2,Bob,2 / 3,C", given: settings{"pad_rows": "true"}, refusal: cut},
		{text: "id,amt / 1,1.25 / 2,2.50 / 3,30", given: settings{"skip_last_rows": "0"}, want: "id|amt / 1|1.25 / 2|2.50 / 3|30.00"},
		{text: "id,amt / 1,1.25 / 2,2.50 / 3,30\n", want: "id|amt / 1|1.25 / 2|2.50 / 3|30.00"},
		{text: "id,amt / 1,1.25 / 2,2 / 3,30", want: "id|amt / 1|1.25 / 2|2.00 / 3|30.00"},
		{text: "id,n / 1,100 / 2,200 / 3,3", want: "id|n / 1|100 / 2|200 / 3|3"},
		{text: "id,v / 1,a / 2, / 3,", want: "id|v / 1|a / 2| / 3|"},
		{text: "id,v / 1,Anna / 2,Bob / 3,Ann", want: "id|v / 1|Anna / 2|Bob / 3|Ann"},
	})
	source := opened(t, inputOf(t, "id,amt\n"+strings.Repeat("1,100.25\n", sampleBytes/8)+"2,30", "", nil))
	for _, partBytes := range []int64{9 * (sampleBytes / 8), 256 << 10} {
		_, err := scanned(t.Context(), source, pipeline.ScanOptions{Readers: 2, PartBytes: partBytes, BatchRows: 64})
		require.ErrorContains(t, err, cut)
	}
}

func TestYearsInTurnAreNoData(t *testing.T) {
	const text = "Country,2019,2020 / Peru,1800,2100 / Chile,1950,2500"
	checkGuesses(t, "\n", []guessCase{
		{text: text, refusal: "--header"},
		{text: "Country,2000,2005,2010 / Peru,1900,2100,2000", refusal: "--header"},
		{text: "Day,1978,1979,1980,1981,1982 / 1,,14.2,14.1,14.3,14.4", want: "Day|1978|1979|1980|1981|1982 / 1||14.2|14.1|14.3|14.4"},
		{text: "A,2019,2020 / B,2020,2021", want: "column1|column2|column3 / A|2019|2020 / B|2020|2021"},
	})
	source := opened(t, inputOf(t, linesOf(text), "", nil))
	source.(pipeline.HeaderGuesser).AcceptHeader()
	require.NoError(t, source.(pipeline.Inferrer).Confirm(t.Context()))
	require.Equal(t, []string{"Country", "2019", "2020"}, source.Info().Schema.Names())
}

func TestLinesAroundATableAreNoRows(t *testing.T) {
	const staff = "Staff list, March / name,city / Ann,Oslo / Bob,Rome"
	const levels = "net,1,1 / node,1,2 / side,lh,rh / ,, / 0,1.5,2.5 / 1,3.5,4.5"
	checkGuesses(t, "\n", []guessCase{
		{text: staff, refusal: "--skip-rows 1"},
		{text: staff, given: settings{"skip_rows": "1"}, want: "name|city / Ann|Oslo / Bob|Rome"},
		{text: "id, name / 1,Ann / 2,Bob", want: "id|name / 1|Ann / 2|Bob"},
		{text: "name,n / Ann,1 / Bob,2 / Cy,4 / Exported by Bob, 2024", refusal: "--skip-last-rows 1"},
		{text: "name,city / Ann,Oslo / Bob,Rome / Source: office, 2024", refusal: "--skip-last-rows 1"},
		{text: "name,n / Ann, 1 / Bob,22 / Cy, 4", want: "name|n / Ann|1 / Bob|22 / Cy|4"},
		{text: "Report\n\n\uFEFFid,n / 3,4", want: "id|n / 3|4"},
		{text: "Report\n\uFEFF\"a,b\",n / 3,4", want: "a,b|n / 3|4"},
		{text: "Report\n\uFEFF3,4", given: settings{"skip_rows": "1"}, want: "column1|column2 / 3|4"},
		{text: levels, refusal: "--header --skip-after-header 3"},
		{text: levels, given: settings{"header": "true"}, refusal: "--skip-after-header 3"},
		{text: " id | name  / ----+------ /   1 | Ann /   2 | Bob / (2 rows)", refusal: "--skip-after-header 1 --skip-last-rows 1"},
		{text: `"k","v" / "1","a" / ""2","b" / "3","c"`, refusal: "a quote too many or too few"},
	})
}

func TestAShortYearDoesNotLandInTheFuture(t *testing.T) {
	next := fmt.Sprintf("d,n / 3/25/97,1 / 7/1/%02d,2", (time.Now().Year()+1)%100)
	checkGuesses(t, "\n", []guessCase{
		{text: next, given: settings{"date_format": "mdy"}, refusal: "--century-start"},
		{text: next, declared: "d date, n int", given: settings{"date_format": "M/d/yy"}, refusal: "--century-start"},
		{text: next, given: settings{"century_start": "1930"}, refusal: "--date-format"},
		{
			text: "d,n / 3/25/97,1 / 7/1/05,2 / 7/1/2962,3", given: settings{"date_format": "mdy"},
			want: "d|n / 1997-03-25|1 / 2005-07-01|2 / 2962-07-01|3",
		},
		{
			text: "d,n / 7/1/62,1 / 7/1/29,2", given: settings{"date_format": "mdy", "century_start": "1930"},
			want: "d|n / 1962-07-01|1 / 2029-07-01|2",
		},
		{text: "d,n / 7/1/62,1", given: settings{"date_format": "M/d/yy", "century_start": "1969"}, want: "d|n / 2062-07-01|1"},
	})
}

func TestNoticesSayWhyAColumnIsText(t *testing.T) {
	for values, want := range map[string]string{
		`"3,7"|5`:         `"3,7" at .*line 2; if it is one number.* --decimal-separator '?,`,
		"830|40 430":      `"40 430" at .*line 3; if it is one number.* --decimal-separator '?,`,
		"FALSE|10|FALSE":  `"10" at .*line 3; most of its values are true or false`,
		"7/1/62|12/25/97": "--date-format mdy, and --century-start unless the years lie between 1969 and now",
	} {
		source := opened(t, inputOf(t, "k,v\n1,"+strings.ReplaceAll(values, "|", "\n1,")+"\n", "", nil))
		require.Regexp(t, want, strings.Join(source.Info().Notices, "\n"))
	}
}

func TestABrokenRowDoesNotAddASpaceToTheDelimiter(t *testing.T) {
	source := opened(t, inputOf(t, linesOf(`k,v / 1,"a \"b\", c" / 2,"d"`), "", nil))
	require.Contains(t, source.Info().Notices[0], "the delimiter ',' ")
}

func TestANarrowColumnSaysHowToWidenIt(t *testing.T) {
	for _, narrow := range []column.Type{column.DecimalType(18, 1), {Kind: column.Long}, {Kind: column.Double}} {
		source := opened(t, inputOf(t, "x\n1.2500000000000000000001\n", "", nil))
		require.NoError(t, source.(pipeline.Inferrer).Adopt([]column.Type{narrow}))
		got, err := scanned(t.Context(), source, twoReaders)
		require.NoError(t, err)
		require.Len(t, got.faults, 1)
		require.Contains(t, got.faults[0], "alter the column in its database")
	}
}
