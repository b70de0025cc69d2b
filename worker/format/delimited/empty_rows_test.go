package delimited

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/vqload/vqload/worker/format/textfile"
)

func TestNoRowOfOnlyDelimitersIsDroppedUnseen(t *testing.T) {
	skipIfShort(t)
	const (
		skipped = "skipped 2 rows of only delimiters as blank; to load such rows as NULLs, give --no-skip-empty-rows"
		read    = "read 2 rows of only delimiters as NULLs; to leave such rows out, give --skip-empty-rows"
		plain   = "k,v\n1,a\n,\n2,b\n,\n"
	)
	withCRLF := strings.ReplaceAll(plain, "\n", "\r\n")
	late := strings.Repeat("1,"+strings.Repeat("x", 4000)+"\r\n", 300)
	for name, c := range map[string]struct {
		text, declared string
		given          settings
		rows, faults   int
		notice         string
	}{
		"CRLF":                       {text: withCRLF, rows: 2, faults: 2},
		"a byte order mark":          {text: textfile.BOM + plain, rows: 2, faults: 2},
		"semicolons":                 {text: strings.ReplaceAll(plain, ",", ";"), rows: 2, faults: 2},
		"a byte order mark and CRLF": {text: textfile.BOM + withCRLF, rows: 2, notice: skipped},
		"semicolons and CRLF":        {text: strings.ReplaceAll(withCRLF, ",", ";"), rows: 2, notice: skipped},
		"a title":                    {text: "Report\n" + plain, rows: 2, notice: skipped},
		"a title, declared":          {text: "Report\n" + plain, declared: "k int, v text", rows: 2, notice: skipped},
		"beyond the sample":          {text: textfile.BOM + "k,v\r\n" + late + ",\r\n,\r\n", rows: 300, notice: skipped},
		"as a database saves":        {text: plain, rows: 2, faults: 2},
		"the same, late":             {text: "k,v\n" + late + ",\n", rows: 300, faults: 1},
		"no column always filled":    {text: "k;v\n1;\n;\n;b\n;\n", rows: 4, notice: read},
		"declared":                   {text: plain, declared: "k int, v text", rows: 4, notice: read},
		"declared, one sign":         {text: textfile.BOM + plain, declared: "k int, v text", rows: 2, faults: 2},
		"declared, two signs":        {text: textfile.BOM + strings.ReplaceAll(plain, ",", ";"), declared: "k int, v text", rows: 2, notice: skipped},
		"declared as text":           {text: textfile.BOM + withCRLF, declared: "k text, v text", rows: 2, notice: skipped},
		"where the sample ends":      {text: "k,v,w\r\n" + strings.Repeat("a,1,2\r\n", 100) + strings.Repeat(",,\r\n", 270_000) + "b,3,4\r\n", declared: "k text, v int, w int", rows: 101, faults: 270_000},
		"below a table":              {text: "k,v,w\r\n1,a,\r\n,,\r\n,,\r\n", rows: 1, notice: skipped},
		"below a declared table":     {text: "k,v,w\n1,a,\n,,\n,,\n", declared: "k int, v text, w text", rows: 1, faults: 2},
		"below a pair":               {text: "x,y\n1,2\n,\n,\n", rows: 1, faults: 2},
		"told to keep":               {text: textfile.BOM + plain, given: settings{"skip_empty_rows": "false"}, rows: 4},
		"told to skip":               {text: plain, given: settings{"skip_empty_rows": "true"}, rows: 2},
		"one column":                 {text: "k\r\n1\r\n\r\n2\r\n", rows: 3},
	} {
		t.Run(name, func(t *testing.T) {
			var notice string
			options := twoReaders
			options.Notify = func(text string) { notice += text }
			got, err := scanned(t.Context(), opened(t, inputOf(t, c.text, c.declared, c.given)), options)
			require.NoError(t, err)
			require.Len(t, got.rows, c.rows)
			require.Len(t, got.faults, c.faults)
			require.Equal(t, c.notice, notice)
			for _, fault := range got.faults {
				require.Contains(t, fault, "give --skip-empty-rows to leave such rows out, or --no-skip-empty-rows")
			}
		})
	}
}

func TestEmptyRowsObeyTheOptionInARejectFileAndAtTheStart(t *testing.T) {
	first, err := scanned(t.Context(), opened(t, inputOf(t, "id,a,b\n1,x,y\n,,\n2,z,w\n", "", nil)), twoReaders)
	require.NoError(t, err)
	require.Len(t, first.faults, 1)
	for text, filled := range map[string]rows{string(first.rejects): nil, ",,\n1,x,y\n2,z,w\n": {{"1", "x", "y"}, {"2", "z", "w"}}} {
		for skip, want := range map[string]rows{"true": filled, "false": append(rows{{null, null, null}}, filled...)} {
			got, err := scanned(t.Context(), opened(t, inputOf(t, text, "", settings{"skip_empty_rows": skip})), twoReaders)
			require.NoError(t, err)
			require.Equal(t, want, got.rows, text)
		}
	}
}
