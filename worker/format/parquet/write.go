package parquet

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"slices"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// Options are the choices in writing a file.
type Options struct {
	Codec properties.Codec
	// RowGroupSize is how much source data goes into a row group.
	RowGroupSize int64
	// INT96 writes timestamps, with or without a zone, as Hive 3 needs them.
	INT96 bool
	// FixedDecimals writes even short decimals as bytes, as Hive 3 needs them.
	FixedDecimals bool
}

// OptionsOf returns the options that the properties give.
func OptionsOf(settings *properties.Settings) Options {
	return Options{Codec: properties.Compression.Of(settings), RowGroupSize: properties.RowGroupSize.Of(settings)}
}

// Column returns a column as a Parquet file holds it. A decimal with no
// precision, or too much, gets that of the properties.
func Column(col column.Column, settings *properties.Settings) (column.Column, error) {
	if !isUnsized(col.Type) {
		return col, nil
	}
	precision, scale, err := properties.DecimalSize(settings)
	col.Type = column.DecimalType(precision, scale)
	return col, err
}

func isUnsized(t column.Type) bool { return t.Kind == column.Decimal && t.Layout() == column.InSpans }

// Format writes Parquet files that old and new engines read alike: version 1
// pages, in the plain and dictionary encodings. A block is a row group.
type Format struct {
	schema   column.Schema
	options  Options
	codec    codec
	elements []format.SchemaElement
}

var _ pipeline.Format = (*Format)(nil)

// NewFormat returns the format for a schema whose columns came from Column.
func NewFormat(schema column.Schema, options Options) (*Format, error) {
	codec, err := codecNamed(options.Codec)
	if err != nil {
		return nil, err
	}
	f := &Format{schema: schema, options: options, codec: codec}
	for _, col := range schema {
		if isUnsized(col.Type) {
			return nil, fmt.Errorf("column %s: a Parquet decimal needs a precision of at most %d", col.Name, column.MaxPrecision)
		}
		f.elements = append(f.elements, elementOf(col, options))
	}
	return f, nil
}

// Extension implements pipeline.Format.
func (f *Format) Extension() string { return extension }

// PartBytes implements pipeline.Format.
func (f *Format) PartBytes() int64 { return f.options.RowGroupSize }

// Checks rejects the values that the file cannot hold. Infinite dates and
// timestamps pass, and are written as DuckDB writes them, except in INT96.
func (f *Format) Checks() []pipeline.Check {
	var checks []pipeline.Check
	for at, element := range f.elements {
		switch {
		case f.schema[at].Type.Kind == column.Date:
			checks = append(checks, pipeline.Check{Column: at, Test: datesFit})
		case element.Type.V == format.Int96:
			test := column.Within(-julianEpoch*column.MicrosPerDay, column.Infinity-1, "is outside the years that an INT96 timestamp holds")
			checks = append(checks, pipeline.Check{Column: at, Test: test})
		}
	}
	return checks
}

func datesFit(v *column.Vector, reject column.Reject) {
	for row, days := range v.Ints[:v.Len()] {
		if (days <= -math.MaxInt32 || days >= math.MaxInt32) && !column.IsInfinite(days) && !v.IsNull(row) {
			reject(row, "is outside the years that a Parquet date holds")
		}
	}
}

// The most digits of a decimal in each integer type.
const (
	int32Digits = 9
	int64Digits = 18
)

var physicalTypes = [...]format.Type{
	column.Int: format.Int32, column.Long: format.Int64, column.Float: format.Float, column.Double: format.Double,
	column.Decimal: format.FixedLenByteArray, column.Boolean: format.Boolean,
	column.Text: format.ByteArray, column.Blob: format.ByteArray, column.Date: format.Int32,
	column.Time: format.Int64, column.Timestamp: format.Int64, column.TimestampTZ: format.Int64,
}

