package pgwire

import (
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/column"
)

var postgresTypes = [...]struct {
	oid  uint32
	size int16
}{
	column.Int: {pgtype.Int4OID, 4}, column.Long: {pgtype.Int8OID, 8}, column.Decimal: {pgtype.NumericOID, -1},
	column.Float: {pgtype.Float4OID, 4}, column.Double: {pgtype.Float8OID, 8}, column.Boolean: {pgtype.BoolOID, 1},
	column.Text: {pgtype.TextOID, -1}, column.Blob: {pgtype.ByteaOID, -1}, column.Date: {pgtype.DateOID, 4}, column.Time: {pgtype.TimeOID, 8},
	column.Timestamp: {pgtype.TimestampOID, 8}, column.TimestampTZ: {pgtype.TimestamptzOID, 8},
}

func rowDescription(schema column.Schema, formats []int16) pgproto3.BackendMessage {
	if schema == nil {
		return &pgproto3.NoData{}
	}
	fields := make([]pgproto3.FieldDescription, len(schema))
	for i, field := range schema {
		t := field.Type
		fields[i] = pgproto3.FieldDescription{
			Name: []byte(cString(field.Name)), DataTypeOID: postgresTypes[t.Kind].oid, DataTypeSize: postgresTypes[t.Kind].size,
			TypeModifier: -1, Format: formatOf(formats, i),
		}
		if t.Kind == column.Decimal && t.Precision > 0 {
			fields[i].TypeModifier = int32(t.Precision<<16|t.Scale) + 4
		}
	}
	return &pgproto3.RowDescription{Fields: fields}
}

func textEncoder(t column.Type) column.Printer {
	switch t.Kind {
	case column.Boolean:
		return func(to []byte, v *column.Vector, row int) []byte { return append(to, "ft"[v.Ints[row]&1]) }
	case column.TimestampTZ:
		return func(to []byte, v *column.Vector, row int) []byte {
			return column.AppendTimestamp(to, v.Ints[row], "+00")
		}
	}
	return column.NewPrinter(t)
}

// literalOf makes a constant of a parameter's value.
func literalOf(oid uint32, format int16, value []byte) (syntax.Literal, error) {
	if value == nil {
		return syntax.Literal{Kind: syntax.Null}, nil
	}
	literal, text := sampleOf(oid, syntax.Literal{Kind: syntax.String}), string(value)
	if format != pgproto3.TextFormat {
		var err error
		text, err = binaryToText(oid, value)
		if err != nil {
			return literal, err
		}
	}
	literal.Value = text
	switch {
	case literal.Kind == syntax.Boolean:
		var truth pgtype.Bool
		err := pgtype.BoolCodec{}.PlanScan(nil, oid, pgproto3.TextFormat, &truth).Scan([]byte(text), &truth)
		literal.Value = fmt.Sprint(truth.Bool)
		return literal, err
	case literal.Kind == syntax.Number && strings.ContainsAny(text, "nN"):
		// NaN and Infinity are not numerals.
		literal.Kind = syntax.String
	}
	return literal, nil
}

// sampleOf returns some value of a type. For text, and for a type that the client left open, it returns open.
func sampleOf(oid uint32, open syntax.Literal) syntax.Literal {
	switch oid {
	case pgtype.BoolOID:
		return syntax.Literal{Kind: syntax.Boolean, Value: "true"}
	case pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.Float4OID, pgtype.Float8OID, pgtype.NumericOID:
		return syntax.Literal{Kind: syntax.Number, Value: "0"}
	}
	return open
}

// typeMaps are costly to make, and not safe to share.
var typeMaps = sync.Pool{New: func() any { return pgtype.NewMap() }}

// binaryToText turns a value in the binary format into text.
func binaryToText(oid uint32, value []byte) (string, error) {
	if oid == pgtype.ByteaOID {
		return `\x` + hex.EncodeToString(value), nil
	}
	types := typeMaps.Get().(*pgtype.Map)
	defer typeMaps.Put(types)
	known, found := types.TypeForOID(oid)
	if !found {
		return "", errors.New("a value in the binary format needs a type; name one, or send the value as text")
	}
	decoded, err := known.Codec.DecodeValue(types, oid, pgproto3.BinaryFormat, value)
	if err != nil {
		return "", err
	}
	text, err := types.Encode(oid, pgproto3.TextFormat, decoded, nil)
	return string(text), err
}
