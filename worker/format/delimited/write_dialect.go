package delimited

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/textfile"
)

// Quoting says which values a writer encloses in quotes. NULL never is.
type Quoting uint8

// The ways of quoting. Each includes the ones before it.
const (
	// QuoteAsNeeded quotes the values that would not read back without.
	QuoteAsNeeded Quoting = iota
	// QuoteText quotes every text and blob.
	QuoteText
	// QuoteAll quotes every value.
	QuoteAll
)

// Dialect is how rows are written.
type Dialect struct {
	Charset                      properties.Charset
	FieldSeparator, RowSeparator string
	// Quote is one character. It is doubled inside a value.
	Quote string
	// Header starts each file with the column names.
	Header bool
	// Extension ends the names of files.
	Extension string

	Quoting Quoting
	// Null is the text of a NULL. A value with the same text is quoted.
	Null string
	// Backslashes doubles each backslash and writes a NUL as \0, for MySQL.
	Backslashes bool
	// Printers replace the usual text of the columns at some positions.
	Printers map[int]column.Printer
}

var utf8Charset = properties.Charset{Name: "UTF-8", Encoding: unicode.UTF8}

// CSV returns the dialect of RFC 4180, with a header. Rows end in a line feed.
func CSV() Dialect {
	return Dialect{Charset: utf8Charset, FieldSeparator: ",", RowSeparator: "\n", Quote: `"`, Header: true, Extension: csvExtension}
}

// DialectOf returns the dialect that the insert worker's properties describe.
// It refuses one in which some rows could not be read back.
func DialectOf(settings *properties.Settings) (Dialect, error) {
	d := Dialect{
		Charset: properties.Encoding.Of(settings), Quote: properties.QuoteCharacter.Of(settings), Extension: datExtension,
		FieldSeparator: properties.FieldSeparator.Of(settings), RowSeparator: properties.RowSeparator.Of(settings),
	}
	key := func(p properties.Property[string]) worker.Hint {
		return worker.Hintf("'%s'", p.KeyFor(settings.Adapter()))
	}
	field, row, quote := key(properties.FieldSeparator), key(properties.RowSeparator), key(properties.QuoteCharacter)
	if err := checkSymbols(symbol{d.FieldSeparator, field}, symbol{d.RowSeparator, row}, symbol{d.Quote, quote}); err != nil {
		return d, err
	}
	survives := newRoundTrip(d.Charset)
	for _, m := range []symbol{{d.FieldSeparator, field}, {d.RowSeparator, row}, {d.Quote, quote}} {
		if !survives([]byte(m.text)) {
			return d, fmt.Errorf("%s cannot be written in %s; change %s or '%s'",
				m, d.Charset.Name, m.option, properties.Encoding.KeyFor(settings.Adapter()))
		}
	}
	return d, nil
}

// symbol is a separator or a quote, with the option that sets it.
type symbol struct {
	text   string
	option worker.Hint
}

func (m symbol) String() string { return "'" + properties.FormatSeparator(m.text) + "'" }

// checkSymbols refuses separators that cannot be told apart, or from the quote or escape.
func checkSymbols(field, row symbol, characters ...symbol) error {
	for _, separator := range []symbol{field, row} {
		for _, character := range characters {
			if character.text != "" && strings.Contains(separator.text, character.text) {
				return clash(separator, character, "the separator %s holds the quote or escape character %s")
			}
		}
	}
	short, long := field.text, row.text
	if len(short) > len(long) {
		short, long = long, short
	}
	// A reader takes the longer of two matches, which is wrong only if the
	// shorter one and the separators after it can look like the longer.
	if rest, isPrefix := strings.CutPrefix(long, short); isPrefix && startsRunOf(rest, short) {
		return clash(field, row, "the field separator %s and the row separator %s cannot be told apart where fields are empty")
	}
	return nil
}

func clash(a, b symbol, format string) error {
	return &worker.Error{Code: worker.CodeUsage, Err: fmt.Errorf(format, a, b), Hint: worker.Hintf("change %s or %s", a.option, b.option)}
}

// startsRunOf reports whether text is the start of unit, repeated.
func startsRunOf(text, unit string) bool {
	return strings.HasPrefix(strings.Repeat(unit, len(text)/len(unit)+1), text)
}

func (d Dialect) check() error {
	if d.FieldSeparator == "" || d.RowSeparator == "" || utf8.RuneCountInString(d.Quote) != 1 || d.Charset.Encoding == nil {
		return errors.New("a dialect needs a charset, two separators and one quote character")
	}
	marks := d.FieldSeparator + d.RowSeparator + d.Quote
	if strings.ContainsAny(d.Null, marks) || d.Backslashes && strings.Contains(marks, `\`) {
		return fmt.Errorf("the database cannot tell the separators and quote %s from its own escapes; change them", symbol{text: marks})
	}
	return checkSymbols(symbol{d.FieldSeparator, worker.Hintf("the field separator")},
		symbol{d.RowSeparator, worker.Hintf("the row separator")},
		symbol{d.Quote, worker.Hintf("the quote")})
}

// Decode returns a file that was written in the dialect as UTF-8, without its
// byte order mark, for a database that cannot read the charset.
func (d Dialect) Decode(file io.Reader) io.Reader {
	if d.Charset.IsUTF8() {
		return file
	}
	return d.Charset.Encoding.NewDecoder().Reader(file)
}

// newRoundTrip returns a test of whether a text reads back unchanged from the
// charset. Many goroutines may call it at once.
func newRoundTrip(charset properties.Charset) func(text []byte) bool {
	if textfile.IsUnicode(charset) {
		return func([]byte) bool { return true }
	}
	survives := func(text []byte) bool {
		encoded, err := charset.Encoding.NewEncoder().Bytes(text)
		if err != nil {
			return false
		}
		decoded, err := charset.Encoding.NewDecoder().Bytes(encoded)
		return err == nil && bytes.Equal(decoded, text)
	}
	var doubtful byteSet
	for b := range doubtful {
		doubtful[b] = b >= utf8.RuneSelf || !survives([]byte{byte(b)})
	}
	return func(text []byte) bool { return !doubtful.meets(text) || survives(text) }
}

// byteSet has true for each of its members.
type byteSet [256]bool

func byteSetOf(members string) (set byteSet) {
	for _, b := range []byte(members) {
		set[b] = true
	}
	return set
}

func (s *byteSet) meets(text []byte) bool {
	for ; len(text) >= 4; text = text[4:] {
		if s[text[0]] || s[text[1]] || s[text[2]] || s[text[3]] {
			return true
		}
	}
	for _, b := range text {
		if s[b] {
			return true
		}
	}
	return false
}
