package lineage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/vql/syntax/locale"
	"github.com/vqload/vqload/worker/column"
	"github.com/vqload/vqload/worker/format"
	"github.com/vqload/vqload/worker/load"
)

// withViewSettings applies what a view says about its files, and refuses the
// read options that their format would ignore.
func (at Location) withViewSettings(files load.Files, overrides map[string]string) load.Files {
	// Denodo demands a delimiter of every file source, and these options say nothing about values.
	layout := []*properties.Declaration{
		properties.ReadDelimiter.Declaration, properties.ReadQuote.Declaration, properties.ReadRowSeparator.Declaration,
		properties.ReadHeader.Declaration, properties.ReadEncoding.Declaration,
	}
	own := files.Properties
	files.CheckFormat = func(f *format.Format) (err error) {
		for _, d := range properties.Declarations() {
			_, inStatement := overrides[d.Key]
			_, inDataSource := own[d.Key]
			given := inStatement || inDataSource && !slices.Contains(layout, d)
			if given && d.IsReadOption() && !slices.Contains(f.ReadOptions, d) {
				err = fmt.Errorf("'%s' says how a text file is read, but data source %s is %s; "+
					"give it only in the CONTEXT of a data source of text files", d.Alias, at.DataSource, f.Name)
			}
		}
		return err
	}
	separator := locale.Named(at.View.Locale).DecimalSeparator
	if at.View.Locale != "" && separator != "" {
		files.Properties = withDefault(own, properties.ReadDecimalSeparator.Key, separator)
	}
	return files
}

// withDefault returns a copy of some properties, in which a key that is not set has a value.
func withDefault(given map[string]string, key, value string) map[string]string {
	all := map[string]string{key: value}
	maps.Copy(all, given)
	return all
}

// IsZoneInDoubt reports whether a view may have instants that its source keeps
// without a zone. Those are read as UTC, which keeps their wall clock.
func (at Location) IsZoneInDoubt() bool {
	isInstant := func(c column.Column) bool { return c.Type.Kind == column.TimestampTZ }
	return !locale.Named(at.View.Locale).IsNeutral() && slices.ContainsFunc(at.Columns, isInstant)
}

// TrimsText reports whether a view's data source has IGNORETRAILINGSPACES.
func (f *Finder) TrimsText(ctx context.Context, at Location) bool {
	// Reading the view reports a data source that cannot be looked up.
	source, _ := f.Catalog.DataSource(ctx, at.DataSource)
	return source.TrimsText
}

// CheckQueryUsable fails for a summary that is built on a withdrawn element,
// whose old rows it must not give in place of a reload.
func (f *Finder) CheckQueryUsable(ctx context.Context, summary catalog.Name) error {
	view, err := f.Catalog.View(ctx, summary)
	if err == nil {
		view.Class = catalog.Derived
		_, err = f.Digest(ctx, view)
	}
	if unsupported, is := errors.AsType[syntax.Unsupported](err); is {
		return unsupported
	}
	// The reload reports any other error.
	return nil
}
