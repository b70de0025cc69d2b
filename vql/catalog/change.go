package catalog

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/vql/state"
)

const (
	selectIdentity = "SELECT id, class FROM elements WHERE kind = ? AND db = ? AND name = ?"
	upsertElement  = `INSERT INTO elements VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
		SET class = excluded.class, folder = excluded.folder, description = excluded.description, definition = excluded.definition`
	insertDependency = "INSERT OR IGNORE INTO dependencies VALUES (?, ?)"
)

// change is one transaction.
type change struct {
	*file
	keys keyring
	tx   *sql.Tx
}

func (c *Catalog) transact(ctx context.Context, run func(change) error) error {
	f, err := c.open()
	if err != nil {
		return err
	}
	return state.Transact(ctx, f.DB, func(tx *sql.Tx) error { return run(change{f, c.keys, tx}) })
}

func (c change) statement(text string) *sql.Stmt { return c.tx.Stmt(c.statements[text]) }

func (c change) identify(ref Ref) (id int64, class Class, err error) {
	if err := c.statement(selectIdentity).QueryRow(ref.key()...).Scan(&id, &class); err != nil {
		return 0, "", ref.blame(err)
	}
	return id, class, nil
}

// Put stores an element, and makes its folder if need be. All else that it is
// built on must exist. What is built on a replaced element stays.
func (c *Catalog) Put(ctx context.Context, e Element, replace bool) error {
	return c.transact(ctx, func(c change) error { return c.put(e, replace) })
}

// UpdateView changes a view in one step. Update must not call the catalog.
func (c *Catalog) UpdateView(ctx context.Context, name Name, update func(*View) error) error {
	return c.transact(ctx, func(c change) error {
		view, err := read[View](ctx, c.keys, c.statement(selectDefinition), name)
		if err != nil {
			return err
		}
		if err := update(&view); err != nil {
			return err
		}
		return c.put(view, true)
	})
}

func (c change) put(e Element, replace bool) error {
	ref, header := RefOf(e), e.header()
	if ref.Kind == KindDataSource && ref.Name.Name == Embedded.Name {
		return errors.New("the data source embedded is built in; choose another name")
	}
	id, class, err := c.identify(ref)
	existed := err == nil
	switch {
	case !existed && !errors.Is(err, ErrNotFound):
		return err
	case existed && !replace:
		return fmt.Errorf("%s %w; CREATE OR REPLACE replaces it", ref, ErrExists)
	case existed && class != header.Class && ref.Kind != KindView:
		return fmt.Errorf("%s %w, as %s; drop it first, or choose another name", ref, ErrExists, class)
	}
	uses, err := c.foundations(e)
	if err != nil {
		return err
	}
	inserted, err := c.store(e)
	if err != nil {
		return err
	}
	if !existed {
		id = inserted
	} else if _, err := c.tx.Exec("DELETE FROM dependencies WHERE element = ?", id); err != nil {
		return err
	}
	for _, used := range uses {
		if _, err := c.statement(insertDependency).Exec(id, used); err != nil {
			return err
		}
	}
	if view, isView := e.(View); isView && existed && len(view.Reads) > 0 {
		return c.refuseCycle(view)
	}
	return nil
}

// store writes an element's row. The ID is right only for a new one.
func (c change) store(e Element) (id int64, err error) {
	ref, header := RefOf(e), e.header()
	definition, err := json.Marshal(e)
	if err == nil && ref.Kind == KindDataSource {
		definition, err = c.keys.seal(definition, ref.Name)
	}
	if err != nil {
		return 0, err
	}
	result, err := c.statement(upsertElement).Exec(append(ref.key(), string(header.Class), header.Folder, header.Description, definition)...)
	if err != nil {
		return 0, fmt.Errorf("write the catalog: %w", err)
	}
	return result.LastInsertId()
}

// foundations returns the IDs of all that an element is built on.
func (c change) foundations(e Element) (ids []int64, err error) {
	refs := e.uses()
	// A folder is in its database, so what is in a folder needs no second link.
	if h := e.header(); h.Folder != "" {
		refs = append(refs, Ref{KindFolder, Name{h.Name.Database, h.Folder}})
	} else if h.Name.Database != "" {
		refs = append(refs, DatabaseRef(h.Name.Database))
	}
	for _, ref := range refs {
		id, _, err := c.identify(ref)
		if ref.Kind == KindFolder && errors.Is(err, ErrNotFound) {
			err = c.put(NewFolder(ref.Name.Database, ref.Name.Name), false)
			if err == nil {
				id, _, err = c.identify(ref)
			}
		}
		if err != nil {
			return nil, err
		}
		ids = append(ids, id)
	}
	return ids, nil
}

func (c change) refuseCycle(view View) error {
	above, err := entries(c.statement(selectDownstream).Query(RefOf(view).key()...))
	if err != nil {
		return err
	}
	for _, e := range above {
		if slices.Contains(view.Reads, e.Name) {
			return CycleError(view.Name, e.Name)
		}
	}
	return nil
}

// CycleError refuses a view that reads one which is built on it.
func CycleError(view, reads Name) error {
	if view == reads {
		return fmt.Errorf("view %s cannot read itself; that would be a cycle", view)
	}
	return fmt.Errorf("view %s cannot read %s, which is built on it; that would be a cycle", view, reads)
}

// Drop removes an element. What is built on it goes too with cascade, and is
// else an error. It returns all that it removed.
func (c *Catalog) Drop(ctx context.Context, ref Ref, cascade bool) (dropped []Ref, err error) {
	if ref == DatabaseRef(Admin) || ref == (Ref{KindDataSource, Embedded}) {
		return nil, fmt.Errorf("%s is built in, and cannot be dropped", ref)
	}
	err = c.transact(ctx, func(c change) error {
		if _, _, err := c.identify(ref); err != nil {
			return err
		}
		above, err := entries(c.statement(selectDownstream).Query(ref.key()...))
		if err != nil {
			return err
		}
		if len(above) > 0 && !cascade {
			return InUseError(ref, above)
		}
		dropped = []Ref{ref}
		for _, e := range above {
			dropped = append(dropped, e.Ref())
		}
		for _, ref := range dropped {
			if _, err := c.tx.Exec("DELETE FROM elements WHERE kind = ? AND db = ? AND name = ?", ref.key()...); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return dropped, nil
}

// InUseError refuses to drop what others are built on.
func InUseError(ref Ref, users []Entry) error {
	refs := make([]Ref, len(users))
	for i, user := range users {
		refs[i] = user.Ref()
	}
	return fmt.Errorf("%s %w by %s; drop those first, or drop them with it by CASCADE", ref, ErrInUse, Enumerate(refs))
}

// Enumerate names the first few elements, for a message.
func Enumerate(refs []Ref) string {
	const mostNamed = 5
	var names []string
	for _, ref := range refs[:min(len(refs), mostNamed)] {
		names = append(names, ref.String())
	}
	if more := len(refs) - mostNamed; more > 0 {
		names = append(names, fmt.Sprintf("and %d more", more))
	}
	return strings.Join(names, ", ")
}
