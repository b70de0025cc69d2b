package delimited

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/format/textfile"
	"github.com/vqload/vqload/worker/workertest"
)

// linesOf turns "a / b" into the text of a file.
func linesOf(text string) string { return strings.ReplaceAll(text, " / ", "\n") + "\n" }

// tableOf reads an input, and gives its names and rows as "a|b / 1|2".
func tableOf(t *testing.T, input Input) (string, error) {
	t.Helper()
	source, err := Open(t.Context(), input)
	if err != nil {
		return "", err
	}
	defer source.Close()
	got, err := workertest.Read(t.Context(), source)
	lines := []string{strings.Join(source.Info().Schema.Names(), "|")}
	for _, row := range got {
		lines = append(lines, strings.ReplaceAll(strings.Join(row, "|"), null, ""))
	}
	return strings.Join(lines, " / "), err
}

func TestOrdinaryLayoutsNeedNoOption(t *testing.T) {
	for text, want := range map[string]string{
		"name,city / Ann,Oslo / Bob,Rome":                               "name|city / Ann|Oslo / Bob|Rome",
		"Name,City / Ann,Oslo / Bob,Rome":                               "Name|City / Ann|Oslo / Bob|Rome",
		"code,country / NO,Norway / CL,Chile":                           "code|country / NO|Norway / CL|Chile",
		"Staff list / name,city / Ann,Oslo / Bob,Rome":                  "name|city / Ann|Oslo / Bob|Rome",
		"Staff list, / , / Name,City / Ann,Oslo":                        "Name|City / Ann|Oslo",
		"Large towns,, / Town,Area,Rank / Oslo,4,2 / New York,7,1":      "Town|Area|Rank / Oslo|4|2 / New York|7|1",
		"Stock list / k,v / 1,a / 2, / 3,":                              "k|v / 1|a / 2| / 3|",
		"Stock in 2024,, / item,n,fee / bolt,1,2":                       "item|n|fee / bolt|1|2",
		"# made: today / # by: us, them, all / k,v / 1,2":               "k|v / 1|2",
		"code,label / K1,Region / K2,a; b; c / K3,d; e; f / K4,g; h; i": "code|label / K1|Region / K2|a; b; c / K3|d; e; f / K4|g; h; i",
		"land,1/22/20,1/23/20 / x,1,2":                                  "land|1/22/20|1/23/20 / x|1|2",
		`0, "a", "b, c" / 1, "d", "e"`:                                  "column1|column2|column3 / 0|a|b, c / 1|d|e",
		`k,v / 0, "a, b" / 1, "c"`:                                      "k|v / 0|a, b / 1|c",
		"1,2,3,4 / 5,6,7,8":                                             "column1|column2|column3|column4 / 1|2|3|4 / 5|6|7|8",
		"full name / Ann Lee / Bob Li":                                  "full name / Ann Lee / Bob Li",
		"k,v / 1,'tis / 2,O'Neil":                                       "k|v / 1|'tis / 2|O'Neil",
		"name,city,n / Ann,Oslo, / Bob,Rome,3 / Cy,Bern,4 / Di,,":       "name|city|n / Ann|Oslo| / Bob|Rome|3 / Cy|Bern|4 / Di||",
		"sex,n / Male,1 / Total,1 / Female,2 / Total,2":                 "sex|n / Male|1 / Total|1 / Female|2 / Total|2",
	} {
		got, err := tableOf(t, inputOf(t, linesOf(text), "", nil))
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
}

func TestADoubtfulLayoutIsRefusedWithTheOptionsThatSettleIt(t *testing.T) {
	type tables = map[string]string
	for name, c := range map[string]struct {
		text, place string
		// advised has the table that each flag in the message gives.
		advised tables
	}{
		"a table above another": {"id,name / 1,a / id,name,fee / 2,b,3 / 3,c,4", "line 3", tables{
			"--skip-rows 2": "id|name|fee / 2|b|3 / 3|c|4"}},
		"a list above a table": {"id / 7 / id,name / 2,b / 3,c", "line 3", tables{"--skip-rows 2": "id|name / 2|b / 3|c"}},
		"sparse first rows": {"al,, / bo,n/a,none / cy,4,5 / di,7,8", "line 1", tables{
			"--no-header": "column1|column2|column3 / al|| / bo|n/a|none / cy|4|5 / di|7|8"}},
		"a title like a row": {"al,, / bo,ill,away / cy,4,5 / di,7,8", "line 2", tables{
			"--skip-rows 1": "bo|ill|away / cy|4|5 / di|7|8"}},
		"a title and no header": {"Readings / 1,2 / 3,4", "line 1", tables{"--skip-rows 1": "column1|column2 / 1|2 / 3|4"}},
		"a sheet of several parts": {"Trips,, / Who,Where,Why / Who,Oslo,Talks / Gifts,, / Meals,, / Notes,,", "line 1", tables{
			"--no-header": "column1|column2|column3 / Trips|| / Who|Where|Why / Who|Oslo|Talks / Gifts|| / Meals|| / Notes||"}},
		"one column with commas": {"who / Lee, Ann / Ek, Bo / Li, Cy", "line 1", tables{
			`--delimiter '\t'`: "who / Lee, Ann / Ek, Bo / Li, Cy"}},
		"codes in the first row": {"NO,Norway / CL,Chile / JP,Japan", "line 1", tables{
			"--no-header": "column1|column2 / NO|Norway / CL|Chile / JP|Japan", "--header": "NO|Norway / CL|Chile / JP|Japan"}},
		"a first row whose value recurs": {"Ann,Oslo / Bob,Rome / Cy,Oslo", "line 1", tables{
			"--no-header": "column1|column2 / Ann|Oslo / Bob|Rome / Cy|Oslo"}},
		"Hive's delimiter": {"Ann\x01Oslo / Bob\x01Rome", "line 1", tables{"--no-header": "column1|column2 / Ann|Oslo / Bob|Rome"}},
		"a year as a name": {"Region,2022 / North,-2.5 / South,1.5", "line 1", tables{"--header": "Region|2022 / North|-2.5 / South|1.5"}},
		"numbered columns": {"Team,1,2,3 / Owls,5,0,2", "line 1", tables{"--header": "Team|1|2|3 / Owls|5|0|2"}},
		"two header rows":  {"north,,south, / x,y,x,y / 1,2,3,4", "line 2", tables{"--skip-rows 1": "x|y|x_2|y_2 / 1|2|3|4"}},
		"units": {"t,mass / s,kg / 1,2 / 3,4", "line 2", tables{
			"--skip-after-header 1": "t|mass / 1|2 / 3|4", "--skip-after-header 0": "t|mass / s|kg / 1|2 / 3|4",
			"--skip-rows 1": "s|kg / 1|2 / 3|4"}},
		"sub-headings": {"id,Pets, / ,Cat,Dog / 1,Cat, / 2,,Dog", "line 2", tables{
			"--skip-after-header 1": "id|Pets|column3 / 1|Cat| / 2||Dog"}},
		"one heading for all": {"Tea?,Milk?,Jam? / Answer,Answer,Answer" + strings.Repeat(" / yes,no,no", 8), "line 2", tables{
			"--skip-after-header 1": "Tea?|Milk?|Jam?" + strings.Repeat(" / yes|no|no", 8)}},
		"a repeated header": {`k,v / 1,a / "k","v" / 2,b`, "line 3", tables{
			"--skip-repeated-headers": "k|v / 1|a / 2|b", "--no-skip-repeated-headers": "k|v / 1|a / k|v / 2|b"}},
		"a header in another order": {"k,v / a,b / v,k / c,d", "line 3", tables{"--no-skip-repeated-headers": "k|v / a|b / v|k / c|d"}},
		"totals": {"id,n / 1,2 / 2,3 / Total,5", "line 4", tables{
			"--skip-last-rows 1": "id|n / 1|2 / 2|3", "--skip-last-rows 0": "id|n / 1|2 / 2|3 / Total|5"}},
		"totals and a note": {"item,n / a,2 / b,3 / Grand total,5 /  / Source: us", "line 4", tables{
			"--skip-last-rows 2": "item|n / a|2 / b|3"}},
		"totals with no name": {"item,n / a,2 / b,3 / ,5", "line 4", tables{"--skip-last-rows 1": "item|n / a|2 / b|3"}},
		"a padded note":       {"id,n / 1,2 / 2,3 / Provisional,", "line 4", tables{"--skip-last-rows 1": "id|n / 1|2 / 2|3"}},
		"an unusual delimiter": {"id^name / 1^bolt / 2^nut", "line 1", tables{
			"--delimiter '^'": "id|name / 1|bolt / 2|nut", "--delimiter ,": "id^name / 1^bolt / 2^nut"}},
		"a long delimiter": {"id||name / 1||bolt", "line 1", tables{"--delimiter '||'": "id|name / 1|bolt"}},
		"spaces":           {"x y / 1 2 / 3 4", "line 1", tables{"--delimiter ' '": "x|y / 1|2 / 3|4"}},
		"two delimiters":   {"a,b;c / d,e;f", "line 1", tables{"--delimiter ,": "a|b;c / d|e;f", "--delimiter ';'": "a,b|c / d,e|f"}},
		"apostrophes": {"1,'Lee, Ann',5 / 2,'Ek, Bo',6", "line 1", tables{
			`--quote "'"`: "column1|column2|column3 / 1|Lee, Ann|5 / 2|Ek, Bo|6"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, refusal := tableOf(t, inputOf(t, linesOf(c.text), "", nil))
			require.ErrorContains(t, refusal, "in.csv, "+c.place+":")
			for flag, want := range c.advised {
				require.ErrorContains(t, refusal, flag)
				got, err := tableOf(t, inputOf(t, linesOf(c.text), "", settingOf(flag)))
				require.NoError(t, err, flag)
				require.Equal(t, want, got, flag)
			}
		})
	}
}

// settingOf turns a flag, as a message has it, into its setting.
func settingOf(flag string) settings {
	name, value, hasValue := strings.Cut(strings.TrimPrefix(flag, "--"), " ")
	name, negated := strings.CutPrefix(name, "no-")
	switch {
	case !hasValue:
		value = fmt.Sprint(!negated)
	case len(value) > 2 && value[0] == value[len(value)-1]:
		value = value[1 : len(value)-1]
	}
	return settings{strings.ReplaceAll(name, "-", "_"): value}
}

func TestASecondTableIsFoundAtAnyDepth(t *testing.T) {
	skipIfShort(t)
	for _, above := range []int{1, 2, 40, 150, 3000} {
		text := "id,name\n" + strings.Repeat("1,a\n", above) + "id,name,fee\n" + strings.Repeat("2,b,3\n", 2000)
		_, err := tableOf(t, inputOf(t, text, "", nil))
		require.ErrorContains(t, err, fmt.Sprintf("in.csv, line %d:", above+2))
	}
}

func TestHeadersAndTotalsFarPastTheSampleKeepTheTypes(t *testing.T) {
	const count = sampleBytes / 80
	export := "id,note\n-,text\n" + strings.Repeat("1,"+strings.Repeat("x", 100)+"\n", count)
	text := export + textfile.BOM + export + "Total,\n"
	given := settings{"skip_after_header": "1"}
	_, err := tableOf(t, inputOf(t, text, "", given))
	require.ErrorContains(t, err, fmt.Sprintf("line %d: the row repeats the header", count+3))
	given["skip_repeated_headers"] = "true"
	_, err = tableOf(t, inputOf(t, text, "", given))
	require.ErrorContains(t, err, "--skip-last-rows 1")
	given["skip_last_rows"] = "1"
	schema, got, err := readInput(t.Context(), inputOf(t, text, "", given))
	require.NoError(t, err)
	require.Equal(t, "id long, note text", schema)
	require.Len(t, got, 2*count)
}

func TestEveryFileOfAFolderIsJudged(t *testing.T) {
	const first = "Day 1\nk,v\n1,2\n"
	for later, want := range map[string]string{
		"3,4 / 5,6 / k,v / 7,8":         "b.csv, line 3: the header of",
		"3, / k,v / 7,8":                "b.csv, line 2: the header of",
		"k,v / s,kg / 7,8":              "b.csv, line 2: the row (\"s\", \"kg\") looks like a second header row",
		"k,v / 7,8 / 1,1 / Total,9 / ,": "b.csv, line 4: the row (\"Total\", \"9\") looks like a totals row",
	} {
		_, err := tableOf(t, Input{Files: saved(t, "a.csv", first, "b.csv", linesOf(later))})
		require.ErrorContains(t, err, want)
	}
	_, err := tableOf(t, Input{Files: saved(t, "a.csv", "1,2\n", "b.csv", "k,v\n3,4\n")})
	require.ErrorContains(t, err, "b.csv, line 1: the row looks like a header")
	got, err := tableOf(t, Input{Files: saved(t, "a.csv", "k,v\n1,2\n", "b.csv", first)})
	require.NoError(t, err)
	require.Equal(t, "k|v / 1|2 / 1|2", got)
}

func TestEverySkippedLineIsCounted(t *testing.T) {
	files := saved(t, "a.csv", "Day 1\n\nk,v\ns,kg\n1,2\n\nk,v\n,\n3,4\nTotal,6\n", "b.csv", "sep=,\nDay 2\nk,v\ns,kg\n5,6\nTotal,6\n")
	given := settings{"skip_after_header": "1", "skip_repeated_headers": "true", "skip_last_rows": "1"}
	var mu sync.Mutex
	counts, options := map[string]int64{}, twoReaders
	options.Skip = func(what string, lines int64) {
		mu.Lock()
		defer mu.Unlock()
		counts[what] += lines
	}
	got, err := scanned(t.Context(), opened(t, Input{Files: files, Settings: workertest.Settings(t, "", given)}), options)
	require.NoError(t, err)
	require.Equal(t, rows{{"1", "2"}, {"3", "4"}, {"5", "6"}}, got.rows)
	require.Equal(t, map[string]int64{
		"title line": 4, "extra header row": 2, "blank line": 1, "repeated header": 1, "empty row": 1, "last row": 2,
	}, counts)
}

func TestPartFilesHaveNoHeaderByDefault(t *testing.T) {
	for _, name := range []string{"000000_0", "part-m-00000", "part-00000", "part-00000-1f2e-c000.csv"} {
		_, err := tableOf(t, Input{Files: saved(t, name, "Ann,Oslo\nBob,Rome\n")})
		require.True(t, worker.HasCode(err, worker.CodeAmbiguous), name)
	}
}

func TestADeclaredSchemaGetsTheSameAdvice(t *testing.T) {
	_, err := tableOf(t, inputOf(t, "t,mass\ns,kg\n1,2\n", "t int, mass int", nil))
	require.ErrorContains(t, err, "--skip-after-header 1")
	_, err = tableOf(t, inputOf(t, "zip,n\n00731,2\n", "a text, b text", nil))
	require.ErrorContains(t, err, "give --header if it names the columns, or --no-header")
}

func TestADatFileInAnotherDialectIsOrdinaryText(t *testing.T) {
	given := workertest.Settings(t, "", settings{"delimiter": "|", "header": "true"})
	got, err := tableOf(t, Input{Files: saved(t, "in.dat", "k|v\n1|\"a|b\"\n2|c\n"), Settings: given})
	require.NoError(t, err)
	require.Equal(t, "k|v / 1|a|b / 2|c", got)
}
