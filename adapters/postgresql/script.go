package postgresql

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/pipeline"
)

// script is the SQL of a load.
type script struct {
	// into takes the rows: the table itself, or one that create makes.
	into   adapters.TableName
	create string
	// shared says that several connections may fill into.
	shared bool
	// lasting says that into becomes the table.
	lasting bool
	// delegated, when it has SQL, fills into in place of COPY.
	delegated step
	// before and after surround the filling, in the transaction that publishes.
	before, after []step
}

// tally is what a script's steps have counted so far.
type tally struct {
	// loaded is the rows of a delegated query, and removed the old rows of a replace.
	loaded, removed int64
	// sent is the rows that went to the server, and taken those that the table is known to have.
	sent, taken int64
	// sawDeletions says that a trigger or a rule may have deleted rows of the table.
	sawDeletions bool
}

func (p *plan) writeScript() script {
	var sc script
	switch key := p.referencedKey(); {
	case !p.Existing:
		sc = p.newTable()
	// COPY cannot merge, pass row security or fill a view. To alter a column
	// shuts readers out, so it waits until the rows are at hand.
	case p.Mode == pipeline.Upsert, key != nil, p.table.rowSecurity, p.table.kind == view, p.altersColumns():
		sc = p.throughStaging(key)
	default:
		return p.inPlace()
	}
	if p.mayDelegate() {
		sc.delegated, sc.shared = step{sql: p.insertQuery(sc.into)}.adding(&p.loaded), false
	}
	return sc
}

func (p *plan) altersColumns() bool { return len(p.Added)+len(p.Dropped)+len(p.Retyped) > 0 }

func (p *plan) tableSQL() string { return p.table.name.SQL(p.db) }

func (p *plan) insertInto(table adapters.TableName) string {
	insert := fmt.Sprintf("INSERT INTO %s (%s)", table.SQL(p.db), adapters.QuoteAll(p.db, p.Schema.Names()))
	if table == p.table.name && p.loadsIdentity() {
		insert += " OVERRIDING SYSTEM VALUE"
	}
	return insert
}

func (p *plan) loadsIdentity() bool {
	return slices.ContainsFunc(p.columns, func(a attribute) bool { return a.always })
}

func (p *plan) insertQuery(table adapters.TableName) string {
	return p.insertInto(table) + " SELECT * FROM (" + p.request.Query + "\n) q"
}

// definitions spells the columns that take the batches.
func (p *plan) definitions() string {
	var definitions []string
	for _, a := range p.columns {
		definitions = append(definitions, a.definition())
	}
	if p.Key != nil {
		definitions = append(definitions, pipeline.OrdinalColumn+" bigint")
	}
	return strings.Join(definitions, ", ")
}

func (a attribute) definition() string {
	definition := dialect{}.Quote(a.name) + " " + a.sqlType.name + a.collate
	if a.notNull {
		definition += " NOT NULL"
	}
	return definition
}

// newTable fills a table under the load's tag, and renames it.
func (p *plan) newTable() script {
	// One connection can freeze its rows, so that the snapshots that saw the
	// old table do not find the new one empty.
	sc := script{into: p.table.name.Sibling(p.request.Tag), shared: p.table.kind == "", lasting: true}
	into := sc.into.SQL(p.db)
	sc.create = fmt.Sprintf("CREATE TABLE %s (%s)", into, p.definitions())
	if p.Key != nil {
		sc.after = append(p.keepLastOfKeys(into), stepf("ALTER TABLE %s DROP COLUMN %s", into, pipeline.OrdinalColumn))
	}
	if p.table.kind != "" {
		sc.after = append(sc.after, p.lock()...)
		if p.countsRemoved() {
			sc.after = append(sc.after, counting("SELECT count(*) FROM "+p.tableSQL(), &p.removed))
		}
		sc.after = append(sc.after, stepf("DROP TABLE %s", p.tableSQL()))
	}
	sc.after = append(sc.after, stepf("ALTER TABLE %s RENAME TO %s", into, p.db.Quote(p.table.name.Name)))
	if p.Key != nil {
		sc.after = append(sc.after, stepf("ALTER TABLE %s ADD PRIMARY KEY (%s)", p.tableSQL(), adapters.QuoteAll(p.db, p.KeyNames())))
	}
	return sc
}

// inPlace writes into the table. A replace deletes, because TRUNCATE would
// show older snapshots an empty table, and shut readers out meanwhile.
func (p *plan) inPlace() script {
	sc := script{into: p.table.name, before: p.lock()}
	switch {
	case p.Mode == pipeline.Replace && p.mayDelegate() && p.table.isPassive():
		// In one statement the query still sees the old rows, which it may be reading.
		const swap = "WITH vqload_old AS (DELETE FROM %s RETURNING 1), " +
			"vqload_new AS (%s WHERE (SELECT count(*) FROM vqload_old) >= 0 RETURNING 1) " +
			"SELECT (SELECT count(*) FROM vqload_new), (SELECT count(*) FROM vqload_old)"
		sc.delegated = counting(fmt.Sprintf(swap, p.tableSQL(), p.insertQuery(sc.into)), &p.loaded, &p.removed)
	case p.Mode == pipeline.Replace:
		sc.before = append(sc.before, p.deleteOld("")...)
	// Nobody counts a delegated query's rows before the table takes them.
	case p.mayDelegate() && !p.table.mayDropRows():
		sc.delegated = step{sql: p.insertQuery(sc.into)}.adding(&p.loaded)
	}
	before, after := p.watchDeletions()
	sc.before = append(sc.before, before...)
	// COPY passes rules by.
	sc.after = slices.Concat(after, p.confirmRows(false), p.advanceSequences())
	return sc
}

