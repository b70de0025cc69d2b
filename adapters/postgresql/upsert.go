package postgresql

import (
	"fmt"
	"slices"

	"github.com/vqload/vqload/adapters"
	"github.com/vqload/vqload/worker/pipeline"
)

// keepLastOfKeys readies a staging table for its merge.
func (p *plan) keepLastOfKeys(staging string) []adapters.Step {
	steps := []adapters.Step{{SQL: "SET LOCAL work_mem = '128MB'"}, p.analyze(staging, p.KeyNames())}
	if p.mergeFindsRepeats() {
		return steps
	}
	return append(steps, p.deleteRepeats(staging))
}

// analyze keeps the server from taking a staging table for a small one.
func (p *plan) analyze(staging string, key []string) adapters.Step {
	return adapters.Stepf("ANALYZE %s (%s)", staging, adapters.QuoteAll(p.db, key))
}

// deleteRepeats deletes the few rows that a later one overrides. That costs a
// hash of the keys, where ranking the rows would sort them whole.
func (p *plan) deleteRepeats(staging string) adapters.Step {
	repeated := fmt.Sprintf("SELECT %[2]s, max(%[3]s) AS %[3]s FROM %[1]s GROUP BY %[2]s HAVING count(*) > 1",
		staging, adapters.QuoteAll(p.db, p.KeyNames()), pipeline.OrdinalColumn)
	return adapters.Stepf("DELETE FROM %s s USING (%s) t WHERE %s AND s.%s < t.%[4]s",
		staging, repeated, p.KeysMatch(p.db), pipeline.OrdinalColumn)
}

func (p *plan) canMerge() bool {
	return p.version >= 15 && p.table.isTable() && !p.table.hasRules && !p.loadsIdentity()
}

// mergeFindsRepeats reports whether MERGE fails on any repeated key, so that
// repeats need looking for only after it has. A trigger could hide them.
func (p *plan) mergeFindsRepeats() bool {
	return p.Existing && p.canMerge() && p.table.isPassive() &&
		slices.Equal(slices.Sorted(slices.Values(p.KeyNames())), slices.Sorted(slices.Values(p.table.primaryKey)))
}

// merge checks that every row arrived, where the table may drop some.
func (p *plan) merge(staging string) []adapters.Step {
	key, changes := p.KeyNames(), p.changes(staging)
	for at := range changes {
		changes[at] = rewording(changes[at], uniqueViolation, explainDuplicate).Counting(&p.taken)
	}
	steps := p.watched(changes...)
	if p.table.runsCode {
		steps = append(steps, p.confirmKeys(staging, key, nil, func() bool { return p.sawDeletions }))
	}
	// Without the table's lock, another writer may add a key between an UPDATE and its INSERT.
	if !p.table.mayDropRows() && (p.mayLock() || p.canMerge()) {
		return steps
	}
	joined := fmt.Sprintf("%s s LEFT JOIN %s t ON %s", staging, p.tableSQL(), p.sameKey(key, "t"))
	var expected int64
	count := "SELECT count(*) FROM " + joined
	if len(p.ValueNames()) == 0 {
		count += " WHERE (" + p.qualified("t", key) + ") IS NULL"
	}
	// A short count alone proves nothing: a trigger may skip an update that changes no value.
	compare := p.confirmKeys(staging, key, p.ValueNames(), func() bool { return p.taken < expected || p.table.divertsRows })
	return slices.Concat([]adapters.Step{counting(count, &expected)}, steps, []adapters.Step{compare})
}

// changes needs no unique index, and no value for the columns that it leaves
// alone, unlike ON CONFLICT.
func (p *plan) changes(staging string) []adapters.Step {
	merge := p.Merge(p.db, p.table.name, staging)
	switch {
	case p.mergeFindsRepeats():
		// A key column may be named like the variable found.
		const retry = "#variable_conflict use_column\nBEGIN %s; " +
			"EXCEPTION WHEN unique_violation OR cardinality_violation THEN %s; %[1]s; END"
		return []adapters.Step{{SQL: "DO " + p.db.Literal(fmt.Sprintf(retry, merge, p.deleteRepeats(staging).SQL))}}
	case p.canMerge():
		return []adapters.Step{{SQL: merge}}
	}
	insert := p.insertNew(staging, p.KeyNames())
	if len(p.ValueNames()) == 0 {
		return []adapters.Step{insert}
	}
	return []adapters.Step{p.update(staging, p.KeyNames(), adapters.EachName(p.db, p.ValueNames(), "%[1]s = s.%[1]s", ", ")), insert}
}

func (p *plan) update(staging string, key []string, assignments string) adapters.Step {
	return adapters.Stepf("UPDATE %s t SET %s FROM %s s WHERE %s", p.tableSQL(), assignments, staging, p.sameKey(key, "t"))
}
