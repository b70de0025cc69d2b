package oracle

import (
	"context"
	"fmt"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase"
)

// tableInfo is what the server says of a table beside its columns, and of its database.
type tableInfo struct {
	// charset is the number of the database's character set.
	charset int

	isTemporary, hasDependents, hasInsteadOf bool
	hidesRows, keepsRows, mayHideKeys        bool
}

// tableInfoQuery takes the table's owner and name. A foreign key is hidden with its
// table, which may be the owner's, or that of anyone who was granted REFERENCES.
const tableInfoQuery = `SELECT NLS_CHARSET_ID(p.value),
(SELECT COUNT(*) FROM all_tables WHERE owner = %[1]s AND table_name = %[2]s AND temporary = 'Y'),
SIGN((SELECT COUNT(*) FROM all_indexes WHERE table_owner = %[1]s AND table_name = %[2]s AND index_type <> 'LOB') +
	(SELECT COUNT(*) FROM all_triggers WHERE table_owner = %[1]s AND table_name = %[2]s) +
	(SELECT COUNT(*) FROM all_tab_privs WHERE table_schema = %[1]s AND table_name = %[2]s)),
(SELECT SIGN(COUNT(*)) FROM all_triggers WHERE table_owner = %[1]s AND table_name = %[2]s
	AND trigger_type = 'INSTEAD OF' AND status = 'ENABLED'),
(SELECT SIGN(COUNT(*)) ` + policies + ` AND sel = 'YES'),
(SELECT SIGN(COUNT(*)) ` + policies + ` AND del = 'YES'),
(SELECT SIGN(COUNT(*)) FROM all_constraints WHERE owner = %[1]s AND table_name = %[2]s AND constraint_type IN ('P', 'U')
	AND NOT EXISTS (SELECT 1 FROM session_privs WHERE privilege IN ('SELECT ANY TABLE', 'READ ANY TABLE'))
	AND (owner <> USER OR EXISTS (SELECT 1 FROM all_tab_privs
		WHERE table_schema = %[1]s AND table_name = %[2]s AND privilege = 'REFERENCES')))
FROM nls_database_parameters p WHERE p.parameter = 'NLS_CHARACTERSET'`

const policies = `FROM all_policies WHERE object_owner = %[1]s AND object_name = %[2]s AND enable = 'YES'
	AND NOT EXISTS (SELECT 1 FROM session_privs WHERE privilege = 'EXEMPT ACCESS POLICY')`

func (d *database) lookUpTable(ctx context.Context, catalog sqlbase.Catalog, table adapters.TableName) (info tableInfo, err error) {
	err = catalog.Row(ctx, fmt.Sprintf(tableInfoQuery, d.ownerOf(table), d.Literal(table.Name)),
		&info.charset, &info.isTemporary, &info.hasDependents, &info.hasInsteadOf, &info.hidesRows, &info.keepsRows, &info.mayHideKeys)
	return info, err
}

// describe returns no columns for a table or view that does not exist.
func (d *database) describe(ctx context.Context, catalog sqlbase.Catalog, name adapters.TableName) (sqlbase.Relation[serverColumn], error) {
	var t sqlbase.Relation[serverColumn]
	var field, declared string
	var bytes int
	var notNull, computed, hasDefault, inKey bool
	err := catalog.EachRow(ctx, `SELECT c.column_name, c.data_type || CASE
WHEN c.data_type IN ('CHAR', 'VARCHAR2') THEN '(' || c.char_length || DECODE(c.char_used, 'C', ' CHAR)', ' BYTE)')
WHEN c.data_type IN ('NCHAR', 'NVARCHAR2') THEN '(' || c.char_length || ')'
WHEN c.data_type = 'RAW' THEN '(' || c.data_length || ')'
WHEN c.data_type = 'FLOAT' THEN '(' || c.data_precision || ')'
WHEN c.data_type = 'NUMBER' AND c.data_scale IS NOT NULL THEN '(' || NVL(c.data_precision, 38) || ',' || c.data_scale || ')' END,
c.data_length, DECODE(c.nullable, 'N', 1, 0), DECODE(c.virtual_column, 'YES', 1, 0), SIGN(NVL(c.default_length, 0)),
(SELECT COUNT(*) FROM all_constraints k JOIN all_cons_columns m ON m.owner = k.owner AND m.constraint_name = k.constraint_name
WHERE k.owner = c.owner AND k.table_name = c.table_name AND k.constraint_type = 'P' AND m.column_name = c.column_name)
FROM all_tab_cols c WHERE c.hidden_column = 'NO' AND `+d.isTable("c", "table_name", name)+" ORDER BY c.column_id",
		[]any{&field, &declared, &bytes, &notNull, &computed, &hasDefault, &inKey}, func() {
			c := newColumn(field, declared)
			c.NotNull = notNull
			if c.Base == "CHAR" || c.Base == "VARCHAR2" {
				c.bytes = bytes
			}
			t.Add(c, sqlbase.Role{Computed: computed, Defaulted: hasDefault, InPrimaryKey: inKey})
		})
	return t, err
}
