package exec

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

func handleAlterOwner(_ *Session, st *syntax.AlterOwner) command {
	return command{name: "ALTER VIEW", run: bind(alterOwner, st)}
}

// alterOwner takes a user who does not exist too, since an error would leave an
// exported view with the rights of the administrator who imports it.
func alterOwner(ctx context.Context, r *request, st *syntax.AlterOwner) error {
	name := r.name(st.Name)
	owner := catalog.Owner{ID: auth.NoAccountID, Name: string(st.Owner)}
	account, err := r.Users.Get(ctx, owner.Name)
	switch {
	case err == nil:
		owner = catalog.Owner{ID: account.ID, Name: account.Name}
	case !errors.Is(err, catalog.ErrNotFound):
		return err
	case owner.Name == auth.Admin:
		// Its account is made when the server first starts.
		owner.ID = auth.OwnerID
	}
	var changed catalog.View
	err = r.Catalog.UpdateView(ctx, name, func(view *catalog.View) error {
		if view.Query == "" {
			return fmt.Errorf("view %s has no query, so it needs no owner; ALTER USER ... GRANT says who may read it", view.Name)
		}
		view.Owner = &owner
		changed = *view
		return nil
	})
	if err != nil {
		return err
	}
	if owner.ID == auth.NoAccountID {
		r.sink.Notice(fmt.Sprintf("there is no user %s, so view %s is closed until it is given another owner", owner.Name, name))
		return nil
	}
	return noticeReaders(ctx, r, r.Users, changed)
}

// noticeReaders names the users who get a view's rows, also through the views above it.
func noticeReaders(ctx context.Context, r *request, store *auth.Store, view catalog.View) error {
	isClosed, errClosed := r.ownership().IsClosed(ctx, view)
	above, errAbove := r.Catalog.Downstream(ctx, catalog.RefOf(view))
	accounts, errAccounts := store.List(ctx)
	if err := errors.Join(errClosed, errAbove, errAccounts); err != nil {
		return err
	}
	if isClosed {
		r.sink.Notice(fmt.Sprintf("view %s is closed, since %s may not read all that it is built on", view.Name, view.Owner.Name))
		return nil
	}
	views := append(above, catalog.Entry{Header: view.Header})
	readers := []string{"administrators"}
	for _, account := range accounts {
		mayRead := func(e catalog.Entry) bool {
			return auth.NewMember(store, account).Allow(ctx, auth.Read.On(e.Name)) == nil
		}
		if !account.Admin && slices.ContainsFunc(views, mayRead) {
			readers = append(readers, account.Name)
		}
	}
	r.sink.Notice(fmt.Sprintf("view %s now has the rights of %s; it, or a view built on it, can be read by %s",
		view.Name, view.Owner.Name, strings.Join(readers, ", ")))
	return nil
}

// ownView returns a derived view that the session's user owns and may read.
func ownView(ctx context.Context, r *request, name catalog.Name) (_ catalog.View, isOwn bool) {
	view, err := r.Catalog.View(ctx, name)
	if err != nil || view.Class != catalog.Derived || view.Owner == nil {
		return view, false
	}
	return view, view.Owner.ID == auth.IDOf(r.user) && r.may(ctx, auth.Read.On(name))
}

// accountName returns a stored user's name. It is marked if the account is gone, since a new user may have the name by now.
func accountName(ctx context.Context, r *request, id int64, name string) (string, error) {
	const mark = " (dropped)"
	if id == auth.OwnerID {
		return name, nil
	}
	_, exists, err := r.Users.ByID(ctx, id)
	if !exists {
		name = strings.TrimSuffix(name, mark) + mark
	}
	return name, err
}
