package properties

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"
	javaproperties "github.com/magiconair/properties"
)

// Store keeps the values that administrators set, in a Java properties file.
// It reads the file on each use, so an edit by hand or by another process
// holds for the next load.
type Store struct {
	path     string
	adapters []string
}

// NewStore returns the store in a file, which need not exist yet. Adapters
// are the lower-case names that may appear in keys.
func NewStore(path string, adapters []string) *Store {
	return &Store{path: path, adapters: adapters}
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
		if _, found := stored[name]; !found {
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

// Stored lists the values in the file, sorted by key, with secrets masked.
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

// storedKey reads a name from the file, which may hold anything.
func (s *Store) storedKey(name string) Key {
	if key, err := s.ParseKey(name); err == nil {
		return key
	}
	return Key{Name: name}
}

func masked(key Key, value *string) *string {
	if value != nil && key.IsSecret() {
		return new(Mask)
	}
	return value
}

func (s *Store) update(key Key, value *string) (Change, error) {
	lock := flock.New(s.path + ".lock")
	if err := lock.Lock(); err != nil {
		return Change{}, fmt.Errorf("lock %s: %w", s.path, err)
	}
	defer lock.Close()

	file, err := ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		file, err = loader.LoadBytes(nil)
	}
	if err != nil {
		return Change{}, err
	}
	change := Change{Key: key.Name, New: masked(key, value)}
	for _, name := range file.Keys() {
		if s.storedKey(name).Name != key.Name {
			continue
		}
		change.Old = masked(key, new(file.GetString(name, "")))
		if value == nil || name != key.Name {
			file.Delete(name)
		}
	}
	if value != nil {
		file.MustSet(key.Name, *value)
		change.Notice, err = s.review(key, file.Map())
		if err != nil {
			return Change{}, err
		}
	}
	var text bytes.Buffer
	if _, err := file.WriteComment(&text, "# ", javaproperties.UTF8); err != nil {
		return Change{}, err
	}
	if err := renameio.WriteFile(s.path, text.Bytes(), 0o600); err != nil {
		return Change{}, fmt.Errorf("save the properties: %w", err)
	}
	return change, nil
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

var loader = javaproperties.Loader{Encoding: javaproperties.UTF8, DisableExpansion: true}

// ReadFile reads a Java properties file, leaving ${...} as it is.
func ReadFile(path string) (*javaproperties.Properties, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	file, err := loader.LoadBytes(bytes.TrimPrefix(text, []byte("\uFEFF")))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return file, nil
}

func (s *Store) read() (map[string]string, error) {
	file, err := ReadFile(s.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	stored := file.Map()
	// A file copied from Denodo holds keys of Java and of other products.
	maps.DeleteFunc(stored, func(name, _ string) bool {
		return groupOf(name) == "" && groupOf(Prefix+name) == "" && !strings.HasPrefix(name, "com.denodo.") && declared(name) == nil
	})
	return stored, nil
}
