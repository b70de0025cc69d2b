package query

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"slices"
)

// fingerprint is equal for relations that compute the same from the same views,
// whatever they name their columns.
type fingerprint [sha256.Size]byte

type fingerprinter struct {
	hash.Hash
	// numbers count columns from the relation's first.
	numbers map[*attribute]int
}

func fingerprintOf(r *relation, conditions ...*expr) fingerprint {
	f := &fingerprinter{sha256.New(), map[*attribute]int{}}
	f.relation(r)
	f.exprs(conditions...)
	return fingerprint(f.Sum(nil))
}

func (f *fingerprinter) number(c *attribute) int {
	if _, seen := f.numbers[c]; !seen {
		f.numbers[c] = len(f.numbers)
	}
	return f.numbers[c]
}

func (f *fingerprinter) relation(r *relation) {
	fmt.Fprint(f, "(", r.setOp, r.grouped, r.keys, r.distinct, r.offset)
	if r.limit != nil {
		fmt.Fprint(f, "limit", *r.limit)
	}
	for _, term := range r.terms {
		f.relation(term)
	}
	r.from.each(func(j *join) {
		fmt.Fprintf(f, "%q", j.kind)
		if j.relation != nil {
			f.relation(j.relation)
		}
		f.exprs(j.on...)
	})
	for _, c := range r.columns {
		fmt.Fprint(f, ",", f.number(c), c.Type)
		if c.value != nil {
			f.exprs(c.value)
		}
	}
	if r.input != nil {
		fmt.Fprintf(f, "%q%q%q", r.input.Name, r.input.conditions, schemaOf(r.columns).Names())
	}
	f.exprs(r.where...)
	for _, key := range r.order {
		fmt.Fprint(f, "order", f.number(key.column), key.descending, key.nullsFirst)
	}
	fmt.Fprint(f, ")")
}

func (f *fingerprinter) exprs(list ...*expr) {
	fmt.Fprint(f, "[")
	for _, e := range list {
		fmt.Fprintf(f, "%q%q%s%t", e.op, e.text, e.t, e.distinct)
		if e.column != nil {
			fmt.Fprint(f, f.number(e.column))
		}
		if e.query != nil {
			f.relation(e.query)
		}
		f.exprs(e.args...)
	}
	fmt.Fprint(f, "]")
}

// isExpensive reports whether r joins, groups or removes duplicates.
func isExpensive(r *relation) bool {
	return r.has(func(part *relation) bool {
		return part.grouped || part.comparesRows() || part.from != nil && part.from.relation == nil
	})
}

// isShareable reports whether a table could stand for r.
func isShareable(r *relation) bool {
	leaves := r.leaves()
	isProcedure := func(leaf *relation) bool { return leaf.input.Name == "" }
	return len(r.order) == 0 && len(leaves) > 0 && !r.correlated() && !slices.ContainsFunc(leaves, isProcedure)
}

// eachShareable visits expensive relations from the top, and goes below those
// for which visit returns true.
func eachShareable(r *relation, visit func(*relation) bool) {
	if !isExpensive(r) || isShareable(r) && !visit(r) {
		return
	}
	for _, child := range r.children() {
		eachShareable(child, visit)
	}
}

// Needs is what a query could share with others: for each expensive part,
// which of its columns it uses.
type Needs map[fingerprint][]bool

// Needs returns what the query could share.
func (q *Query) Needs() Needs {
	needs := Needs{}
	eachShareable(q.root, func(r *relation) bool {
		key := fingerprintOf(r)
		needs[key] = union(needs[key], usage(r))
		return true
	})
	return needs
}

// usage says which of r's columns are used.
func usage(r *relation) []bool {
	used := make([]bool, len(r.columns))
	for i, c := range r.columns {
		used[i] = c.used
	}
	return used
}

func union(some, more []bool) []bool {
	all := slices.Clone(more)
	for i, used := range some {
		all[i] = all[i] || used
	}
	return all
}
