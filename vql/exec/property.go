package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/properties"
	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker/load"
)

// handleSetSession and handleShow refuse the statements that only a PostgreSQL connection answers.
func handleSetSession(_ *Session, st *syntax.SetSession) command {
	unknown := fmt.Errorf("there is no setting %s; a property's key goes in single quotes", st.Name)
	return command{needs: anyUser, runsInReadOnly: true, run: refuse(unknown)}
}

func handleShow(*Session, *syntax.Show) command {
	return command{needs: anyUser, runsInReadOnly: true, run: refuse(errUnsupported)}
}

func set(ctx context.Context, r *request, st *syntax.Set) error {
	name := string(st.Key)
	if strings.HasPrefix(name, "java.") || st.Encrypted && strings.HasPrefix(name, "com.denodo.") {
		r.outcome.Skipped = "server setting"
		return nil
	}
	if st.Encrypted {
		return errors.New("only Denodo can read an ENCRYPTED value; give it plain")
	}
	notice, err := r.SetProperty(ctx, name, (*string)(st.Value))
	if notice != "" {
		r.sink.Notice(notice)
	}
	return err
}

func adapterSettings(runtime *load.Runtime, adapter string) (*properties.Settings, error) {
	names := runtime.AdapterNames()
	if adapter != "" && !slices.Contains(names, adapter) {
		return nil, fmt.Errorf("there is no adapter %s; the adapters are %s", adapter, strings.Join(names, ", "))
	}
	return runtime.Settings(adapter, nil, nil)
}

func listProperties(_ context.Context, r *request, adapter string) (*listing, error) {
	settings, err := adapterSettings(r.Runtime, strings.ToLower(adapter))
	if err != nil {
		return nil, err
	}
	values := settings.List()
	if adapter == "" {
		// The keys of single adapters, and those that only Denodo knows.
		stored, err := r.Runtime.Properties.Stored()
		if err != nil {
			return nil, err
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
	return list, nil
}

func getParameter(_ context.Context, r *request, in arguments, out *listing) error {
	name := in["input_property_name"]
	value, found, err := r.Runtime.Properties.Get(name, r.Runtime.AdapterDefaults)
	if found {
		out.add(value.Key, value.Text, string(value.Level))
	} else {
		out.rows = append(out.rows, []*string{&name, nil, nil})
	}
	return err
}

// SetProperty saves a value, or removes it when that is nil, and records who did.
func (s *Session) SetProperty(ctx context.Context, key string, value *string) (notice string, err error) {
	if err := auth.RequireAdministrator(ctx, s.user); err != nil {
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
	if err := s.Users.RecordChange(context.WithoutCancel(ctx), s.user.Name(), change); err != nil {
		return "", fmt.Errorf("the property is set, but the change could not be recorded: %w", err)
	}
	return change.Notice, nil
}

func listPropertyChanges(ctx context.Context, r *request, limit *syntax.Count) (*listing, error) {
	changes, err := r.Users.Changes(ctx, int(*cmp.Or(limit, new(syntax.Count(-1)))))
	list := newListing("changed timestamptz, user_name text, key text, old_value text, new_value text")
	for _, c := range changes {
		list.rows = append(list.rows, []*string{new(formatTime(c.At)), &c.User, &c.Key, c.Old, c.New})
	}
	return list, err
}

// PropertySheet is the properties that can be set, as they hold for one
// adapter or in general, and the latest changes.
type PropertySheet struct {
	Adapters   []string              `json:"adapters"`
	Properties []Property            `json:"properties"`
	Changes    []auth.PropertyChange `json:"changes"`
}

// Property is an effective value, with its declaration's help.
type Property struct {
	properties.Value
	// SetWith is the key that changes it at the sheet's level.
	SetWith string `json:"setWith"`
	Values  string `json:"values"`
	Help    string `json:"help"`
}

// PropertySheet is for administrators.
func (s *Session) PropertySheet(ctx context.Context, adapter string) (PropertySheet, error) {
	sheet := PropertySheet{Adapters: s.Runtime.AdapterNames()}
	if err := auth.RequireAdministrator(ctx, s.user); err != nil {
		return sheet, err
	}
	adapter = strings.ToLower(adapter)
	settings, err := adapterSettings(s.Runtime, adapter)
	if err != nil {
		return sheet, err
	}
	values := settings.List()
	for at, d := range properties.Declarations() {
		// Some keys have no form for an adapter, and the server is the same one for all.
		key, _ := s.Runtime.Properties.ParseKey(d.KeyFor(adapter))
		if !d.PerLoad && (adapter == "" || key.Declaration == d && !strings.HasPrefix(d.Key, "vqload.server.")) {
			sheet.Properties = append(sheet.Properties, Property{values[at], d.KeyFor(adapter), d.Values, d.Help})
		}
	}
	sheet.Changes, err = s.Users.Changes(ctx, 20)
	return sheet, err
}
