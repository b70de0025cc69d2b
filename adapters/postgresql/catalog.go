package postgresql

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vqload/vqload/adapters"
)

// The values of pg_class.relkind that are told apart.
const (
	plainTable       = "r"
	partitionedTable = "p"
	view             = "v"
	materializedView = "m"
)

// relation is what the catalog says of a name.
type relation struct {
	// name has its schema, also when nothing has the name yet.
	name adapters.TableName
	// kind is empty when the relation does not exist.
	kind string
	// mayCreate says that the user may create tables beside it.
	mayCreate bool
	// These rights are on the whole table.
	mayRead, mayInsert, mayUpdate, mayDelete, isOwn bool
	// rowSecurity says that policies apply to this user.
	rowSecurity                        bool
	hasTriggers, hasRules, hasChildren bool
	interceptors
	primaryKey []string
	columns    []attribute
	// assumptions are the answers that the plan rests on. The load asks again under its lock.
	assumptions []assumption
}

// assumption is a query of the catalog, and its answer.
type assumption struct {
	query string
	rows  [][][]byte
}

// ask runs queries in one round trip, and keeps their answers as assumptions.
func (r *relation) ask(ctx context.Context, s *session, queries ...string) ([]*pgconn.Result, error) {
	results, err := s.exec(ctx, queries...)
	if err != nil {
		return nil, err
	}
	for at, query := range queries {
		r.assumptions = append(r.assumptions, assumption{query, results[at].Rows})
	}
	return results, nil
}

// attribute is a column of a relation.
type attribute struct {
	name string
	sqlType
	collate           string
	notNull, filled   bool
	generated, always bool
	// sequence is the quoted name of the one that it owns, if any.
	sequence   string
	mayAdvance bool
	// These rights come from the column or from its table.
	mayRead, mayInsert, mayUpdate bool
}

// nameQuery takes a table's quoted name, and the schema of a new one. It reads
// no catalog table, which a fresh connection is slow to plan for.
const nameQuery = `SELECT to_regclass(%[1]s), CASE WHEN %[2]s IS NOT NULL THEN %[3]s END, has_schema_privilege(%[2]s, 'CREATE')`

const relationQuery = `SELECT (SELECT nspname FROM pg_namespace WHERE oid = relnamespace), relkind,
	has_schema_privilege(relnamespace, 'CREATE'),
	has_table_privilege(oid, 'SELECT'), row_security_active(oid), relhastriggers, relhasrules, relhassubclass,
	has_table_privilege(oid, 'INSERT'), has_table_privilege(oid, 'UPDATE'), has_table_privilege(oid, 'DELETE'),
	pg_has_role(relowner, 'USAGE')
FROM pg_class WHERE oid = to_regclass(%s)`

// attributesQuery leaves out the default collation, whose OID is 100.
const attributesQuery = `SELECT attname, atttypid, atttypmod, format_type(atttypid, atttypmod),
	CASE WHEN attcollation > 100 THEN ' COLLATE ' || (pg_identify_object('pg_collation'::regclass, attcollation, 0)).identity END,
	attnotnull, atthasdef OR attidentity <> '', attgenerated <> '', attidentity = 'a',
	sequence, has_sequence_privilege(sequence, 'UPDATE') AND has_sequence_privilege(sequence, 'SELECT, USAGE'),
	attnum = ANY ((SELECT conkey FROM pg_constraint WHERE conrelid = to_regclass(%[1]s) AND contype = 'p')::smallint[]), attrelid,
	has_column_privilege(attrelid, attnum, 'SELECT'), has_column_privilege(attrelid, attnum, 'INSERT'),
	has_column_privilege(attrelid, attnum, 'UPDATE')
FROM (SELECT *, CASE WHEN atthasdef OR attidentity <> '' THEN pg_get_serial_sequence(%[1]s, attname) END AS sequence FROM pg_attribute) a
WHERE attrelid = to_regclass(%[1]s) AND attnum > 0 AND NOT attisdropped ORDER BY attnum`

// literalOf formats a table's name for to_regclass.
func literalOf(name adapters.TableName) string { return dialect{}.Literal(name.SQL(dialect{})) }

