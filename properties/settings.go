package properties

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Level is where a value came from.
type Level string

// The levels, strongest first.
const (
	FromStatement      Level = "statement"
	FromDataSource     Level = "data source"
	FromAdapterKey     Level = "adapter key"
	FromGeneralKey     Level = "general key"
	FromAdapterDefault Level = "adapter default"
	FromDefault        Level = "default"
)

func (l Level) byUser() bool { return l != FromDefault && l != FromAdapterDefault }

// Value is a property's effective value, as it was typed.
type Value struct {
	Key   string `json:"key"`
	Text  string `json:"value"`
	Level Level  `json:"level"`
}

// Scope says what to resolve for. The maps take keys as ParseKey does.
type Scope struct {
	// Adapter is the data source's DATABASENAME, or empty for plain files.
	Adapter         string
	Statement       map[string]string
	DataSource      map[string]string
	AdapterDefaults map[string]string
}

// Settings are the values of one load. They never change once resolved, and
// nil stands for the defaults.
type Settings struct {
	adapter string
	// known are all the adapters of the store.
	known   []Adapter
	values  map[*Declaration]Value
	notices []string
}

// Resolve takes a snapshot of the values that hold in a scope.
func (s *Store) Resolve(scope Scope) (*Settings, error) {
	stored, err := s.read()
	if err != nil {
		return nil, err
	}
	return s.resolve(scope, stored)
}

func (s *Store) resolve(scope Scope, stored map[string]string) (*Settings, error) {
	settings := &Settings{adapter: strings.ToLower(scope.Adapter), known: s.adapters, values: map[*Declaration]Value{}}
	layers := []struct {
		values           map[string]string
		general, adapter Level
	}{
		{scope.AdapterDefaults, FromAdapterDefault, FromAdapterDefault},
		{stored, FromGeneralKey, FromAdapterKey},
		{scope.DataSource, FromDataSource, FromDataSource},
		{scope.Statement, FromStatement, FromStatement},
	}
	for _, layer := range layers {
		if err := s.overlay(settings, layer.values, layer.general, layer.adapter); err != nil {
			if layer.general == FromGeneralKey {
				err = fmt.Errorf("%s: %w; mend the file, or remove the value with SET '...' = NULL", s.storage.Location(), err)
			}
			return nil, err
		}
	}
	return settings, nil
}

// overlay applies one layer, in which the adapter's key beats the general one.
func (s *Store) overlay(settings *Settings, layer map[string]string, general, adapter Level) error {
	own := map[*Declaration]Value{}
	for _, name := range slices.Sorted(maps.Keys(layer)) {
		key, err := s.ParseKey(name)
		if err != nil {
			return err
		}
		if err := key.check(layer[name]); err != nil {
			return err
		}
		switch {
		case key.Declaration == nil:
			if general == FromStatement {
				settings.notices = append(settings.notices, noEffect(key))
			}
		case key.Declaration.PerLoad && general == FromGeneralKey:
			return perLoadError(key)
		case key.checkAdapter() != nil:
			// Only what an earlier version stored, or an edit by hand, gets here.
			if key.Adapter == settings.adapter {
				settings.notices = append(settings.notices, fmt.Sprintf("'%s' has no effect: %v", key.Name, key.checkAdapter()))
			}
		case key.Adapter == "":
			settings.values[key.Declaration] = Value{key.Declaration.Key, layer[name], general}
		case key.Adapter == settings.adapter:
			own[key.Declaration] = Value{key.Declaration.Key, layer[name], adapter}
		}
	}
	maps.Copy(settings.values, own)
	return nil
}

func noEffect(key Key) string {
	return fmt.Sprintf("'%s' is a Denodo property that has no effect in vqload", key.Name)
}

func perLoadError(key Key) error {
	return fmt.Errorf("'%s' holds for one load only; give it in CONTEXT or with --set", key.Name)
}

func (s *Settings) value(d *Declaration) Value {
	if s != nil {
		if value, found := s.values[d]; found {
			return value
		}
	}
	return Value{d.Key, d.Default, FromDefault}
}

// Adapter names the adapter that the settings were resolved for.
func (s *Settings) Adapter() string {
	if s == nil {
		return ""
	}
	return s.adapter
}

// Notices name the given keys that have no effect.
func (s *Settings) Notices() []string {
	if s == nil {
		return nil
	}
	return s.notices
}

// List returns every effective value, sorted by key, with secrets masked.
func (s *Settings) List() []Value {
	var list []Value
	for _, d := range Declarations() {
		value := s.value(d)
		if d.Secret && value.Text != "" {
			value.Text = Mask
		}
		list = append(list, value)
	}
	return list
}

// Given returns the values that users set, at any level.
func (s *Settings) Given() []Value {
	return slices.DeleteFunc(s.List(), func(v Value) bool { return !v.Level.byUser() })
}

// DecimalSize returns the precision and scale of a decimal that has none of
// its own, or an error when the two properties contradict each other.
func DecimalSize(s *Settings) (precision, scale int, err error) {
	precision, scale = DecimalPrecision.Of(s), DecimalScale.Of(s)
	if scale > precision {
		err = fmt.Errorf("the decimal scale %d is above the precision %d; lower '%s' or raise '%s'",
			scale, precision, DecimalScale.Key, DecimalPrecision.Key)
	}
	return precision, scale, err
}

// Resolve resolves the settings of a scope alone, with no stored values.
func Resolve(scope Scope) (*Settings, error) {
	return NewStore(nil, []Adapter{{Name: scope.Adapter}}).resolve(scope, nil)
}

// Of is Resolve for statement values.
func Of(adapter string, values map[string]string) (*Settings, error) {
	return Resolve(Scope{Adapter: adapter, Statement: values})
}
