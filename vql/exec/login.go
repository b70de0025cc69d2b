package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/vqload/vqload/vql/auth"
	"github.com/vqload/vqload/vql/catalog"
)

// ErrDenied is wrapped by the error for a missing privilege.
var ErrDenied = errors.New("permission denied")

var errKeepsUser = errors.New("the console runs each script as the user who signed in; to be another user, sign out first")

// member is a user with a password. Its privileges are looked up each time, so
// a change holds at once in open sessions and in queued statements.
type member struct {
	store *auth.Store
	id    int64
	name  string
	// hash is that of the password that it logged in with. Stored work has none.
	hash string
}

func (m member) Name() string { return m.name }

func (m member) account(ctx context.Context) (auth.Account, error) {
	account, found, err := m.store.ByID(ctx, m.id)
	switch {
	case err != nil || found:
		return account, err
	case m.id == noAccount:
		return account, fmt.Errorf("%w: the view was given to %s when there was no such user", ErrDenied, m.name)
	}
	if _, err := m.store.Get(ctx, m.name); err == nil {
		return account, fmt.Errorf("%w: an earlier user named %s has been dropped, and the present one inherits nothing", ErrDenied, m.name)
	}
	return account, fmt.Errorf("%w: the user %s has been dropped", ErrDenied, m.name)
}

func (m member) Allow(ctx context.Context, need Need) error {
	account, err := m.account(ctx)
	if err != nil || account.Admin {
		return err
	}
	if need.Privilege == Administer {
		return fmt.Errorf("%w: this is for administrators, and %s is not one", ErrDenied, m.name)
	}
	for _, each := range []Need{{Connect, catalog.Name{Database: need.On.Database}}, need} {
		if !account.Has(string(each.Privilege), each.On) {
			return fmt.Errorf("%w: an administrator can allow this with ALTER USER %s GRANT %s ON %s", ErrDenied, m.name, each.Privilege, grantedOn(each.On))
		}
	}
	if need.Privilege == Connect {
		// Who is shut out can still log in and learn why.
		return nil
	}
	return m.checkRestrictions(ctx, account)
}

func grantedOn(name catalog.Name) string { return strings.TrimSuffix(name.Database+"."+name.Name, ".") }

// Authenticate checks a password that came from a host.
func (e *Engine) Authenticate(ctx context.Context, host, name, password string) (User, error) {
	store, err := e.Users()
	if err != nil {
		return nil, err
	}
	account, err := store.Authenticate(ctx, host, name, password)
	if err != nil {
		return nil, err
	}
	return member{store, account.ID, account.Name, account.Hash}, nil
}

// passwords are what a session stands on. Any goroutine may check them.
type passwords struct {
	// logins are the session's user, and those that CLOSE returns to.
	logins atomic.Pointer[[]login]
	// chosen has the hashes of the passwords that the session has set itself.
	chosen sync.Map
}

func (s *Session) noteLogins() {
	s.passwords.logins.Store(new(append([]login{s.login}, s.earlier...)))
}

// CheckLogins fails once a user of the session is dropped, or another session
// has changed its password. It may be called while a statement runs.
func (s *Session) CheckLogins(ctx context.Context) error {
	for _, l := range *s.passwords.logins.Load() {
		m, isMember := l.user.(member)
		if !isMember {
			continue
		}
		account, err := m.account(ctx)
		if err == nil {
			err = s.checkPassword(m, account)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *Session) checkPassword(m member, account auth.Account) error {
	if _, isOwn := s.passwords.chosen.Load(account.Hash); isOwn || m.hash == "" || m.hash == account.Hash {
		return nil
	}
	return fmt.Errorf("%w: the password of %s has changed, so this session has ended; log in again", ErrDenied, m.name)
}

// IsCurrent reports whether a user still has the password that it logged in with.
func (e *Engine) IsCurrent(ctx context.Context, user User) bool {
	return e.NewSession(user).CheckLogins(ctx) == nil
}

// OwnerNamed is the Owner, as a client of the server names it.
type OwnerNamed string

// Name is for the history.
func (o OwnerNamed) Name() string { return string(o) }

// Allow allows everything.
func (OwnerNamed) Allow(context.Context, Need) error { return nil }

// userID is 0 for the owner.
func userID(user User) int64 {
	m, _ := user.(member)
	return m.id
}

// Enter starts a session in a database, which defaults to admin.
func (e *Engine) Enter(ctx context.Context, user User, database string) (*Session, error) {
	s := e.NewSession(user)
	s.database = cmp.Or(database, catalog.Admin)
	if err := s.CheckLogins(ctx); err != nil {
		return nil, err
	}
	return s, s.checkLogin(ctx, s.login)
}

func (e *Engine) checkLogin(ctx context.Context, l login) error {
	if err := l.user.Allow(ctx, Need{Connect, catalog.Name{Database: l.database}}); err != nil {
		return err
	}
	_, err := e.Catalog.Database(ctx, l.database)
	return err
}

// User is who runs the session.
func (s *Session) User() User { return s.user }

// IsAdministrator reports whether a user may do anything.
func IsAdministrator(ctx context.Context, user User) bool { return user.Allow(ctx, administer) == nil }
