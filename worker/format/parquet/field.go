package parquet

import (
	"errors"
	"fmt"
	"strings"

	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/vqload/vqload/worker/column"
)

const mostNesting = 100

// shape is how the children of a field appear in JSON.
type shape uint8

const (
	leafShape shape = iota
	structShape
	listShape
	mapShape
)

// field is a node of a file's schema.
type field struct {
	name     string
	shape    shape
	repeated bool
	// definition and repetition are the highest levels of the field itself.
	definition, repetition uint32
	children               []*field
	// leaves are the fields at or below this one that hold values.
	leaves []*field

	// A leaf has a place among the chunks of a row group, and a type.
	chunk int
	leafType
}

func (f *field) isFlat() bool { return f.shape == leafShape && !f.repeated }

// column describes a field at the top of a schema.
func (f *field) column() column.Column {
	col := column.Column{Name: f.name, Type: f.result, NotNull: f.definition == 0}
	native := f.native
	if !f.isFlat() {
		col.Type, native = column.Type{Kind: column.Text}, [...]string{"list", "struct", "list", "map"}[f.shape]
	}
	if native != "" {
		col.Native = "parquet:" + native
	}
	return col
}

// schemaParser builds fields from the depth-first list in a footer.
type schemaParser struct {
	rest      []format.SchemaElement
	calendars calendars
	chunks    int
}

func fieldsOf(f *footer) ([]*field, error) {
	if len(f.Schema) < 2 {
		return nil, errors.New("the file has no columns")
	}
	parser, root := schemaParser{rest: f.Schema[1:], calendars: calendarsOf(f)}, new(field)
	if err := parser.addChildren(root, f.Schema[0].NumChildren.V, 0); err != nil {
		return nil, err
	}
	if len(parser.rest) > 0 {
		return nil, damaged("its schema has fields that belong nowhere")
	}
	return root.children, nil
}

func (p *schemaParser) addChildren(parent *field, count int32, depth int) error {
	if depth > mostNesting {
		return fmt.Errorf("a column is nested more than %d deep; flatten it", mostNesting)
	}
	for range count {
		if len(p.rest) == 0 {
			return damaged("its schema is cut off")
		}
		child, err := p.next(parent, depth)
		if err != nil {
			return err
		}
		parent.children, parent.leaves = append(parent.children, child), append(parent.leaves, child.leaves...)
	}
	return nil
}

func (p *schemaParser) next(parent *field, depth int) (f *field, err error) {
	element := &p.rest[0]
	p.rest = p.rest[1:]
	// The copy of the name lets go of the footer's bytes.
	name := strings.Clone(strings.ToValidUTF8(element.Name, "\uFFFD"))
	f = &field{name: name, definition: parent.definition, repetition: parent.repetition}
	if element.RepetitionType.V != format.Required {
		f.definition++
	}
	f.repeated = element.RepetitionType.V == format.Repeated
	if f.repeated {
		f.repetition++
	}
	if element.NumChildren.V > 0 {
		err = p.addChildren(f, element.NumChildren.V, depth+1)
		f.shape = shapeOf(element, f.children)
		return f, err
	}
	f.chunk, f.leaves = p.chunks, []*field{f}
	p.chunks++
	f.leafType, err = leafTypeOf(element, p.calendars)
	if err != nil {
		return nil, fmt.Errorf("column %s: %w", f.name, err)
	}
	return f, nil
}

func shapeOf(element *format.SchemaElement, children []*field) shape {
	if len(children) != 1 || !children[0].repeated {
		return structShape
	}
	switch logicalTypeOf(element).(type) {
	case *format.ListType:
		return listShape
	case *format.MapType:
		if entry := children[0].children; len(entry) == 2 && entry[0].isFlat() {
			return mapShape
		}
		return listShape
	}
	return structShape
}

// element returns the field whose values a list holds. Old writers left out
// the middle of the three levels, and are told by the rules of the format.
func (f *field) element() *field {
	middle := f.children[0]
	if len(middle.children) != 1 || middle.children[0].repeated || middle.name == "array" || middle.name == f.name+"_tuple" {
		return middle
	}
	return middle.children[0]
}

// logicalTypeOf translates the converted type of an older writer.
func logicalTypeOf(e *format.SchemaElement) format.LogicalTypeValue {
	converted, ok := e.ConvertedType.Get()
	if e.LogicalType.Value != nil || !ok {
		return e.LogicalType.Value
	}
	unit := format.TimeUnit{Value: &format.MicroSeconds{}}
	if converted == deprecated.TimeMillis || converted == deprecated.TimestampMillis {
		unit.Value = &format.MilliSeconds{}
	}
	switch converted {
	case deprecated.UTF8:
		return &format.StringType{}
	case deprecated.Enum:
		return &format.EnumType{}
	case deprecated.Json:
		return &format.JsonType{}
	case deprecated.Bson:
		return &format.BsonType{}
	case deprecated.List:
		return &format.ListType{}
	case deprecated.Map, deprecated.MapKeyValue:
		return &format.MapType{}
	case deprecated.Decimal:
		return &format.DecimalType{Precision: e.Precision.V, Scale: e.Scale.V}
	case deprecated.Date:
		return &format.DateType{}
	case deprecated.TimeMillis, deprecated.TimeMicros:
		return &format.TimeType{IsAdjustedToUTC: true, Unit: unit}
	case deprecated.TimestampMillis, deprecated.TimestampMicros:
		return &format.TimestampType{IsAdjustedToUTC: true, Unit: unit}
	case deprecated.Uint8, deprecated.Uint16, deprecated.Uint32, deprecated.Uint64:
		return &format.IntType{BitWidth: 8 << (converted - deprecated.Uint8)}
	case deprecated.Int8, deprecated.Int16, deprecated.Int32, deprecated.Int64:
		return &format.IntType{BitWidth: 8 << (converted - deprecated.Int8), IsSigned: true}
	}
	return nil
}
