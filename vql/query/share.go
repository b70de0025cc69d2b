package query

import (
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
	results map[fingerprint]*sharedResult
	all     []*sharedResult
}

// Share is one load's part in a Sharing.
type Share struct {
	*Sharing
	// Into is the load's database, or nil.
	Into *load.Connection
	// AsOf is told when the rows that the load takes over were read.
	AsOf func(time.Time)
}

// sharedResult is a relation in a scratch table. The fields below computing are set
// under its lock.
type sharedResult struct {
	computing sync.Mutex
	// inputs tells the files and tables that were read from any others.
	inputs string
	began  time.Time
	// historyMark is the place in the history from which loads may have changed the inputs.
	historyMark int64
	watches     []watchedTable
	used        []bool
	site        *site
	from        string
	names       []string
	drop        func() error
	failed      bool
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

// lock returns the result for a key, locked. If that is missing, or is the given stale one, an empty result takes its place.
func (s *Sharing) lock(key fingerprint, stale *sharedResult) *sharedResult {
	s.mu.Lock()
	if s.results == nil {
		s.results = map[fingerprint]*sharedResult{}
	}
	if s.results[key] == stale {
		s.results[key] = &sharedResult{}
		s.all = append(s.all, s.results[key])
	}
	r := s.results[key]
	s.mu.Unlock()
	r.computing.Lock()
	return r
}

// sharer is an execution while it looks for parts of its query to share.
type sharer struct {
	*execution
	query *Query
}

// share replaces the parts of a query that other loads need too by tables.
func (x sharer) share(ctx context.Context) error {
	if x.Share == nil || x.explaining || x.hasMovementPlan(x.query.root) || !isExpensive(x.query.root) {
		return nil
	}
	settings, err := x.Runtime.Settings("", nil, x.Overrides)
	threshold := properties.ShareThreshold.Of(settings)
	// Rows that one load may set aside must not be missing from another.
	if err != nil || threshold == 0 || !properties.MaxErrors.Of(settings).IsZero() {
		return err
	}
	return x.shareIn(ctx, []*relation{x.query.root}, max(threshold, 2))
}

// shareIn shares the topmost parts of some relations that enough loads need.
func (x sharer) shareIn(ctx context.Context, relations []*relation, enough int64) (err error) {
	upcoming := x.Share.Foresee()
	for _, top := range relations {
		eachShareable(top, func(r *relation) bool {
			d := demand{key: fingerprintOf(r), columns: usage(r)}
			for _, needs := range upcoming {
				if needs[d.key] != nil {
					d.columns, d.loads = union(d.columns, needs[d.key]), d.loads+1
				}
			}
			if err == nil {
				err = x.shareOne(ctx, r, d, enough)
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

// shareOne reuses the result for r, or else computes it if enough loads need it.
func (x sharer) shareOne(ctx context.Context, r *relation, d demand, enough int64) error {
	inputs, known := x.inputsOf(r)
	if !known || x.staysWithTarget(ctx, r) {
		return nil
	}
	shared := x.Share.lock(d.key, nil)
	for shared.site != nil {
		reusable, err := x.canReuse(shared, r, inputs)
		shared.computing.Unlock()
		if err != nil {
			return err
		}
		if reusable {
			x.Share.AsOf(shared.began)
			x.Notice(fmt.Sprintf("reusing the rows of %s from an earlier load of this run", r.label()))
			x.tables[r] = shared.tableFor(r)
			return nil
		}
		shared = x.Share.lock(d.key, shared)
	}
	defer shared.computing.Unlock()
	if d.loads < enough || shared.failed {
		return nil
	}
	// Without the conditions above it, the part may fail on rows that no load
	// wants. Each load then computes its own, and reports what fails there.
	if err := x.compute(ctx, r, shared, d); err != nil {
		shared.failed = true
		return context.Cause(ctx)
	}
	if shared.site != nil {
		x.Share.AsOf(shared.began)
		shared.inputs, x.tables[r] = inputs, shared.tableFor(r)
	}
	return nil
}

// inputsOf identifies what r reads, if every input can tell.
func (x sharer) inputsOf(r *relation) (_ string, known bool) {
	var text strings.Builder
	for _, leaf := range r.leaves() {
		t := x.tables[leaf]
		if t != nil {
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
func (x sharer) staysWithTarget(ctx context.Context, r *relation) bool {
	if x.Share.Into == nil {
		return false
	}
	into, err := x.siteOf(ctx, *x.Share.Into)
	return err == nil && !into.isEmbedded() && x.runsIn(r, into)
}

// canReuse reports whether a result has the columns that r needs, and is still current.
func (x sharer) canReuse(shared *sharedResult, r *relation, inputs string) (bool, error) {
	if shared.inputs != inputs || !slices.Equal(union(usage(r), shared.used), shared.used) {
		return false, nil
	}
	loads, _, err := x.Runtime.LoadsAfter(shared.historyMark)
	return !slices.ContainsFunc(loads, func(record history.Record) bool {
		wrote := record.Operation != moveOperation && (record.Trace.Published || record.Status != history.Failed)
		return wrote && slices.ContainsFunc(shared.watches, func(w watchedTable) bool { return w.mayBeChangedBy(record) })
	}), err
}

func (shared *sharedResult) tableFor(r *relation) *table {
	t := &table{site: shared.site, from: shared.from, columns: map[*attribute]column.Column{}}
	for i, c := range r.columns {
		t.columns[c] = column.Column{Name: shared.names[i], Type: c.Type}
	}
	return t
}

// detachedCopy returns a copy of r with the wanted columns, which knows nothing of
// the conditions above it, and the inputs that have lost a filter that way.
func detachedCopy(ctx context.Context, q Query, r *relation, wanted []bool) (whole *relation, widened []*relation, _ error) {
	if err := q.plan(ctx); err != nil {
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
func (x sharer) compute(ctx context.Context, r *relation, shared *sharedResult, d demand) (err error) {
	shared.began = time.Now()
	_, shared.historyMark, err = x.Runtime.LoadsAfter(load.Now)
	if err != nil {
		return err
	}
	whole, widened, err := detachedCopy(ctx, *x.query, r, d.columns)
	if err != nil {
		return err
	}
	own := sharer{newExecution(x.Environment), x.query}
	own.sites, own.sources = x.sites, maps.Clone(x.sources)
	own.Share = &Share{x.Share.Sharing, x.Share.Into, func(read time.Time) {
		shared.began = slices.MinFunc([]time.Time{shared.began, read}, time.Time.Compare)
	}}
	defer func() { err = errors.Join(err, own.close()) }()
	if _, err := own.placeInputs(ctx, whole); err != nil {
		return err
	}
	isRemote := func(leaf *relation) bool { return own.tables[leaf] != nil && !own.tables[leaf].site.isEmbedded() }
	if slices.ContainsFunc(widened, isRemote) {
		return nil
	}
	for _, leaf := range whole.leaves() {
		if own.tables[leaf] != nil {
			shared.watches = append(shared.watches, watchTable(ctx, own.execution, own.tables[leaf]))
		}
	}
	// Still more loads may need a part of it.
	if err := own.shareIn(ctx, whole.children(), d.loads+1); err != nil {
		return err
	}
	return own.store(ctx, whole, shared)
}

// store moves r to a table that outlives the execution.
func (x sharer) store(ctx context.Context, r *relation, shared *sharedResult) error {
	at, err := x.chooseSite(ctx, r)
	if err == nil && x.runsIn(r, at) {
		// A database that is only read gets no tables of ours.
		at, err = x.embeddedSite(ctx)
	}
	if err == nil {
		err = x.move(ctx, r, at)
	}
	if err != nil {
		return err
	}
	last := len(x.cleanUps) - 1
	shared.drop, x.cleanUps = x.cleanUps[last], x.cleanUps[:last]
	shared.site, shared.from, shared.used = at, x.tables[r].from, usage(r)
	for _, c := range r.columns {
		shared.names = append(shared.names, scratchName(c))
	}
	return nil
}
