package main

import (
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
)

// textFlags say how delimited text is read.
type textFlags struct {
	Delimiter           *string  `group:"Reading text" property:"delimiter" placeholder:"TEXT" help:"Field separator, such as ';' or '\\t'."`
	Quote               *string  `group:"Reading text" property:"quote" placeholder:"CHAR" help:"Quote character."`
	Escape              *string  `group:"Reading text" property:"escape" placeholder:"CHAR" help:"Escape character, such as '\\'."`
	RowSeparator        *string  `group:"Reading text" property:"row_separator" placeholder:"TEXT" help:"Row separator, when it is not a line end."`
	Header              *bool    `group:"Reading text" property:"header" negatable:"" help:"Whether the first row names the columns."`
	SkipRows            *string  `group:"Reading text" property:"skip_rows" placeholder:"N" help:"Lines above the header."`
	SkipAfterHeader     *string  `group:"Reading text" property:"skip_after_header" placeholder:"N" help:"Rows below the header, such as units."`
	SkipRepeatedHeaders *bool    `group:"Reading text" property:"skip_repeated_headers" negatable:"" help:"Whether copies of the header are left out."`
	SkipLastRows        *string  `group:"Reading text" property:"skip_last_rows" placeholder:"N" help:"Rows below the table, such as totals."`
	PadRows             *bool    `group:"Reading text" property:"pad_rows" help:"Give NULL for the last fields of a row that lacks them."`
	SkipEmptyRows       *bool    `group:"Reading text" property:"skip_empty_rows" negatable:"" help:"Whether rows with only empty fields are left out."`
	Encoding            *string  `group:"Reading text" property:"encoding" placeholder:"NAME" help:"Encoding, such as windows-1252."`
	DateFormat          *string  `group:"Reading text" property:"date_format" placeholder:"FORMAT" help:"dmy, mdy, ymd, epoch, epoch_ms, or a pattern such as dd.MM.yyyy."`
	CenturyStart        *string  `group:"Reading text" property:"century_start" placeholder:"YEAR" help:"First of the hundred years that two-digit years stand for."`
	DecimalSeparator    *string  `group:"Reading text" property:"decimal_separator" placeholder:"CHAR" help:"'.' or ','."`
	NullValue           []string `group:"Reading text" sep:"none" placeholder:"TEXT" help:"Text that stands for NULL, such as '\\N'. Repeat it for several. Two backslashes are one, as in Sqoop."`
}

// addTo adds the flags that were given to a load's property values.
func (f textFlags) addTo(values map[string]string) {
	var quoted []string
	for _, text := range f.NullValue {
		text = strings.ReplaceAll(text, `\\`, `\`)
		values[properties.ReadNullValue.Alias] = text
		quoted = append(quoted, worker.Enclose(text, `"`))
	}
	if len(quoted) > 1 {
		values[properties.ReadNullValues.Alias] = strings.Join(quoted, ",")
	}
	addProperties(values, &f)
}
