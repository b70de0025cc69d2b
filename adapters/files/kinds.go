package files

import (
	"context"
	"strconv"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/storage"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format/delimited"
	"github.com/vqload/vqload/worker/format/parquet"
	"github.com/vqload/vqload/worker/pipeline"
)

type checkedFormat interface {
	pipeline.Format
	Checks() []pipeline.Check
}

// kind is a type of file.
type kind interface {
	column(source column.Column, settings *properties.Settings) (column.Column, error)
	format(schema column.Schema, settings *properties.Settings) (checkedFormat, error)
	// open reads files that were written with the schema and settings.
	open(ctx context.Context, files []storage.File, schema column.Schema, settings *properties.Settings) (pipeline.Source, error)
}

type parquetKind struct{}

func (parquetKind) column(source column.Column, settings *properties.Settings) (column.Column, error) {
	return parquet.Column(source, settings)
}

func (parquetKind) format(schema column.Schema, settings *properties.Settings) (checkedFormat, error) {
	return parquet.NewFormat(schema, parquet.OptionsOf(settings))
}

func (parquetKind) open(ctx context.Context, files []storage.File, _ column.Schema, settings *properties.Settings) (pipeline.Source, error) {
	return parquet.OpenBelow(ctx, "", files, settings)
}

// textKind holds every value of every type.
type textKind struct{}

func (textKind) column(source column.Column, _ *properties.Settings) (column.Column, error) {
	return source, nil
}

type datKind struct{ textKind }

func (datKind) format(schema column.Schema, settings *properties.Settings) (checkedFormat, error) {
	dialect, err := delimited.DialectOf(settings)
	if err != nil {
		return nil, err
	}
	return delimited.NewFormat(schema, dialect)
}

func (datKind) open(ctx context.Context, files []storage.File, schema column.Schema, settings *properties.Settings) (pipeline.Source, error) {
	// The load's read options are about its source, so only the worker's own pass.
	written, err := properties.Of("", map[string]string{
		properties.Encoding.Key:       properties.Encoding.Of(settings).Name,
		properties.FieldSeparator.Key: properties.SpellSeparator(properties.FieldSeparator.Of(settings)),
		properties.RowSeparator.Key:   properties.SpellSeparator(properties.RowSeparator.Of(settings)),
		properties.QuoteCharacter.Key: properties.SpellSeparator(properties.QuoteCharacter.Of(settings)),
		properties.MaxRowSize.Key:     strconv.FormatInt(properties.MaxRowSize.Of(settings), 10),
	})
	if err != nil {
		return nil, err
	}
	return delimited.Open(ctx, delimited.Input{Files: files, Schema: schema, Settings: written})
}

type csvKind struct {
	textKind
	// lineEnd is that of the file being appended to, which has its header.
	lineEnd string
}

func (k csvKind) format(schema column.Schema, _ *properties.Settings) (checkedFormat, error) {
	dialect := delimited.CSV()
	if k.lineEnd != "" {
		dialect.Header, dialect.RowSeparator = false, k.lineEnd
	}
	return delimited.NewFormat(schema, dialect)
}

func (csvKind) open(ctx context.Context, files []storage.File, _ column.Schema, settings *properties.Settings) (pipeline.Source, error) {
	schema, _, err := readHeader(ctx, files[0])
	if err != nil {
		return nil, err
	}
	rfc4180, err := properties.Of("", map[string]string{
		"delimiter": ",", "quote": `"`, "header": "true", "skip_rows": "0", "encoding": "UTF-8", "skip_empty_rows": "false",
		"skip_after_header": "0", "skip_repeated_headers": "false", "skip_last_rows": "0",
		properties.MaxRowSize.Key: strconv.FormatInt(properties.MaxRowSize.Of(settings), 10),
	})
	if err != nil {
		return nil, err
	}
	return delimited.Open(ctx, delimited.Input{Files: files, Schema: schema, Settings: rfc4180})
}
