package exec

import (
	"context"
	"errors"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

func handleDrop(s *Session, st *syntax.Drop) command {
	c := command{name: "DROP " + string(st.What)}
	drop := bind(dropFromCatalog, st)
	switch {
	case st.What == "USER" && st.Path == "":
		drop = bind(dropUser, string(st.Name.Name))
	case st.What == "SCHEDULE":
		// A user sees only their own schedules.
		c.needs = usersWith(auth.Connect.OnDatabase(s.database))
		if st.Path == "" {
			drop = bind(dropSchedule, string(st.Name.Name))
		}
	case st.What == "VIEW" && !st.Cascade:
		// A cascade is for administrators, since it may reach into other databases.
		c.needs = usersWith(auth.Write.On(s.name(st.Name)))
	}
	c.run = func(ctx context.Context, r *request) error {
		err := drop(ctx, r)
		if st.IfExists && errors.Is(err, catalog.ErrNotFound) {
			return nil
		}
		return err
	}
	return c
}

func dropFromCatalog(ctx context.Context, r *request, st *syntax.Drop) error {
	ref, err := elementRef(r.database, st.What, st.Name, st.Path)
	if err != nil {
		return err
	}
	if _, err := findEntry(ctx, r.Catalog, ref, st.Kind); err != nil {
		return err
	}
	return dropElement(ctx, r, ref, st.Cascade)
}

// dropElement is the one way out of the catalog. No table is dropped but a cache's.
func dropElement(ctx context.Context, r *request, ref catalog.Ref, cascade bool) error {
	dropped, err := r.caches().Drop(ctx, func() ([]catalog.Ref, error) { return r.Catalog.Drop(ctx, ref, cascade) })
	if err != nil {
		return err
	}
	if len(dropped) > 1 {
		r.sink.Notice("also dropped " + catalog.Enumerate(dropped[1:]))
	}
	return r.Users.Forget(context.WithoutCancel(ctx), dropped)
}