// checkName refuses a name that the server would cut, and so take for another.
func checkName(name adapters.TableName) error {
	if len(name.Name) > maxNameBytes {
		return fmt.Errorf("the table name %s is longer than PostgreSQL's %d bytes; shorten it", name, maxNameBytes)
	}
	return nil
}

func (s *session) describe(ctx context.Context, name adapters.TableName) (*relation, error) {
	if err := checkName(name); err != nil {
		return nil, err
	}
	schema := "current_schema()"
	if name.Schema != "" {
		schema = dialect{}.Literal(name.Schema)
	}
	found, err := s.query(ctx, fmt.Sprintf(nameQuery, literalOf(name), "to_regnamespace(quote_ident("+schema+"))", schema))
	if err != nil {
		return nil, fmt.Errorf("look up table %s: %w", name, err)
	}
	r := &relation{name: adapters.TableName{Schema: found.text(1), Name: name.Name}, mayCreate: found.flag(2)}
	if found[0] != nil {
		if err := r.describe(ctx, s, literalOf(name)); err != nil {
			return nil, fmt.Errorf("look up the columns of %s: %w", name, err)
		}
	}
	return r, nil
}

func (r *relation) describe(ctx context.Context, s *session, literal string) error {
	results, err := r.ask(ctx, s, fmt.Sprintf(relationQuery, literal), fmt.Sprintf(attributesQuery, literal))
	if err != nil || len(results[0].Rows) == 0 {
		return err
	}
	f := row(results[0].Rows[0])
	r.name.Schema, r.kind, r.mayCreate, r.mayRead = f.text(0), f.text(1), f.flag(2), f.flag(3)
	r.rowSecurity, r.hasTriggers, r.hasRules, r.hasChildren = f.flag(4), f.flag(5), f.flag(6), f.flag(7)
	attributes := results[1].Rows
	r.mayInsert, r.mayUpdate, r.mayDelete, r.isOwn = f.flag(8), f.flag(9), f.flag(10), f.flag(11)
	if r.hasTriggers || r.hasRules || r.hasChildren {
		if err := r.findInterceptors(ctx, s, literal); err != nil {
			return err
		}
	}
	r.columns = make([]attribute, len(attributes))
	types := make([]*sqlType, len(attributes))
	for at := range attributes {
		f := row(attributes[at])
		r.columns[at] = attribute{
			name: f.text(0), sqlType: typeIn(f), collate: f.text(4),
			notNull: f.flag(5), filled: f.flag(6), generated: f.flag(7), always: f.flag(8), sequence: f.text(9),
			mayAdvance: f.flag(10) && f.flag(13), mayRead: f.flag(13), mayInsert: f.flag(14), mayUpdate: f.flag(15),
		}
		types[at] = &r.columns[at].sqlType
		if f.flag(11) {
			r.primaryKey = append(r.primaryKey, f.text(0))
		}
	}
	return s.resolve(ctx, types...)
}

// typeIn reads the type of a column, which follows its name.
func typeIn(f row) sqlType {
	return sqlType{oid: uint32(f.number(1)), modifier: int32(f.number(2)), name: f.text(3)}
}

// isPassive reports whether a statement on the table does just what it says.
func (r *relation) isPassive() bool {
	return r.kind == plainTable && !r.rowSecurity && !r.hasTriggers && !r.hasRules && !r.runsCode
}

// mayDropRows reports whether an INSERT or an UPDATE may pass over a row without an error.
func (r *relation) mayDropRows() bool {
	return r.kind == view || r.rowSecurity || r.skipsRows || r.divertsRows
}

func (r *relation) isTable() bool { return r.kind == plainTable || r.kind == partitionedTable }

// table is nil when the relation does not exist.
func (r *relation) table() *adapters.Table {
	if r.kind == "" {
		return nil
	}
	table := &adapters.Table{PrimaryKey: r.primaryKey, HasDependents: r.isTable(), CanAlter: true}
	for _, a := range r.columns {
		table.Columns = append(table.Columns, a.column(a.name, a.notNull || a.required))
		if a.filled || a.hasDefault {
			table.Filled = append(table.Filled, a.name)
		}
		if a.generated || a.sequence != "" {
			table.Computed = append(table.Computed, a.name)
		}
	}
	return table
}

