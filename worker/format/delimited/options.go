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

// options are what the user said about reading. What is not given is sniffed.
type options struct {
	declared column.Schema
	readable format.List
	// isDAT is true of a .dat file, which has the insert worker's dialect.
	isDAT   bool
	charset properties.Charset
	// The separators are nil when they are not given.
	delimiters, rowEnds []string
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
	emptyRows           emptyRowMeaning

	// values are the options for numbers, dates and NULLs.
	values *infer.Options

	maxRowBytes, maxColumns, concurrency int
}

func newOptions(input format.Input, isDAT bool) (*options, error) {
	s := input.Settings
	o := &options{
		declared: input.Schema, readable: input.Readable, isDAT: isDAT, charset: utf8Charset, quote: `"`,
		header: properties.ReadHeader.Of(s), headerGiven: isDAT || properties.ReadHeader.IsSet(s),
		skipRows: properties.ReadSkipRows.Of(s), skipGiven: isDAT || properties.ReadSkipRows.IsSet(s),
		skipLastRows: properties.ReadSkipLastRows.Of(s), padRows: properties.ReadPadRows.Of(s), escape: properties.ReadEscape.Of(s),
		quoteGiven:  isDAT || properties.ReadQuote.IsSet(s),
		maxRowBytes: int(properties.MaxRowSize.Of(s)), maxColumns: properties.MaxColumns.Of(s), concurrency: properties.Concurrency.Of(s),
	}
	if properties.ReadSkipEmptyRows.Of(s) {
		o.emptyRows = blankRows
	}
	var err error
	o.values, err = infer.OptionsOf(input)
	if err != nil {
		return nil, err
	}
	return o, o.readSeparators(input)
}

// readSeparators takes the charset, the separators and the quote, and refuses those that clash.
func (o *options) readSeparators(input format.Input) error {
	s := input.Settings
	if o.isDAT {
		d, err := DialectOf(s)
		if err != nil {
			return err
		}
		o.charset, o.quote, o.delimiters, o.rowEnds = d.Charset, d.Quote, []string{d.FieldSeparator}, []string{d.RowSeparator}
	}
	if properties.ReadEncoding.IsSet(s) {
		o.charset = properties.ReadEncoding.Of(s)
	}
	if properties.ReadQuote.IsSet(s) {
		o.quote = properties.ReadQuote.Of(s)
	}
	if o.escape == o.quote {
		// A quote before a quote is read as one in any case.
		o.escape = ""
	}
	if properties.ReadRowSeparator.IsSet(s) {
		o.rowEnds = []string{properties.ReadRowSeparator.Of(s)}
	}
	if delimiter := properties.ReadDelimiter.Of(s); input.AnyDelimiter && delimiter != "" {
		o.delimiters = strings.Split(delimiter, "")
	} else if delimiter != "" {
		o.delimiters = []string{delimiter}
	}
	// A user who gives LF means any line end, and does not want a CR in the last column.
	if slices.Equal(o.rowEnds, lineEnds[:1]) && !strings.Contains(strings.Join(o.delimiters, "")+o.quote, "\r") {
		o.rowEnds = lineEnds
	}
	rowEnd := lineEnds[0]
	if o.rowEnds != nil {
		rowEnd = o.rowEnds[0]
	}
	for _, delimiter := range o.delimiters {
		if err := o.checkSymbols(delimiter, rowEnd); err != nil {
			return err
		}
	}
	return nil
}

func (o *options) checkSymbols(delimiter, rowEnd string) error {
	return checkSymbols(symbol{delimiter, delimiterOption}, symbol{rowEnd, rowSeparatorOption},
		symbol{o.quote, quoteOption}, symbol{o.escape, escapeOption})
}

// fingerprint changes with every option that can change the rows. Stored records
// hold a hash of this text, so its form must stay as it is.
func (o *options) fingerprint() string {
	return fmt.Sprintf("%q %t %q %q %d %d %t %d %s",
		o.quote, o.quoteGiven, o.escape, o.charset.Name, o.skipRows, o.skipLastRows, o.padRows, o.emptyRows, o.values.Fingerprint())
}

func (o *options) decoding() textfile.Options {
	ignoreBOM := o.isDAT && !textfile.IsUnicode(o.charset)
	return textfile.Options{
		Charset: o.charset, IgnoreBOM: ignoreBOM, Concurrency: o.concurrency, Expected: "delimited text", Readable: o.readable,
	}
}

// nonDataOptions say what becomes of lines that are as wide as rows, but belong to a header or
// a footer. Where the user has not said, such a line is a bad row. The fields, in this order, are
// part of the source's fingerprint.
type nonDataOptions struct {
	afterHeader                        int
	skipRepeats                        bool
	findExtra, findRepeats, findFooter bool
}

func nonDataOptionsOf(s *properties.Settings, isDAT bool) nonDataOptions {
	return nonDataOptions{
		afterHeader: properties.ReadSkipAfterHeader.Of(s), skipRepeats: properties.ReadSkipRepeatedHeaders.Of(s),
		findExtra:   !isDAT && !properties.ReadSkipAfterHeader.IsSet(s),
		findRepeats: !properties.ReadSkipRepeatedHeaders.IsSet(s) || properties.ReadSkipRepeatedHeaders.Of(s),
		findFooter:  !isDAT && !properties.ReadSkipLastRows.IsSet(s),
	}
}

// syntax returns the syntax that has these separators and the user's other marks.
func (o *options) syntax(delimiters, rowEnds []string) *syntax {
	s := newSyntax(delimiters, rowEnds, o.quote)
	if o.escape != "" {
		s.escape, s.simple = []byte(o.escape), false
		s.escapable = strings.Join(slices.Concat(delimiters, rowEnds), "") + "\r\n" + o.quote + o.escape
		s.starts[o.escape[0]], s.marks = true, byteSetOf(s.escapable)
	}
	return s
}
