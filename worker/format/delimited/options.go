package delimited

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/format/infer"
	"github.com/vqload/vqload/worker/format/textfile"
)

// options are what the user said about reading. The rest is sniffed.
type options struct {
	declared column.Schema
	// staged is true of a .dat file, which has the insert worker's dialect.
	staged  bool
	charset properties.Charset
	// The separators are nil when they are not given.
	fieldEnds, rowEnds []string
	// quote and escape are empty where the text has none.
	quote, escape string
	// quoteGiven says that the user vouches for the quotes, so that none is taken for a stray one.
	quoteGiven bool
	// mostlyQuoted is true when most of the first rows have a value in quotes, which are then no ordinary text.
	mostlyQuoted bool

	header, headerGiven bool
	skipRows            int
	skipGiven           bool
	skipLastRows        int
	padRows             bool
	emptyRows           emptyRows

	// values are the options for numbers, dates and NULLs.
	values *infer.Options

	mostRowBytes, mostColumns, concurrency int
}

func newOptions(input format.Input, staged bool) (*options, error) {
	s := input.Settings
	o := &options{
		declared: input.Schema, staged: staged, charset: utf8Charset, quote: `"`,
		header: properties.ReadHeader.Of(s), headerGiven: staged || properties.ReadHeader.IsSet(s),
		skipRows: properties.ReadSkipRows.Of(s), skipGiven: staged || properties.ReadSkipRows.IsSet(s),
		skipLastRows: properties.ReadSkipLastRows.Of(s), padRows: properties.ReadPadRows.Of(s), escape: properties.ReadEscape.Of(s),
		quoteGiven:   staged || properties.ReadQuote.IsSet(s),
		mostRowBytes: int(properties.MaxRowSize.Of(s)), mostColumns: properties.MaxColumns.Of(s), concurrency: properties.Concurrency.Of(s),
	}
	if properties.ReadSkipEmptyRows.Of(s) {
		o.emptyRows = blankRows
	}
	var err error
	o.values, err = infer.OptionsOf(input)
	if err != nil {
		return nil, err
	}
	return o, o.takeMarks(input)
}

func (o *options) takeMarks(input format.Input) error {
	s := input.Settings
	if o.staged {
		d, err := DialectOf(s)
		if err != nil {
			return err
		}
		o.charset, o.quote, o.fieldEnds, o.rowEnds = d.Charset, d.Quote, []string{d.FieldSeparator}, []string{d.RowSeparator}
	}
	if properties.ReadEncoding.IsSet(s) {
		o.charset = properties.ReadEncoding.Of(s)
	}
	if properties.ReadQuote.IsSet(s) {
		o.quote = properties.ReadQuote.Of(s)
	}
	if o.escape == o.quote {
		// That is how quotes are doubled anyway.
		o.escape = ""
	}
	if properties.ReadRowSeparator.IsSet(s) {
		o.rowEnds = []string{properties.ReadRowSeparator.Of(s)}
	}
	if delimiter := properties.ReadDelimiter.Of(s); input.AnyDelimiter && delimiter != "" {
		o.fieldEnds = strings.Split(delimiter, "")
	} else if delimiter != "" {
		o.fieldEnds = []string{delimiter}
	}
	// Who says LF means a line end, and does not want a CR in the last column.
	if slices.Equal(o.rowEnds, lineEnds[:1]) && !strings.Contains(strings.Join(o.fieldEnds, "")+o.quote, "\r") {
		o.rowEnds = lineEnds
	}
	rowEnd := lineEnds[0]
	if o.rowEnds != nil {
		rowEnd = o.rowEnds[0]
	}
	for _, fieldEnd := range o.fieldEnds {
		if err := o.checkMarks(fieldEnd, rowEnd); err != nil {
			return err
		}
	}
	return nil
}

func (o *options) checkMarks(fieldEnd, rowEnd string) error {
	return checkMarks(mark{fieldEnd, delimiterOption}, mark{rowEnd, rowSeparatorOption},
		mark{o.quote, quoteOption}, mark{o.escape, escapeOption})
}

// fingerprint changes with every option that can change the rows. Stored records
// hold a hash of this text, so its form must stay as it is.
func (o *options) fingerprint() string {
	return fmt.Sprintf("%q %t %q %q %d %d %t %d %s",
		o.quote, o.quoteGiven, o.escape, o.charset.Name, o.skipRows, o.skipLastRows, o.padRows, o.emptyRows, o.values.Fingerprint())
}

func (o *options) decoding() textfile.Options {
	ignoreBOM := o.staged && !textfile.IsUnicode(o.charset)
	return textfile.Options{Charset: o.charset, IgnoreBOM: ignoreBOM, Concurrency: o.concurrency, Expected: "delimited text"}
}
