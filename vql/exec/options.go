package exec

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/cache"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

// options are a statement's CONTEXT and OPTIONS, understood.
type options struct {
	// overrides are property values, by full key.
	overrides map[string]string
	moves     []syntax.Move
	dryRun    bool
	caching   cache.Options
}

// optionsClause returns a statement's OPTIONS.
func optionsClause(statement syntax.Statement) syntax.Options {
	switch s := statement.(type) {
	case *syntax.Refresh:
		return s.Options
	case *syntax.CreateRemoteTable:
		return s.Options
	case *syntax.CreateSummary:
		return s.Options
	}
	return nil
}

func (x *execution) readOptions(ctx context.Context, statement syntax.Statement) error {
	if explain, isExplain := statement.(*syntax.Explain); isExplain {
		statement = explain.Inner.Statement
	}
	_, clause := syntax.QueryOf(statement)
	if _, isView := statement.(*syntax.CreateView); isView {
		// A view's CONTEXT is a part of its definition.
		clause = syntax.Context{}
	}
	x.overrides, x.moves = map[string]string{}, clause.Moves
	if len(x.moves) > 0 {
		// Moving a view makes a table in a data source.
		if err := x.demand(ctx, administer); err != nil {
			return err
		}
	}
	given := slices.Concat(optionsClause(statement), withoutLocale(statement, clause.Options))
	if err := x.takeOptions(ctx, given, loadsRows(statement)); err != nil {
		return err
	}
	return x.checkOptionsFit(ctx, statement)
}

// addOptions takes the options of a load.
func (x *execution) addOptions(ctx context.Context, given syntax.Options) error {
	return x.takeOptions(ctx, given, true)
}

func (x *execution) takeOptions(ctx context.Context, given syntax.Options, loads bool) error {
	for _, option := range given {
		if option.Encrypted || option.Nested != nil {
			return fmt.Errorf("'%s' takes a plain value in single quotes", option.Key)
		}
		if err := x.addOption(ctx, strings.ToLower(option.Key), option.Value, loads); err != nil {
			return err
		}
	}
	if len(given) == 0 {
		return nil
	}
	settings, err := x.Runtime.Settings("", nil, x.overrides)
	x.dryRun = err == nil && properties.DryRun.Of(settings)
	return err
}

func (x *execution) addOption(ctx context.Context, name, value string, loads bool) error {
	if name == localeKey {
		return checkStrayLocale(value)
	}
	if syntax.IdleContext.Has(name) {
		x.sink.Notice(fmt.Sprintf("'%s' steers Denodo's own engine, and has no effect in vqload", name))
		return nil
	}
	if is, err := x.caching.Set(name, value, x.sink.Notice); is {
		return err
	}
	if name == waitKey {
		return x.readWaitOption(value)
	}
	if name == "querytimeout" {
		name, value = properties.Timeout.Key, value+"ms"
	}
	key, err := x.Runtime.Properties.ParseKey(name)
	if err != nil {
		return cmp.Or(cache.Misspelt(name), err)
	}
	if key.Declaration == nil || !key.Declaration.AnyUser {
		if err := x.demand(ctx, administer); err != nil {
			return fmt.Errorf("'%s': %w", key.Name, err)
		}
	}
	if err := key.CheckInStatement(loads); err != nil {
		return err
	}
	if key.Declaration == properties.RejectFile.Declaration && value != "" {
		// The value goes into the history.
		if (catalog.DataSource{URI: value}).Masked().URI != value {
			return fmt.Errorf("'%s' takes no password or key; name a local file", properties.RejectFile.Alias)
		}
		value, err = x.wholePath(value)
	}
	if earlier, isGiven := x.overrides[key.Name]; isGiven && earlier != value {
		return fmt.Errorf("'%s' is given twice, with different values; keep one", name)
	}
	x.overrides[key.Name] = value
	return err
}