// reference is a foreign key that points at a table.
type reference struct {
	// from is the quoted name of the table that has it.
	from         string
	columns, key []string
	// cascades says that deleting a row changes the rows that refer to it.
	cascades bool
	isSelf   bool
	// hidesRows says that policies apply to this user in the table that has it.
	hidesRows bool
}

// referencesQuery also finds those that point at single partitions.
const referencesQuery = `SELECT conrelid::regclass,
	(SELECT json_agg(attname ORDER BY array_position(conkey, attnum)) FROM pg_attribute
		WHERE attrelid = conrelid AND attnum = ANY (conkey)),
	(SELECT json_agg(attname ORDER BY array_position(confkey, attnum)) FROM pg_attribute
		WHERE attrelid = confrelid AND attnum = ANY (confkey)),
	confdeltype NOT IN ('a', 'r'), conrelid = to_regclass(%[1]s), row_security_active(conrelid)
FROM pg_constraint WHERE contype = 'f' AND (confrelid = to_regclass(%[1]s)
	OR conparentid = 0 AND confrelid IN (SELECT relid FROM pg_partition_tree(to_regclass(%[1]s))))
ORDER BY oid`

func (s *session) references(ctx context.Context, r *relation) ([]reference, error) {
	// Foreign keys work through triggers.
	if !r.hasTriggers && r.kind != partitionedTable {
		return nil, nil
	}
	results, err := r.ask(ctx, s, fmt.Sprintf(referencesQuery, literalOf(r.name)))
	if err != nil {
		return nil, fmt.Errorf("look up the foreign keys to %s: %w", r.name, err)
	}
	var references []reference
	for _, found := range results[0].Rows {
		f := row(found)
		references = append(references, reference{f.text(0), f.list(1), f.list(2), f.flag(3), f.flag(4), f.flag(5)})
	}
	return references, nil
}

const dependentsQuery = `SELECT json_agg(DISTINCT name) FROM (
	SELECT ev_class::regclass::text AS name FROM pg_depend JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid
	WHERE refclassid = 'pg_class'::regclass AND refobjid = to_regclass(%[1]s) AND ev_class <> refobjid
	UNION SELECT conrelid::regclass::text FROM pg_constraint WHERE confrelid = to_regclass(%[1]s) AND conrelid <> confrelid
	UNION SELECT inhparent::regclass::text FROM pg_inherits WHERE inhrelid = to_regclass(%[1]s)) d`

// dependents names the views and tables that would break, or lose rows, if a table were dropped.
func (s *session) dependents(ctx context.Context, r *relation) ([]string, error) {
	found, err := s.query(ctx, fmt.Sprintf(dependentsQuery, literalOf(r.name)))
	if err != nil {
		return nil, fmt.Errorf("look up what depends on %s: %w", r.name, err)
	}
	return found.list(0), nil
}

// attachmentsQuery takes a table and a column's name. A default and NOT NULL are too plain to mention.
const attachmentsQuery = `SELECT json_agg(DISTINCT type || ' ' || coalesce(name, identity))
FROM pg_depend JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid, pg_identify_object(classid, objid, 0)
WHERE refclassid = 'pg_class'::regclass AND refobjid = to_regclass(%s) AND attname = %s AND deptype = 'a'
	AND classid <> 'pg_attrdef'::regclass
	AND NOT (classid = 'pg_constraint'::regclass AND objid IN (SELECT oid FROM pg_constraint WHERE contype = 'n'))`

// attachments names the indexes, constraints and the like that are dropped with a column.
func (s *session) attachments(ctx context.Context, r *relation, column string) ([]string, error) {
	found, err := s.query(ctx, fmt.Sprintf(attachmentsQuery, literalOf(r.name), dialect{}.Literal(column)))
	if err != nil {
		return nil, fmt.Errorf("look up the indexes of %s: %w", r.name, err)
	}
	return found.list(0), nil
}
