package sqlserver

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase"
)

// tableInfo is what the server says of a table beside its columns, and of its database.
type tableInfo struct {
	recoveryModel string
	codePage      int

	isView, hasDependents     bool
	hasTriggers, hasInsteadOf bool
	// hidesRows is true of a filter predicate that this user can see.
	hidesRows, masksValues, mayHideKeys bool
}

// tableInfoQuery takes the database's name, the table's ID, and what precedes the name of a catalog view.
const tableInfoQuery = `SELECT ISNULL(CONVERT(nvarchar(20), DATABASEPROPERTYEX(%[1]s, 'Recovery')), N''),
ISNULL(CONVERT(int, COLLATIONPROPERTY(CONVERT(sysname, DATABASEPROPERTYEX(%[1]s, 'Collation')), 'CodePage')), 0),
(SELECT COUNT(*) FROM %[3]sviews WHERE object_id = %[2]s),
SIGN((SELECT COUNT(*) FROM %[3]sindexes WHERE object_id = %[2]s AND index_id > 0) +
	(SELECT COUNT(*) FROM %[3]sobjects WHERE parent_object_id = %[2]s) +
	(SELECT COUNT(*) FROM %[3]sdatabase_permissions WHERE class = 1 AND major_id = %[2]s)),
(SELECT SIGN(COUNT(*)) FROM %[3]striggers WHERE parent_id = %[2]s),
(SELECT SIGN(COUNT(*)) FROM %[3]striggers g JOIN %[3]strigger_events e ON e.object_id = g.object_id
	WHERE g.parent_id = %[2]s AND g.is_instead_of_trigger = 1 AND g.is_disabled = 0 AND e.type_desc IN (N'INSERT', N'UPDATE')),
(SELECT SIGN(COUNT(*)) FROM %[3]ssecurity_predicates p JOIN %[3]ssecurity_policies y ON y.object_id = p.object_id
	WHERE p.target_object_id = %[2]s AND p.predicate_type_desc = N'FILTER' AND y.is_enabled = 1),
(SELECT SIGN(COUNT(*)) FROM %[3]scolumns WHERE object_id = %[2]s AND is_masked = 1
	AND HAS_PERMS_BY_NAME(QUOTENAME(%[1]s), 'DATABASE', 'UNMASK') = 0),
IIF(HAS_PERMS_BY_NAME(QUOTENAME(%[1]s), 'DATABASE', 'VIEW DEFINITION') = 0 AND
	(%[1]s <> DB_NAME() AND EXISTS (SELECT 1 FROM %[3]sindexes WHERE object_id = %[2]s AND is_unique = 1) OR
	%[1]s = DB_NAME() AND OBJECTPROPERTY(%[2]s, 'TableHasForeignRef') = 1), 1, 0)`

func (d *database) lookUpTable(ctx context.Context, catalog sqlbase.Catalog, table adapters.TableName) (info tableInfo, err error) {
	query := fmt.Sprintf(tableInfoQuery, d.databaseOf(table), d.objectID(table), d.system(table, ""))
	err = catalog.Row(ctx, query, &info.recoveryModel, &info.codePage, &info.isView, &info.hasDependents,
		&info.hasTriggers, &info.hasInsteadOf, &info.hidesRows, &info.masksValues, &info.mayHideKeys)
	return info, err
}

type relation = sqlbase.Relation[serverColumn]

// columnFields are the columns that sys.columns and the description of a query share.
const columnFields = `SELECT ISNULL(c.name, N''), IIF(c.system_type_id = 240, N'clr', ISNULL(TYPE_NAME(c.system_type_id), N'')),
ISNULL(c.max_length, 0), ISNULL(c.precision, 0), ISNULL(c.scale, 0), ISNULL(c.collation_name, N''),
ISNULL(CONVERT(int, COLLATIONPROPERTY(c.collation_name, 'CodePage')), 0), `

// describe returns no columns for a table that does not exist.
func (d *database) describe(ctx context.Context, catalog sqlbase.Catalog, name adapters.TableName) (relation, error) {
	return describeBy(ctx, catalog, columnFields+fmt.Sprintf(`c.is_nullable, c.is_identity,
IIF(c.is_computed = 1 OR c.generated_always_type > 0, 1, 0), SIGN(c.default_object_id),
(SELECT COUNT(*) FROM %s i JOIN %s k ON k.object_id = i.object_id AND k.index_id = i.index_id
WHERE i.object_id = c.object_id AND i.is_primary_key = 1 AND k.column_id = c.column_id AND k.key_ordinal > 0), c.is_ansi_padded, N''
FROM %s c WHERE c.object_id = %s ORDER BY c.column_id`,
		d.system(name, "indexes"), d.system(name, "index_columns"), d.system(name, "columns"), d.objectID(name)))
}

// describeQuery has the server compile the query without running it.
func (d *database) describeQuery(ctx context.Context, query string) (relation, error) {
	const rest = "1, 0, 0, 0, 0, 1, ISNULL(c.error_message, N'') FROM sys.dm_exec_describe_first_result_set("
	return describeBy(ctx, d.Catalog, columnFields+rest+d.Literal(query)+", NULL, 0) c ORDER BY c.column_ordinal")
}

func describeBy(ctx context.Context, catalog sqlbase.Catalog, query string) (relation, error) {
	var r relation
	var name, base, collation, complaint string
	var bytes, precision, scale, codePage int
	var nullable, identity, computed, hasDefault, inKey, padded bool
	var refusal error
	fields := []any{
		&name, &base, &bytes, &precision, &scale, &collation, &codePage, &nullable, &identity, &computed, &hasDefault, &inKey, &padded,
		&complaint,
	}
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
		c.trims = !padded && c.Size > 0 && (base == "varchar" || base == "varbinary" || base == "binary" && nullable)
		if base == "char" || base == "varchar" || base == "text" {
			c.codePage = codePage
		}
		r.Add(c, sqlbase.Role{Computed: computed || base == "timestamp", Defaulted: identity || hasDefault, InPrimaryKey: inKey})
	})
	return r, cmp.Or(err, refusal)
}