// elementOf describes a column by its logical type and, for older readers, by
// its converted type.
func elementOf(col column.Column, options Options) format.SchemaElement {
	t := col.Type
	e := format.SchemaElement{
		Name: col.Name, Type: thrift.New(physicalTypes[t.Kind]), RepetitionType: thrift.New(format.Optional),
	}
	if col.NotNull {
		e.RepetitionType.Set(format.Required)
	}
	annotate := func(logical format.LogicalTypeValue, converted deprecated.ConvertedType) {
		e.LogicalType.Value, e.ConvertedType = logical, thrift.New(converted)
	}
	micros := format.TimeUnit{Value: &format.MicroSeconds{}}
	switch t.Kind {
	case column.Text:
		annotate(&format.StringType{}, deprecated.UTF8)
	case column.Date:
		annotate(&format.DateType{}, deprecated.Date)
	case column.Time:
		annotate(&format.TimeType{Unit: micros}, deprecated.TimeMicros)
	case column.Timestamp, column.TimestampTZ:
		if options.INT96 {
			e.Type.Set(format.Int96)
			break
		}
		annotate(&format.TimestampType{IsAdjustedToUTC: t.Kind == column.TimestampTZ, Unit: micros}, deprecated.TimestampMicros)
	case column.Decimal:
		e.Precision, e.Scale = thrift.New(int32(t.Precision)), thrift.New(int32(t.Scale))
		annotate(&format.DecimalType{Precision: e.Precision.V, Scale: e.Scale.V}, deprecated.Decimal)
		switch {
		case options.FixedDecimals || t.Precision > int64Digits:
			e.TypeLength.Set(decimalBytes(t.Precision))
		case t.Precision > int32Digits:
			e.Type.Set(format.Int64)
		default:
			e.Type.Set(format.Int32)
		}
	}
	return e
}

// decimalBytes is the fewest bytes that hold so many digits and a sign.
func decimalBytes(precision int) int32 {
	return int32(math.Ceil((float64(precision)*math.Log2(10) + 1) / 8))
}

// rowGroup is a pipeline.Block. The offsets of its chunks count from its start.
type rowGroup struct {
	pages  pieces
	slabs  slabs
	chunks []format.ColumnChunk
	rows   int64
}

func (g *rowGroup) Size() int64 { return g.pages.size }

type encoder struct {
	format *Format
	pages  *pageWriter
	chunks []chunkWriter
	rows   int64
	// sourceBytes is a low guess at what the rows took in their source.
	sourceBytes int64
}

// NewEncoder implements pipeline.Format.
func (f *Format) NewEncoder() pipeline.Encoder {
	e := &encoder{format: f, pages: newPageWriter(f.codec), chunks: make([]chunkWriter, len(f.elements))}
	dense := new(denseValues)
	for i := range e.chunks {
		e.chunks[i] = newChunkWriter(&f.elements[i], newValues(f.schema[i].Type, &f.elements[i], dense), e.pages)
	}
	return e
}

// Encode reports a full block only at twice the size of a part, so that a part
// normally makes one row group.
func (e *encoder) Encode(batch *column.Batch) (full bool, err error) {
	var source, held int64
	growth := max(float64(e.format.options.RowGroupSize)/float64(e.sourceBytes+1), 1)
	for i := range e.chunks {
		chunk := &e.chunks[i]
		if err := chunk.add(batch.Columns[i], growth); err != nil {
			return false, fmt.Errorf("column %s: %w", chunk.element.Name, err)
		}
		source += chunk.sourceBytes
		held += chunk.pages.size + int64(len(chunk.plain))
	}
	e.rows, e.sourceBytes = e.rows+int64(batch.Rows), source
	return max(source, held) >= 2*e.format.options.RowGroupSize, nil
}

func (e *encoder) Cut() (pipeline.Block, error) {
	group := &rowGroup{rows: e.rows, chunks: make([]format.ColumnChunk, len(e.chunks))}
	for i := range e.chunks {
		chunk := &e.chunks[i]
		if err := chunk.finish(); err != nil {
			return nil, fmt.Errorf("column %s: %w", chunk.element.Name, err)
		}
		group.chunks[i].MetaData = chunk.describe(group.Size())
		group.pages.take(&chunk.dictionaryPage)
		group.pages.take(&chunk.pages)
		chunk.reset()
	}
	group.slabs, e.pages.slabs = e.pages.slabs, slabs{}
	e.rows, e.sourceBytes = 0, 0
	return group, nil
}

const (
	magic = "PAR1"
	// createdBy has the shape without which parquet-java distrusts statistics.
	createdBy = "vqload version 1 (build 1)"
)

// The footer keys by which Spark and Hive tell the calendar of a file.
const (
	sparkVersionKey  = "org.apache.spark.version"
	hiveProlepticKey = "writer.date.proleptic"
	hiveZoneKey      = "writer.time.zone"
	// sparkProlepticINT96 is the first Spark to write all types in our calendar.
	sparkProlepticINT96 = "3.1.0"
)

