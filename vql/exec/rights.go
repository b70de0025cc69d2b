package exec

import (
	"context"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
)

// rights say with whose privileges a query is read.
type rights interface {
	// allowName is asked for each view that the query names, before it is looked up.
	allowName(ctx context.Context, r *request, name catalog.Name) error
	// allowDerived is asked for each derived view that the query names.
	allowDerived(ctx context.Context, r *request, view catalog.View) error
	// allowAdminister is asked for a procedure that is for administrators.
	allowAdminister(ctx context.Context, r *request) error
	// explainMissing may add advice to the error for a view that does not exist.
	explainMissing(ctx context.Context, r *request, name catalog.Name, err error) error
}

// callerRights are those of the session's user, for a query that the user has written.
type callerRights struct{}

func (callerRights) allowName(ctx context.Context, r *request, name catalog.Name) error {
	return r.require(ctx, auth.Read.On(name))
}

func (callerRights) allowDerived(ctx context.Context, r *request, view catalog.View) error {
	return r.ownership().Check(ctx, view, r.user)
}

func (callerRights) allowAdminister(ctx context.Context, r *request) error {
	return auth.RequireAdministrator(ctx, r.user)
}

func (callerRights) explainMissing(ctx context.Context, r *request, name catalog.Name, err error) error {
	return suggestView(ctx, r, name, err)
}

// importerRights are those of an administrator who defines a view. An export must
// be able to define a view above one that is closed.
type importerRights struct{ callerRights }

func (importerRights) allowDerived(context.Context, *request, catalog.View) error { return nil }

// ownerRights are for a stored query. auth.Ownership has checked that its owner may
// read all the views beneath, so the session's user need not be allowed them.
type ownerRights struct {
	// owner is nil if the query records none.
	owner *catalog.Owner
}

func (ownerRights) allowName(context.Context, *request, catalog.Name) error    { return nil }
func (ownerRights) allowDerived(context.Context, *request, catalog.View) error { return nil }

func (o ownerRights) allowAdminister(ctx context.Context, r *request) error {
	if o.owner == nil {
		return nil
	}
	owner, err := r.storedUser(o.owner.ID, o.owner.Name)
	if err != nil {
		return err
	}
	return auth.RequireAdministrator(ctx, owner)
}

func (ownerRights) explainMissing(_ context.Context, _ *request, _ catalog.Name, err error) error {
	return err
}
