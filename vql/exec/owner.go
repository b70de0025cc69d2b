package exec

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vqload/vqload/vql/catalog"
	"github.com/vqload/vqload/vql/syntax"
)

// noAccount is the ID of an owner that never had an account in this home folder.
const noAccount = -1

// asOwner is the session's user, as the owner of a query that it stores.
func (s *Session) asOwner() *catalog.Owner {
	return &catalog.Owner{ID: userID(s.user), Name: s.user.Name()}
}

// userOf returns the user of a stored ID and name, with the rights that it has now.
func (e *Engine) userOf(id int64, name string) (User, error) {
	if id == 0 {
		return OwnerNamed(name), nil
	}
	store, err := e.Users()
	return member{store: store, id: id, name: name}, err
}

// checkOwner refuses a stored query whose owner may no longer read what it
// names, or that is built on such a view. It goes by the catalog alone, so a
// cache or a shared result makes no difference.
func (x *execution) checkOwner(ctx context.Context, view catalog.View) error {
	x.noteView(ctx, view)
	return (&ownerCheck{x.Engine, map[reading]bool{}}).check(ctx, view, x.user)
}

// isClosed reports whether checkOwner refuses a derived view to everybody.
func (e *Engine) isClosed(ctx context.Context, view catalog.View) (bool, error) {
	if view.Class != catalog.Derived {
		return false, nil
	}
	err := (&ownerCheck{e, map[reading]bool{}}).check(ctx, view, Owner{})
	if errors.Is(err, ErrDenied) {
		return true, nil
	}
	return false, err
}

// ownView returns a derived view that the session's user owns and may read.
func (s *Session) ownView(ctx context.Context, name catalog.Name) (_ catalog.View, isOwn bool) {
	view, err := s.Catalog.View(ctx, name)
	if err != nil || view.Class != catalog.Derived || view.Owner == nil {
		return view, false
	}
	return view, view.Owner.ID == userID(s.user) && s.demand(ctx, Need{Read, name}) == nil
}

// droppedMark follows the name of an account that is gone, which a new user may have by now.
const droppedMark = " (dropped)"

// accountName returns a stored user's name, marked if its account is gone.
func (e *Engine) accountName(ctx context.Context, id int64, name string) (string, error) {
	if id == 0 {
		return name, nil
	}
	store, err := e.Users()
	if err != nil {
		return "", err
	}
	_, exists, err := store.ByID(ctx, id)
	if !exists {
		name = strings.TrimSuffix(name, droppedMark) + droppedMark
	}
	return name, err
}

// checkRefresh applies checkOwner to the view that a statement reloads, if any.
func (x *execution) checkRefresh(ctx context.Context, statement syntax.Statement) error {
	switch s := statement.(type) {
	case *syntax.Explain:
		return x.checkRefresh(ctx, s.Inner.Statement)
	case *syntax.Refresh:
		view, err := x.Catalog.View(ctx, x.name(s.Name))
		if err != nil {
			return err
		}
		return x.checkOwner(ctx, view)
	}
	return nil
}

// checkRead applies checkOwner to a view that the statement itself names. The
// rows of a summary are a table's, whatever has become of its owner since.
func (x *execution) checkRead(ctx context.Context, view catalog.View) error {
	// An export must be able to define a view above one that is closed.
	if view.Class != catalog.Derived || x.trusted || x.defining && IsAdministrator(ctx, x.user) {
		x.noteView(ctx, view)
		return nil
	}
	return x.checkOwner(ctx, view)
}

// mayAdminister asks the user, or the owner of the stored query that is being read.
func (x *execution) mayAdminister(ctx context.Context) error {
	if !x.trusted {
		return x.demand(ctx, administer)
	}
	if x.owner == nil {
		return nil
	}
	owner, err := x.userOf(x.owner.ID, x.owner.Name)
	if err != nil {
		return err
	}
	return owner.Allow(ctx, administer)
}

type ownerCheck struct {
	*Engine
	seen map[reading]bool
}

// reading is a view that a user reads.
type reading struct {
	view catalog.Name
	user int64
}

