package delimited

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/format/textfile"
	"github.com/vqload/vqload/worker/workertest"
)

func TestFilesAsPeopleSaveThemReadTheSame(t *testing.T) {
	const clean = "id,name,fee,day\n1,Zoë,1234.50,2024-01-31\n2,Bob Li,-0.25,2024-02-03\n"
	swap := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	dates := func(first, second string) string { return swap("2024-01-31", first, "2024-02-03", second) }
	for name, text := range map[string]string{
		"clean":                   clean,
		"semicolons":              swap(",", ";"),
		"tabs":                    swap(",", "\t"),
		"Ctrl-A":                  swap(",", "\x01"),
		"pipes":                   swap(",", "|"),
		"a space after commas":    swap(",", ", ", "Bob Li", `"Bob Li"`),
		"no space before a quote": swap(",Bob Li", `,"Bob Li"`, ",", ", "),
		"CRLF":                    swap("\n", "\r\n"),
		"CR":                      swap("\n", "\r"),
		"CR CR LF":                swap("\n", "\r\r\n"),
		"mixed line ends":         swap("day\n", "day\r\n"),
		"no last line end":        strings.TrimSuffix(clean, "\n"),
		"blank lines":             "\n" + swap("\n", "\n\n  \r\n"),
		"UTF-8 mark":              textfile.BOM + clean,
		"UTF-16LE":                encoded(t, textfile.BOM+clean, "UTF-16LE"),
		"UTF-16BE":                encoded(t, textfile.BOM+clean, "UTF-16BE"),
		"UTF-32LE":                encoded(t, textfile.BOM+clean, "UTF-32LE"),
		"a title":                 "Fees for 2024\n" + clean,
		"a title with a comma":    "Fees, by day\n\n" + clean,
		"a padded title":          "Fees,,,\n,,,\n" + clean,
		"export details":          "Exported,2024-03-01\nRows,2\n\n" + clean,
		"names of groups":         "Who,,What,\n" + clean,
		"uneven groups":           "Key,Who,What,\n" + clean,
		"Excel's separator line":  "sep=;\r\n" + swap(",", ";"),
		"all quoted":              `"` + strings.TrimSuffix(swap(",", `","`, "\n", "\"\r\n\""), `"`),
		"spaces in the header":    swap("id,name,fee,day", " id,name ,fee , day"),
		"a trailing delimiter":    swap("\n", ",\n"),
		"decimal commas":          swap(",", ";", ".", ","),
		"points for thousands":    swap(",", ";", "1234.50", "1.234,50", ".", ","),
		"spaces for thousands":    swap(",", ";", "1234.50", "1\u00A0234,50", ".", ","),
		"commas for thousands":    swap("1234.50", `"1,234.50"`),
		"day first":               dates("31/01/2024", "03/02/2024"),
		"month first":             dates("1/31/2024", "2/3/2024"),
		"dates with points":       dates("31.01.2024", "3.2.2024"),
		"year first":              dates("2024/01/31", "2024/2/3"),
		"names of months":         dates("31 Jan 2024", "03-FEB-2024"),
		"names of months first":   dates(`"January 31, 2024"`, "Feb 3 2024"),
	} {
		for _, declared := range []string{"", "id long, name text, fee decimal(18,2), day localdate"} {
			t.Run(name, func(t *testing.T) {
				schema, got, err := readInput(t.Context(), inputOf(t, text, declared, nil))
				require.NoError(t, err)
				require.Equal(t, "id long, name text, fee decimal(18,2), day localdate", schema)
				require.Equal(t, rows{{"1", "Zoë", "1234.50", "2024-01-31"}, {"2", "Bob Li", "-0.25", "2024-02-03"}}, got)
			})
		}
	}
}

