package catalog

import "context"

// Graph is the part of Storage that a Catalog offers as it is.
type Graph interface {
	// Uses returns what an element is directly built on, with its folder or else its database, oldest first.
	Uses(ctx context.Context, ref Ref) ([]Entry, error)
	// Downstream returns all that is built on an element, directly or not, oldest
	// first. Within a transaction, the links may form a cycle.
	Downstream(ctx context.Context, ref Ref) ([]Entry, error)
}

// Storage keeps the elements and what each is built on. It starts empty, checks
// nothing, and does not look into definitions. "Oldest first" is the order in
// which elements were first stored.
type Storage interface {
	Graph
	// Transact runs a function on a Storage whose changes commit together, or not
	// at all if it fails. No other writer comes between its reads and its writes.
	Transact(ctx context.Context, run func(Storage) error) error

	Entry(ctx context.Context, ref Ref) (_ Entry, found bool, _ error)
	Definition(ctx context.Context, ref Ref) (_ []byte, found bool, _ error)
	// List returns the elements of a kind in one database, or in all if that is
	// empty. They are sorted by the bytes of their database and name.
	List(ctx context.Context, kind Kind, database string) ([]Entry, error)
	// OwnedBy returns the elements with an OwnerID, oldest first.
	OwnedBy(ctx context.Context, account int64) ([]Entry, error)
	// Materialized returns the definitions of the records so marked, oldest first.
	Materialized(ctx context.Context) ([][]byte, error)

	// Put adds or replaces a record. The links of others to it stay.
	Put(ctx context.Context, record Record) error
	// Delete removes an element, and the links to and from it.
	Delete(ctx context.Context, ref Ref) error
}

// Entry is an element without its definition. Its Refusal is not stored.
type Entry struct {
	Kind Kind
	Header
}

// Ref identifies the element.
func (e Entry) Ref() Ref { return Ref{e.Kind, e.Name} }

// Record is an element as it is stored.
type Record struct {
	Entry
	Definition []byte
	// Uses are the stored elements that it is built on. One may be listed twice.
	Uses []Ref
	// OwnerID is nil for all but a view with an Owner.
	OwnerID *int64
	// Materialized marks a summary, or a view with a cache.
	Materialized bool
}

// KeyStorage keeps the key that encrypts secrets. It must be apart from the
// Storage, so that a copy of that gives away no password.
type KeyStorage interface {
	// Read returns the key, or "" if there is none yet.
	Read() (string, error)
	// ReadOrSet stores a key unless there is one, and returns the one that is stored.
	ReadOrSet(key string) (string, error)
	// Location tells people where the key is.
	Location() string
}
