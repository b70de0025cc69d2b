package properties

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	javaproperties "github.com/magiconair/properties"
)

// Storage keeps the values that administrators set, under the names that they
// were given. It may hold names and values that are not valid.
type Storage interface {
	Read() (map[string]string, error)
	// Update stores what change makes of the values, unless it fails. No other
	// writer comes between the reading and the storing.
	Update(change func(values map[string]string) error) error
	// Location tells people where the values are.
	Location() string
}

// Store checks values, and resolves settings from them. It reads its Storage on
// each use, so a change by another process holds for the next load.
type Store struct {
	storage  Storage
	adapters []Adapter
}

// NewStore returns the properties that a storage holds. Adapters
// are those whose names may appear in keys.
func NewStore(storage Storage, adapters []Adapter) *Store {
	return &Store{storage: storage, adapters: adapters}
}

// Change is what a Set or Unset did. Secret values are masked.
type Change struct {
	Key string
	// Old and New are nil where there is no value.
	Old, New *string
	Notice   string
}

// Set checks a value and saves it.
func (s *Store) Set(name, value string) (Change, error) {
	key, err := s.ParseKey(name)
	if err != nil {
		return Change{}, err
	}
	if key.Declaration != nil && key.Declaration.PerLoad {
		return Change{}, perLoadError(key)
	}
	if err := cmp.Or(key.checkAdapter(), key.checkProtection(value), key.check(value)); err != nil {
		return Change{}, err
	}
	return s.update(key, &value)
}

// Unset removes a value, so that the next level shows through.
func (s *Store) Unset(name string) (Change, error) {
	key, err := s.ParseKey(name)
	if err != nil {
		// A key misspelt in the file by hand must still be removable.
		stored, _ := s.read()
		_, found := stored[name]
		if !found {
			return Change{}, err
		}
		key = Key{Name: name}
	}
	return s.update(key, nil)
}

// Get returns the effective value of a key, and false when it has none.
func (s *Store) Get(name string, adapterDefaults func(adapter string) map[string]string) (Value, bool, error) {
	key, err := s.ParseKey(name)
	if err != nil {
		return Value{}, false, err
	}
	if key.Declaration == nil {
		stored, err := s.read()
		text, found := stored[key.Name]
		return Value{key.Name, *masked(key, &text), FromGeneralKey}, found, err
	}
	settings, err := s.Resolve(Scope{Adapter: key.Adapter, AdapterDefaults: adapterDefaults(key.Adapter)})
	if err != nil {
		return Value{}, false, err
	}
	value := settings.value(key.Declaration)
	return Value{key.Name, *masked(key, &value.Text), value.Level}, true, nil
}

// Stored lists the stored values, sorted by key, with secrets masked.
func (s *Store) Stored() ([]Value, error) {
	stored, err := s.read()
	var list []Value
	for _, name := range slices.Sorted(maps.Keys(stored)) {
		key, level := s.storedKey(name), FromGeneralKey
		if key.Adapter != "" {
			level = FromAdapterKey
		}
		list = append(list, Value{key.Name, *masked(key, new(stored[name])), level})
	}
	return list, err
}

// storedKey parses a stored name, which may be anything.
func (s *Store) storedKey(name string) Key {
	key, err := s.ParseKey(name)
	if err != nil {
		return Key{Name: name}
	}
	return key
}

func masked(key Key, value *string) *string {
	if value != nil && key.IsSecret() {
		return new(Mask)
	}
	return value
}

// update sets a value or, if it is nil, removes one. It replaces every other name of the same key.
func (s *Store) update(key Key, value *string) (Change, error) {
	change := Change{Key: key.Name, New: masked(key, value)}
	err := s.storage.Update(func(stored map[string]string) (err error) {
		for _, name := range slices.Sorted(maps.Keys(stored)) {
			if s.storedKey(name).Name == key.Name {
				change.Old = masked(key, new(stored[name]))
				delete(stored, name)
			}
		}
		if value != nil {
			stored[key.Name] = *value
			change.Notice, err = s.review(key, stored)
		}
		return err
	})
	return change, err
}

// review judges a new value beside the others. A precision below the scale
// passes with a notice, since the two are set one after the other.
func (s *Store) review(key Key, stored map[string]string) (notice string, err error) {
	switch key.Declaration {
	case nil:
		return noEffect(key), nil
	case DecimalPrecision.Declaration, DecimalScale.Declaration:
		settings, err := s.resolve(Scope{Adapter: key.Adapter}, stored)
		if err != nil {
			return "", err
		}
		_, _, err = DecimalSize(settings)
		if err != nil && key.Declaration == DecimalPrecision.Declaration {
			return err.Error(), nil
		}
		return "", err
	}
	return "", nil
}

// ReadFile reads a Java properties file, leaving ${...} as it is.
func ReadFile(path string) (*javaproperties.Properties, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	loader := javaproperties.Loader{Encoding: javaproperties.UTF8, DisableExpansion: true}
	file, err := loader.LoadBytes(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

func (s *Store) read() (map[string]string, error) {
	stored, err := s.storage.Read()
	// A file copied from Denodo holds keys of Java and of other products.
	maps.DeleteFunc(stored, func(name, _ string) bool {
		return groupOf(name) == "" && groupOf(Prefix+name) == "" && !strings.HasPrefix(name, "com.denodo.") && declared(name) == nil
	})
	return stored, err
}