var compact thrift.CompactProtocol

type fileWriter struct {
	format *Format
	to     io.Writer
	offset int64
	rows   int64
	groups []encodedGroup
}

// NewFile implements pipeline.Format.
func (f *Format) NewFile(w io.Writer) pipeline.File { return &fileWriter{format: f, to: w} }

func (w *fileWriter) start() error {
	if w.offset > 0 {
		return nil
	}
	return w.write([]byte(magic))
}

func (w *fileWriter) write(data []byte) error {
	w.offset += int64(len(data))
	_, err := w.to.Write(data)
	return err
}

func (w *fileWriter) Append(block pipeline.Block) error {
	group := block.(*rowGroup)
	defer group.slabs.release()
	if err := w.start(); err != nil {
		return err
	}
	described := format.RowGroup{
		Columns: group.chunks, NumRows: group.rows, FileOffset: w.offset, TotalCompressedSize: group.Size(),
		Ordinal: int16(min(len(w.groups), math.MaxInt16)),
	}
	for i := range group.chunks {
		chunk := &group.chunks[i].MetaData
		if chunk.DictionaryPageOffset != chunk.DataPageOffset {
			chunk.DictionaryPageOffset += w.offset
		} else {
			chunk.DictionaryPageOffset = 0
		}
		chunk.DataPageOffset += w.offset
		described.TotalByteSize += chunk.TotalUncompressedSize
	}
	encoded, err := thrift.Marshal(&compact, &described)
	if err != nil {
		return fmt.Errorf("describe a row group: %w", err)
	}
	w.groups, w.rows = append(w.groups, slices.Clone(encoded)), w.rows+group.rows
	for _, piece := range group.pages.list {
		if err := w.write(piece); err != nil {
			return err
		}
	}
	return nil
}

func (w *fileWriter) Finish() error {
	if err := w.start(); err != nil {
		return err
	}
	columns := w.format.elements
	root := format.SchemaElement{Name: "schema", NumChildren: thrift.New(int32(len(columns)))}
	encoded, err := thrift.Marshal(&compact, &writtenFooter{
		Version: 1, Schema: append([]format.SchemaElement{root}, columns...), Rows: w.rows, Groups: w.groups,
		// Without these, Spark and Hive shift or refuse dates before 1582.
		Metadata: []format.KeyValue{
			{Key: sparkVersionKey, Value: sparkProlepticINT96}, {Key: hiveProlepticKey, Value: "true"},
			{Key: hiveZoneKey, Value: "UTC"}, {Key: "writer.zone.conversion.legacy", Value: "false"},
		},
		CreatedBy: createdBy,
		Orders:    slices.Repeat([]format.ColumnOrder{{Value: &format.TypeDefinedOrder{}}}, len(columns)),
	})
	if err != nil {
		return fmt.Errorf("encode the Parquet footer: %w", err)
	}
	if len(encoded) > math.MaxInt32 {
		return errors.New("the Parquet footer would pass 2 GiB; write smaller files or larger row groups")
	}
	return w.write(append(binary.LittleEndian.AppendUint32(encoded, uint32(len(encoded))), magic...))
}

// writtenFooter is format.FileMetaData with its row groups encoded, in which
// form they take a tenth of the memory.
type writtenFooter struct {
	Version   int32                  `thrift:"1,required"`
	Schema    []format.SchemaElement `thrift:"2,required"`
	Rows      int64                  `thrift:"3,required"`
	Groups    []encodedGroup         `thrift:"4,required"`
	Metadata  []format.KeyValue      `thrift:"5,optional"`
	CreatedBy string                 `thrift:"6,optional"`
	Orders    []format.ColumnOrder   `thrift:"7,optional"`
}

// encodedGroup is a format.RowGroup in Thrift's compact protocol.
type encodedGroup []byte

var _ thrift.Value = encodedGroup(nil)

func (encodedGroup) Type() thrift.Type { return thrift.STRUCT }

func (encodedGroup) NullFunc() thrift.NullFunc { return reflect.Value.IsNil }

func (encodedGroup) EncodeFunc(thrift.EncodeFuncCache) thrift.EncodeFunc {
	return func(w thrift.Writer, v reflect.Value, _ thrift.Flags) error {
		_, err := w.Writer().Write(v.Bytes())
		return err
	}
}

func (encodedGroup) DecodeFunc(thrift.DecodeFuncCache) thrift.DecodeFunc { return nil }
