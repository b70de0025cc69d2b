package postgresql

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/worker/format/pgbinary"
)

// form is how a type is made of others. The values are those of pg_type.typtype, and three more.
type form string

const (
	domain     form = "d"
	enum       form = "e"
	composite  form = "c"
	rangeOf    form = "r"
	multirange form = "m"
	array      form = "array"
	geometry   form = "geometry"
	base       form = "base"
)

// partsQuery gives a row for each part of some types. It takes their OIDs, and
// the columns of pg_range that name a type.
const partsQuery = `SELECT t.oid, form, part, modifier, label, typnotnull, typdefault IS NOT NULL FROM pg_type t, LATERAL (
	SELECT 'd', typbasetype, typtypmod, NULL, 0 WHERE typtype = 'd'
	UNION ALL SELECT 'array', typelem, NULL, typdelim::text, 0 WHERE typinput = 'array_in'::regproc
	UNION ALL SELECT 'geometry', 'float8'::regtype, NULL, NULL, 0
		WHERE typtype = 'b' AND typcategory = 'G' AND typnamespace = 'pg_catalog'::regnamespace
	UNION ALL SELECT 'c', atttypid, atttypmod, NULL, attnum FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0 AND NOT attisdropped
	UNION ALL SELECT typtype::text, rngsubtype, NULL, NULL, 0 FROM pg_range WHERE t.oid IN (%[2]s)
	UNION ALL SELECT 'e', NULL, NULL, enumlabel::text, 0 FROM pg_enum WHERE enumtypid = t.oid
	UNION ALL SELECT 'base', NULL, NULL, typinput::text, 0 WHERE typtype = 'b'
	UNION ALL SELECT NULL, NULL, NULL, 1111111::money::text, 0 WHERE t.oid = 'money'::regtype
) p(form, part, modifier, label, place) WHERE t.oid IN (%[1]s) ORDER BY place`

// resolve follows domains to their base types, and finds what the other types
// hold. It takes a round trip per level, and none for the types of binary COPY.
func (s *session) resolve(ctx context.Context, types ...*sqlType) error {
	types = slices.DeleteFunc(types, func(t *sqlType) bool { return t.encoding() != pgbinary.None })
	if len(types) == 0 {
		return nil
	}
	var oids []string
	for _, t := range types {
		oids = append(oids, strconv.FormatUint(uint64(t.oid), 10))
	}
	ranges := "rngtypid"
	if s.version() >= 14 {
		ranges += ", rngmultitypid"
	}
	results, err := s.exec(ctx, fmt.Sprintf(partsQuery, strings.Join(oids, ", "), ranges))
	if err != nil {
		return err
	}
	parts := map[string][]row{}
	for _, found := range results[0].Rows {
		parts[string(found[0])] = append(parts[string(found[0])], found)
	}
	var next []*sqlType
	for at, t := range types {
		for _, part := range parts[oids[at]] {
			if unknown := t.add(part); unknown != nil {
				next = append(next, unknown)
			}
		}
	}
	return s.resolve(ctx, next...)
}

// add takes a row of partsQuery, and returns the type that is now to be resolved, if any.
func (t *sqlType) add(f row) *sqlType {
	part := &sqlType{oid: uint32(f.number(2)), modifier: int32(f.number(3))}
	switch made := form(f.text(1)); made {
	case domain:
		t.oid, t.modifier = part.oid, part.modifier
		t.required, t.hasDefault = t.required || f.flag(5), t.hasDefault || f.flag(6)
		return t
	case base:
		// An extension's function may come with its schema.
		t.parser = f.text(4)[strings.LastIndexByte(f.text(4), '.')+1:]
	case enum:
		t.labels = append(t.labels, f.text(4))
	case composite, array, rangeOf, multirange, geometry:
		if made != composite {
			part.modifier = t.modifier
		}
		t.form, t.parts, t.delimiter = made, append(t.parts, part), f.text(4)
		return part
	default:
		t.sample = f.text(4)
	}
	return nil
}

// findType looks up a name from Column.Native, which anyone may have written.
// The pattern lets nothing through that could end the brackets of a CAST, and
// inside them the server takes only a type.
func (s *session) findType(ctx context.Context, name string) (t sqlType, found bool, err error) {
	if !regexp.MustCompile(`^(?:[a-z0-9_. ]|"[^"\x00]*"|\(\d+(?:,-?\d+)?\)|\[\])+$`).MatchString(name) {
		return t, false, nil
	}
	fields, err := s.fields(ctx, "SELECT CAST(NULL AS "+name+")")
	if hasCode(err, undefinedObject, invalidSchema, noPrivilege, syntaxError, invalidParameter) {
		return t, false, nil
	}
	if err != nil {
		return t, false, err
	}
	t = sqlType{oid: fields[0].DataTypeOID, modifier: fields[0].TypeModifier, name: name}
	err = s.resolve(ctx, &t)
	return t, true, err
}
