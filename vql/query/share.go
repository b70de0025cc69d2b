package query

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/history"
	"github.com/vqload/vqload/worker/load"
)

// Sharing keeps the results that the loads of one run have in common. It is
// safe for concurrent use.
type Sharing struct {
	// Foresee gives the needs of the run's loads that have not ended.
	Foresee func() []Needs

	mu      sync.Mutex
	results map[fingerprint]*result
	all     []*result
}

// Share is one load's part in a Sharing.
type Share struct {
	*Sharing
	// Into is the load's database, or nil.
	Into *load.Connection
	// AsOf is told when the rows that the load takes over were read.
	AsOf func(time.Time)
}

// result is a relation in a scratch table. The fields below computing are set
// under its lock.
type result struct {
	computing sync.Mutex
	// inputs tells the files and tables that were read from any others.
	inputs string
	began  time.Time
	// mark is the place in the history from which loads may have changed the inputs.
	mark    int64
	watches []watch
	used    []bool
	site    *site
	from    string
	names   []string
	drop    func() error
	failed  bool
}

// Close drops the tables. No load may be running.
func (s *Sharing) Close() (err error) {
	for _, r := range s.all {
		if r.drop != nil {
			err = errors.Join(err, r.drop())
		}
	}
	s.all, s.results = nil, nil
	return err
}

// claim returns the result for a key, locked. With old, it replaces that one.
func (s *Sharing) claim(key fingerprint, old *result) *result {
	s.mu.Lock()
	if s.results == nil {
		s.results = map[fingerprint]*result{}
	}
	if s.results[key] == old {
		s.results[key] = &result{}
		s.all = append(s.all, s.results[key])
	}
	r := s.results[key]
	s.mu.Unlock()
	r.computing.Lock()
	return r
}

// share replaces the parts of a query that other loads need too by tables.
func (x *execution) share(ctx context.Context, q *Query) error {
	if x.Share == nil || x.explaining || x.isPlanned(q.root) || !q.root.isExpensive() {
		return nil
	}
	settings, err := x.Runtime.Settings("", nil, x.Overrides)
	threshold := properties.ShareThreshold.Of(settings)
	// Rows that one load may set aside must not be missing from another.
	if err != nil || threshold == 0 || !properties.MaxErrors.Of(settings).IsZero() {
		return err
	}
	return x.shareIn(ctx, q, []*relation{q.root}, max(threshold, 2))
}

// shareIn shares the topmost parts of some relations that enough loads need.
func (x *execution) shareIn(ctx context.Context, q *Query, relations []*relation, enough int64) (err error) {
	foreseen := x.Share.Foresee()
	for _, top := range relations {
		top.eachShareable(func(r *relation) bool {
			d := demand{key: fingerprintOf(r), columns: r.usage()}
			for _, needs := range foreseen {
				if needs[d.key] != nil {
					d.columns, d.loads = union(d.columns, needs[d.key]), d.loads+1
				}
			}
			if err == nil {
				err = x.shareOne(ctx, q, r, d, enough)
			}
			return err == nil && x.tables[r] == nil
		})
	}
	return err
}

// demand is what the loads of a run want of one relation.
type demand struct {
	key     fingerprint
	columns []bool
	loads   int64
}

func (x *execution) shareOne(ctx context.Context, q *Query, r *relation, d demand, enough int64) error {
	inputs, known := x.inputsOf(r)
	if !known || x.staysWithTarget(ctx, r) {
		return nil
	}
	shared := x.Share.claim(d.key, nil)
	for shared.site != nil {
		serves, err := x.serves(shared, r, inputs)
		shared.computing.Unlock()
		if err != nil {
			return err
		}
		if serves {
			x.Share.AsOf(shared.began)
			x.Notice(fmt.Sprintf("reusing the rows of %s from an earlier load of this run", label(r)))
			x.tables[r] = shared.tableFor(r)
			return nil
		}
		shared = x.Share.claim(d.key, shared)
	}
	defer shared.computing.Unlock()
	if d.loads < enough || shared.failed {
		return nil
	}
	// Without the conditions above it, the part may fail on rows that no load
	// wants. Each load then computes its own, and reports what fails there.
	if err := x.compute(ctx, q, r, shared, d); err != nil {
		shared.failed = true
		return context.Cause(ctx)
	}
	if shared.site != nil {
		x.Share.AsOf(shared.began)
		shared.inputs, x.tables[r] = inputs, shared.tableFor(r)
	}
	return nil
}

// label names a relation for the user.
func label(r *relation) string {
	for r.view == "" && !r.grouped && len(r.where) == 0 && r.from != nil && r.from.relation != nil {
		r = r.from.relation
	}
	return cmp.Or(r.view, "a subquery")
}

