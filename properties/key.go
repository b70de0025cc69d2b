package properties

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Key is a property's name, understood.
type Key struct {
	// Name is the full key in its proper spelling.
	Name string
	// Declaration is nil for a Denodo key that has no effect here.
	Declaration *Declaration
	// Adapter is set when the key holds for one adapter alone.
	Adapter string
	// followers names the adapters that use the property, or none if any may.
	followers []string
}

// denodoAdapters are databases that only Denodo loads. Their keys turn up in
// configuration files and are not misspellings.
var denodoAdapters = []string{
	"athena", "azuresql", "azuresynapse", "bigquery", "cassandra", "db2", "derby", "generic", "greenplum", "hana",
	"informix", "netezza", "redshift", "snowflake", "sqlite", "sybase", "teradata", "vertica", "yellowbrick",
}

// ParseKey reads a full key, its short form from the worker's name on, or its
// alias, in any letter case.
func (s *Store) ParseKey(name string) (Key, error) {
	name = strings.TrimSpace(name)
	if group := groupOf(Prefix + name); group != "" {
		name = Prefix + name
	}
	if d := declared(name); d != nil {
		return s.key(d, ""), nil
	}
	group := groupOf(name)
	if group != "" {
		adapter, rest, _ := strings.Cut(name[len(group):], ".")
		adapter = strings.ToLower(adapter)
		if d := declared(group + rest); d != nil && slices.Contains(s.adapterNames(), adapter) {
			return s.key(d, adapter), nil
		}
		if group != ownGroup && slices.Contains(denodoAdapters, adapter) {
			return Key{Name: name}, nil
		}
	}
	nearest, distance := s.nearestKey(name)
	if group == "" && strings.HasPrefix(name, "com.denodo.") && distance > 3 {
		return Key{Name: name}, nil
	}
	return Key{}, fmt.Errorf("there is no property '%s'; did you mean '%s'?", name, nearest)
}

// key returns a property's key for an adapter, or its general key if that is empty.
func (s *Store) key(d *Declaration, adapter string) Key {
	return Key{Name: d.KeyFor(adapter), Declaration: d, Adapter: adapter, followers: d.followers(s.adapters)}
}

func (s *Store) adapterNames() (names []string) {
	for _, adapter := range s.adapters {
		names = append(names, adapter.Name)
	}
	return names
}

func declared(name string) *Declaration {
	for _, d := range declarations {
		if strings.EqualFold(d.Key, name) || d.Alias != "" && strings.EqualFold(d.Alias, name) {
			return d
		}
	}
	return nil
}

func (s *Store) nearestKey(name string) (nearest string, distance int) {
	// No key is this long, and the comparison is quadratic.
	name = strings.ToLower(name[:min(len(name), 200)])
	distance = -1
	consider := func(spelling, key string) {
		if d := levenshtein.ComputeDistance(name, strings.ToLower(spelling)); distance < 0 || d < distance {
			nearest, distance = key, d
		}
	}
	for _, d := range declarations {
		if d.Alias != "" {
			consider(d.Alias, d.Alias)
		}
		consider(strings.TrimPrefix(d.Key, groupOf(d.Key)), d.Key)
		consider(d.Key[strings.LastIndexByte(d.Key, '.')+1:], d.Key)
		for _, adapter := range append([]string{""}, s.adapterNames()...) {
			key := d.KeyFor(adapter)
			consider(key, key)
			consider(strings.TrimPrefix(key, Prefix), key)
		}
	}
	return nearest, distance
}

// Keys lists every key that has an effect, for completion.
func (s *Store) Keys() []string {
	var keys []string
	for _, d := range Declarations() {
		keys = append(keys, d.Key)
		if group := groupOf(d.Key); group == ownGroup || group == "" {
			continue
		}
		for _, adapter := range s.adapterNames() {
			if s.key(d, adapter).checkAdapter() == nil {
				keys = append(keys, d.KeyFor(adapter))
			}
		}
	}
	return keys
}

// Mask stands for a secret in listings.
const Mask = "****"

// IsSecret reports whether the key's value must stay out of listings.
func (k Key) IsSecret() bool {
	if k.Declaration != nil {
		return k.Declaration.Secret
	}
	return LooksSecret(k.Name)
}

// LooksSecret reports whether a foreign key, such as a driver's or Hadoop's,
// is named like one that holds a secret.
func LooksSecret(name string) bool {
	name = strings.ToLower(name)
	words := []string{"pass", "pwd", "secret", "token", "credential", "access.key", "access_key", "account.key", "apikey"}
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(name, word) })
}

func (k Key) check(value string) error {
	if k.Declaration == nil {
		return nil
	}
	if err := k.Declaration.check(value); err != nil {
		if k.IsSecret() {
			value = Mask
		}
		return fmt.Errorf("%q is not a value of '%s': %w", value, k.Name, err)
	}
	return nil
}