func (c *ownerCheck) check(ctx context.Context, view catalog.View, reader User) error {
	owner, err := c.ownerOf(ctx, view, reader)
	if err != nil {
		return err
	}
	if view.Class != catalog.Derived && len(view.Reads) == 0 {
		// What its query reads is known only after the first REFRESH.
		return ownerLacks(view, owner.Allow(ctx, administer))
	}
	for _, name := range view.Reads {
		if c.seen[reading{name, userID(owner)}] {
			continue
		}
		c.seen[reading{name, userID(owner)}] = true
		if err := owner.Allow(ctx, Need{Read, name}); err != nil {
			return ownerLacks(view, err)
		}
		below, err := c.Catalog.View(ctx, name)
		if err == nil && below.Class == catalog.Derived {
			err = c.check(ctx, below, owner)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ownerOf returns the user whose rights a view has. An older vqload recorded no
// owners. Such a view gives nothing to a reader who could have written it, and
// for others it is an administrator's.
func (e *Engine) ownerOf(ctx context.Context, view catalog.View, reader User) (User, error) {
	if view.Owner != nil {
		return e.userOf(view.Owner.ID, view.Owner.Name)
	}
	if view.Class != catalog.Derived {
		return Owner{}, nil
	}
	err := reader.Allow(ctx, Need{Write, catalog.Name{Database: view.Name.Database}})
	if errors.Is(err, ErrDenied) {
		return Owner{}, nil
	}
	return reader, err
}

// ownerLacks explains why a denial of the view's owner is one of its reader.
func ownerLacks(view catalog.View, err error) error {
	if !errors.Is(err, ErrDenied) {
		return err
	}
	whose := "has no recorded owner, so whoever may write to its database reads it with their own rights"
	if view.Owner != nil {
		whose = "has the rights of its owner, " + view.Owner.Name
	}
	return fmt.Errorf("%w\nview %s %s; %s", err, view.Name, whose, closedViewAdvice(view.Name.InVQL().String()))
}

func closedViewAdvice(view string) string {
	return fmt.Sprintf("DROP VIEW %s removes it; an administrator can instead take it over with ALTER VIEW %[1]s OWNER TO admin, "+
		"which opens its rows to all who may read it, even to users whose rights on the views beneath were revoked", view)
}

// spellOwner returns what an export needs after a view, so that the view does not
// gain the rights of the administrator who runs the script. A dropped owner gets
// a name that no user has, so that the view stays closed.
func (x *execution) spellOwner(ctx context.Context, e catalog.Entry) ([]string, error) {
	if e.Kind != catalog.KindView || !IsAdministrator(ctx, x.user) {
		return nil, nil
	}
	view, err := x.Catalog.View(ctx, e.Name)
	if err != nil || view.Owner == nil {
		return nil, err
	}
	owner, err := x.userOf(view.Owner.ID, view.Owner.Name)
	if err != nil || IsAdministrator(ctx, owner) {
		return nil, err
	}
	name, err := x.accountName(ctx, view.Owner.ID, view.Owner.Name)
	return []string{fmt.Sprintf("ALTER VIEW %s OWNER TO %s;", syntax.Name(e.Name.Name).Quoted(), syntax.Name(name).Quoted())}, err
}

// alterOwner takes a user who does not exist too, since an error would leave an
// exported view with the rights of the administrator who imports it.
func (x *execution) alterOwner(ctx context.Context, name syntax.Ref, user string) error {
	store, err := x.Users()
	if err != nil {
		return err
	}
	owner := catalog.Owner{ID: noAccount, Name: user}
	account, err := store.Get(ctx, user)
	switch {
	case err == nil:
		owner = catalog.Owner{ID: account.ID, Name: account.Name}
	case !errors.Is(err, catalog.ErrNotFound):
		return err
	case user == catalog.Admin:
		// Its account is made when the server first starts.
		owner.ID = 0
	}
	err = x.Catalog.UpdateView(ctx, x.name(name), func(view *catalog.View) error {
		if view.Query == "" {
			return fmt.Errorf("view %s has no query, so it needs no owner; ALTER USER ... GRANT says who may read it", view.Name)
		}
		view.Owner = &owner
		return nil
	})
	if err != nil {
		return err
	}
	if owner.ID == noAccount {
		x.sink.Notice(fmt.Sprintf("there is no user %s, so view %s is closed until it is given another owner", user, x.name(name)))
		return nil
	}
	return x.noteReaders(ctx, x.name(name))
}

// noteReaders names the users who get a view's rows, also through the views above it.
func (x *execution) noteReaders(ctx context.Context, name catalog.Name) error {
	view, err := x.Catalog.View(ctx, name)
	if err != nil {
		return err
	}
	store, err := x.Users()
	if err != nil {
		return err
	}
	isClosed, errClosed := x.isClosed(ctx, view)
	above, errAbove := x.Catalog.Downstream(ctx, catalog.RefOf(view))
	accounts, errAccounts := store.List(ctx)
	if err := errors.Join(errClosed, errAbove, errAccounts); err != nil {
		return err
	}
	if isClosed {
		x.sink.Notice(fmt.Sprintf("view %s is closed, since %s may not read all that it is built on", name, view.Owner.Name))
		return nil
	}
	readers := []string{"administrators"}
	for _, account := range accounts {
		reader := member{store: store, id: account.ID, name: account.Name}
		mayRead := func(e catalog.Entry) bool { return reader.Allow(ctx, Need{Read, e.Name}) == nil }
		if !account.Admin && (mayRead(catalog.Entry{Header: view.Header}) || slices.ContainsFunc(above, mayRead)) {
			readers = append(readers, account.Name)
		}
	}
	x.sink.Notice(fmt.Sprintf("view %s now has the rights of %s; it, or a view built on it, can be read by %s",
		name, view.Owner.Name, strings.Join(readers, ", ")))
	return nil
}

// noteOrphans names the views and the schedules that a dropped user leaves behind.
func (x *execution) noteOrphans(ctx context.Context, dropped int64) error {
	views, err := x.Catalog.OwnedBy(ctx, dropped)
	if len(views) > 0 {
		x.sink.Notice("what the user owned is closed: " + catalog.Enumerate(views) + "; for each, " + closedViewAdvice("name"))
	}
	_, schedules, errSchedules := x.schedules(ctx, "")
	var names []string
	for _, s := range schedules {
		if s.UserID == dropped {
			names = append(names, s.Name)
		}
	}
	if len(names) > 0 {
		x.sink.Notice("each run of the user's schedules fails until DROP SCHEDULE or CREATE OR REPLACE SCHEDULE: " +
			strings.Join(names, ", "))
	}
	return errors.Join(err, errSchedules)
}