// throughStaging fills a table that is not logged, and moves its rows over. A
// replace goes by the key, if one is given.
func (p *plan) throughStaging(key []string) script {
	// Others might read a shared table, and no policy would keep them from any row.
	sc := script{into: p.table.name.Sibling(p.request.Tag), shared: p.table.mayCreate && !p.table.rowSecurity}
	kind := "UNLOGGED"
	if !sc.shared {
		sc.into.Schema, kind = "pg_temp", "TEMPORARY"
	}
	staging := sc.into.SQL(p.db)
	sc.create = fmt.Sprintf("CREATE %s TABLE %s (%s) WITH (autovacuum_enabled = off)", kind, staging, p.definitions())
	if p.Mode == pipeline.Upsert {
		sc.after = p.keepLastOfKeys(staging)
	}
	if key != nil {
		sc.after = []step{p.analyze(staging, key)}
	}
	sc.after = append(sc.after, p.lock()...)
	for _, name := range p.Dropped {
		sc.after = append(sc.after, stepf("ALTER TABLE %s DROP COLUMN %s", p.tableSQL(), p.db.Quote(name)))
	}
	for at, col := range p.Schema {
		if slices.Contains(p.Added, col) {
			sc.after = append(sc.after, stepf("ALTER TABLE %s ADD COLUMN %s", p.tableSQL(), p.columns[at].definition()))
		}
	}
	sc.after = slices.Concat(sc.after, p.moveOver(staging, key), p.advanceSequences(), []step{stepf("DROP TABLE %s", staging)})
	return sc
}

func (p *plan) moveOver(staging string, key []string) []step {
	switch {
	case p.Mode == pipeline.Upsert:
		return p.merge(staging)
	case key != nil:
		return append(p.retype(""), p.replaceByKey(staging, key)...)
	case p.Mode == pipeline.Replace:
		return slices.Concat(p.deleteOld(""), p.retype(" USING NULL"), p.takeAll(staging))
	}
	return p.takeAll(staging)
}

// retype gives columns their new types. The server rebuilds their indexes.
func (p *plan) retype(using string) (steps []step) {
	for _, a := range p.columns {
		if slices.Contains(p.Retyped, a.name) {
			alter := stepf("ALTER TABLE %s ALTER COLUMN %s TYPE %s%s", p.tableSQL(), p.db.Quote(a.name), a.sqlType.name, using)
			steps = append(steps, alter)
		}
	}
	return steps
}

// takeAll inserts the rows of a staging table, and checks that they arrived.
func (p *plan) takeAll(staging string) []step {
	return append(p.watched(p.insertAll(staging).adding(&p.taken)), p.confirmRows(p.table.divertsRows && p.table.isTable())...)
}

func (p *plan) insertAll(staging string) step {
	return stepf("%s %s", p.insertInto(p.table.name), adapters.Select(p.db, p.Schema.Names(), staging))
}

func (p *plan) insertNew(staging string, key []string) step {
	return stepf("%s WHERE NOT EXISTS (SELECT FROM %s t WHERE %s)", p.insertAll(staging).sql, p.tableSQL(), p.sameKey(key, "t"))
}

// sameKey compares the staging table s with another.
func (p *plan) sameKey(key []string, table string) string {
	return fmt.Sprintf("(%s) = (%s)", p.qualified(table, key), p.qualified("s", key))
}

func (p *plan) qualified(table string, names []string) string {
	return adapters.EachName(p.db, names, strings.ReplaceAll(table, "%", "%%")+".%s", ", ")
}

// lock keeps other writers out of all but an append, and lets readers in. It
// fails the load if the table is no longer as the plan found it.
func (p *plan) lock() []step {
	mode := "SHARE ROW EXCLUSIVE"
	switch {
	case p.altersColumns():
		mode = "ACCESS EXCLUSIVE"
	case p.Mode == pipeline.Append:
		mode = "ROW EXCLUSIVE"
	case len(p.references) > 0:
		// This also holds up new rows that would refer to old ones.
		mode = "EXCLUSIVE"
	}
	changed := adapters.TableChanged(p.table.name)
	steps := []step{stepf("LOCK TABLE %s IN %s MODE", p.tableSQL(), mode)}
	if !p.mayLock() {
		steps = p.lockWithoutRight()
	}
	steps[0] = steps[0].failingAs(undefinedTable, changed)
	for _, f := range p.table.facts {
		steps = append(steps, step{sql: f.query, check: func(result *pgconn.Result) error {
			if !reflect.DeepEqual(result.Rows, f.rows) {
				return changed
			}
			return nil
		}})
	}
	return steps
}

// advanceSequence takes a sequence as a literal, a column and its table. A
// sequence that was never used tells its place only through nextval.
const advanceSequence = `SELECT setval(seqrelid, most) FROM pg_sequence, (SELECT max(%[2]s)::bigint AS most FROM %[3]s) m ` +
	`WHERE CASE WHEN seqrelid = %[1]s::regclass AND seqincrement > 0 AND most <= seqmax ` +
	`THEN most > coalesce(pg_sequence_last_value(seqrelid), nextval(seqrelid) - 1) END`

// advanceSequences keeps later inserts from drawing a value that was loaded.
func (p *plan) advanceSequences() (steps []step) {
	for _, a := range p.columns {
		switch kind := a.held().Kind; {
		case a.sequence == "" || kind != column.Int && kind != column.Long:
		case a.mayAdvance:
			steps = append(steps, stepf(advanceSequence, p.db.Literal(a.sequence), p.db.Quote(a.name), p.tableSQL()))
		default:
			p.notices = append(p.notices, fmt.Sprintf("this user may not move the sequence %s past the values of the column %s; have its owner call setval", a.sequence, a.name))
		}
	}
	return steps
}
