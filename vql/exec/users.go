package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
	"github.com/vqload/vqload/worker"
)

func createUser(ctx context.Context, r *request, st *syntax.CreateUser) error {
	return putUser(ctx, r, string(st.Name), &st.Password, st.Grants, func(account *auth.Account) error {
		if account.ID != 0 && !st.Replace {
			return fmt.Errorf("user %s %w; change it with ALTER USER or CREATE OR REPLACE USER", account.Name, catalog.ErrExists)
		}
		account.Admin, account.Description, account.Grants = st.Admin, string(st.Description), nil
		return nil
	})
}

func handleAlterUser(s *Session, st *syntax.AlterUser) command {
	c := command{name: "ALTER USER", run: bind(alterUser, st)}
	if len(st.Grants) == 0 {
		// alterUser asks for more when the account is not the user's own.
		c.needs = usersWith(auth.Connect.OnDatabase(s.database))
	}
	return c
}

func alterUser(ctx context.Context, r *request, st *syntax.AlterUser) error {
	errNoAdministrator := auth.RequireAdministrator(ctx, r.user)
	return putUser(ctx, r, string(st.Name), st.Password, st.Grants, func(account *auth.Account) error {
		if errNoAdministrator != nil && account.ID != auth.IDOf(r.user) {
			return errNoAdministrator
		}
		if account.ID == 0 {
			return fmt.Errorf("user %s %w", st.Name, catalog.ErrNotFound)
		}
		account.Description = cmp.Or(string(st.Description), account.Description)
		return nil
	})
}

// putUser makes or changes an account. The password may be nil. Change gets an account with no ID if there is none yet.
func putUser(
	ctx context.Context, r *request, name string, password *syntax.Password, grants []syntax.Grant, change func(*auth.Account) error,
) (err error) {
	var hash string
	if password != nil && password.Encrypted {
		r.sink.Notice(fmt.Sprintf("only Denodo can check an ENCRYPTED password; give %s one with ALTER USER %[1]s 'password'", name))
	} else if password != nil {
		hash, err = auth.Hash(string(password.Value))
		if err != nil {
			return err
		}
		r.loggedIn.NoteOwnPassword(hash)
	}
	granter := auth.Granter{Database: r.database, Notice: r.sink.Notice, CheckExists: func(ref catalog.Ref) error {
		_, err := r.Catalog.Entry(ctx, ref)
		return err
	}}
	var lost []auth.Grant
	err = r.Users.Put(ctx, name, func(account *auth.Account) error {
		// The user's own password may have changed while the new one was hashed.
		if err := r.loggedIn.CheckPassword(r.user, *account); err != nil {
			return err
		}
		if err := change(account); err != nil {
			return err
		}
		account.Hash = cmp.Or(hash, account.Hash)
		lost, err = granter.Apply(account, grants)
		return err
	})
	if err == nil && len(lost) > 0 {
		r.sink.Notice(fmt.Sprintf("a REVOKE on a database covers its views, so %s has also lost %s", name, auth.FormatGrants(lost)))
	}
	return err
}

func dropUser(ctx context.Context, r *request, name string) error {
	account, err := r.Users.Get(ctx, name)
	if err != nil {
		return err
	}
	if err := r.Users.Drop(ctx, account); err != nil {
		return err
	}
	return noticeOrphans(ctx, r, account.ID)
}

// noticeOrphans names the views and the schedules that a dropped user leaves behind.
func noticeOrphans(ctx context.Context, r *request, dropped int64) error {
	views, err := r.Catalog.OwnedBy(ctx, dropped)
	if len(views) > 0 {
		r.sink.Notice("what the user owned is closed: " + catalog.Enumerate(views) + "; for each, " + auth.ClosedViewAdvice("name"))
	}
	schedules, errSchedules := visibleSchedules(ctx, r, "")
	var names []string
	for _, s := range schedules {
		if s.UserID == dropped {
			names = append(names, s.Name)
		}
	}
	if len(names) > 0 {
		r.sink.Notice("each run of the user's schedules fails until DROP SCHEDULE or CREATE OR REPLACE SCHEDULE: " +
			strings.Join(names, ", "))
	}
	return errors.Join(err, errSchedules)
}

// listUsers lists one user, or all when the name is empty.
func listUsers(ctx context.Context, r *request, name string) (_ *listing, err error) {
	accounts := make([]auth.Account, 1)
	if name == "" {
		accounts, err = r.Users.List(ctx)
	} else {
		accounts[0], err = r.Users.Get(ctx, name)
	}
	list := newListing("name text, administrator boolean, grants text, description text")
	for _, a := range accounts {
		list.add(a.Name, strconv.FormatBool(a.Admin), auth.FormatGrants(a.Grants), a.Description)
	}
	return list, err
}

func handleRestriction(_ *Session, st *syntax.Restriction) command {
	// A restriction must take effect even after a failed CONNECT, or it would fail open.
	return command{name: "RESTRICT", run: bind(restrict, st), runsInReadOnly: true, runsWithout: wholeLogin}
}

// restrict refuses a restriction, and shuts out those whom it is meant for:
// their grants alone would give them more than its author wants.
func restrict(ctx context.Context, r *request, st *syntax.Restriction) error {
	restriction := auth.Restriction{Name: string(st.Name), Kind: st.Kind, Users: texts(st.Users)}
	if err := r.Users.Restrict(context.WithoutCancel(ctx), restriction); err != nil {
		return err
	}
	name, shutOut := st.Name.Quoted(), whoIsShutOut(restriction)
	return worker.Errorf(worker.CodeRefused, "vqload cannot enforce the %s %s, so it shuts out %s", st.Kind, name, shutOut).
		WithHint("grant only views that hold what they may see, and then run WAIVE RESTRICTION %s", name)
}

func whoIsShutOut(r auth.Restriction) string {
	if len(r.Users) == 0 {
		return "everyone who is no administrator"
	}
	return strings.Join(r.Users, ", ")
}

func waive(ctx context.Context, r *request, st *syntax.Waive) error {
	return r.Users.Waive(ctx, string(st.Name), string(st.User))
}

func listRestrictions(ctx context.Context, r *request) (*listing, error) {
	restrictions, err := r.Users.Restrictions(ctx)
	list := newListing("name text, kind text, shuts_out text, waived_for text")
	for _, each := range restrictions {
		list.add(each.Name, each.Kind, whoIsShutOut(each), strings.Join(each.WaivedFor, ", "))
	}
	return list, err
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
	return noticeReaders(ctx, r, changed)
}

// noticeReaders names the users who get a view's rows, also through the views above it.
func noticeReaders(ctx context.Context, r *request, view catalog.View) error {
	isClosed, errClosed := r.ownership().IsClosed(ctx, view)
	above, errAbove := r.Catalog.Downstream(ctx, catalog.RefOf(view))
	accounts, errAccounts := r.Users.List(ctx)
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
			return auth.NewMember(r.Users, account).Allow(ctx, auth.Read.On(e.Name)) == nil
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
