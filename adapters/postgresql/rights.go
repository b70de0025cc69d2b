package postgresql

import (
	"slices"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker"
	"github.com/vqload/vqload/worker/pipeline"
)

// lacks is the error for a right on the table, or on some of its columns.
func (p *plan) lacks(right string, columns []string, purpose string) error {
	return p.lacksOn(p.tableSQL(), right, columns, purpose)
}

func (p *plan) lacksOn(table, right string, columns []string, purpose string) error {
	grant := right
	if columns != nil {
		grant += " (" + adapters.QuoteAll(p.db, columns) + ")"
	}
	hint := worker.Hintf("have its owner run GRANT %s ON %s TO this user, or connect as another", grant, table)
	return adapters.Refuse(hint, "this user lacks the right %s on %s, which the load needs %s", right, table, purpose)
}

// checkRights names a right that is missing before any row is read. The server would name only the table.
func (p *plan) checkRights() error {
	mayRead := func(a attribute) bool { return a.mayRead }
	switch {
	case !p.Existing:
		return nil
	case p.altersColumns() && !p.table.isOwn:
		return adapters.Refuse(worker.Hintf("connect as its owner, or load the columns that it has"),
			"only the owner of table %s may change its columns, as this load would", p.table.name)
	case p.Mode == pipeline.Replace && !p.table.mayDelete:
		return p.lacks("DELETE", nil, "to remove the old rows")
	case p.Mode == pipeline.Replace && !p.table.isPassive() && !slices.ContainsFunc(p.table.columns, mayRead):
		return p.lacks("SELECT", nil, "to see that the old rows are gone")
	}
	key, updated := p.KeyNames(), []string(nil)
	if p.Mode == pipeline.Upsert {
		updated = p.ValueNames()
	}
	if referenced := p.referencedKey(); referenced != nil {
		loaded, reset := p.overwritten(referenced)
		key, updated = referenced, slices.Concat(loaded, reset)
	}
	for _, need := range []struct {
		right, purpose string
		columns        []string
		isHeld         func(attribute) bool
	}{
		{"INSERT", "to add rows", p.Schema.Names(), func(a attribute) bool { return a.mayInsert }},
		{"SELECT", "to match keys", key, mayRead},
		{"UPDATE", "for the rows whose keys are there", updated, func(a attribute) bool { return a.mayUpdate }},
	} {
		var missing []string
		for _, a := range p.table.columns {
			if slices.Contains(need.columns, a.name) && !need.isHeld(a) {
				missing = append(missing, a.name)
			}
		}
		if missing != nil {
			return p.lacks(need.right, missing, need.purpose)
		}
	}
	return nil
}

// mayLock reports whether LOCK TABLE is allowed, for which rights on columns do not count.
func (p *plan) mayLock() bool {
	return p.table.mayDelete || p.table.mayUpdate || p.table.mayInsert && p.Mode == pipeline.Append
}

// lockWithoutRight takes the lock of any INSERT by planning one, which fires no
// trigger. That keeps no other writer out, so upserts also take turns by an advisory lock.
func (p *plan) lockWithoutRight() []adapters.Step {
	steps := []adapters.Step{adapters.Stepf("EXPLAIN INSERT INTO %s DEFAULT VALUES", p.tableSQL())}
	if p.Mode == pipeline.Upsert {
		const turn = "SELECT pg_advisory_xact_lock(hashtext('vqload'), to_regclass(%s)::oid::int)"
		steps = append(steps, adapters.Stepf(turn, literalOf(p.table.name)))
	}
	return steps
}
