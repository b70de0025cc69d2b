package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/syntax"
)

func (x *execution) set(ctx context.Context, s *syntax.Set) error {
	name := string(s.Key)
	if strings.HasPrefix(name, "java.") || s.Encrypted && strings.HasPrefix(name, "com.denodo.") {
		x.outcome.Skipped = "server setting"
		return nil
	}
	if s.Encrypted {
		return errors.New("only Denodo can read an ENCRYPTED value; give it plain")
	}
	notice, err := x.SetProperty(ctx, name, (*string)(s.Value))
	if notice != "" {
		x.sink.Notice(notice)
	}
	return err
}

func (s *Session) adapterSettings(adapter string) (*properties.Settings, error) {
	if names := s.Runtime.AdapterNames(); adapter != "" && !slices.Contains(names, adapter) {
		return nil, fmt.Errorf("there is no adapter %s; the adapters are %s", adapter, strings.Join(names, ", "))
	}
	return s.Runtime.Settings(adapter, nil, nil)
}

func (x *execution) listProperties(ctx context.Context, adapter string) error {
	settings, err := x.adapterSettings(strings.ToLower(adapter))
	if err != nil {
		return err
	}
	values := settings.List()
	if adapter == "" {
		// The keys of single adapters, and those that only Denodo knows.
		stored, err := x.Runtime.Properties.Stored()
		if err != nil {
			return err
		}
		for _, value := range stored {
			if !slices.ContainsFunc(values, func(v properties.Value) bool { return v.Key == value.Key }) {
				values = append(values, value)
			}
		}
		slices.SortFunc(values, func(a, b properties.Value) int { return strings.Compare(a.Key, b.Key) })
	}
	list := newListing("key text, value text, level text")
	for _, value := range values {
		list.add(value.Key, value.Text, string(value.Level))
	}
	return x.emit(ctx, list.source())
}

func getParameter() procedure {
	return procedure{
		inputs:  []string{"input_property_name"},
		outputs: "property_name text, property_value text, level text",
		run: func(_ context.Context, x *execution, in arguments, out *listing) error {
			name, err := in.required("input_property_name")
			if err != nil {
				return err
			}
			value, found, err := x.Runtime.Properties.Get(name, x.Runtime.AdapterDefaults)
			if found {
				out.add(value.Key, value.Text, string(value.Level))
			} else {
				out.rows = append(out.rows, []*string{&name, nil, nil})
			}
			return err
		},
	}
}

// SetProperty saves a value, or removes it when that is nil, and records who did.
func (s *Session) SetProperty(ctx context.Context, key string, value *string) (notice string, err error) {
	if err := s.demand(ctx, administer); err != nil {
		return "", err
	}
	store, err := s.Users()
	if err != nil {
		return "", err
	}
	// The record is in the order of the changes.
	release, err := s.Runtime.Locks.Wait(ctx, "properties", func() {})
	if err != nil {
		return "", err
	}
	defer release()
	var change properties.Change
	if value == nil {
		change, err = s.Runtime.Properties.Unset(key)
	} else {
		change, err = s.Runtime.Properties.Set(key, *value)
	}
	if err != nil {
		return "", err
	}
	if err := store.RecordChange(context.WithoutCancel(ctx), s.user.Name(), change); err != nil {
		return "", fmt.Errorf("the property is set, but the change could not be recorded: %w", err)
	}
	return change.Notice, nil
}

func (x *execution) listPropertyChanges(ctx context.Context, limit *syntax.Count) error {
	store, err := x.Users()
	if err != nil {
		return err
	}
	changes, err := store.Changes(ctx, int(*cmp.Or(limit, new(syntax.Count(-1)))))
	if err != nil {
		return err
	}
	list := newListing("changed timestamptz, user_name text, key text, old_value text, new_value text")
	for _, c := range changes {
		list.rows = append(list.rows, []*string{new(moment(c.At)), &c.User, &c.Key, c.Old, c.New})
	}
	return x.emit(ctx, list.source())
}
