package exec

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/vql/syntax/locale"
)

// localeKey is the CONTEXT key that a query keeps as its syntax.Query.Locale.
const localeKey = "i18n"

func isPreload(s *syntax.Select) bool {
	option, _ := s.Context.Options.Find("cache_preload")
	return strings.EqualFold(option.Value, "true")
}

// loadsRows is true of a statement with a CONTEXT that loads a table or a cache.
func loadsRows(statement syntax.Statement) bool {
	s, isSelect := statement.(*syntax.Select)
	return !isSelect || isPreload(s) || loadsByProcedure(s.Query)
}

func loadsByProcedure(q *syntax.Query) bool {
	if q.First.Block == nil || len(q.First.Block.From) == 0 {
		return false
	}
	table := q.First.Block.From[0].First
	return table.Call && table.View.Name == "create_remote_table"
}

// withoutLocale leaves out the 'i18n' that a statement's query honours itself.
func withoutLocale(statement syntax.Statement, given syntax.Options) syntax.Options {
	q, _ := syntax.QueryOf(statement)
	if _, isSelect := statement.(*syntax.Select); q == nil || isSelect && loadsRows(statement) {
		// These load by another query than their own.
		return given
	}
	return slices.DeleteFunc(slices.Clone(given), func(o syntax.Option) bool { return strings.EqualFold(o.Key, localeKey) })
}

// checkStrayLocale is for an 'i18n' that no query honours.
func checkStrayLocale(name string) error {
	if locale.Named(name).IsNeutral() {
		return nil
	}
	return fmt.Errorf("'%s' has no effect here; give it in the CONTEXT of the query or the view that computes the rows", localeKey)
}

// checkOptionsFit refuses the options that a statement of this kind, or over
// these sources, would ignore.
func (x *execution) checkOptionsFit(ctx context.Context, statement syntax.Statement) error {
	s, isSelect := statement.(*syntax.Select)
	_, isRefresh := statement.(*syntax.Refresh)
	switch {
	case x.caching.NoResults && isSelect && !isPreload(s):
		return errors.New("'cache_return_query_results' goes with 'cache_preload' = 'true'; leave it out")
	case x.caching.Invalidation != "" && !isSelect && !isRefresh:
		return errors.New("'cache_invalidate' goes with a preload; to reload the caches on a table, see 'cache_triggers'")
	case isSelect && loadsByProcedure(s.Query):
		return nil
	}
	summary, isSummary := statement.(*syntax.CreateSummary)
	for name := range x.overrides {
		key, err := x.Runtime.Properties.ParseKey(name)
		switch d := key.Declaration; {
		case err != nil:
			return err
		case d == nil:
		case d.IsReadOption() && isSummary:
			return fmt.Errorf("REFRESH would read the files without '%s'; give it in the CONTEXT of their data source", d.Alias)
		case d == properties.MinRows.Declaration && isSummary:
			return fmt.Errorf("a summary does not keep '%s' for its later loads; give it in the CONTEXT of each REFRESH", d.Alias)
		case isSummary && summary.Immediate != nil && !bool(*summary.Immediate) && d != properties.DryRun.Declaration:
			return fmt.Errorf("'%s' is about a load, and DATA_LOAD_IMMEDIATE = FALSE loads nothing; give it in the CONTEXT of REFRESH", key.Name)
		case d.IsReadOption() && !x.mayRead(ctx, statement, catalog.DF):
			return fmt.Errorf("'%s' says how a text file is read, and this statement reads none, or only their cache; leave it out", d.Alias)
		case d == properties.SplitColumn.Declaration && !x.mayRead(ctx, statement, catalog.JDBC):
			return fmt.Errorf("'%s' is for a source that is a database, and this statement reads none; leave it out", d.Alias)
		}
	}
	return nil
}

// mayRead reports whether a statement reads a data source of a class. It says
// yes for one that cannot be bound, which has an error of its own to come.
func (x *execution) mayRead(ctx context.Context, statement syntax.Statement, class catalog.Class) bool {
	// A view that the statement loads is read at its sources.
	var loaded catalog.Name
	var views []catalog.Name
	if q, _ := syntax.QueryOf(statement); q != nil {
		var err error
		_, views, err = x.check(ctx, x.database, q)
		if err != nil {
			return true
		}
	}
	switch s := statement.(type) {
	case *syntax.Refresh:
		loaded = x.name(s.Name)
		views = []catalog.Name{loaded}
	case *syntax.Select:
		if isPreload(s) && len(views) > 0 {
			loaded = views[0]
		}
	}
	_, isRefresh := statement.(*syntax.Refresh)
	for at := 0; at < len(views); at++ {
		view, err := x.Catalog.View(ctx, views[at])
		switch {
		case err != nil:
			return true
		case view.Cache.Mode != catalog.CacheOff && view.Name != loaded && !x.caching.Off:
			if class == catalog.JDBC {
				return true
			}
		case view.Class == catalog.Derived, isRefresh && view.Name == loaded && hasOwnTable(view):
			views = append(views, slices.DeleteFunc(view.Reads, func(read catalog.Name) bool { return slices.Contains(views, read) })...)
		default:
			source, err := x.Catalog.Entry(ctx, catalog.Ref{Kind: catalog.KindDataSource, Name: x.OriginOf(ctx, view).DataSource})
			if err != nil || source.Class == class {
				return true
			}
		}
	}
	return false
}

// refuseOptions is for a definition, which keeps no options for later reads but
// the locale of its query. The query may be nil.
func refuseOptions(what string, clause syntax.Context, q *syntax.Query) error {
	for _, option := range clause.Options {
		switch {
		case syntax.IdleContext.Has(option.Key):
		case !strings.EqualFold(option.Key, localeKey):
			return fmt.Errorf("%s cannot keep the CONTEXT key '%s'; give it in the statement that reads or loads the rows", what, option.Key)
		case q == nil && checkStrayLocale(option.Value) != nil:
			return checkStrayLocale(option.Value)
		}
	}
	return nil
}
