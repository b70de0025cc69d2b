package sqlserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase"
	"github.com/vqload/vqload/worker/column"
)

const (
	nativePrefix = "sqlserver:"
	// mostSizedBytes is the largest size short of "max".
	mostSizedBytes = 8000

	big5CodePage, utf8CodePage = 950, 65001
)

// serverColumn is a column in the server's terms.
type serverColumn struct {
	column.Column
	// declared is such as "datetime2(3)", with base and size as its parts. The size of "max" is 0.
	declared, base string
	size           int
	collation      string
	// codePage is that of a text that is not Unicode, or 0.
	codePage int
	identity bool
	// trims says that the column was made under ANSI_PADDING OFF.
	trims bool
}

var plainTypes = map[string]column.Type{
	"tinyint": {Kind: column.Int}, "smallint": {Kind: column.Int}, "int": {Kind: column.Int}, "bigint": {Kind: column.Long},
	"real": {Kind: column.Float}, "float": {Kind: column.Double}, "bit": {Kind: column.Boolean},
	"money": column.DecimalType(19, 4), "smallmoney": column.DecimalType(10, 4),
	"date": {Kind: column.Date}, "time": {Kind: column.Time}, "datetimeoffset": {Kind: column.TimestampTZ},
	"datetime": {Kind: column.Timestamp}, "datetime2": {Kind: column.Timestamp}, "smalldatetime": {Kind: column.Timestamp},
	"image": {Kind: column.Blob}, "timestamp": {Kind: column.Blob}, "clr": {Kind: column.Blob},
}

func newColumn(name, declared string) serverColumn {
	base, size, scale := sqlbase.ParseDeclared(declared)
	c := serverColumn{Column: column.Column{Name: name}, declared: declared, base: base, size: size}
	switch base {
	case "decimal", "numeric":
		c.Type = column.DecimalType(size, scale)
	case "binary", "varbinary":
		c.Type = column.Type{Kind: column.Blob, Length: size}
	default:
		c.Type = cmp.Or(plainTypes[base], column.Type{Kind: column.Text, Length: size})
	}
	// The server respells these, by padding them or in its own form.
	if base == "char" || base == "nchar" || base == "xml" || base == "uniqueidentifier" {
		c.Native = nativePrefix + declared
	}
	return c
}

// sized spells a type with a length, where one out of range means "max".
func sized(base string, length, most int) string {
	if length < 1 || length > most {
		return base + "(max)"
	}
	return fmt.Sprintf("%s(%d)", base, length)
}

func nvarchar(units int) string { return sized("nvarchar", units, mostSizedBytes/2) }

func declare(base string, bytes, precision, scale int) string {
	switch base {
	case "char", "varchar", "binary", "varbinary":
		return sized(base, bytes, mostSizedBytes)
	case "nchar", "nvarchar":
		return sized(base, bytes/2, mostSizedBytes/2)
	case "decimal", "numeric":
		return fmt.Sprintf("%s(%d,%d)", base, precision, scale)
	case "time", "datetime2", "datetimeoffset":
		return fmt.Sprintf("%s(%d)", base, scale)
	}
	return base
}

func (dialect) TypeName(t column.Type) string {
	switch {
	case t.Kind == column.Decimal && t.Layout() == column.InSpans:
		return "decimal(38,20)"
	case t.Kind == column.Decimal:
		return t.String()
	case t.Kind == column.Text:
		// The server counts UTF-16 units, of which a character may take two.
		return nvarchar(2 * t.Length)
	case t.Kind == column.Blob:
		return sized("varbinary", t.Length, mostSizedBytes)
	}
	return [...]string{
		column.Int: "int", column.Long: "bigint", column.Float: "real", column.Double: "float", column.Boolean: "bit",
		column.Date: "date", column.Time: "time(6)", column.Timestamp: "datetime2(6)", column.TimestampTZ: "datetimeoffset(6)",
	}[t.Kind]
}

func (c serverColumn) Plain() column.Column { return c.Column }

func (c serverColumn) Definition() string {
	definition := dialect{}.Quote(c.Name) + " " + c.declared
	if c.collation != "" {
		definition += " COLLATE " + c.collation
	}
	if c.NotNull {
		return definition + " NOT NULL"
	}
	return definition + " NULL"
}

type relation = sqlbase.Relation[serverColumn]

// columnFacts are the columns that sys.columns and the description of a query share.
const columnFacts = `SELECT ISNULL(c.name, N''), IIF(c.system_type_id = 240, N'clr', ISNULL(TYPE_NAME(c.system_type_id), N'')), ISNULL(c.max_length, 0),
ISNULL(c.precision, 0), ISNULL(c.scale, 0), ISNULL(c.collation_name, N''), ISNULL(CONVERT(int, COLLATIONPROPERTY(c.collation_name, 'CodePage')), 0), `

// describe returns no columns for a table that does not exist.
func (d *database) describe(ctx context.Context, catalog sqlbase.Catalog, name adapters.TableName) (relation, error) {
	return describeBy(ctx, catalog, columnFacts+fmt.Sprintf(`c.is_nullable, c.is_identity,
IIF(c.is_computed = 1 OR c.generated_always_type > 0, 1, 0), SIGN(c.default_object_id),
(SELECT COUNT(*) FROM %s i JOIN %s k ON k.object_id = i.object_id AND k.index_id = i.index_id
WHERE i.object_id = c.object_id AND i.is_primary_key = 1 AND k.column_id = c.column_id AND k.key_ordinal > 0), c.is_ansi_padded, N''
FROM %s c WHERE c.object_id = %s ORDER BY c.column_id`,
		d.system(name, "indexes"), d.system(name, "index_columns"), d.system(name, "columns"), d.objectID(name)))
}

// describeQuery has the server compile the query without running it.
func (d *database) describeQuery(ctx context.Context, query string) (relation, error) {
	return describeBy(ctx, d, columnFacts+"1, 0, 0, 0, 0, 1, ISNULL(c.error_message, N'') FROM sys.dm_exec_describe_first_result_set("+
		d.Literal(query)+", NULL, 0) c ORDER BY c.column_ordinal")
}

func describeBy(ctx context.Context, catalog sqlbase.Catalog, query string) (relation, error) {
	var r relation
	var name, base, collation, complaint string
	var bytes, precision, scale, codePage int
	var nullable, identity, computed, hasDefault, inKey, padded bool
	var refusal error
	fields := []any{&name, &base, &bytes, &precision, &scale, &collation, &codePage, &nullable, &identity, &computed, &hasDefault, &inKey, &padded, &complaint}
	err := catalog.EachRow(ctx, query, fields, func() {
		if complaint != "" {
			refusal = cmp.Or(refusal, fmt.Errorf("%s: %s", product, complaint))
		}
		// A query's column may have no name, or that of another.
		if name == "" || slices.Contains(r.Columns.Names(), name) {
			name = fmt.Sprintf("%s_%d", cmp.Or(name, "column"), len(r.Columns)+1)
		}
		c := newColumn(name, declare(base, bytes, precision, scale))
		c.NotNull, c.collation, c.identity = !nullable, collation, identity
		c.trims = !padded && c.size > 0 && (base == "varchar" || base == "varbinary" || base == "binary" && nullable)
		if base == "char" || base == "varchar" || base == "text" {
			c.codePage = codePage
		}
		r.Add(c, sqlbase.Role{Computed: computed || base == "timestamp", Defaulted: identity || hasDefault, InPrimaryKey: inKey})
	})
	return r, cmp.Or(err, refusal)
}
