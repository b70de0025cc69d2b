package postgresql

import (
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vqload/vqload/worker/format/pgbinary"

	"github.com/vqload/vqload/worker/column"
)

const (
	maxNameBytes = 63
	maxPrecision = 1000
	maxLength    = 10 << 20
	// modifierBias is added to the sizes in a type modifier.
	modifierBias = 4
	nativePrefix = adapterName + ":"
)

// plainTypes are those of new columns.
var plainTypes = [...]struct {
	name string
	oid  uint32
}{
	column.Int: {"integer", pgtype.Int4OID}, column.Long: {"bigint", pgtype.Int8OID},
	column.Float: {"real", pgtype.Float4OID}, column.Double: {"double precision", pgtype.Float8OID},
	column.Decimal: {"numeric", pgtype.NumericOID}, column.Boolean: {"boolean", pgtype.BoolOID},
	column.Text: {"text", pgtype.TextOID}, column.Blob: {"bytea", pgtype.ByteaOID},
	column.Date: {"date", pgtype.DateOID}, column.Time: {"time without time zone", pgtype.TimeOID},
	column.Timestamp:   {"timestamp without time zone", pgtype.TimestampOID},
	column.TimestampTZ: {"timestamp with time zone", pgtype.TimestamptzOID},
}

// storable drops the sizes that a column cannot declare.
func storable(t column.Type) column.Type {
	if t.Kind == column.Blob || t.Length > maxLength || t.Precision > maxPrecision {
		return column.Type{Kind: t.Kind}
	}
	return t
}

// sqlType is a type on the server. The OID and modifier of a domain are its base type's.
type sqlType struct {
	oid      uint32
	modifier int32
	// name is SQL that is safe to put in a statement.
	name string

	// The rest is known once the type is resolved.

	// labels is nil unless it is an enum.
	labels []string
	// parts are the types of the values inside it, and form says how they are written.
	form  form
	parts []*sqlType
	// delimiter stands between the elements of an array.
	delimiter string
	// parser names the function that reads its text, which no renaming of the type changes.
	parser string
	// sample is 1,111,111 as money in the server's locale.
	sample string
	// required and hasDefault come from its domains.
	required, hasDefault bool
}

func plainType(t column.Type) sqlType {
	plain := sqlType{oid: plainTypes[t.Kind].oid, modifier: -1, name: dialect{}.TypeName(t)}
	t = storable(t)
	switch {
	case t.Precision > 0:
		plain.modifier = int32(t.Precision<<16|t.Scale) + modifierBias
	case t.Length > 0:
		plain.oid, plain.modifier = pgtype.VarcharOID, int32(t.Length)+modifierBias
	}
	return plain
}

// digits returns the size of a numeric, whose scale may be negative or above its precision.
func (t sqlType) digits() (precision, scale int) {
	const scaleSign = 1 << 10
	size := int(max(t.modifier-modifierBias, 0))
	return size >> 16, (size&(2*scaleSign-1) ^ scaleSign) - scaleSign
}

// batchType is the type that holds the values in a batch.
func (t sqlType) batchType() column.Type {
	switch t.oid {
	case pgtype.Int2OID:
		return column.Type{Kind: column.Int}
	case pgtype.NumericOID:
		precision, scale := t.digits()
		return column.DecimalType(max(precision, scale, precision-scale), max(scale, 0))
	case pgtype.VarcharOID, pgtype.BPCharOID:
		return column.Type{Kind: column.Text, Length: int(max(t.modifier-modifierBias, 0))}
	}
	for kind, plain := range plainTypes {
		if plain.oid == t.oid {
			return column.Type{Kind: column.Kind(kind)}
		}
	}
	return column.Type{Kind: column.Text}
}

func (t sqlType) isInteger() bool {
	return t.oid == pgtype.Int2OID || t.oid == pgtype.Int4OID || t.oid == pgtype.Int8OID
}

// encoding is pgbinary.None for the types that travel as text, such as arrays and intervals.
func (t sqlType) encoding() pgbinary.Encoding {
	switch t.oid {
	case pgtype.Int2OID:
		return pgbinary.Int2
	case pgtype.TextOID, pgtype.VarcharOID, pgtype.BPCharOID, pgtype.NameOID, pgtype.JSONOID:
		return pgbinary.Bytes
	case pgtype.JSONBOID:
		return pgbinary.JSONB
	case pgtype.UUIDOID:
		return pgbinary.UUID
	}
	if inBatch := t.batchType(); inBatch.Kind != column.Text || t.labels != nil {
		return pgbinary.EncodingOf(inBatch)
	}
	return pgbinary.None
}

// column describes a column of this type to the pipeline.
func (t sqlType) column(name string, notNull bool) column.Column {
	col := column.Column{Name: name, Type: t.batchType(), NotNull: notNull}
	if t.name != (dialect{}).TypeName(col.Type) {
		col.Native = nativePrefix + t.name
	}
	return col
}
