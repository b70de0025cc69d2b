package session

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/caching"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

// options are a statement's CONTEXT and OPTIONS, understood.
type options struct {
	// overrides are property values, by full key.
	overrides map[string]string
	moves     []syntax.Move
	dryRun    bool
	caching   caching.Options
}

// optionsOf returns the clauses of a statement that say how it is to run.
func optionsOf(statement syntax.Statement) (syntax.Context, syntax.Options) {
	switch s := statement.(type) {
	case *syntax.Select:
		return s.Context, nil
	case *syntax.Insert:
		return s.Context, nil
	case *syntax.Refresh:
		return s.Context, s.Options
	case *syntax.CreateRemoteTable:
		return s.Context, s.Options
	case *syntax.CreateSummary:
		return s.Context, s.Options
	case *syntax.Explain:
		return optionsOf(s.Inner.Statement)
	}
	return syntax.Context{}, nil
}

// steersDenodo is true of the keys that tune Denodo's own engine or editor,
// and change no row.
func steersDenodo(key string) bool {
	return slices.Contains([]string{
		"i18n", "formatted", "swap", "swapsize", "maxresultsize", "simplify", "costoptimized", "nodelegateviews",
		"summary_rewrite", "batch_insert_size", "data_movement_bulk_load", "compute_stats_on_target",
		"data_movement_clean_resources", "data_movement_clean_resources_on_error",
	}, key)
}

func (x *execution) readOptions(ctx context.Context, statement syntax.Statement) error {
	clause, more := optionsOf(statement)
	x.overrides, x.moves = map[string]string{}, clause.Moves
	if len(x.moves) > 0 {
		// Moving a view makes a table in a data source.
		if err := x.demand(ctx, administer); err != nil {
			return err
		}
	}
	return x.addOptions(ctx, slices.Concat(more, clause.Options))
}

func (x *execution) addOptions(ctx context.Context, given syntax.Options) error {
	for _, option := range given {
		if err := x.addOption(ctx, strings.ToLower(option.Key), option.Value); err != nil {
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

func (x *execution) addOption(ctx context.Context, name, value string) error {
	if steersDenodo(name) {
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
		return cmp.Or(caching.Misspelt(name), err)
	}
	if key.Declaration == nil || !key.Declaration.AnyUser {
		if err := x.demand(ctx, administer); err != nil {
			return fmt.Errorf("'%s': %w", key.Name, err)
		}
	}
	if key.Declaration == properties.DryRun.Declaration && key.Adapter != "" {
		return fmt.Errorf("a dry run is of the whole statement; write '%s'", properties.DryRun.Alias)
	}
	if key.Declaration == properties.ExecutionID.Declaration && key.Adapter != "" {
		return fmt.Errorf("an execution ID is of the whole statement; write '%s'", properties.ExecutionID.Alias)
	}
	if key.Declaration == properties.RejectFile.Declaration && value != "" {
		// The value goes into the history.
		if (catalog.DataSource{URI: value}).Masked().URI != value {
			return fmt.Errorf("'%s' takes no password or key; name a local file", properties.RejectFile.Alias)
		}
		value, err = x.wholePath(value)
	}
	x.overrides[key.Name] = value
	return err
}

// refuseOptions is for a definition, which keeps no options for later reads.
func refuseOptions(what string, clause syntax.Context) error {
	for _, option := range clause.Options {
		if !steersDenodo(strings.ToLower(option.Key)) {
			return fmt.Errorf("%s cannot keep the CONTEXT key '%s'; give it in the statement that reads or loads the rows", what, option.Key)
		}
	}
	return nil
}
