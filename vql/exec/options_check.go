package exec

import (
	"context"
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

// withoutLocale leaves out the 'i18n' that a statement's query honours itself.
func withoutLocale(given syntax.Options) syntax.Options {
	return slices.DeleteFunc(slices.Clone(given), func(o syntax.Option) bool { return strings.EqualFold(o.Key, localeKey) })
}

// checkStrayLocale is for an 'i18n' that no query honours.
func checkStrayLocale(name string) error {
	if locale.Named(name).IsNeutral() {
		return nil
	}
	return fmt.Errorf("'%s' has no effect here; give it in the CONTEXT of the query or the view that computes the rows", localeKey)
}

// refuseOptions is for a definition, which keeps no options for later reads but
// the locale of its query. The query may be nil.
func refuseOptions(what string, clause syntax.Context, q *syntax.Query) error {
	for _, option := range clause.Options {
		switch {
		case syntax.IdleContext.Has(option.Key):
		case !strings.EqualFold(option.Key, localeKey):
			return fmt.Errorf("%s cannot keep the CONTEXT key '%s'; give it in the statement that reads or loads the rows",
				what, option.Key)
		case q == nil && checkStrayLocale(option.Value) != nil:
			return checkStrayLocale(option.Value)
		}
	}
	return nil
}

// inputs are the views that a statement reads.
type inputs struct {
	views []catalog.Name
	// uncached is the view whose cache the statement loads, which is read at its sources.
	uncached catalog.Name
}

type inputFinder func(context.Context, *request) (inputs, error)

// viewsNamedBy finds the inputs of a query, which may be nil.
func viewsNamedBy(q *syntax.Query) inputFinder {
	return func(ctx context.Context, r *request) (in inputs, err error) {
		if q != nil {
			_, in.views, err = r.reader().check(ctx, r.database, q)
		}
		return in, err
	}
}

// checkSourceOptions refuses the options for a kind of source that the statement does not read.
func checkSourceOptions(ctx context.Context, r *request, find inputFinder) error {
	reads := func(class catalog.Class) bool {
		in, err := find(ctx, r)
		// A statement that cannot be bound has an error of its own to come.
		return err != nil || mayRead(ctx, r, in, class)
	}
	for _, key := range r.keys {
		d := key.Declaration
		switch {
		case d.IsReadOption() && !reads(catalog.DF):
			return fmt.Errorf("'%s' says how a text file is read, and this statement reads none, or only their cache; leave it out",
				d.Alias)
		case d == properties.SplitColumn.Declaration && !reads(catalog.JDBC):
			return fmt.Errorf("'%s' is for a source that is a database, and this statement reads none; leave it out", d.Alias)
		}
	}
	return nil
}

// mayRead reports whether there is a data source of a class beneath the inputs. In doubt it says yes.
func mayRead(ctx context.Context, r *request, in inputs, class catalog.Class) bool {
	views := in.views
	for at := 0; at < len(views); at++ {
		view, err := r.Catalog.View(ctx, views[at])
		switch {
		case err != nil:
			return true
		case view.Cache.Mode != catalog.CacheOff && view.Name != in.uncached && !r.caching.Off:
			if class == catalog.JDBC {
				return true
			}
		case view.Class == catalog.Derived:
			views = append(views, slices.DeleteFunc(view.Reads, func(read catalog.Name) bool { return slices.Contains(views, read) })...)
		default:
			source, err := r.Catalog.Entry(ctx, dataSourceRef(r.finder().OriginOf(ctx, view).DataSource))
			if err != nil || source.Class == class {
				return true
			}
		}
	}
	return false
}
