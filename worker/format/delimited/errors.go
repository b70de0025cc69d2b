package delimited

import (
	"bytes"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/format/textfile"
)

// These hints name an option without a value.
var (
	delimiterOption    = worker.Option(properties.ReadDelimiter.Declaration, "")
	rowSeparatorOption = worker.Option(properties.ReadRowSeparator.Declaration, "")
	skipRowsOption     = worker.Option(properties.ReadSkipRows.Declaration, "")
	quoteOption        = worker.Option(properties.ReadQuote.Declaration, "")
	escapeOption       = worker.Option(properties.ReadEscape.Declaration, "")
	encodingOption     = worker.Option(properties.ReadEncoding.Declaration, "")
)

// These hints name an option with a value.
var (
	withPadRows       = worker.Option(properties.ReadPadRows.Declaration, "true")
	withSkipEmptyRows = worker.Option(properties.ReadSkipEmptyRows.Declaration, "true")
	withKeepEmptyRows = worker.Option(properties.ReadSkipEmptyRows.Declaration, "false")
)

func withQuote(quote string) worker.Hint {
	return worker.Option(properties.ReadQuote.Declaration, quote)
}

func withDelimiter(delimiter string) worker.Hint {
	return worker.Option(properties.ReadDelimiter.Declaration, properties.FormatSeparator(delimiter))
}

func withSkipRows(lines int64) worker.Hint {
	return worker.Option(properties.ReadSkipRows.Declaration, strconv.FormatInt(lines, 10))
}

func withSkipAfterHeader(rows int) worker.Hint {
	return worker.Option(properties.ReadSkipAfterHeader.Declaration, strconv.Itoa(rows))
}

func withHeader(header bool) worker.Hint {
	return worker.Option(properties.ReadHeader.Declaration, strconv.FormatBool(header))
}

// badInput is the error for text that cannot be set aside as a bad row.
func badInput(place, reason string, hint worker.Hint) error {
	return &worker.Error{Code: worker.CodeBadInput, Place: place, Err: errors.New(reason), Hint: hint}
}

func (o *options) tooLongAt(place string) error {
	return &worker.Error{
		Code: worker.CodeLimit, Place: place,
		Err: fmt.Errorf("the row is longer than the limit of %s", humanize.IBytes(uint64(o.maxRowBytes))),
		Hint: worker.Hintf("look for a quote that is never closed, check %s and %s, or raise '%s'",
			quoteOption, rowSeparatorOption, properties.MaxRowSize.Key),
	}
}

const (
	neverClosed      = "a quote opens a value and is never closed"
	goesOnAfterQuote = "goes on after its closing quote"
	doubleQuotes     = "double the quotes inside a quoted value"
)

func (o *options) neverClosedAt(place string, row []byte) error {
	return badInput(place, neverClosed, o.quoteHint(row, "close it"))
}

// quoteHint is for a row whose quotes make no sense.
func (o *options) quoteHint(row []byte, mend string) worker.Hint {
	if o.seemsEscaped(row, o.quote) {
		return escapeHint()
	}
	if o.mostlyQuoted {
		return worker.Hintf("mend the row, which has a quote too many or too few; a quote inside a quoted value is written twice")
	}
	return worker.Hintf("%s, or give %s if quotes are ordinary text", mend, withQuote("none"))
}

// seemsEscaped reports whether a backslash that is read as ordinary text stands before a mark.
func (o *options) seemsEscaped(row []byte, mark string) bool {
	return o.escape == "" && mark != "" && bytes.Contains(row, []byte(`\`+mark))
}

func escapeHint() worker.Hint {
	return worker.Hintf("if a backslash escapes the character after it, give %s", worker.Option(properties.ReadEscape.Declaration, `\`))
}

func (o *options) undecodableAt(place, what string, text []byte, charset properties.Charset) error {
	return badInput(place, what+" "+textfile.ExplainInvalid(text, charset), o.encodingHint(charset))
}

// encodingHint suggests no encoding, because a wrong one mostly reads without an error.
func (o *options) encodingHint(charset properties.Charset) worker.Hint {
	option := encodingOption
	if o.isDAT {
		option = worker.Hintf("%s or DFInsertWorker.encoding", option)
	}
	if charset.IsUTF8() {
		return worker.Hintf("find out which encoding the file was saved in, and name it with %s", option)
	}
	return worker.Hintf("the file is damaged or has another encoding, which %s names", option)
}

// showCells gives the start of a row for a message.
func showCells(cells []string) string {
	const maxCells, maxCharacters = 8, 30
	var shown []string
	for _, cell := range cells[:min(len(cells), maxCells)] {
		shown = append(shown, fmt.Sprintf("%.*q", maxCharacters, cell))
	}
	if len(cells) > maxCells {
		shown = append(shown, "...")
	}
	return strings.Join(shown, ", ")
}
