package auth

import (
	"context"
	"errors"
	"fmt"

	"github.com/vqload/vqload/vql/catalog"
)

// Ownership holds the rule that a stored query runs with its owner's rights.
// It goes by the catalog alone, so a cache or a shared result makes no difference.
type Ownership struct {
	View func(ctx context.Context, name catalog.Name) (catalog.View, error)
	// UserOf returns the user of a stored ID and name.
	UserOf func(id int64, name string) User
}

// Check refuses a view whose owner may no longer read what its query names, or
// that is built on such a view.
func (o Ownership) Check(ctx context.Context, view catalog.View, reader User) error {
	return o.check(ctx, view, reader, map[checkedRead]bool{})
}

// IsClosed reports whether Check refuses a derived view to everybody.
func (o Ownership) IsClosed(ctx context.Context, view catalog.View) (bool, error) {
	if view.Class != catalog.Derived {
		return false, nil
	}
	err := o.Check(ctx, view, Owner{})
	if errors.Is(err, ErrDenied) {
		return true, nil
	}
	return false, err
}

// checkedRead keeps the walk from visiting a view twice for the same user.
type checkedRead struct {
	view catalog.Name
	user int64
}

func (o Ownership) check(ctx context.Context, view catalog.View, reader User, checked map[checkedRead]bool) error {
	owner, err := o.ownerOf(ctx, view, reader)
	if err != nil {
		return err
	}
	if view.Class != catalog.Derived && len(view.Reads) == 0 {
		// What its query reads is known only after the first REFRESH.
		return explainOwnerDenial(view, RequireAdministrator(ctx, owner))
	}
	for _, name := range view.Reads {
		read := checkedRead{name, IDOf(owner)}
		if checked[read] {
			continue
		}
		checked[read] = true
		if err := owner.Allow(ctx, Read.On(name)); err != nil {
			return explainOwnerDenial(view, err)
		}
		below, err := o.View(ctx, name)
		if err == nil && below.Class == catalog.Derived {
			err = o.check(ctx, below, owner, checked)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ownerOf returns the user whose rights a view has. The first release recorded no
// owners. A reader who could have written such a view gets only their own rights
// through it. For all others it counts as an administrator's.
func (o Ownership) ownerOf(ctx context.Context, view catalog.View, reader User) (User, error) {
	if view.Owner != nil {
		return o.UserOf(view.Owner.ID, view.Owner.Name), nil
	}
	if view.Class != catalog.Derived {
		return Owner{}, nil
	}
	err := reader.Allow(ctx, Write.OnDatabase(view.Name.Database))
	if errors.Is(err, ErrDenied) {
		return Owner{}, nil
	}
	return reader, err
}

// explainOwnerDenial tells a view's reader why a privilege that its owner lacks concerns them.
func explainOwnerDenial(view catalog.View, err error) error {
	if !errors.Is(err, ErrDenied) {
		return err
	}
	whose := "has no recorded owner, so whoever may write to its database reads it with their own rights"
	if view.Owner != nil {
		whose = "has the rights of its owner, " + view.Owner.Name
	}
	return fmt.Errorf("%w\nview %s %s; %s", err, view.Name, whose, ClosedViewAdvice(view.Name.InVQL().String()))
}

// ClosedViewAdvice says what to do about a view that nobody may read.
func ClosedViewAdvice(view string) string {
	return fmt.Sprintf("DROP VIEW %s removes it; an administrator can instead take it over with ALTER VIEW %[1]s OWNER TO admin, "+
		"which opens its rows to all who may read it, even to users whose rights on the views beneath were revoked", view)
}