// inputsOf identifies what r reads, if every input can tell.
func (x *execution) inputsOf(r *relation) (_ string, known bool) {
	var text strings.Builder
	for _, leaf := range r.leaves() {
		if t := x.tables[leaf]; t != nil {
			fmt.Fprintf(&text, "%p%q", t.site.database, t.from)
			for _, c := range leaf.columns {
				fmt.Fprint(&text, t.columns[c])
			}
			continue
		}
		source := x.sources[sourceKey(leaf)]
		if source == nil || source.Info().Fingerprint == "" {
			return "", false
		}
		fmt.Fprintf(&text, "%q%q", source.Info().Name, source.Info().Fingerprint)
	}
	return text.String(), true
}

// staysWithTarget reports whether the load's own database computes r, so that
// none of its rows pass through here.
func (x *execution) staysWithTarget(ctx context.Context, r *relation) bool {
	if x.Share.Into == nil {
		return false
	}
	into, err := x.siteOf(ctx, *x.Share.Into)
	return err == nil && into.family != duckDB && x.runsIn(r, into)
}

func (x *execution) serves(shared *result, r *relation, inputs string) (bool, error) {
	if shared.inputs != inputs || !slices.Equal(union(r.usage(), shared.used), shared.used) {
		return false, nil
	}
	loads, _, err := x.Runtime.LoadsAfter(shared.mark)
	return !slices.ContainsFunc(loads, func(record history.Record) bool {
		wrote := record.Operation != moveOperation && (record.Trace.Published || record.Status != history.Failed)
		return wrote && slices.ContainsFunc(shared.watches, func(w watch) bool { return w.mayBeChangedBy(record) })
	}), err
}

func (shared *result) tableFor(r *relation) *table {
	t := &table{site: shared.site, from: shared.from, columns: map[*attribute]column.Column{}}
	for i, c := range r.columns {
		t.columns[c] = column.Column{Name: shared.names[i], Type: c.Type}
	}
	return t
}

// detached returns a copy of r with the wanted columns, which knows nothing of
// the conditions above it, and the inputs that have lost a filter that way.
func (q Query) detached(ctx context.Context, r *relation, wanted []bool) (whole *relation, widened []*relation, _ error) {
	if err := q.bind(ctx); err != nil {
		return nil, nil, err
	}
	q.root.each(func(part *relation) {
		if part.columns[0].id == r.columns[0].id {
			whole = part
		}
	})
	if whole == nil || fingerprintOf(whole) != fingerprintOf(r) {
		return nil, nil, errors.New("a view has just changed")
	}
	for i, c := range whole.columns {
		c.used = wanted[i]
	}
	markUsed(whole)
	// Another load may compute with what this one only passes on.
	markExamined(whole, true)
	filters := map[*relation]int{}
	for _, leaf := range whole.leaves() {
		filters[leaf], leaf.input.filters = len(leaf.input.filters), nil
	}
	pushFilters(whole)
	return whole, slices.DeleteFunc(whole.leaves(), func(leaf *relation) bool { return len(leaf.input.filters) >= filters[leaf] }), nil
}

// compute fills a result, unless each load moves fewer rows by itself.
func (x *execution) compute(ctx context.Context, q *Query, r *relation, shared *result, d demand) (err error) {
	shared.began = time.Now()
	_, shared.mark, err = x.Runtime.LoadsAfter(load.Now)
	if err != nil {
		return err
	}
	whole, widened, err := q.detached(ctx, r, d.columns)
	if err != nil {
		return err
	}
	own := newExecution(x.Environment)
	own.sites, own.sources = x.sites, maps.Clone(x.sources)
	own.Share = &Share{x.Share.Sharing, x.Share.Into, func(read time.Time) {
		shared.began = slices.MinFunc([]time.Time{shared.began, read}, time.Time.Compare)
	}}
	defer func() { err = errors.Join(err, own.close()) }()
	if _, err := own.settle(ctx, whole); err != nil {
		return err
	}
	if slices.ContainsFunc(widened, func(leaf *relation) bool { return own.tables[leaf] != nil && own.tables[leaf].site.family != duckDB }) {
		return nil
	}
	for _, leaf := range whole.leaves() {
		if t := own.tables[leaf]; t != nil {
			shared.watches = append(shared.watches, own.watch(ctx, t))
		}
	}
	// Still more loads may need a part of it.
	if err := own.shareIn(ctx, q, whole.children(), d.loads+1); err != nil {
		return err
	}
	return own.store(ctx, whole, shared)
}

// store moves r to a table that outlives the execution.
func (x *execution) store(ctx context.Context, r *relation, shared *result) error {
	at, err := x.place(ctx, r)
	if err == nil && x.runsIn(r, at) {
		// A database that is only read gets no tables of ours.
		at, err = x.siteOf(ctx, x.Runtime.Embedded())
	}
	if err == nil {
		err = x.move(ctx, r, at)
	}
	if err != nil {
		return err
	}
	last := len(x.cleanUps) - 1
	shared.drop, x.cleanUps = x.cleanUps[last], x.cleanUps[:last]
	shared.site, shared.from, shared.used = at, x.tables[r].from, r.usage()
	for _, c := range r.columns {
		shared.names = append(shared.names, scratchName(c))
	}
	return nil
}
