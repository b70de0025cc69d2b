package oracle

import (
	"context"
	"fmt"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/adapters/sqlbase"
)

// facts are what the server says of a table beside its columns, and of its database.
type facts struct {
	// charset is the number of the database's character set.
	charset int

	isTemporary, isEquipped, hasInsteadOf bool
	hidesRows, keepsRows, mayHideKeys     bool
}

// factsQuery takes the table's owner and name. A foreign key is hidden with its
// table, which may be the owner's, or that of anyone who was granted REFERENCES.
const factsQuery = `SELECT NLS_CHARSET_ID(p.value),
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

func (d *database) factsOf(ctx context.Context, catalog sqlbase.Catalog, table adapters.TableName) (f facts, err error) {
	fields := []any{&f.charset, &f.isTemporary, &f.isEquipped, &f.hasInsteadOf, &f.hidesRows, &f.keepsRows, &f.mayHideKeys}
	err = catalog.EachRow(ctx, fmt.Sprintf(factsQuery, d.ownerOf(table), d.Literal(table.Name)), fields, func() {})
	return f, err
}
