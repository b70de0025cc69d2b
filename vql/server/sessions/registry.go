package sessions

import (
	"maps"
	"slices"
	"sync"
)

// Registry is a map that is safe for concurrent use. The zero value is ready.
type Registry[K comparable, V any] struct {
	mu    sync.Mutex
	items map[K]V
}

// Add keeps a value until remove is called.
func (r *Registry[K, V]) Add(key K, value V) (remove func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.items == nil {
		r.items = map[K]V{}
	}
	r.items[key] = value
	return func() { r.Remove(key) }
}

// Remove drops a value, if it is there.
func (r *Registry[K, V]) Remove(key K) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.items, key)
}

// Get looks a value up.
func (r *Registry[K, V]) Get(key K) (V, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	value, found := r.items[key]
	return value, found
}

func (r *Registry[K, V]) keys() []K {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Keys(r.items))
}
