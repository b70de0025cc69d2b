package sqlserver

import (
	"context"
	"fmt"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase"
)

// facts are what the server says of a table beside its columns, and of its database.
type facts struct {
	recoveryModel string
	codePage      int

	isView, isEquipped        bool
	hasTriggers, hasInsteadOf bool
	// hidesRows is true of a filter predicate that this user can see.
	hidesRows, masksValues, mayHideKeys bool
}

// factsQuery takes the database's name, the table's ID, and what precedes the name of a catalog view.
const factsQuery = `SELECT ISNULL(CONVERT(nvarchar(20), DATABASEPROPERTYEX(%[1]s, 'Recovery')), N''),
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

func (d *database) factsOf(ctx context.Context, catalog sqlbase.Catalog, table adapters.TableName) (f facts, err error) {
	query := fmt.Sprintf(factsQuery, d.databaseOf(table), d.objectID(table), d.system(table, ""))
	err = catalog.EachRow(ctx, query, []any{
		&f.recoveryModel, &f.codePage, &f.isView, &f.isEquipped,
		&f.hasTriggers, &f.hasInsteadOf, &f.hidesRows, &f.masksValues, &f.mayHideKeys,
	}, func() {})
	return f, err
}
