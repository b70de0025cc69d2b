package postgresql

import (
	"bytes"
	"slices"
	"strings"

	"github.com/vqload/vqload/worker/format/pgbinary"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// normalizer lets a verification compare what a source's column gave with what a
// column of this type gives back. It is nil when only the server could tell.
func (t *sqlType) normalizer(from column.Column) pipeline.Essence {
	switch {
	case t.form == array && t.keepsElementsOf(from):
		return func(text []byte) []byte { return t.appendJSON(nil, text) }
	case t.oid == pgtype.UUIDOID:
		return func(text []byte) []byte {
			id, _ := pgbinary.ParseUUID(text)
			return id[:]
		}
	case t.oid == pgtype.JSONBOID:
		return func(text []byte) []byte {
			// The checks have passed it. Numbers are compared as doubles.
			value := jsontext.Value(bytes.Clone(text))
			_ = value.Canonicalize()
			return value
		}
	case t.oid == pgtype.BitOID, t.oid == pgtype.VarbitOID:
		return bitsOf
	case t.labels != nil, slices.Contains([]uint32{pgtype.JSONOID, pgtype.NameOID, pgtype.TextOID, pgtype.VarcharOID}, t.oid):
		return func(text []byte) []byte { return text }
	}
	return nil
}

// keepsElementsOf reports whether an array gives its elements back as a source wrote them.
func (t *sqlType) keepsElementsOf(from column.Column) bool {
	isList := from.Native == "parquet:list" || strings.HasSuffix(from.Native, "[]")
	oneSpelling := []uint32{pgtype.Int2OID, pgtype.Int4OID, pgtype.Int8OID, pgtype.TextOID, pgtype.VarcharOID}
	return from.Native == nativePrefix+t.name || isList && slices.Contains(oneSpelling, t.parts[0].oid)
}

// bitsOf undoes the server's other spellings of a bit string, such as b101 and x1F.
func bitsOf(text []byte) []byte {
	text = bytes.ToLower(text)
	digits, isHex := bytes.CutPrefix(text, []byte("x"))
	if !isHex {
		return bytes.TrimPrefix(text, []byte("b"))
	}
	var bits []byte
	for _, digit := range digits {
		n := byte(strings.IndexByte("0123456789abcdef", digit))
		bits = append(bits, '0'+n>>3&1, '0'+n>>2&1, '0'+n>>1&1, '0'+n&1)
	}
	return bits
}
