package postgresql

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/vqload/vqload/adapters"

	"github.com/vqload/vqload/worker/format/pgbinary"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/format/delimited"
	"github.com/vqload/vqload/worker/pipeline"
)

// copyFormat is the form in which rows reach COPY.
type copyFormat struct {
	format pipeline.Format
	// options are those of COPY.
	options string
	checks  []pipeline.Check
	// staged, when set, is the dialect of the files that are first written to the staging folder.
	staged *delimited.Dialect
}

func (p *plan) chooseFormat() (copyFormat, error) {
	if adapters.AsksForFiles(p.request) {
		d, err := stagedDialect(p.request.Settings)
		if err != nil {
			return copyFormat{}, err
		}
		c, err := p.textFormat(d)
		c.staged = &d
		return c, err
	}
	var encodings []pgbinary.Encoding
	for _, a := range p.columns {
		encodings = append(encodings, a.encoding())
	}
	if slices.Contains(encodings, pgbinary.None) {
		// One COPY has one format, and only the server can read every type's text.
		d := delimited.CSV()
		d.Header = false
		return p.textFormat(d)
	}
	if p.Key != nil {
		encodings = append(encodings, pgbinary.Int8)
	}
	return copyFormat{format: &pgbinary.Format{Encodings: encodings}, options: "FORMAT binary"}, nil
}

func (p *plan) textFormat(d delimited.Dialect) (copyFormat, error) {
	format, err := delimited.NewFormat(p.Batches(), d)
	if err != nil {
		return copyFormat{}, err
	}
	options := fmt.Sprintf(`FORMAT csv, DELIMITER E'\x%02x', QUOTE E'\x%02x', ENCODING 'UTF8'`, d.FieldSeparator, d.Quote)
	return copyFormat{format: format, options: options, checks: format.Checks()}, nil
}

// stagedDialect refuses the separators that COPY cannot take.
func stagedDialect(settings *properties.Settings) (delimited.Dialect, error) {
	d, err := delimited.DialectOf(settings)
	refuse := func(what, value string, property properties.Property[string], allowed string) (delimited.Dialect, error) {
		return d, fmt.Errorf("PostgreSQL's COPY cannot take the %s '%s'; set '%s' to %s",
			what, properties.SpellSeparator(value), property.KeyFor(adapterName), allowed)
	}
	// A backslash and a full stop could meet as COPY's end of data.
	const oneByte = `one ASCII character other than a line end, \ and .`
	isTaken := func(mark string) bool {
		return len(mark) == 1 && mark[0] < utf8.RuneSelf && !strings.ContainsAny(mark, "\x00\r\n\\.")
	}
	switch {
	case !isTaken(d.FieldSeparator):
		return refuse("field separator", d.FieldSeparator, properties.FieldSeparator, oneByte)
	case !isTaken(d.Quote):
		return refuse("quote character", d.Quote, properties.QuoteCharacter, oneByte)
	case !slices.Contains([]string{"\n", "\r\n", "\r"}, d.RowSeparator):
		return refuse("row separator", d.RowSeparator, properties.RowSeparator, `'\n'`)
	}
	return d, err
}