func TestRead(t *testing.T) {
	for name, c := range map[string]struct {
		text, declared string
		given          settings
		schema         string
		want           rows
	}{
		"NULL and its look-alikes":     {text: "k,v\n1,\n2,\"\"\n3,NULL\n4,\\N\n", want: rows{{"1", null}, {"2", ""}, {"3", "NULL"}, {"4", `\N`}}},
		"line ends inside quotes":      {text: "k,v\r\n7,\"up\n8,down\"\r\n1,\"p\r\nq\"\r\n", want: rows{{"7", "up\n8,down"}, {"1", "p\r\nq"}}},
		"blank lines of one column":    {text: "v\n4\n\n6\n", schema: "v long", want: rows{{"4"}, {null}, {"6"}}},
		"backslashes":                  {text: "v\n\\.\nD:\\new\\tmp\\\nab\x00cd\n", want: rows{{`\.`}, {`D:\new\tmp\`}, {"ab\x00cd"}}},
		"a line feed's byte in UTF-16": {text: "\xFF\xFEs\x00k\x00u\x00\n\x00\x0A\x01\n\x00", schema: "sku text", want: rows{{"Ċ"}}},
		"stray and doubled quotes":     {text: "k,v\n1,5\" nail\n2,\"a \"\"b\"\"\"\n3,x\"\"y\n", want: rows{{"1", `5" nail`}, {"2", `a "b"`}, {"3", `x""y`}}},
		"spaces around text stay":      {text: "k,v\n 1 , a \n2,b\n", want: rows{{"1", " a "}, {"2", "b"}}},
		"blank numbers":                {text: "k,v\n1,\"\"\n2,  \n3,4\n", schema: "k long, v long", want: rows{{"1", null}, {"2", null}, {"3", "4"}}},
		"no header":                    {text: "1,a\n2,b\n", schema: "column1 long, column2 text", want: rows{{"1", "a"}, {"2", "b"}}},
		"no header, decimal commas":    {text: "1,5;2,5\n3,5;4,5\n", want: rows{{"1.5", "2.5"}, {"3.5", "4.5"}}},
		"no header, as told":           {text: "a,b\nc,d\n", given: settings{"header": "false"}, want: rows{{"a", "b"}, {"c", "d"}}},
		"years in the header":          {text: "land,2019,2020\nx,1,2\n", schema: "land text, 2019 long, 2020 long", want: rows{{"x", "1", "2"}}},
		"blank and repeated names":     {text: ",a,a,a_2\nw,x,y,z\n", schema: "column1 text, a text, a_2 text, a_2_2 text", want: rows{{"w", "x", "y", "z"}}},
		"an unnamed index":             {text: ",v\nx,none\ny,1\nz,2\n", want: rows{{"x", "none"}, {"y", "1"}, {"z", "2"}}},
		"only a header":                {text: "a,b\n", schema: "a text, b text"},
		"an empty file, declared":      {declared: "a long", schema: "a long"},
		"declared, no header":          {text: "a,1\nb,2\n", declared: "v text, k int", want: rows{{"a", "1"}, {"b", "2"}}},
		"declared text, no header":     {text: "a,b\nc,d\n", declared: "x text, y text", want: rows{{"a", "b"}, {"c", "d"}}},
		"declared, one name":           {text: "nr,v\n1,a\n", declared: "k int, v text", want: rows{{"1", "a"}}},
		"declared, a name as a value":  {text: "1,v\n", declared: "k int, v text", want: rows{{"1", "v"}}},
		"three declared decimals":      {text: "1;1.234\n", declared: "k int, n decimal(9,3)", want: rows{{"1", "1.234"}}},
		"points among semicolons":      {text: "a;b\n1.234;2.5\n", want: rows{{"1.234", "2.5"}}},
		"declared, other names":        {text: "nr,word\n1,a\n", declared: "k int, v text", given: settings{"header": "true"}, want: rows{{"1", "a"}}},
		"declared, another order":      {text: "Unit Price,ID\n2.5,007\n", declared: "id int, unit_price double", want: rows{{"7", "2.5"}}},
		"declared, trailing pipes":     {text: "1|a|\n2|b|\n", declared: "k int, v text", want: rows{{"1", "a"}, {"2", "b"}}},
		"a null value": {
			text: "k,v\nNA,NA\n\"NA\",\"NA\"\n1,\n", given: settings{"null_value": "NA"}, schema: "k long, v text",
			want: rows{{null, null}, {null, "NA"}, {"1", ""}},
		},
		"long separators": {
			text: "k||v<>\n1||«a||b««<>\n«<>\n2||", given: settings{"delimiter": "||", "row_separator": `<>\n`, "quote": "«"},
			want: rows{{"1", "a||b«<>\n"}, {"2", null}},
		},
		"no quotes":      {text: "k\tv\n1\t\"a\n", given: settings{"quote": "none", "delimiter": "tab"}, want: rows{{"1", `"a`}}},
		"skipped lines":  {text: "\"x\ny,z\nk,v\n1,a\n", given: settings{"skip_rows": "2"}, want: rows{{"1", "a"}}},
		"windows-1252":   {text: "v\ncr\xE8me \x80\n", given: settings{"encoding": "cp1252"}, want: rows{{"crème €"}}},
		"a given order":  {text: "d\n03/04/25\n", given: settings{"date_format": "mdy"}, want: rows{{"2025-03-04"}}},
		"a given comma":  {text: "a;b\n1,234;1.234\n", given: settings{"decimal_separator": ","}, want: rows{{"1.234", "1234"}}},
		"a given point":  {text: "a;b\n1,234;1.234\n", given: settings{"decimal_separator": "."}, want: rows{{"1234", "1.234"}}},
		"a compact date": {text: "k,d\n12,20240315\n", given: settings{"date_format": "yyyyMMdd"}, want: rows{{"12", "2024-03-15"}}},
		"a pattern with a time": {
			text: "a;b\n03.04.2025 1:05:09.25 PM +02:00;03.04.2025\n", given: settings{"date_format": "dd.MM.yyyy h:mm:ss.SSS a XXX"},
			want: rows{{"2025-04-03 11:05:09.25+00:00", "2025-04-03"}},
		},
		"AM and PM":            {text: "t\n1/31/2024 12:05 AM\n2/1/2024 12:05:01 pm\n", want: rows{{"2024-01-31 00:05:00"}, {"2024-02-01 12:05:01"}}},
		"another column tells": {text: "a;b;c;d\n03/04/2025;13/04/2025;1,250;2,5\n", want: rows{{"2025-04-03", "2025-04-13", "1.250", "2.5"}}},
		"both orders agree":    {text: "d\n01/01/2025\n", want: rows{{"2025-01-01"}}},
	} {
		t.Run(name, func(t *testing.T) {
			schema, got, err := readInput(t.Context(), inputOf(t, c.text, c.declared, c.given))
			require.NoError(t, err)
			require.Equal(t, c.want, got)
			if c.schema != "" {
				require.Equal(t, c.schema, schema)
			}
		})
	}
}

func TestRefusalsNameThePlaceAndTheRemedy(t *testing.T) {
	for name, c := range map[string]struct {
		text, declared string
		given          settings
		want           []string
	}{
		"too many fields":         {text: "k,v\n1,red,blue\n", want: []string{"in.csv, line 2", "3 fields", "2 columns"}},
		"too many, all text":      {text: "k,v\na,b,c\nd,e,f\n", want: []string{"line 2", "3 fields", "--skip-rows"}},
		"too few fields":          {text: "k,v\n\"1\n\",a\n\n2\n3,c\n", want: []string{"line 5", "1 field,"}},
		"a short first row":       {text: "1\n2,b\n3,c\n", declared: "k int, v text", want: []string{"line 1", "1 field,"}},
		"not a number":            {text: "Title\nk,v\n1,a\nabc,b\n", declared: "k int, v text", want: []string{"line 4", `column k: "abc" is not a whole number`}},
		"a bad first row":         {text: "abc,1\n2,2\n", declared: "k int, v int", want: []string{"line 1", `"abc"`}},
		"a first row with n/a":    {text: "n/a,x\n2,y\n", declared: "k int, v text", want: []string{"line 1", `"n/a"`}},
		"a first row with a typo": {text: "1O,x\n2,y\n", declared: "k int, v text", want: []string{"line 1", `"1O"`}},
		"a first row of words":    {text: "abc,x\n2,y\n", declared: "k int, v text", want: []string{"line 1", `"abc"`, "give --header"}},
		"a name out of place":     {text: "b,x\n1,2\n", declared: "a int, b int", want: []string{"line 1", "lacks a, and has b as column 1", "--skip-rows 1 --no-header"}},
		"a point and semicolons":  {text: "k;n\n1;1.234\n", want: []string{"column n", "--decimal-separator"}},
		"a decimal misfit":        {text: "v\n1.234\n", declared: "v decimal(9,2)", want: []string{`Error processing value "1.234" as precision 9 and scale 2`}},
		"ambiguous dates":         {text: "k,d\n1,03/04/2025\n2,05/06/2025\n", want: []string{"line 2", "column d", "03/04/2025", "--date-format dmy"}},
		"ambiguous, declared":     {text: "d\n03/04/2025\n", declared: "d date", want: []string{"ambiguous", "--date-format"}},
		"both orders":             {text: "d\n13/04/2025\n04/13/2025\n", declared: "d date", want: []string{"line 2", "--date-format"}},
		"ambiguous numbers":       {text: "k,n\n1,\"1,234\"\n", want: []string{"1,234", "--decimal-separator"}},
		"a point among commas":    {text: "a;b\n1.234;2,5\n", want: []string{"column a", "--decimal-separator"}},
		"a foreign point":         {text: "n\n1.5\n", declared: "n double", given: settings{"decimal_separator": ","}, want: []string{"line 2", "decimal commas"}},
		"not UTF-8":               {text: "k,v\n1,cr\xE8me\n", want: []string{"line 2", "column v", "--encoding"}},
		"a header not UTF-8":      {text: "k,cr\xE8me\n1,a\n", want: []string{"line 1", "--encoding"}},
		"UTF-16, unmarked":        {text: "k\x00,\x00v\x00\n\x00", want: []string{"--encoding"}},
		"half a surrogate":        {text: "\xFF\xFEv\x00\n\x00\x00\xD8\n\x00", want: []string{"line 2", "UTF-16LE", "--encoding"}},
		"not in the charset":      {text: "v\na\x81\n", given: settings{"encoding": "windows-1252"}, want: []string{"line 2", "windows-1252"}},
		"a contrary mark":         {text: textfile.BOM + "v\n", given: settings{"encoding": "latin1"}, want: []string{"byte order mark", "--encoding"}},
		"an unclosed quote":       {text: "k,v\n1,a\n2,\"b\n3,c\n", want: []string{"line 3", "never closed"}},
		"text after a quote":      {text: "k,v\n1,\"Big\" Jim\n", want: []string{"line 2", "column v", "closing quote"}},
		"an old workbook":         {text: "\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1", want: []string{"save the sheet as CSV"}},
		"JSON lines":              {text: `{"k":1,"v":2}` + "\n", want: []string{"is JSON"}},
		"no such day":             {text: "d\n13.01.2024\n31.02.2024\n", declared: "d date", want: []string{"line 3", "no valid localdate among dates in the order dmy"}},
		"an empty file":           {want: []string{"is empty", "--schema"}},
		"another width":           {text: "a,b,c\n1,2,3\n", declared: "a int, b int", want: []string{"3 columns", "schema has 2"}},
		"past the last column":    {text: "k,\n1,\n2,x\n", declared: "k int", want: []string{"line 3", "follows the last column"}},
		"a long row":              {text: "k,v\n1," + strings.Repeat("x", 200) + "\n", given: settings{"max_row_size": "100"}, want: []string{"line 2", "vqload.limit.rowSize"}},
		"many columns":            {text: "a,b,c,d,e\n", given: settings{"vqload.limit.columns": "3"}, want: []string{"vqload.limit.columns"}},
		"a bad pattern":           {text: "a\n", given: settings{"date_format": "dd/QQ"}, want: []string{"--date-format", "'Q'"}},
		"a quoting delimiter":     {text: "a\n", given: settings{"delimiter": `"`}, want: []string{"--delimiter", "--quote"}},
	} {
		t.Run(name, func(t *testing.T) {
			_, _, err := readInput(t.Context(), inputOf(t, c.text, c.declared, c.given))
			for _, part := range c.want {
				require.ErrorContains(t, err, part)
			}
		})
	}
}

func TestDenodoOptions(t *testing.T) {
	input := inputOf(t, "1;-,x\n2,a;-\n", "k int, a text, b text", settings{"delimiter": ",;", "header": "false"})
	input.AnyDelimiter, input.NullValues = true, map[string]string{"a": "-"}
	got, err := workertest.Read(t.Context(), opened(t, input))
	require.NoError(t, err)
	require.Equal(t, rows{{"1", null, "x"}, {"2", "a", "-"}}, got)
}

func TestNoticesSayWhatWasChosen(t *testing.T) {
	notices := func(input Input) string { return strings.Join(opened(t, input).Info().Notices, "\n") }
	got := notices(inputOf(t, "Report\n\nfee;day;n\n1,5;31.01.2024;1\n2;;n/a\n3;;3\n;;\n", "", nil))
	for _, part := range []string{
		"delimiter ';' (--delimiter)", "2 lines skipped (--skip-rows)", `the header "fee", "day", "n" (--header)`, "fee with decimal commas (--decimal-separator)",
		"day with dates in the order dmy (--date-format)", "fee decimal(18,1), day localdate, n text", `n is text because of "n/a"`,
	} {
		require.Contains(t, got, part)
	}
	require.Contains(t, notices(inputOf(t, "k;fee\n1;2,5\n", "k int, fee double", nil)), "reading fee with decimal commas")
	require.Contains(t, notices(inputOf(t, "k,v\n", "", settings{"delimiter": ";"})), "has no ';', so the table has one column")
	require.NotContains(t, notices(inputOf(t, "zip\n12000\n13000\n00731\n", "", nil)), "--null-value")
	require.Empty(t, notices(inputOf(t, "k\n1\n", "k int", settings{"header": "true", "delimiter": ","})))
}
