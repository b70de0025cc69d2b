package postgresql

import (
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker"
)

// obstacles lists the foreign keys that matter to a replace. One from the table
// to itself does not, since all rows go at once.
func (p *plan) obstacles() []reference {
	if !slices.ContainsFunc(p.references, func(r reference) bool { return !r.isSelf }) {
		return nil
	}
	return p.references
}

// referencedKey is the key by which a replace updates the rows that stay, so
// that other rows can go on referring to them. It is nil when foreign keys
// point at no key that the source has.
func (p *plan) referencedKey() []string {
	lacks := func(name string) bool { return !slices.Contains(p.Schema.Names(), name) }
	for _, r := range p.obstacles() {
		if !slices.ContainsFunc(r.key, lacks) {
			return r.key
		}
	}
	return nil
}

// deleteOld deletes the rows that meet a condition, if any, and keeps an ON
// DELETE rule from changing rows that the load did not name.
func (p *plan) deleteOld(condition string) (steps []step) {
	old := p.tableSQL()
	if condition != "" {
		old += " WHERE " + condition
	}
	for _, r := range p.obstacles() {
		if r.spreads {
			steps = append(steps, p.findingNoReferrer(r, old))
		}
	}
	deletion := stepf("DELETE FROM %s", old).adding(&p.removed)
	if len(steps) > 0 {
		// A cascade may take long, so it must not start when it would be undone.
		deletion.onlyIf = func() bool { return true }
	}
	steps = append(steps, deletion)
	if p.table.isPassive() {
		return steps
	}
	return append(steps, findingNothing("SELECT 1 FROM "+old, func(row) error {
		return adapters.Refuse(worker.Hintf("change it, or use %s", adapters.UpsertOption),
			"a policy, trigger or rule of table %s keeps old rows from being deleted", p.table.name)
	}))
}

// findingNoReferrer uses INTERSECT, which the server never runs as a nested loop.
func (p *plan) findingNoReferrer(r reference, old string) step {
	query := fmt.Sprintf("SELECT ROW(%s) FROM (SELECT %[1]s FROM %s WHERE (%[1]s) IS NOT NULL INTERSECT SELECT %[3]s FROM %s) referred",
		adapters.QuoteAll(p.db, r.columns), r.from, adapters.QuoteAll(p.db, r.key), old)
	return findingNothing(query, func(found row) error {
		return adapters.Refuse(worker.Hintf("delete them first, or use %s", adapters.UpsertOption),
			"rows of %s refer to the key %s, which the new rows lack, and would be deleted or changed with it", r.from, found[0])
	})
}

// countsRemoved reports whether the load takes old rows away, and may count them.
func (p *plan) countsRemoved() bool {
	return p.Mode == worker.Replace || p.Mode == worker.Recreate && p.table.mayRead
}

// overwrite makes the rows that stay what a fresh insert would make them.
func (p *plan) overwrite(staging string, key []string) step {
	var assignments []string
	isReferenced := func(name string) bool {
		return slices.ContainsFunc(p.references, func(r reference) bool { return slices.Contains(r.key, name) })
	}
	for _, a := range p.columns {
		// An identity column cannot be set, not even to itself.
		if !a.always || !slices.Contains(key, a.name) {
			assignments = append(assignments, fmt.Sprintf("%[1]s = s.%[1]s", p.db.Quote(a.name)))
		}
	}
	for _, a := range p.table.columns {
		if !slices.Contains(p.Schema.Names(), a.name) && !isReferenced(a.name) && !slices.Contains(p.Dropped, a.name) {
			assignments = append(assignments, p.db.Quote(a.name)+" = DEFAULT")
		}
	}
	if assignments == nil {
		// There is only an identity column, so the rows that stay are just counted.
		return stepf("SELECT FROM %s t WHERE EXISTS (SELECT FROM %s s WHERE %s)", p.tableSQL(), staging, p.sameKey(key, "t"))
	}
	return p.update(staging, key, strings.Join(assignments, ", "))
}
