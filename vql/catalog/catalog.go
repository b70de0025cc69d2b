package catalog

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/vqload/vqload/vql/state"
)

var migrations = []string{`
	CREATE TABLE elements (
		id INTEGER PRIMARY KEY, kind TEXT NOT NULL, db TEXT NOT NULL, name TEXT NOT NULL,
		class TEXT NOT NULL, folder TEXT NOT NULL, description TEXT NOT NULL, definition BLOB NOT NULL,
		UNIQUE (kind, db, name));
	CREATE TABLE dependencies (
		element INTEGER NOT NULL REFERENCES elements ON DELETE CASCADE,
		uses INTEGER NOT NULL REFERENCES elements ON DELETE CASCADE,
		PRIMARY KEY (element, uses)) WITHOUT ROWID;
	CREATE INDEX dependents ON dependencies (uses);
	INSERT INTO elements VALUES
		(1, 'database', '', 'admin', '', '', '', '{"name": {"name": "admin"}}'),
		(2, 'data source', 'admin', 'embedded', 'JDBC', '', 'The built-in database', '');
	INSERT INTO dependencies VALUES (2, 1);
`}

// Catalog is safe for concurrent use. It caches nothing, so every lookup sees
// what other processes have done. Its file is opened on first use, and looking
// for an element does not make it.
type Catalog struct {
	path string
	keys keyring
	file state.Lazy[*file]
}

// file is the open catalog, with its frequent statements compiled once.
type file struct {
	*sql.DB
	statements map[string]*sql.Stmt
}

const selectDefinition = "SELECT definition FROM elements WHERE kind = ? AND db = ? AND name = ?"

// New returns the catalog of a home folder.
func New(home string) *Catalog {
	return &Catalog{path: filepath.Join(home, "catalog.db"), keys: keyring(filepath.Join(home, "secret.key"))}
}

// isBlank reports whether the catalog has no file yet, and so only what is built in.
func (c *Catalog) isBlank() bool {
	if c.file.IsOpen() {
		return false
	}
	_, err := os.Stat(c.path)
	return errors.Is(err, os.ErrNotExist)
}

func (c *Catalog) open() (*file, error) {
	return c.file.Get(func() (*file, error) {
		db, err := state.Open(c.path, migrations)
		if err != nil {
			return nil, err
		}
		f := &file{db, map[string]*sql.Stmt{}}
		for _, text := range []string{selectDefinition, selectDownstream, selectIdentity, upsertElement, insertDependency} {
			f.statements[text], err = db.Prepare(text)
			if err != nil {
				return nil, errors.Join(err, db.Close())
			}
		}
		return f, nil
	})
}

// Close closes the file.
func (c *Catalog) Close() error { return c.file.Close() }

// Database looks up a database.
func (c *Catalog) Database(ctx context.Context, name string) (Database, error) {
	if name == Admin && c.isBlank() {
		return Database{Header: Header{Name: Name{Name: Admin}}}, nil
	}
	return get[Database](ctx, c, Name{Name: name})
}

// DataSource looks up a data source, with its secrets in the clear.
func (c *Catalog) DataSource(ctx context.Context, name Name) (DataSource, error) {
	if name == Embedded {
		return DataSource{Header: Header{Name: name, Class: JDBC}, Adapter: Embedded.Name}, nil
	}
	return get[DataSource](ctx, c, name)
}

// Wrapper looks up a wrapper.
func (c *Catalog) Wrapper(ctx context.Context, name Name) (Wrapper, error) {
	return get[Wrapper](ctx, c, name)
}

// View looks up a view.
func (c *Catalog) View(ctx context.Context, name Name) (View, error) {
	return get[View](ctx, c, name)
}

func get[E Element](ctx context.Context, c *Catalog, name Name) (element E, err error) {
	if c.isBlank() {
		return element, Ref{element.kind(), name}.blame(sql.ErrNoRows)
	}
	f, err := c.open()
	if err != nil {
		return element, err
	}
	return read[E](ctx, c.keys, f.statements[selectDefinition], name)
}

func read[E Element](ctx context.Context, keys keyring, query *sql.Stmt, name Name) (element E, err error) {
	ref := Ref{element.kind(), name}
	var definition []byte
	if err := query.QueryRowContext(ctx, ref.key()...).Scan(&definition); err != nil {
		return element, ref.blame(err)
	}
	if ref.Kind == KindDataSource {
		definition, err = keys.open(definition, name)
		if err != nil {
			return element, err
		}
	}
	return element, json.Unmarshal(definition, &element)
}

func (r Ref) key() []any { return []any{string(r.Kind), r.Name.Database, r.Name.Name} }

func (r Ref) blame(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return fmt.Errorf("%s %w", r, ErrNotFound)
	}
	return fmt.Errorf("look up %s: %w", r, err)
}

// Entry is an element without its definition.
type Entry struct {
	Kind Kind
	Header
}

// Ref identifies the element.
func (e Entry) Ref() Ref { return Ref{e.Kind, e.Name} }

const selectEntries = "SELECT kind, db, name, class, folder, description FROM elements "

// Entry looks up any element.
func (c *Catalog) Entry(ctx context.Context, ref Ref) (Entry, error) {
	found, err := c.entries(ctx, selectEntries+"WHERE kind = ? AND db = ? AND name = ?", ref.key()...)
	if err == nil && len(found) == 0 {
		err = sql.ErrNoRows
	}
	if err != nil {
		return Entry{}, ref.blame(err)
	}
	return found[0], nil
}

// List returns the elements of one kind, sorted by name. An empty database
// stands for all.
func (c *Catalog) List(ctx context.Context, kind Kind, database string) ([]Entry, error) {
	return c.entries(ctx, selectEntries+"WHERE kind = ? AND ? IN (db, '') ORDER BY db, name", string(kind), database)
}

func (c *Catalog) entries(ctx context.Context, query string, arguments ...any) ([]Entry, error) {
	f, err := c.open()
	if err != nil {
		return nil, err
	}
	if compiled := f.statements[query]; compiled != nil {
		return entries(compiled.QueryContext(ctx, arguments...))
	}
	return entries(f.QueryContext(ctx, query, arguments...))
}

func entries(rows *sql.Rows, err error) (list []Entry, _ error) {
	if err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	defer rows.Close()
	for rows.Next() {
		var e Entry
		if err := rows.Scan(&e.Kind, &e.Name.Database, &e.Name.Name, &e.Class, &e.Folder, &e.Description); err != nil {
			return nil, fmt.Errorf("read the catalog: %w", err)
		}
		list = append(list, e)
	}
	return list, rows.Err()
}
